"""Repositories laid out as real projects are. Each file is listed under the floored area that it belongs to."""

from typing import NamedTuple


class RepositoryShape(NamedTuple):
    files: dict[str | None, str]  # None: under no floor
    texts: dict[str, str]
    areas: str
    tests: dict[str, str]
    builders: str
    clients: str = "claude codex"

    def get_areas_by_path(self):
        return {path: area for area, paths in self.files.items() for path in paths.split()}


SHAPES = {
    "django": RepositoryShape(
        {
            "infra": """Dockerfile docker-compose.local.yml compose/production/django/Dockerfile Procfile
                .github/workflows/ci.yml""",
            "migrations": """shop/users/migrations/__init__.py shop/users/migrations/0001_initial.py
                shop/orders/migrations/0001_initial.py""",
            "auth": "shop/auth/backends.py shop/auth/tokens.py shop/api/authentication.py",
            "payments": "shop/payment/models.py shop/payment/gateways/stripe/plugin.py",
            None: """manage.py pyproject.toml uv.lock README.md config/settings/base.py config/urls.py
                shop/__init__.py shop/users/models.py shop/orders/views.py shop/blog/authors.py shop/author/models.py
                shop/payment/tests/test_gateway.py shop/payment/gateways/stripe/tests/cassettes/charge.yaml
                shop/orders/tests/migrations/0001_initial.py shop/orders/fixtures/payments/cards.json
                shop/templates/base.html shop/templates/orders/list.html shop/static/vendor/stripe/v3.js
                tests/auth/test_login.py docs/conf.py docs/auth/index.rst docs/deployment/heroku.rst
                .devcontainer/Dockerfile locale/fr/LC_MESSAGES/django.po""",
        },
        {"pyproject.toml": "[tool.pytest.ini_options]\n"},
        "backend frontend infra migrations auth payments docs",
        {"backend": "uv run pytest"},
        "backend-developer frontend-developer devops technical-writer",
    ),
    "rails": RepositoryShape(
        {
            "infra": "Dockerfile config/deploy.yml .kamal/hooks/pre-deploy.sample .github/workflows/ci.yml",
            "migrations": "db/migrate/20240101000000_create_users.rb db/migrate/20240301_add_auth.rb db/schema.rb",
            "auth": """app/controllers/concerns/authentication.rb app/controllers/auth/sessions_controller.rb
                config/initializers/devise.rb app/views/devise/sessions/new.html.erb
                app/controllers/users/sessions_controller.rb""",
            "payments": "app/models/payment.rb app/controllers/payments_controller.rb app/services/billing/charge.rb",
            None: """Gemfile Rakefile .rspec bin/rails package.json yarn.lock README.md CLAUDE.md config/routes.rb
                db/seeds.rb app/models/user.rb app/models/author.rb app/controllers/authors_controller.rb
                app/views/layouts/application.html.erb app/javascript/application.js lib/tasks/cleanup.rake
                spec/models/payment_spec.rb spec/requests/auth/sessions_spec.rb spec/factories/payment.rb
                spec/dummy/db/migrate/001_setup.rb vendor/javascript/stripe.js config/locales/devise.en.yml""",
        },
        {"package.json": '{"scripts": {"test": "jest"}}'},
        "backend frontend infra migrations auth payments docs",
        {"backend": "bundle exec rspec", "frontend": "yarn test"},
        "backend-developer frontend-developer devops technical-writer",
        "claude",
    ),
    "pnpm monorepo": RepositoryShape(
        {
            "infra": "apps/api/Dockerfile apps/web/vercel.json .github/workflows/ci.yml .github/actions/ci/action.yml",
            "migrations": """packages/db/prisma/schema.prisma packages/db/prisma/migrations/20240101_init/migration.sql
                packages/db/prisma/migrations/20240202_add_ab_tests/migration.sql""",
            "auth": """packages/auth/package.json packages/auth/src/index.ts apps/web/app/[locale]/(auth)/login/page.tsx
                apps/web/app/api/auth/[...nextauth]/route.ts""",
            "payments": "apps/api/src/billing/billing.service.ts apps/web/lib/stripe.ts",
            None: """package.json pnpm-lock.yaml pnpm-workspace.yaml turbo.json README.md AGENTS.md .codex/config.toml
                apps/web/package.json apps/web/app/[locale]/page.tsx apps/web/components/charts/bar.tsx
                apps/web/lib/stripe.test.ts apps/web/e2e/auth/login.spec.ts apps/api/src/main.ts
                apps/api/src/infra/http/server.ts apps/docs/content/auth/index.mdx packages/ui/src/button.tsx
                packages/auth/src/__tests__/index.test.ts packages/db/src/client.ts examples/with-stripe/Dockerfile
                examples/with-auth/prisma/schema.prisma""",
        },
        {"package.json": '\ufeff{\r\n"scripts": {"test": "turbo run test"}}'},
        "backend frontend infra migrations auth payments docs",
        {"backend": "pnpm test", "frontend": "pnpm test"},
        "backend-developer frontend-developer devops technical-writer",
        "codex",
    ),
    "go, terraform and helm": RepositoryShape(
        {
            "infra": """Dockerfile .gitlab-ci.yml terraform/modules/vpc/main.tf terraform/envs/prod/prod.tfvars
                terraform/envs/test/main.tf charts/ledger/Chart.yaml charts/ledger/values.yaml
                charts/ledger/templates/deployment.yaml deploy/overlays/demo/kustomization.yaml""",
            "migrations": "internal/store/migrations/000001_init.up.sql internal/store/migrations/000001_init.down.sql",
            "auth": "internal/auth/jwt.go internal/auth/jwt_test.go internal/http/middleware/auth.go",
            None: """go.mod go.sum Makefile README.md cmd/ledger/main.go internal/store/store.go pkg/k8s/client.go
                internal/deploy/rollout.go internal/auth/testdata/key.pem charts/ledger/templates/tests/connection.yaml
                terraform/modules/vpc/examples/basic/main.tf test/e2e/chart/Chart.yaml examples/aws/main.tf
                vendor/golang.org/x/oauth2/oauth2.go vendor/github.com/stripe/stripe-go/client.go
                vendor/github.com/lib/pq/Dockerfile docs/migrations/v2.md""",
        },
        {"Makefile": "build:\n\tgo build ./...\ntest: build\n\tgo test ./...\n"},
        "backend infra migrations auth docs",
        {"backend": "make test"},
        "backend-developer devops technical-writer",
    ),
    ".net": RepositoryShape(
        {
            "infra": "azure-pipelines.yml infra/main.bicep infra/main.parameters.json src/Shop.Web/Dockerfile",
            "migrations": """src/Infrastructure/Data/Migrations/20240101_Initial.cs
                src/Infrastructure/Data/Migrations/ShopContextModelSnapshot.cs""",
            "auth": "src/Identity.API/Program.cs src/Shop.Web/Controllers/AuthController.cs",
            "payments": "src/PaymentProcessor/Program.cs src/PaymentProcessor/PaymentProcessor.csproj",
            None: """Shop.sln global.json README.md src/Infrastructure/Infrastructure.csproj
                src/Infrastructure/Data/ShopContext.cs src/Shop.Web/Program.cs src/Shop.Web/Pages/Index.cshtml
                src/Shop.Web/Controllers/AuthorsController.cs src/Identity.API.UnitTests/TokenTests.cs
                tests/Payment.FunctionalTests/ChargeTests.cs samples/Auth/Program.cs""",
        },
        {},
        "backend frontend infra migrations auth payments docs",
        {"backend": "dotnet test"},
        "backend-developer frontend-developer devops technical-writer",
    ),
    "spring": RepositoryShape(
        {
            "migrations": "src/main/resources/db/migration/V1__init.sql",
            "auth": "src/main/java/com/example/demo/auth/TokenFilter.java",
            None: """pom.xml src/main/java/com/example/demo/Application.java
                src/test/java/com/example/demo/auth/TokenFilterTest.java src/test/resources/db/migration/V9__x.sql""",
        },
        {},
        "backend migrations auth",
        {"backend": "mvn test"},
        "backend-developer",
    ),
    "library": RepositoryShape(
        {
            None: """pyproject.toml tox.ini LICENSE README.rst src/slug/__init__.py src/slug/core.py tests/test_core.py
                tests/fixtures/migrations/0001.py docs/conf.py docs/_templates/page.html docs/migrations/2.0.rst
                example-project/auth/app.py examples/deploy/Dockerfile src/slug/_vendor/oauth/__init__.py""",
        },
        {},
        "backend docs",
        {"backend": "tox"},
        "backend-developer technical-writer",
    ),
}
