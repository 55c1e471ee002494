"""The runner's logic is tested on stub clients, so each must produce the same JobResult as its real client."""

import shutil

import pytest

from harness import codex as gpt
from harness.claude import make_text, make_tool_call
from harness.scripted import STUB_CLIENTS
from maestro_gen.execution.jobs.launch import load_runtime
from maestro_gen.execution.jobs.model import ExecutionTarget, JobResult, JobSpec

SCHEMA = {"type": "object", "properties": {"verdict": {"type": "string"}}}
WRITE, BASH = (
    make_tool_call("Write", file_path="new/a.txt", content="x\n"),
    make_tool_call("Bash", command="touch new/b.txt"),
)


def run_and_parse_reply(project, job, program):
    runtime, reply = load_runtime(job.target.runtime), JobResult()
    command = runtime.build_command(job)
    completed = project.run(program, *command.argv[1:], env=command.env, input=command.stdin, status=None)
    for line in completed.stdout.splitlines():
        runtime.parse_line(job, line, reply)
    runtime.finalize_result(job, reply)
    written = {path.name: path.read_text() for path in project.root.glob("new/*")}
    shutil.rmtree(project / "new", ignore_errors=True)
    return {
        "answer": reply.text,
        "failed": (bool(reply.error), completed.returncode),
        "knows": (bool(reply.session), reply.reports_calls and bool(reply.calls)),
        "models": reply.models,
        "calls": [
            ([project / path for path in call.files], (call.command or "").split("-lc ")[-1], bool(call.ended))
            for call in reply.calls.values()
        ],
        "written": written,
    }


@pytest.mark.parametrize(
    ("name", "script", "schema", "answer"),
    [
        ("claude", [[WRITE], [BASH], [make_text("built")]], None, "built"),
        ("claude", [[make_tool_call("StructuredOutput", verdict="pass")]], SCHEMA, '{"verdict": "pass"}'),
        ("claude", [401] * 20, None, None),
        (
            "codex",
            [gpt.make_add_file_call("new/a.txt"), gpt.make_shell_call("touch new/b.txt"), gpt.make_message("built")],
            None,
            "built",
        ),
        ("codex", [401], None, None),
    ],
    ids=["claude builds", "claude judges", "claude fails", "codex builds", "codex fails"],
)
def test_stub_client_reply_matches_real_client(scripted, project, tmp_path, name, script, schema, answer):
    target = (
        ExecutionTarget(name, "sonnet", None, "sonnet")
        if name == "claude"
        else ExecutionTarget(name, None, "medium", "sonnet")
    )
    job = JobSpec("qa", target, "Work.", "go", str(project.root), str(tmp_path), 60, "build", schema=schema)
    replies = []
    for program in (getattr(scripted, name).binary, STUB_CLIENTS / name):
        scripted.set_script(script)
        scripted.codex.root = script
        replies.append(run_and_parse_reply(project, job, program))
    assert replies[0] == replies[1]
    assert replies[0]["answer"] == answer
