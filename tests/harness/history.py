"""Give a project a past: dated commits of its policy, and transcripts of dated writes."""

import json
import os
import time
from datetime import UTC, datetime

POLICY = ".claude/hooks/maestro/policy.json"
DAY = 24 * 3600
LOG = "maestro/.local/policies.jsonl"
NOW = int(time.time())


def run_dated_git(project, days, *arguments):
    """Run git as if so many days from now. A compiled policy that it rewrites gets that time too."""
    before = get_policy_mtime(project)
    project.run("git", *arguments, env={"GIT_COMMITTER_DATE": f"{NOW + days * DAY} +0000"})
    if get_policy_mtime(project) not in (before, None):
        os.utime(project / POLICY, (NOW + days * DAY,) * 2)


def get_policy_mtime(project):
    return (project / POLICY).stat().st_mtime_ns if (project / POLICY).exists() else None


def commit_dated(project, days):
    project.run_git("add", "-A")
    run_dated_git(project, days, "commit", "-qm", "work")


def set_floor(project, tier):
    """Under opus, a write by `wrote` is a violation. Under haiku it is none."""
    project.configure(model={"floors": {"infra": tier}})
    project.run_maestro("regen")


def commit_floor(project, days, tier):
    """As a teammate's regen would: with no line in this checkout's log."""
    project.write(POLICY, json.loads(project.read(POLICY)) | {"floors": {"infra": tier}})
    os.utime(project / POLICY, (NOW + days * DAY,) * 2)
    commit_dated(project, days)


def record_write(project, name, days=None, model="claude-sonnet-5-6", cwd=".", conversation=None):
    """Add a write of infra/<name> to a transcript, now or so many days from now."""
    directory = os.path.normpath(project / cwd)
    timestamp = datetime.fromtimestamp(time.time() if days is None else NOW + days * DAY, UTC).isoformat()
    call = {"type": "tool_use", "id": name, "name": "Write", "input": {"file_path": f"{directory}/infra/{name}"}}
    reply = {"id": name, "model": model, "usage": {"input_tokens": 1, "output_tokens": 1}, "content": [call]}
    result = {"content": [{"type": "tool_result", "tool_use_id": name}]}
    path = project.home / f".claude/projects/shop/{conversation or name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        for kind, message in (("assistant", reply), ("user", result)):
            print(json.dumps({"type": kind, "timestamp": timestamp, "cwd": directory, "message": message}), file=file)
    time.sleep(0.02)  # a file's time comes from a clock that lags by some milliseconds


def list_blamed_files(project, *arguments, **options):
    found = project.run_json("audit", *arguments, **options)["violations"]
    return {each["message"].split()[1].removeprefix("infra/") for each in found}


def list_unjudged_agents(project):
    return {each["id"] for each in project.run_json("audit")["agents"] if not each["judged"]}


def clone_in_place(project, *options):
    origin = project.root.rename(project.root.with_name("origin"))
    project.root.mkdir()
    project.run_git("-C", origin, "config", "uploadpack.allowFilter", "true")
    project.run_git("clone", "-q", *options, origin.as_uri(), ".")


def get_judged_since(project):
    judged = project.run_json("audit")["judged"]
    return datetime.fromisoformat(judged["from"]).timestamp(), judged["basis"]
