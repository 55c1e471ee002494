"""Spellings of denied commands, beyond those that tests/integration plays in the real clients."""

from types import SimpleNamespace

import pytest

from maestro_gen.portable.guard.hook_protocol import get_shell_command
from maestro_gen.portable.rules.denied_commands import find_denied_command
from maestro_gen.portable.shell.steps import parse_steps

DENIED = ["terraform apply", "git commit --no-verify", "npm publish"]


@pytest.mark.parametrize(
    ("command", "denied"),
    [
        ("aws-vault exec prod -- terraform apply", "terraform apply"),
        ("dotenv -e .env -- terraform apply", "terraform apply"),
        ("direnv exec . terraform apply", "terraform apply"),
        ("sudo -u ci terraform -chdir=infra apply", "terraform apply"),
        ("git commit -anm work", "git commit --no-verify"),
        ("npm --workspace a publish", "npm publish"),
        ("git commit -uno -m work", None),
        ("git commit -m -n", None),
        ("grep -r -- terraform apply", None),
        ("npm run publish", None),
        ("terraform apply --help", None),
    ],
)
def test_find_denied_command_wrapped_program_is_matched(command, denied):
    assert find_denied_command(DENIED, parse_steps(command, "/")) == denied


# A rule, the commands that it denies, and similar ones that it allows.
RULES = [
    ("git push origin main", ["git push origin HEAD:main", "git push origin x +y:refs/heads/main"],
     ["git push origin main:x"]),
    (
        "git reset --hard",
        ["git reset --har", "git -c alias.r='reset --hard' r", "flock l git reset --hard", "watch git reset --hard",
         "rtk git reset --hard", "echo $(( $(git reset --hard) ))", "git -c 'alias.r=!git reset' r --hard"],
        ["git reset --soft", "git reset --hard -h", "git -c alias.r='reset --hard' status"],
    ),
    ("git push --force", ["git push -4f", "git push -uvqnf --no-dry-run"],
     ["git push -of", "git push --force-with-lease"]),
    ("git push --force-with-lease", ["git push --force-w"], ["git push --force"]),
    ("git checkout --", ["git checkout -- a", "git checkout HEAD -- a"], ["git checkout main", "git checkout -b a"]),
    ("git checkout -- .", ["git checkout ."], ["git checkout -- a"]),
    ("git clean -f", ["git clean -fd", "git clean -f -e -n"], ["git clean -fdn", "git clean -f --dry"]),
    ("git commit --no-verify", ["git commit -n -m --help"], ["git commit -mn"]),
    (
        "npm publish",
        ["npm publish --dry-run=false", "npm publish --dry-run false", "npm publish -- --dry-run"],
        ["npm publish --dry-run", "npm -w a publish --dry-run"],
    ),
    ("npm run deploy", ["npm run deploy --dry-run", "npm run-script deploy"], ["npm run build"]),
    ("pip install", ["pip3 install a", "uv pip install a", "pip3.15 install a"],
     ["pip install --dry-run a", "uv add a"]),
    ("uv pip install", ["uv pip install a"], ["pip install a"]),
    ("git stash", ["git stash", "git stash -m list", "git stash pop"], ["git stash list", "git stash show -p"]),
    ("terraform destroy", ["terraform destroy"], ["terraform destroy -help", "terraform -h destroy"]),
    ("pnpm build", ["pnpm run build", "pnpm --filter a run build"], ["pnpm add build", "pnpm run build:docs"]),
    ("pnpm run build", ["pnpm build"], ["pnpm test"]),
    ("pnpm publish", ["pnpm -r publish"], ["pnpm run publish"]),
    ("tsc", ["pnpm tsc", "yarn run tsc -b"], ["pnpm add tsc"]),
    ("prisma migrate reset", ["pnpm prisma migrate reset"], ["pnpm prisma migrate dev"]),
    ("cargo publish", ["cargo +nightly publish"], ["cargo +nightly publish --dry-run", "cargo search publish"]),
    ("docker compose down -v", ["docker-compose down -v", "docker compose down --volumes"], ["docker-compose down"]),
    ("docker-compose", ["docker-compose up"], ["docker compose up"]),
    ("mvn deploy", ["mvn clean deploy", "./mvnw -q clean deploy"], ["mvn -pl deploy test"]),
    ("make -C prod apply", ["make plan apply -C prod"], ["make -C test apply", "make -n -C prod apply"]),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "denied", "allowed"), RULES, ids=[rule for rule, _, _ in RULES])
def test_find_denied_command_only_equivalent_commands_match(rule, denied, allowed):
    assert [command for command in denied + allowed if find_denied_command([rule], parse_steps(command, "/"))] == denied


@pytest.mark.parametrize(
    ("command", "denied"),
    [
        ("$out = npm publish 2>&1", "npm publish"),
        ("try { npm publish } catch {}", "npm publish"),
        ("if ($ok) {npm publish}", "npm publish"),
        ("cmd /c npm publish", "npm publish"),
        ('Invoke-Expression "npm publish"', "npm publish"),
        ("npm `\r\n publish", "npm publish"),
        ("C:\\node\\npm.ps1 publish", "npm publish"),
        ("echo ${env:HOME}; npm publish", "npm publish"),
        ("git commit -m 'try { npm publish }'", None),
        ('$note = "npm publish"', None),
    ],
)
def test_find_denied_command_powershell_syntax_is_matched(command, denied):
    call = SimpleNamespace(payload={"tool_input": {"command": command}})
    assert find_denied_command(DENIED, parse_steps(get_shell_command(call, True), "/")) == denied
