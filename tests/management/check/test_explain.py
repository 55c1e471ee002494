import pytest


@pytest.mark.parametrize(
    ("flags", "tier", "reason"),
    [
        ("", "sonnet", "the default is sonnet"),
        ("--role pe --model haiku", "opus", "the own tier of the plan role principal-engineer"),
        ("--role qa --ticket T-1", "sonnet", "the floor of every gate"),
        ("--role lint-fixer --path ../infra/main.tf", "opus", "raised to opus, the floor of the infra area"),
        ("--path ../infra/", "opus", "infra area"),
        ("--role Explore --ticket T-1", "haiku", "the model of T-1 is haiku"),
        ("--role devops --model claude-fable-5-2", "fable", "meets opus"),
    ],
)
def test_explain_in_subdirectory_prints_tier_and_reasons(project, flags, tier, reason):
    project.write_board({"id": "T-1", "model": "haiku"})
    explanation = project.run_json("explain", *flags.split(), cwd="maestro")
    assert explanation["tier"] == tier
    assert reason in "; ".join(explanation["reasons"])


@pytest.mark.parametrize(
    ("flags", "code", "expected"),
    [
        ("--role devop", "unknown-role", '"devops"'),
        ("--model opsu", "unknown-tier", '"opus"'),
        ("--ticket T-9", "unknown-ticket", "T-9"),
    ],
)
def test_explain_unknown_name_exits_2(project, flags, code, expected):
    result = project.run_maestro("explain", *flags.split(), status=2)
    assert result.codes == [code]
    assert expected in result.stderr


def test_explain_outside_project_suggests_init(empty_project):
    assert "project-not-found" in empty_project.run_maestro("explain", status=2).codes
