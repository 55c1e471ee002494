"""`Applies to:`: how the line is read, what is generated from it, and how a change to it is judged."""

import json

import pytest

from maestro_gen.compiler.sources.rulings.parser import parse_ruling

RULES = ".claude/rules/maestro"
PAGE = "# RUL-002 — a rule\n\n{head}\n\n## Ruling\n\n{text}\n\n## Enforcement\n\n- advisory: taste\n\n{foot}\n"


def build_page(head="", text="Keep to it.", foot=""):
    return PAGE.format(head=head, text=text, foot=foot)


def parse_page(text):
    return parse_ruling("maestro/rulings/RUL-002.md", text, ["infra", "data platform"])


def write_scoped_ruling(project, names, number=2, text="Keep to it."):
    path = f"maestro/rulings/RUL-{number:03}-rule.md"
    project.write(path, build_page(f"Applies to: {names}" if names else "", text).replace("002", f"{number:03}"))
    return path


@pytest.mark.parametrize("section", ["head", "foot"])
@pytest.mark.parametrize(
    "line",
    [
        "Applies to: infra, db/**",
        "applies to : Infra; `db/**`.",
        "**Applies to:** infra and db/**",
        "**Applies to**: **infra**, db/\\*\\*",
        "Applies to: infra db/**",
        "- Applies to: infra, and db/**",
        "Applies to: infra,\ndb/**",
        "Applies to: infra\nApplies to: db/**",
        "Applies to:\n- infra\n- db/**",
        "## Applies to\n\n`infra`, `db/**`",
        "| Applies to | infra, db/** |",
        'applies_to: [infra, "db/**"]',
    ],
)
def test_applies_to_common_spellings_parse_equally(line, section):
    ruling, unscoped = parse_page(build_page(**{section: line})), parse_page(build_page())
    assert ruling.applies_to.names == ["infra", "db/**"]
    assert (ruling.text_digest, list(map(str, ruling.mechanisms))) == (
        unscoped.text_digest,
        list(map(str, unscoped.mechanisms)),
    )


def test_applies_to_in_front_matter_with_multiword_area_parses():
    assert parse_page("---\napplies-to: Data Platform, *.tf\n---\n" + build_page()).applies_to.names == [
        "data platform",
        "*.tf",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Applies to: all services that take payments",
        "Applies to: staff and contractors.",
        "Applies to: everyone",
        "Applies to infra and db/** alike.",
        "Applies to: anything in db/** that has rows",
    ],
)
def test_applies_to_prose_stays_ruling_text(text):
    ruling = parse_page(build_page(text=text))
    assert (ruling.applies_to.names, ruling.summary, ruling.status) == ([], text, "active")


def test_regen_invalid_scope_warns_and_applies_ruling_everywhere(project):
    path = write_scoped_ruling(project, "all of our services")
    assert f"{path}:3" in project.run_maestro("regen").stderr
    assert "Keep to it." in project.read("CLAUDE.md")
    for names, expected in (("infar, db/**", "infra"), ("*.{ts,tsx}", "braces"), ("!*.md", "no file")):
        write_scoped_ruling(project, names)
        warning = project.run_maestro("regen").stderr
        assert f"{path}:3" in warning
        assert expected in warning
        assert "Keep to it." in project.read("AGENTS.md")


def test_check_scope_without_matching_file_warns(project):
    project.write("infra/main.tf", "")
    path = write_scoped_ruling(project, "CI/CD")
    project.run_maestro("regen")
    assert f"{path}:3: warning: RUL-002 reaches no agent" in project.run_maestro("check").stderr
    project.write("CI/CD/run.sh", "")
    assert project.run_maestro("check").stderr == ""


