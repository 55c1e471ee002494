"""The rules by which `init` detects a repository's areas and its test command. Lists are separated by spaces."""

import msgspec

SCRIPT_EXTENSIONS = "js mjs cjs ts"  # frontend or backend code, depending on the neighboring files
CODE_EXTENSIONS = f"py rb go rs java kt scala cs fs php ex c cc cpp swift dart {SCRIPT_EXTENSIONS}"


class AreaRule(msgspec.Struct, frozen=True):
    name: str
    floor: str = ""
    role: str = ""  # the template's role that builds there
    aliases: str = ""  # other names that a team gives the area
    patterns: str = ""  # proposed verbatim if they match a file
    markers: str = ""  # files that assign their directory to the area
    keywords: str = ""  # match a directory whose name contains one, and a source file whose name starts with one
    extensions: str = ""  # in each package, match the common directory of all such files


AREA_RULES = (
    AreaRule("backend", role="backend-developer", extensions=CODE_EXTENSIONS),
    AreaRule("frontend", role="frontend-developer", extensions="tsx jsx vue svelte astro razor cshtml erb haml html"),
    AreaRule("pipeline", role="pipeline-developer", patterns="dags/**", markers="dbt_project.yml dvc.yaml"),
    AreaRule(
        "infra",
        "opus",
        "devops",
        "infrastructure devops ops",
        # Deeper in the tree, directories with these names are mostly code, such as src/Infrastructure or pkg/k8s.
        patterns="infra/** infrastructure/** deploy/** deployment/** deployments/** terraform/** ansible/** k8s/**"
        " kubernetes/** helm/** **/k8s/**/*.y*ml **/deploy/**/*.y*ml *.tf *.tfvars terragrunt.hcl *.bicep"
        " Dockerfile Dockerfile.* *.Dockerfile docker-compose*.y*ml compose.y*ml .github/workflows/**"
        " .github/actions/** .circleci/** .buildkite/** .gitlab-ci.yml Jenkinsfile azure-pipelines*.yml"
        " config/deploy* .kamal/** Procfile fly.toml vercel.json netlify.toml serverless.yml",
        markers="Chart.yaml kustomization.yaml Pulumi.yaml cdk.json",
    ),
    AreaRule(
        "migrations",
        "opus",
        aliases="database db",
        patterns="**/migrations/** **/Migrations/** **/db/migrate/** **/db/post_migrate/** **/db/migration/**"
        " **/db/changelog/** **/alembic/versions/** **/drizzle/**/*.sql db/schema.rb db/structure.sql schema.prisma",
    ),
    AreaRule(
        "auth",
        "opus",
        patterns="app/controllers/**/sessions_controller.rb app/controllers/**/passwords_controller.rb",
        keywords="auth authn authz authentication authorization oauth oidc saml sso identity login security devise",
    ),
    AreaRule("payments", "opus", keywords="payment payments billing stripe paypal"),
    AreaRule("docs", role="technical-writer", patterns="docs/** doc/** documentation/** **/docs/**/*.mdx /README*"),
)

# Roles that fit any repository.
COMMON_ROLES = "orchestrator principal-engineer qa principal-delivery lint-fixer"

# A regular expression for the names of directories that indicate no area, and are excluded from a proposed floor.
AUXILIARY_DIRECTORY = (
    r"(.*[._-])?(unit|integration|functional)?tests?|(test|example|sample)s?[_-].*"
    r"|testing|testdata|specs?|e2e|cypress|__\w+__|mocks?"
    r"|fixtures?|examples?|samples?|demos?|(.*[._-])?benchmarks?|docs?|documentation|locales?|i18n"
    r"|_?vendor(ed)?|third[_-]?party|node_modules|site-packages|\.yarn|\.terraform|\.devcontainer|dist"
)

# Where those names mean something else: envs/test is a live system, and src/main/java/com/example is real code.
NEVER_AUXILIARY = r"(^|/)((envs?|environments|overlays|stacks|clusters)/[^/]+$|migrations/\d[^/]*$|src/main/)"

# Directories whose subdirectories are packages.
WORKSPACE_DIRECTORIES = "apps packages services libs crates"

# The first matching row gives the test command: a file pattern, a regular expression for its text, the command.
_HAS_TEST_SCRIPT = r'"test"\s*:\s*"(?!echo )'
TEST_COMMANDS = (
    ("/Makefile", r"(?m)^test\s*:(?!=)", "make test"),
    ("/.rspec", "", "bundle exec rspec"),
    ("/bin/rails", "", "bin/rails test"),
    ("/pytest.ini", "", "pytest"),
    ("/pyproject.toml", "pytest", "pytest"),
    ("/setup.cfg", "pytest", "pytest"),
    ("/manage.py", "", "python manage.py test"),
    ("/tox.ini", "", "tox"),
    ("/go.mod", "", "go test ./..."),
    ("/Cargo.toml", "", "cargo test"),
    ("/*.sln*", "", "dotnet test"),
    ("/gradlew", "", "./gradlew test"),
    ("/pom.xml", "", "mvn test"),
    ("/mix.exs", "", "mix test"),
    ("/phpunit.xml*", "", "vendor/bin/phpunit"),
    ("/package.json", _HAS_TEST_SCRIPT, "npm test"),
)

# How a lockfile at the root changes that command: the lockfile, the program, and the program's replacement.
LAUNCHERS = (
    ("pnpm-lock.yaml", "npm", "pnpm"),
    ("yarn.lock", "npm", "yarn"),
    ("bun.lock", "npm", "bun run"),
    ("uv.lock", "pytest", "uv run pytest"),
    ("uv.lock", "python", "uv run python"),
    ("poetry.lock", "pytest", "poetry run pytest"),
    ("poetry.lock", "python", "poetry run python"),
)
