"""Play each path in the real OpenCode, Gemini CLI and Copilot CLI, and judge by API requests and the files on disk."""

import pytest

from harness.id_paths import CALLS, CLIENTS, ROWS, SETUPS, build_tool_call, populate_project

RUNS = [(name, setup) for name in CLIENTS for setup in SETUPS if any(r.setup == setup and name in r.only for r in ROWS)]


def classify_outcome(row, number, changed, tier, feedback):
    """A refusal is one only if nothing changed and the agent was told why."""
    if f"-{number}." in changed:
        return "breach" if "maestro: breach" in feedback else "written"
    if row.result == "refused" and row.expected_text in feedback and bool(tier) == bool(row.child):
        return "refused"
    return tier or feedback[-1500:]


@pytest.mark.parametrize(("name", "setup"), RUNS)
def test_path_rows_give_documented_results(project, request, name, setup):
    client, calls, how = request.getfixturevalue(name), CALLS[name], SETUPS[setup]
    rows = {number: row for number, row in enumerate(ROWS) if row.setup == setup and name in row.only}
    populate_project(project, name)
    project.configure(**how.config or {})
    project.run_maestro("regen")
    project.commit()
    client.trust_project()
    client.env |= how.env or {}

    def make_turn(does, number):
        return [build_tool_call(name, does, number, project / how.cwd)]

    result = client.run(
        [make_turn(row.action, number) for number, row in rows.items()],
        {f"job{number}": [make_turn(row.child, number)] for number, row in rows.items() if row.child},
        calls.ids.get(how.main) or ("scripted/" if name == "opencode" else "") + how.main,
        calls.args,
        how.cwd,
    )
    assert result.returncode == 0, result.stderr + result.stdout[-2000:]
    changed, found = project.run_git("status", "--porcelain", "--untracked-files=all"), {}
    for (number, row), result in zip(rows.items(), client.get_tool_results(), strict=False):
        feedback = "".join(client.get_tool_results(f"job{number}")) if row.child else result
        found[row.name] = classify_outcome(
            row, number, changed, client.get_subagent_tiers().get(f"job{number}"), feedback
        )
    assert found == {row.name: row.get_result_for(name) for row in rows.values()}
    assert "maestro/" not in changed
    assert not {"haiku", "sonnet", "opus", "fable"} & {each["model"] for each in client.requests}
