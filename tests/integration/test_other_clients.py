"""Copilot CLI and Cursor run the hooks in .claude/settings.json with payloads of their own.

Copilot's are as its version 1.0.102 sends them. Cursor's follow its documentation.
"""

import json

import pytest

COPILOT = {"session_id": "s", "timestamp": "2027-01-02T14:00:00.000Z"}
CURSOR = {"conversation_id": "c", "cursor_version": "3.1.0", "model": "claude-sonnet-5", "cwd": ""}
CALLS = [
    (COPILOT, "SessionStart", {"source": "new"}),
    (COPILOT, "UserPromptSubmit", {"prompt": "/scan"}),
    (COPILOT, "PreToolUse", {"tool_name": "Agent", "tool_input": {"agent_type": "devops", "prompt": "x"}}),
    (COPILOT, "PreToolUse", {"tool_name": "Write", "tool_input": {"path": "infra/a.tf", "file_text": "x"}}),
    (COPILOT, "PreToolUse", {"tool_name": "Edit", "tool_input": "*** Begin Patch"}),
    (COPILOT, "PreToolUse", {"tool_name": "Bash", "tool_input": {"command": "touch infra/a.tf"}}),
    (COPILOT, "PostToolUse", {"tool_name": "Bash", "tool_input": {"command": "touch infra/a.tf"}}),
    (COPILOT, "Stop", {"transcript_path": "events.jsonl", "stop_reason": "end_turn"}),
    (CURSOR, "sessionStart", {}),
    (CURSOR, "beforeSubmitPrompt", {"prompt": "/scan"}),
    (CURSOR, "preToolUse", {"tool_name": "Task", "tool_input": {"subagent_type": "explore", "prompt": "x"}}),
    (CURSOR, "preToolUse", {"tool_name": "Write", "tool_input": {"file_path": "infra/a.tf"}}),
    (CURSOR, "postToolUse", {"tool_name": "Shell", "tool_input": {"command": "touch infra/a.tf"}}),
    (CURSOR, "subagentStop", {"status": "completed"}),
]


@pytest.mark.parametrize(("client", "event", "fields"), CALLS)
def test_guard_foreign_client_gets_empty_object(project, client, event, fields):
    result = project.send_hook_event(
        raw=json.dumps({"hook_event_name": event, "cwd": str(project.root), **client, **fields})
    )
    assert (result.returncode, json.loads(result.stdout), result.stderr) == (0, {}, "")


def test_claude_in_other_client_shell_is_guarded(project):
    variables = {"COPILOT_CLI": "1", "CURSOR_VERSION": "3.1.0"}
    assert project.send_hook_event("Write", {"file_path": "infra/a.tf"}, env=variables).returncode == 2
