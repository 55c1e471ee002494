import tomllib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from maestro_gen.support.formats import frontmatter, toml_text


@pytest.mark.parametrize(
    ("front_matter", "line", "code", "detail"),
    [
        ("name: ../x\ndescription: d", 2, "invalid-role-name", "../x"),
        ("name: QA\ndescription: d", 2, "duplicate-role-name", "`qa`"),
        ("name: x\ndescription: d\ncode: pe", 4, "duplicate-role-code", "`pe`"),
        ("name: x", 1, "missing-key", "`description`"),
        ("name: x\ndescription: d\nmodel: opsu", 4, "unknown-tier", '"opus"?'),
        ("name: x\ndescription: d\nmodel: inherit", 4, "inherited-model", "model"),
        ("name: x\ndescription: d\nmodle: opus", 4, "unknown-key", '"model"?'),
        ("name: x\ndescription: d\nstage: review", 4, "invalid-value", "`review`"),
        ("name: x\ndescription: d\ntools: [a,", 4, "invalid-yaml", "tools"),
        ("name: x\ndescription: d\nname: y", 4, "duplicate-key", "`name`"),
        ("name: x\ndescription: d\nhooks:\n  a: &a [1]\n  b: [*a, *a]", 4, "invalid-yaml", "aliases"),
    ],
)
def test_regen_invalid_role_reports_line(project, front_matter, line, code, detail):
    project.write("maestro/agents/x.md", f"---\n{front_matter}\n---\nWork.\n")
    before = project.take_snapshot()
    result = project.run_maestro("regen", status=2)
    assert (result.stderr.split()[0], result.codes[0]) == (f"maestro/agents/x.md:{line}:", code)
    assert detail in result.stderr
    assert project.take_snapshot() == before


def test_regen_role_with_forbidden_tier_fails(project):
    project.configure(model={"forbid": ["haiku"]})
    result = project.run_maestro("regen", status=2)
    assert (result.stderr.split()[0], result.codes) == ("maestro/agents/lint-fixer.md:4:", ["forbidden-tier"])


@pytest.mark.parametrize(
    "path", ["maestro/agents/qa.md", "maestro/context.md", "maestro/rulings/RUL-001-named-tier.md"]
)
def test_regen_conflict_markers_fail_unless_in_code_fence(project, path):
    original, markers = project.read(path), "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n"
    project.write(path, f"{original}\n{markers}")
    result = project.run_maestro("regen", status=2)
    assert (result.stderr.split()[0], result.codes) == (
        f"{path}:{len(original.splitlines()) + 2}:",
        ["conflict-markers"],
    )
    project.write(path, f"{original}\n```\n{markers}```\n")
    project.run_maestro("regen")
    project.run_maestro("check")


def test_regen_extra_role_keys_reach_only_claude_code(project):
    project.write_role("x", tools="[Read, Bash]", maxTurns=3, stage="gate", area="Infra", code="ex")
    project.run_maestro("regen")
    front_matter = yaml.safe_load(project.read(".claude/agents/x.md").split("---")[1])
    assert front_matter == {
        "name": "x",
        "description": "A role.",
        "model": "opus",
        "tools": ["Read", "Bash"],
        "maxTurns": 3,
    }
    for path in (project / ".codex/agents").iterdir():
        assert set(tomllib.loads(path.read_text())) <= {
            "name",
            "description",
            "developer_instructions",
            "model_reasoning_effort",
        }


def test_regen_misspelt_template_role_area_warns(project):
    project.edit("maestro/agents/devops.md", "area: infra", "area: infar")
    assert 'did you mean "infra"?' in project.run_maestro("regen").stderr


def test_regen_ambiguous_yaml_scalars_stay_strings(project):
    fields = {"argument-hint": "[number] [priority]", "version": "1.10", "lang": "no", "at": "12:30"}
    project.write_role("x", **fields)
    project.run_maestro("regen")
    assert fields.items() <= yaml.safe_load(project.read(".claude/agents/x.md").split("---")[1]).items()


def test_regen_skill_attachments_are_copied(project):
    project.write("maestro/skills/tea/SKILL.md", "---\ndescription: Use when: tea\n---\nRun brew.\n")
    project.write("maestro/skills/tea/bin/brew", b"#!/bin/sh\n\xff", 0o755)
    project.run_maestro("regen")
    for directory in (".claude/skills", ".agents/skills"):
        assert "name: tea\ndescription: 'Use when: tea'\n" in project.read(f"{directory}/tea/SKILL.md")
        assert (
            project.take_snapshot()[f"{directory}/tea/bin/brew"]
            == project.take_snapshot()["maestro/skills/tea/bin/brew"]
        )


text = st.text(st.sampled_from("\"'\\\n\r\t-#: a{}\x00\x7f\x85\u2028🎻"), min_size=1)


@given(text)
def test_toml_dump_arbitrary_text_round_trips(value):
    assert tomllib.loads(toml_text.format_toml("c", {"key": value})) == {"key": value}


@given(text)
def test_front_matter_dump_arbitrary_text_round_trips(value):
    _, front_matter, body = frontmatter.format_page("c", {"description": value}, "x").split("---")
    assert (yaml.safe_load(front_matter), body) == (
        {"description": value},
        f"\n{frontmatter.DISABLE_LINT_COMMENT}\n\nx\n",
    )
