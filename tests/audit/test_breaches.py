"""The breaches that the guard logs, in real runs and in logs that are damaged or have no transcript."""

import json
import time

import pytest

from harness import codex as cx
from harness.claude import make_agent_call, make_tool_call

BREACH_LOG = "maestro/.local/breaches.jsonl"
CLAUDE_ARGS = ("--model", "sonnet", "--permission-mode", "acceptEdits", "--allowedTools", "Bash")
CODEX_ARGS = ("-s", "danger-full-access", "-c", "model_reasoning_effort=medium")


@pytest.fixture(autouse=True)
def infra(project):
    project.write("infra/main.tf", "old\n")
    project.commit()


def build_write_script(path):
    return f"python3 -c \"open('{path}','w').write('x')\""


def build_entry(**fields):
    defaults = {"time": time.time(), "client": "claude", "session": "s", "agent": "", "model": "claude-sonnet-5-6"}
    return json.dumps(defaults | {"path": "infra/main.tf", "why": "the floor is opus", "floor": "opus"} | fields) + "\n"


def assert_both_breaches_listed(project, child_role):
    report = project.run_json("audit", "--check", status=1)
    by_path = {
        item["path"]: (item["kind"], item["role"], item["tier"], item["expected"]) for item in report["violations"]
    }
    assert by_path == {
        "infra/main.tf": ("breach", "main", "sonnet", "opus"),
        "infra/new.tf": ("breach", child_role, "sonnet", "opus"),
    }
    assert sorted(item["transcript"] for item in report["violations"]) == sorted(
        item["transcript"] for item in report["agents"]
    )


def test_breaches_claude_run_lists_transcripts(project, claude):
    main = [[make_tool_call("Bash", command=build_write_script("infra/main.tf"))], [make_agent_call("job")]]
    claude.run(main, {"job": [[make_tool_call("Bash", command=build_write_script("infra/new.tf"))]]}, args=CLAUDE_ARGS)
    assert_both_breaches_listed(project, "general-purpose")


def test_breaches_codex_run_lists_rollouts(project, codex):
    codex.approve_hooks()
    root = [
        cx.make_shell_call(build_write_script("infra/main.tf")),
        cx.make_spawn_call(fork_turns="none"),
        cx.wait_if_spawned,
    ]
    codex.run(root, [cx.make_shell_call(build_write_script("infra/new.tf"))], args=CODEX_ARGS)
    assert_both_breaches_listed(project, "default")


def test_breach_also_in_transcript_is_listed_once(project, codex):
    codex.run([cx.make_shell_call("echo x > infra/main.tf")], args=CODEX_ARGS)
    (write,) = project.run_json("audit")["violations"]
    assert write["kind"] == "floor"
    for path, kinds in (("infra/main.tf", ["breach"]), ("infra/other.tf", ["floor", "breach"])):
        project.write(BREACH_LOG, build_entry(client="codex", session=write["id"], path=path))
        assert [item["kind"] for item in project.run_json("audit")["violations"]] == kinds


def test_breach_without_transcript_appears_in_terminal_and_html(project):
    project.write(BREACH_LOG, build_entry(path="infra/<b>\x1b[2J.tf"))
    stdout = project.run_maestro("audit", "--check", "--html", "page.html", status=1).stdout
    for output in (stdout, project.read("page.html")):
        assert all(
            phrase in output for phrase in ("breach", "claude main", "on sonnet", "A person may have", BREACH_LOG)
        )
        assert "\x1b" not in output
    assert "1 violation." in stdout
    assert "infra/&lt;b&gt;" in project.read("page.html")


def test_breaches_since_or_main_exemption_filters_entries(project):
    old = build_entry(path="old", time=time.time() - 10 * 86400)
    denied = build_entry(path="denied", model="(exempt)", floor=None)
    project.write(
        BREACH_LOG, old + build_entry(path="main") + build_entry(path="child", agent="a1", model=None) + denied
    )

    def list_paths(*arguments, **options):
        return sorted(item["path"] for item in project.run_json("audit", *arguments, **options)["violations"])

    assert list_paths() == ["child", "denied", "main", "old"]
    assert list_paths("--since", "7d") == ["child", "denied", "main"]
    assert list_paths(env={"MAESTRO_EXEMPT_MAIN": "1"}) == ["child", "denied"]


def test_breach_log_invalid_lines_are_skipped_and_counted(project):
    project.write(
        BREACH_LOG, build_entry()[:30] + "\n" + '{"other": 1}\n' + build_entry(time=1e300) + build_entry(later="field")
    )
    report = project.run_json("audit")
    assert (len(report["violations"]), report["skipped"]["tornLines"], report["skipped"]["unknownLines"]) == (1, 1, 2)


def test_breach_log_in_worktree_counts_copied_line_once(project):
    project.run_git("worktree", "add", "-q", "../second")
    shared_entry = build_entry()
    project.write(BREACH_LOG, shared_entry)
    project.write(f"../second/{BREACH_LOG}", shared_entry + build_entry(path="infra/second.tf"))
    assert [item["path"] for item in project.run_json("audit")["violations"]] == ["infra/main.tf", "infra/second.tf"]
