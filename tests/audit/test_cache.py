"""A cached audit gives what a first one gives, whatever has happened in between."""

import json
import multiprocessing.synchronize
import os
import shutil
import tempfile
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from maestro_gen.audit.evaluation.pipeline import collect_audit
from maestro_gen.audit.reports import exports
from maestro_gen.audit.transcripts import index, parsing
from maestro_gen.execution.prices import ModelRequest, PriceCalculator

START = datetime.now(UTC) + timedelta(minutes=5)
MODELS = ["claude-haiku-5-5", "claude-opus-5-6", "ours"]
COMMANDS = ["true", "echo SECRET > infra/a", "echo SECRET > vendor/a", "rm inf*/b"]
POLICY = ".claude/hooks/maestro/policy.json"

FILES = st.integers(0, 2)
REPLIES = st.tuples(st.integers(0, 9), st.sampled_from(MODELS), st.integers(1, 9), st.sampled_from(COMMANDS))
STEPS = st.one_of(
    st.tuples(st.just("append"), FILES, st.lists(REPLIES, min_size=1, max_size=4)),
    st.tuples(st.sampled_from(["truncate", "rewrite", "delete", "damage"]), FILES, st.floats(0, 1)),
    st.tuples(st.sampled_from(["floor", "price", "file", "since"]), FILES, st.none()),
)


def build_reply_lines(root, number, model, output, command):
    time = (START + timedelta(hours=5 * number)).isoformat()
    call = {"type": "tool_use", "id": f"call{number}", "name": "Bash", "input": {"command": command}}
    usage = {"input_tokens": 30_000 * number, "output_tokens": output}
    reply = {"id": f"reply{number}", "model": model, "usage": usage, "content": [call]}
    result = {"content": [{"type": "tool_result", "tool_use_id": call["id"]}]}
    messages = (("assistant", reply), ("user", result))
    return "".join(
        json.dumps({"type": kind, "timestamp": time, "cwd": str(root), "message": message}) + "\n"
        for kind, message in messages
    )


@pytest.fixture
def run_audit(project, monkeypatch):
    """Audit in this process, with the transcripts and the cache in the given directories."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(index, "is_signature_reliable", lambda *_: True)
    monkeypatch.setattr(os, "environ", dict(project.env))

    def run_audit(home, cache_directory, since=None):
        os.environ.update(CLAUDE_CONFIG_DIR=str(home), XDG_CACHE_HOME=str(home / cache_directory))
        return json.loads(exports.render_json(collect_audit(since, lambda _: nullcontext(lambda _: None))))

    return run_audit


def apply_step(project, home, step, index, value):
    path = home / f"projects/shop/{index}.jsonl"
    content, time = (path.read_bytes(), path.stat().st_mtime_ns) if path.exists() else (b"", 0)
    if step == "append":
        path.write_bytes(content + "".join(build_reply_lines(project.root, *reply) for reply in value).encode())
    elif step == "truncate":
        path.write_bytes(content[: int(len(content) * value)])
    elif step == "rewrite":  # with the same size and time
        path.write_bytes(content.replace(b'"output_tokens": 1', b'"output_tokens": 8'))
        os.utime(path, ns=(time, time))
    elif step == "delete":
        path.unlink(missing_ok=True)
    elif step == "damage":
        for cache_file in home.glob("warm/maestro/audit/*"):
            original, offset = cache_file.read_bytes(), int(cache_file.stat().st_size * value)
            cache_file.write_bytes(original[:offset] + (b"\x07" + original[offset + 1 :] if index else b""))
    elif step == "floor":
        project.write(
            POLICY, json.loads(project.read(POLICY)) | {"paths": {"infra": [["vendor/**"], ["infra/**"], []][index]}}
        )
    elif step == "price":
        prices = {MODELS[index]: {"input": 7, "output": 7}}
        project.write("maestro/config.json", json.loads(project.read("maestro/config.json")) | {"prices": prices})
    elif step == "file" and index:
        project.write("infra/b", "")
    elif step == "file":
        shutil.rmtree(project / "infra", ignore_errors=True)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(REPLIES, min_size=3, max_size=6), st.lists(STEPS, min_size=4, max_size=6))
def test_cache_after_any_change_equals_uncached_audit(project, run_audit, tmp_path, replies, steps):
    home = Path(tempfile.mkdtemp(dir=tmp_path))
    (home / "projects/shop").mkdir(parents=True)
    saved = {path: project.read(path) for path in (POLICY, "maestro/config.json")}
    for number, step in enumerate([("append", 0, replies), *steps]):
        apply_step(project, home, *step)
        since = START + timedelta(hours=12) if step[0] == "since" else None
        assert run_audit(home, "warm", since) == run_audit(home, f"cold{number}", since)
    assert not any(b"SECRET" in path.read_bytes() for path in home.glob("warm/maestro/audit/*"))
    for path, content in saved.items():
        project.write(path, content)


def test_cache_one_file_changed_reparses_only_that_file(project, run_audit, tmp_path, monkeypatch):
    (tmp_path / "projects/shop").mkdir(parents=True)
    for number in range(3):
        apply_step(
            project,
            tmp_path,
            "append",
            number,
            [(3 * number + item, MODELS[0], 1, COMMANDS[number]) for item in range(3)],
        )
    first = run_audit(tmp_path, "warm")
    requests = [ModelRequest(MODELS[0], START, 30_000 * number, 1) for number in range(9)]  # the larger ones cost more
    assert first["cost"]["total"] == pytest.approx(sum(map(PriceCalculator({}).calculate_cost, requests)))
    with monkeypatch.context() as patch:
        patch.setattr(parsing, "_MIN_PARALLEL_BYTES", 0)
        assert run_audit(tmp_path, "apart") == first

    parsed_names, parse = [], parsing._parse_transcript
    monkeypatch.setattr(
        parsing, "_parse_transcript", lambda task: parsed_names.append(os.path.basename(task[1])) or parse(task)
    )
    apply_step(project, tmp_path, "append", 1, [(9, MODELS[0], 5, "true")])
    assert run_audit(tmp_path, "warm")["models"][MODELS[0]]["output"] == 14
    assert parsed_names == ["1.jsonl"]


def test_cache_unwritable_gives_same_report(project, claude):
    claude.run()
    project.write("file", "")
    assert project.run_json("audit", env={"XDG_CACHE_HOME": str(project / "file")}) == project.run_json("audit")


def test_parsing_without_semaphores_gives_same_report(project, run_audit, tmp_path, monkeypatch):
    (tmp_path / "projects/shop").mkdir(parents=True)
    apply_step(project, tmp_path, "append", 0, [(1, MODELS[0], 1, COMMANDS[1])])
    first, attempts = run_audit(tmp_path, "usual"), []

    def deny_semaphore(*arguments, **_):
        attempts.append(arguments)
        raise PermissionError

    monkeypatch.setattr(parsing, "_MIN_PARALLEL_BYTES", 0)
    monkeypatch.setattr(multiprocessing.synchronize.SemLock, "__init__", deny_semaphore)
    assert run_audit(tmp_path, "sandboxed") == first and first["violations"] and attempts
