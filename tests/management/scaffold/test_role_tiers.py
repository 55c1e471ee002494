"""`init` never gives a role a weaker tier than the team's agent file of that name declares."""

import pytest

OPUS_AGENT = "---\nname: qa\ndescription: Ours.\nmodel: opus\n---\nReview.\n"
CODEX_AGENT = 'name = "qa"\ndescription = "d"\ndeveloper_instructions = "x"\nmodel_reasoning_effort = "high"\n'


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({".claude/agents/qa.md": OPUS_AGENT}, ["apps/shop"]),
        ({".opencode/agent/qa.md": "---\ndescription: Ours.\nmodel: anthropic/claude-opus-4-5\n---\nReview.\n"}, ["."]),
        ({".claude/agents/qa.md": OPUS_AGENT.replace("description: Ours.\n", "")}, [".", "--force"]),
        ({".claude/agents/qa.md": OPUS_AGENT.replace("opus", "inherit"), ".codex/agents/qa.toml": CODEX_AGENT}, ["."]),
    ],
    ids=["parent-directory", "other-client", "no-description", "duplicate-in-codex"],
)
def test_init_team_agent_on_opus_keeps_its_tier(empty_project, files, arguments):
    for path, text in files.items():
        empty_project.write(path, text)
    empty_project.commit()
    empty_project.run_maestro("init", "--yes", "--clients", "claude,codex", *arguments)
    assert "\nmodel: opus\n" in empty_project.read(f"{arguments[0]}/.claude/agents/qa.md")
