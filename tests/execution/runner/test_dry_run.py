import sys

import pytest

DEEPSEEK = {"runtime": "hermes", "provider": "deepseek", "model": "deepseek-v4-pro"}
RANKS = {"deepseek-v4-pro": "sonnet", "gpt-mini": "haiku"}
QA = "qa claude sonnet"


def format_planned_stages(project, ticket, **config):
    project.configure(**config)
    project.write_board({"id": "T-1", "agent_plan": ["backend"], **ticket})
    planned = project.run_json("run", "T-1", "--dry-run")["stages"]
    return [
        " ".join(str(stage[key]) for key in ("role", "runtime", "model", "effort")).removesuffix(" None")
        for stage in planned
    ]


@pytest.mark.parametrize(
    ("ticket", "config", "expected"),
    [
        (
            {"model": "Haiku", "agent_plan": ["pe", "backend", "merge"], "execution_mode": "multi-agent"},
            {},
            ["principal-engineer claude opus", "backend-developer claude haiku", QA, "principal-delivery claude opus"],
        ),
        ({"area": "Infra", "model": "haiku", "agent_plan": []}, {}, ["devops claude opus", "qa claude opus"]),
        ({"agent_plan": ["qa", "docs"]}, {"roster": ["devops"]}, ["technical-writer claude sonnet", QA]),
        (
            {"agent_plan": []},
            {"targets": {"claude": False}},
            ["general-purpose codex None medium", "qa codex None medium"],
        ),
        (
            {"dev_runtime": "Codex", "dev_model": "opus", "reviewer_runtime": "codex", "reviewer_model": "gpt-5.5"},
            {},
            ["backend-developer codex None high", "qa codex gpt-5.5 medium"],
        ),
        (
            {"model": "claude-opus-5-6[1m]", "reviewer_runtime": "codex"},
            {},
            ["backend-developer claude claude-opus-5-6[1m]", "qa codex None high"],
        ),
        (
            {"area": "infra", "dev_runtime": "codex", "dev_model": "gpt-mini"},
            {"model": {"ranks": RANKS}},
            ["backend-developer codex None high", "qa claude opus"],
        ),
        (
            {},
            {"crossReview": {"dev": {"model": "haiku"}, "reviewer": {"runtime": "codex", "model": "opus"}}},
            ["backend-developer claude haiku", "qa codex None high"],
        ),
        (
            {"reviewer_runtime": "claude"},
            {"crossReview": {"reviewer": {"runtime": "codex", "model": "gpt-5.5"}}},
            ["backend-developer claude sonnet", QA],
        ),
        (
            {"model": "sonnet"},
            {"model": {"default": "haiku", "forbid": ["sonnet"], "ranks": RANKS}, "delegate": DEEPSEEK},
            ["backend-developer hermes deepseek-v4-pro", "qa claude opus"],
        ),
        (
            {"model": "deepseek-v4-pro"},
            {"model": {"ranks": RANKS}, "delegate": DEEPSEEK},
            ["backend-developer hermes deepseek-v4-pro", QA],
        ),
        (
            {"area": "infra"},
            {"model": {"ranks": RANKS}, "crossReview": {"dev": {"runtime": "hermes", "model": "deepseek-v4-pro"}}},
            ["backend-developer claude opus", "qa claude opus"],
        ),
    ],
)
def test_dry_run_each_stage_has_runtime_model_and_effort(project, ticket, config, expected):
    assert format_planned_stages(project, ticket, **config) == expected


def test_dry_run_prints_reasons_and_changes_nothing(project):
    project.write_board({"id": "T-1", "area": "infra", "model": "haiku"})
    before = project.take_snapshot()
    assert "raised to opus, the floor of the infra area" in project.run_maestro("run", "t-1", "--dry-run").stdout
    assert project.take_snapshot() == before
    assert project.run_git("branch", "--list", "maestro/*") == ""


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("ticket", "expected"),
    [
        ({"status": "backlog"}, "is backlog, not todo"),
        ({"human_gate": "owner sign-off"}, 'waits for the human gate "owner sign-off"'),
        ({"depends_on": ["T-2"]}, "depends on T-2, which is review"),
        ({"area": "infra", "dev_runtime": "codex", "dev_model": "gpt-5.5"}, "gpt-5.5 has no rank"),
        ({"dev_runtime": "hermes", "model": "opus"}, "Hermes has no tiers"),
    ],
)
def test_run_unready_ticket_is_refused(project, ticket, expected, flags):
    project.write_board({"id": "T-1", **ticket}, {"id": "T-2", "status": "review"})
    assert expected in project.run_maestro("run", "T-1", *flags, status=1).stderr


def test_dry_run_done_or_archived_dependencies_are_satisfied(project):
    project.write("maestro/board/archive.json", {"tickets": [{"id": "T-3", "status": "duplicate"}]})
    project.write_board({"id": "T-1", "depends_on": ["T-2", "T-3"]}, {"id": "T-2", "status": "done"})
    assert project.run_json("run", "T-1", "--dry-run")["ticket"] == "T-1"


def test_run_unknown_ticket_suggests_id(project):
    project.write_board({"id": "T-12"})
    assert 'did you mean "T-12"?' in project.run_maestro("run", "T12", status=2).stderr


def test_run_missing_client_fails_before_claim(project):
    project.write_board({"id": "T-1", "reviewer_runtime": "codex"})
    before, stderr = project.take_snapshot(), project.run_maestro("run", "T-1", status=1).stderr
    assert "npm install -g @anthropic-ai/claude-code" in stderr
    assert "npm install -g @openai/codex" in stderr
    assert project.take_snapshot() == before


@pytest.mark.parametrize("flags", [["--resume"], ["--resume", "--dry-run"], ["T-2", "--resume", "--dry-run"]])
def test_resume_without_saved_run_is_refused(project, stub_agents, flags):
    stub_agents(":")
    project.write_board({"id": "T-1", "status": "in-progress"}, {"id": "T-2"})
    assert project.run_maestro("run", "T-1", *flags, status=1).codes == ["missing-saved-run"]


def test_dry_run_saved_run_with_deleted_branch_is_refused(project, stub_agents):
    stub_agents("touch app.py")
    project.run_maestro("run", "T-1")
    project.run_maestro("run", "T-1", "--merge", "--dry-run")
    project.run_git("branch", "-D", "maestro/T-1")
    assert project.run_maestro("run", "T-1", "--merge", "--dry-run", status=1).codes == ["missing-saved-run"]


AS_ON_WINDOWS = """
import sys
from maestro_gen.__main__ import main
from maestro_gen.support.filesystem import operating_system
operating_system.WINDOWS = True
sys.exit(main())
"""


@pytest.mark.parametrize("arguments", [["run", "T-1"], ["run", "--all"], ["delegate", "Work."]])
def test_run_on_windows_allows_only_dry_run(project, arguments):
    project.write_board({"id": "T-1"})
    command = (sys.executable, "-c", AS_ON_WINDOWS, *arguments)
    assert "sonnet" in project.run(*command, "--dry-run").stdout
    assert "needs WSL" in project.run(*command, status=1).stderr
