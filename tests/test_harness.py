"""A crashed guard allows every call, so the harness must turn a crash into a test failure."""

import pytest

from harness import claude as claude_driver
from harness import codex as codex_driver
from harness.id_paths import CALLS


def test_hook_guard_crash_fails_test(project):
    project.write(".claude/hooks/maestro/policy.json", "{")
    with pytest.raises(AssertionError, match="guard failed"):
        project.send_hook_event("Bash", {"command": "true"})
    project.expects_guard_crash = True


@pytest.mark.parametrize("name", ["claude", "codex", *CALLS])
def test_real_client_guard_crash_fails_test(project, request, name):
    client = request.getfixturevalue(name)
    for path in project.root.glob(".*/**/maestro/policy.json"):
        path.write_text("{")
    if name == "claude":
        client.run([[claude_driver.make_tool_call("Bash", command="true")]])
    elif name == "codex":
        client.approve_hooks()
        client.run([codex_driver.make_shell_call("true")])
    else:
        client.run([[CALLS[name].shell("true")]], args=CALLS[name].args)
    with pytest.raises(AssertionError, match="guard failed"):
        project.assert_no_guard_crash()
    project.expects_guard_crash = True
