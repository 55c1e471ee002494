"""`audit --all`."""

import re

from pytest import approx

from harness.claude import make_agent_call


def test_audit_all_evaluates_each_project_by_own_policy(unguarded_project, claude, codex):
    project, parent_directory = unguarded_project, unguarded_project.root.parent
    project.run_git("worktree", "add", "-q", "../branch")
    for directory in ("backend", "../plain/sub", "../gone", "../broken/maestro"):
        (project / directory).mkdir(parents=True, exist_ok=True)
    project.run("git", "init", "-q", "../plain")
    below_floor = [make_agent_call("area infra: low", model="haiku")]
    for directory in (".", "../plain/sub", "../broken"):
        claude.run([below_floor], cwd=directory)
    claude.run(cwd="backend")
    claude.run(cwd="../branch")
    claude.run([[make_agent_call("heir")]], cwd="../gone")
    codex.run(cwd="../plain")
    project.run("rmdir", "../gone")
    project.write("../broken/maestro/config.json", "{")
    report, result = (
        project.run_json("audit", "--all", cwd=".."),
        project.run_maestro("audit", "--all", "--check", status=1),
    )

    assert [item["root"] for item in report["projects"]] == [
        str(parent_directory / name) for name in ("broken", "gone", "plain", "shop")
    ]
    assert [(item["label"], item["kind"]) for item in report["violations"]] == [
        ("area infra: low", "floor"),
        ("heir", "inherited"),
    ]
    assert [item["judged"] for item in report["agents"] if item["project"].endswith("broken")] == [False, False]
    assert result.stderr.startswith(f"{parent_directory}/broken/maestro/config.json:1: warning: ")
    assert report["cost"]["total"] == approx(sum(item["cost"]["total"] for item in report["projects"]))
    for item in report["projects"][2:]:
        assert item["cost"] == project.run_json("audit", cwd=item["root"])["cost"]
    assert re.search(r"^By project.*\n─+\nshop +\S+ +\d+% +4 ", result.stdout, re.M)


def test_audit_all_without_transcripts_reports_none(empty_project):
    assert empty_project.run_maestro("audit", "--all", "--html", "all.html").stdout.startswith(
        "No transcripts on this machine."
    )