def test_ruling_commands_with_scope_validate_and_print_it(project):
    new = ("ruling", "new", "tag it", "--text", "Tag it.", "--advisory", "taste", "--applies-to")
    assert "--applies-to" in project.run_maestro(*new, "infar", status=2).stderr
    assert project.run_json(*new, "Infra, db/**", "--applies-to", "*.tf")["appliesTo"] == ["infra", "db/**", "*.tf"]
    project.run_maestro("regen")
    assert "Applies to: `infra`, `db/**`, `*.tf`" in project.read("maestro/POLICY.md")
    assert "Tag it." not in project.read("CLAUDE.md") + project.read(".codex/hooks/maestro/policy.json")
    project.run_maestro(*new, "db/**")
    assert "RUL-003 applies to db/**" in project.run_maestro("ruling", "supersede", "2", "--by", "3").stdout
    assert "applies to infra, db/**, *.tf" in project.run_maestro("ruling", "list").stdout
    project.run_maestro("regen")
    assert [file.name for file in (project / RULES).iterdir()] == ["RUL-003.md"]


def test_regen_area_without_patterns_keeps_ruling_in_block(project):
    project.configure(project={"areas": ["infra", "legal"]})
    write_scoped_ruling(project, "legal")
    assert "area-without-paths" in project.run_maestro("regen").codes
    assert "Only for `legal`. Keep to it." in project.read("AGENTS.md")


@pytest.mark.parametrize("verb", ["regen", "uninstall"])
def test_rule_file_removal_keeps_user_files(project, verb):
    user_files = [".claude/rules/style.md", f"{RULES}/mine.md"]
    for path in user_files:
        project.write(path, "mine")
    path = write_scoped_ruling(project, "db/**")
    project.run_maestro("regen")
    (project / path).unlink()
    project.run_maestro(verb)
    assert not (project / f"{RULES}/RUL-002.md").exists()
    assert not (project / ".codex/hooks/maestro/rulings.json").exists()
    assert [project.read(path) for path in user_files] == ["mine", "mine"]


def test_guard_edit_to_generated_rule_file_is_denied(project):
    write_scoped_ruling(project, "db/**")
    project.run_maestro("regen")
    for name, status in (("RUL-002.md", 2), ("mine.md", 0)):
        edit = {"file_path": f"{RULES}/{name}"}
        assert project.send_hook_event("Write", edit, permission_mode="bypassPermissions").returncode == status


@pytest.mark.parametrize(
    ("old", "new", "loosens"),
    [
        ("", "db/**", True),
        ("infra, db/**", "infra", True),
        ("db/**", "db/**, !*.md", True),
        ("db/**", "", False),
        ("db/*.sql", "db/**, infra", False),
    ],
)
def test_against_narrowed_scope_loosens(project, old, new, loosens):
    write_scoped_ruling(project, old)
    project.run_maestro("regen")
    project.commit()
    write_scoped_ruling(project, new)
    project.run_maestro("regen")
    result = project.run_maestro("check", "--against", "HEAD", status=int(loosens))
    assert ("no longer applies to" if loosens else "now also applies to") in result.stdout + result.stderr


def test_regen_thousand_scoped_rulings_keep_block_small(project):
    for number in range(2, 1002):
        write_scoped_ruling(project, f"services/s{number}/**", number)
    project.run_maestro("regen")
    assert len(project.read("CLAUDE.md").encode()) < 6000
    assert len(list((project / RULES).iterdir())) == 1000


def test_guard_after_compaction_or_edit_injects_ruling_again(project):
    def get_injected_context():
        output = project.send_hook_event(
            "Bash", {"command": "echo x > db/new.sql"}, client="codex", session_id="s"
        ).stdout
        return output and json.loads(output)["hookSpecificOutput"]["additionalContext"]

    write_scoped_ruling(project, "db/**")
    project.run_maestro("regen")
    assert "Keep to it." in get_injected_context()
    assert not get_injected_context()
    project.send_hook_event(client="codex", session_id="s", source="compact")
    assert "Keep to it." in get_injected_context()
    write_scoped_ruling(project, "db/**", text="Now this.")
    project.run_maestro("regen")
    assert "Now this." in get_injected_context()
