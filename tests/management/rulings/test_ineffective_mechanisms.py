"""A ruling's text stays text, and nothing on its page is silently without effect."""

import pytest

from maestro_gen.compiler.sources.rulings.parser import parse_ruling

PAGE = "maestro/rulings/RUL-002-rule.md"


@pytest.mark.parametrize("text", ["Hold.", "Status: every endpoint returns one.", "Not approved.\n\nStatus: 404"])
def test_ruling_new_text_that_resembles_status_stays_text(project, text):
    ruling = project.run_json("ruling", "new", "x", "--text", text, "--why", text, "--advisory", "taste")
    assert ruling["status"] == "active"
    assert project.run_maestro("regen").stderr == ""
    assert " ".join(text.split()) in project.read("CLAUDE.md")


def test_regen_status_under_why_warns_that_ruling_is_active(project):
    project.write_ruling(2, "advisory: taste", text="y\n\n## Why\n\nStatus: draft")
    assert project.run_maestro("regen").stderr.startswith(f"{PAGE}:9: warning: this line is read as text")


def test_regen_unsupported_fields_and_conditions_warn_with_their_lines(project):
    project.write_ruling(2, "deny path `vendor/**` except `vendor/ours`", "deny command `make` unless `-n`")
    project.edit(PAGE, "## Ruling", "Expires: 2020-01-01\n\n- **Mode**: warn\n\n## Ruling")
    warnings = project.run_maestro("regen").stderr.splitlines()
    assert [line.partition(": warning: ")[0] for line in warnings] == [f"{PAGE}:{number}" for number in (3, 5, 13, 14)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\nexpires_on: 2020-01-01\n---\n# RUL-002 — x", {2: "field"}),
        ("# RUL-002 — x\n\n| Mode | observe |", {3: "field"}),
        ("# RUL-002 — x\n\n## Why\n\nValid until: 2027-03-01", {5: "field"}),
        ("# RUL-002 — x\n\nExpires: never\n\n## Ruling\n\nExceptions: ask the owner first.", {}),
        ("# RUL-002 — x\n\n## Enforcement\n\n- deny path `a` (generated, except by hand)", {}),
    ],
)
def test_parse_ruling_field_layouts_report_only_enforcement_fields(text, expected):
    assert parse_ruling(PAGE, text).ignored_lines == expected


@pytest.mark.parametrize(
    ("flag", "target"),
    [("--test", "README.md"), ("--deny-command", "mcp__db__drop"), ("--deny-path", "$HOME/.ssh/**")],
)
def test_ruling_new_ineffective_mechanism_is_refused(project, flag, target):
    project.write("README.md", "# Shop\n")
    assert target in project.run_maestro("ruling", "new", "x", flag, target, status=2).stderr
    assert len(project.run_json("ruling", "list")) == 1


def test_check_ineffective_mechanisms_fail_while_regen_only_warns(project):
    ineffective = {
        "test": ["README.md", "tests/fixture.json", "src/app.py", "docs"],
        "deny command": ["mcp__db__drop", "WebFetch", "Bash(git push)", "DROP TABLE", "$ npm publish", "CI=1 make"],
        "deny path": ["^src/gen", "C:/secrets", "app/[lang]/**"],
    }
    effective = {
        "test": ["tests", "src/a.spec.ts", "src/ATest.java", "pkg", "src/lib.rs", "bin/verify", "tools/lint.py"],
        "deny command": ["Rscript deploy.R", "./deploy.sh prod", "sudo", "git push --force"],
        "deny path": ["src/*.[ch]", r"app/\[lang\]/**", "app/routes/$id.tsx"],
    }
    for path in ("docs/a.md", "tests/test_a.py", "pkg/a/a_test.go", "app/[lang]/page.tsx"):
        project.write(path, "")
    for path in (*ineffective["test"], *effective["test"]):
        if "." in path:
            project.write(path, "")
    project.write("bin/verify", "#!/bin/sh\n", 0o755)
    project.configure(orchestrator={"testCmd": {"backend": "python3 ./tools/lint.py"}})
    for number, targets in ((2, ineffective), (3, effective)):
        project.write_ruling(number, *(f"{kind} `{target}`" for kind in targets for target in targets[kind]))
    expected = [(PAGE, line) for line in range(9, 9 + sum(map(len, ineffective.values())))]
    assert project.run_maestro("regen").stderr.count(f"{PAGE}:") == len(expected)
    problems = project.run_json("check", status=1)["problems"]
    assert [(problem["path"], problem["line"]) for problem in problems if problem["level"] == "error"] == expected


def test_ruling_new_existing_bracket_directory_denies_only_that_directory(project):
    project.write("app/[lang]/page.tsx", "")
    project.run_maestro("ruling", "new", "x", "--deny-path", "app/[lang]/**")
    project.run_maestro("regen")
    assert project.send_hook_event("Write", {"file_path": "app/[lang]/page.tsx"}).returncode == 2
    assert project.send_hook_event("Write", {"file_path": "app/l/page.tsx"}).returncode == 0
