"""The guard's verdict on a shell command, before it runs."""

import pytest


def test_command_after_refused_edit_is_refused_only_if_it_writes_the_file(repo, sonnet):
    repo.write("infra/x.py", '"""Usage: python3 infra/x.py"""\nimport sys\nsys.stdout.write("ok")\n')
    repo.write("fix.sh", "echo new > infra/x.py\n")
    repo.write("lint.sh", "ruff check infra/x.py > lint.log\n")
    assert sonnet.write_file("infra/x.py") == "refused"
    writing = [
        "sh fix.sh",
        "python3 -c \"from pathlib import Path; p = Path('infra/x.py'); p.write_text(p.read_text() + 'x')\"",
        "node -e \"fs.writeFileSync('infra/x.py', '')\"",
        "echo infra/x.py | xargs sed -i s/a/b/",
        "git apply <<EOF\n--- a/infra/x.py\n+++ b/infra/x.py\nEOF",
    ]
    naming = [
        "pytest infra/x.py",
        "ruff check infra/x.py > $log",
        "gcc -fsyntax-only infra/x.py",
        "python3 infra/x.py",
        "sh lint.sh",
        "for f in infra/x.py; do mypy $f; done",
        "python3 -c \"open('src/copy', 'w').write(open('infra/x.py').read())\"",
    ]
    assert sonnet.list_refused(writing + naming) == writing


def test_rm_absent_or_ignored_floored_directory_is_allowed(repo, sonnet):
    repo.write("infra/.ruff_cache/.gitignore", "*\n")
    allowed = ["rm -rf infra/.pytest_cache", "rm -f infra/.coverage vendor/a.o", "rm -rf infra/.ruff_cache"]
    refused = ["rm -rf infra/.pytest_cache infra/main.tf", "rm -f infra/a; echo > infra/a", "rm -rf infra/$name"]
    assert sonnet.list_refused(allowed + refused) == refused


@pytest.mark.parametrize(
    "command", ["sed -n '1w infra/main.tf' target", 'flock l bash -c "echo x > infra/a"', "git diff > infra/$name.diff"]
)
def test_indirect_write_to_floored_file_is_refused(sonnet, command):
    assert sonnet.run_command(command) == "refused"


def test_denied_command_alias_and_push_target_are_resolved(repo, sonnet):
    repo.write_ruling(3, "deny command `git push origin main`", "deny command `git reset --hard`")
    repo.run_maestro("regen")
    repo.run_git("config", "alias.undo", "reset --hard")
    repo.run_git("config", "alias.ship", "!git push origin")
    denied = ["git undo", "git ship", "git push", "git push -u origin HEAD", "git push --all", "git push origin @:main"]
    allowed = ["git switch -c topic && git push -u origin HEAD", "git push --tags", "git push fork", "git push -n"]
    assert sonnet.list_refused(denied + allowed) == denied
    assert "in any form" not in sonnet.output
    repo.run_git("switch", "-q", "-c", "topic")
    assert sonnet.list_refused(["git push", "git checkout main && git push"]) == ["git checkout main && git push"]
    repo.run_git("remote", "add", "-f", "origin", ".")
    repo.run_git("branch", "-u", "origin/main")
    repo.run_git("config", "push.default", "upstream")
    assert sonnet.list_refused(["git push"]) == ["git push"]


def test_loosening_command_help_flag_as_value_still_asks(sonnet):
    loosening = ["ruling retire RUL-002 --why -h", "ruling retire --why --print RUL-002", "ruling renumber -- --help"]
    harmless = ["ruling retire -h", "ruling retire RUL-002 --why=x --help", "hooks uninstall --print"]
    answers = {
        words: sonnet.send_event("PreToolUse", "Bash", {"command": f"maestro {words}"})
        for words in loosening + harmless
    }
    assert [words for words, answer in answers.items() if '"ask"' in answer.stdout] == loosening
