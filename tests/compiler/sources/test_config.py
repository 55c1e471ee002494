import json

import jsonschema
import pytest

CONFIG = "maestro/config.json"
FULL_CONFIG = {
    "$schema": "./config.schema.json",
    "project": {"name": "shop", "areas": ["backend", "infra"], "paths": {"infra": ["infra/**", "*.tf"]}},
    "targets": {"claude": True, "codex": True},
    "model": {"default": "sonnet", "floors": {"infra": "opus"}, "forbid": [], "ranks": {"deepseek-v4-pro": "sonnet"}},
    "roster": ["backend-developer", "qa"],
    "humanGates": ["owner sign-off"],
    "orchestrator": {"testCmd": {"backend": "pytest -q"}},
    "crossReview": {"dev": {"runtime": "claude", "model": "sonnet"}, "reviewer": {"runtime": "codex", "model": "opus"}},
    "delegate": {"runtime": "hermes", "provider": "deepseek", "model": "deepseek-v4-pro"},
    "loop": {"everyJobs": 20, "maxLines": 200, "maxPerDay": 4, "runtime": "claude", "model": "opus"},
}


@pytest.mark.parametrize(
    ("old", "new", "line", "code", "detail"),
    [
        ('"infra": "opus"', '"infra": "opsu"', 11, "unknown-tier", '"opus"?'),
        ('"sonnet"', '"opus-4.5"', 10, "unknown-tier", "opus-4.5"),
        ('"default": "sonnet",', '"forbid": ["haiku", "sonnet", "opus", "fable"],', 10, "all-tiers-forbidden", "model.forbid"),
        ('"default": "sonnet"', '"default": 7', 10, "invalid-value", "write text"),
        ('"floors"', '"floor"', 11, "unknown-key", '"floors"?'),
        ('"default"', '"colour": 1, "default"', 10, "unknown-key", "model.colour"),
        ('"default"', '"max": "haiku", "default"', 10, "ceiling-exceeded", "model.default"),
        ('"default"', '"main": "kimi", "ranks": {"kimi": "opus"}, "default"', 10, "unknown-tier", "kimi"),
        ('"default"', '"main": "opsu", "default"', 10, "unknown-tier", "model.main"),
        ('"default"', '"ids": {"codex": {"cheap": "gpt-6-luna"}}, "default"', 10, "unknown-tier", "cheap"),
        ('"default"', '"ids": {"codex": {"haiku": "sonnet"}}, "default"', 10, "invalid-model-id", "sonnet"),
        ('"default"', '"ids": {"codx": {}}, "default"', 10, "unknown-key", '"codex"?'),
        ('"targets"', '"target"', 8, "unknown-key", '"targets"?'),
        ('"targets"', '"floors": {}, "targets"', 8, "misplaced-key", '"model"'),
        ('{"infra": "opus"}', '{"infar": "opus"}', 11, "unknown-area", '"infra"?'),
        ('{"infra": ["infra/**"]}', '{"web": []}', 6, "unknown-area", "project.paths.web"),
        ('"infra/**"', r'"infra\\**"', 6, "invalid-path-pattern", "forward slashes"),
        ('"default": "sonnet",', '"default": "sonnet",\n"default": "opus",', 11, "duplicate-key", "model.default"),
        ('"default": "sonnet",', '"forbid": ["sonnet"],', 9, "forbidden-tier", "model.default"),
        ('"default": "sonnet",', '"forbid": ["opus"],', 11, "forbidden-tier", "model.floors.infra"),
        ('"default": "sonnet",', '"default": "sonnet", // cheap', 10, "invalid-json", "comment"),
        ('"infra": "opus"}', '"infra": "opus"},', 11, "invalid-json", "trailing comma"),
        ('"sonnet"', "“sonnet”", 10, "invalid-json", "straight double quotes"),
        ('  "model"', '<<<<<<< HEAD\n  "model"', 9, "conflict-markers", "merge"),
        ('"targets"', '"delegate": {"runtime": "hermès"}, "targets"', 8, "invalid-value", '"hermes"?'),
    ],
)  # fmt: skip
def test_regen_invalid_config_reports_line_and_writes_nothing(project, old, new, line, code, detail):
    project.edit(CONFIG, old, new)
    before = project.take_snapshot()
    errors = project.run_maestro("regen", status=2).stderr.splitlines()
    matches = [error for error in errors if error.startswith(f"{CONFIG}:{line}: ") and error.endswith(f"[{code}]")]
    assert any(detail in error for error in matches), errors
    assert project.take_snapshot() == before


def test_regen_errors_in_several_sources_reports_all(project):
    project.configure(model={"default": 7, "floors": {"infra": "opsu"}})
    project.write_role("odd", stage="gait")
    project.write_ruling(2)
    paths = [line.partition(":")[0] for line in project.run_maestro("regen", status=2).stderr.splitlines()]
    assert paths == [CONFIG, CONFIG, "maestro/agents/odd.md", "maestro/rulings/RUL-002-rule.md"]


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace('"opus"', '"Opus"').replace("model: opus", "model: OPUS"),
        lambda text: text.replace('"opus"', '" opus "'),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip("\n"),
    ],
)
def test_regen_case_whitespace_or_encoding_variant_generates_same_bytes(project, transform):
    for path in (
        CONFIG,
        "maestro/agents/orchestrator.md",
        "maestro/rulings/RUL-001-named-tier.md",
        "maestro/context.md",
    ):
        project.write(path, transform(project.read(path)))
    project.run_maestro("regen", "--check")


def test_regen_utf16_config_reports_path(project):
    project.write(CONFIG, project.read(CONFIG).encode("utf-16"))
    result = project.run_maestro("regen", status=2)
    assert (result.stderr.split()[0], result.codes) == (f"{CONFIG}:1:", ["invalid-encoding"])


@pytest.mark.parametrize("config", [{}, FULL_CONFIG])
def test_config_schema_empty_or_full_config_is_valid(project, config):
    project.write(CONFIG, config)
    assert project.run_maestro("regen").stderr == ""
    schema = json.loads(project.read("maestro/config.schema.json"))
    jsonschema.validate(config, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"model": {"floor": {}}}, schema)


def test_regen_unknown_key_or_roster_name_warns(project):
    project.write_role("mine")
    project.configure(kitSource="x", usage={"a": 1}, roster=["qa", "ghost"], skills=[])
    assert project.run_maestro("regen").codes == ["ignored-key", "ignored-key", "unknown-role"]
    assert sorted(path.name for path in (project / ".claude/agents").iterdir()) == ["mine.md", "qa.md"]
    assert not (project / ".claude/skills").exists()
