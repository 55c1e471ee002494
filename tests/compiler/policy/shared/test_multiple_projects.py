"""One policy for many repositories: `--all`, the documented workflows, and the real Claude Code."""

import re
import sys
import textwrap

from harness.claude import ClaudeDriver, make_agent_call, make_tool_call
from harness.project import SampleProject
from harness.scripted import CHECKOUT, TOOLS, skip_unavailable

NAMES = ("api", "app", "web")


def test_update_all_new_floor_and_ruling_are_enforced_in_claude_code(parent_project):
    parent_project.configure(model={"floors": {"infra": "sonnet"}})
    parent_project.commit()
    projects = [SampleProject(parent_project.root.parent / "work" / name, parent_project.home) for name in NAMES]
    for project in projects:
        project.root.mkdir(parents=True)
        project.run_maestro("init", "--yes", "--extends", f"file://{parent_project.root}")
        project.write_ruling(2, "deny command `touch own`", text=f"OWN-{project.root.name}")
        project.run_maestro("regen")
        project.commit()
    parent_project.configure(model={"floors": {"infra": "opus"}})
    parent_project.write(".claude/hooks/note.sh", '#!/bin/sh\ntouch "$CLAUDE_PROJECT_DIR/hooked"\n', 0o755)
    parent_project.write_ruling(
        2, "deny command `touch theirs`", "hook `.claude/hooks/note.sh` on SessionStart", text="FOR-ALL"
    )
    parent_project.commit()

    trace = parent_project.home / "trace"
    parent_project.run_maestro("update", "--all", "../work", env={"GIT_TRACE": str(trace)})
    assert trace.read_text().count("built-in: git clone") == 1
    parent_project.root.rename(parent_project.root.with_name("unreachable"))

    for project in projects:
        assert project.run_git("status", "--porcelain", "maestro/rulings") == ""
        claude = ClaudeDriver(project.root, project.home)
        main = [[make_tool_call("Bash", command=f"touch {name}")] for name in ("own", "theirs", "free")]
        main += [
            [make_tool_call("Write", file_path=str(project / "infra/x"), content="x")],
            [make_agent_call("job", subagent_type="devops")],
        ]
        claude.run(main, args=("--model", "sonnet", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"))
        claude.server.shutdown()
        assert claude.get_subagent_tiers() == {"job": "opus"}
        created_files = [name for name in ("own", "theirs", "free", "infra/x", "hooked") if (project / name).exists()]
        assert created_files == ["free", "hooked"]
        for expected in ("FOR-ALL", f"OWN-{project.root.name}", "opus (from maestro/shared/config.json)"):
            assert expected in claude.get_last_request_text()


def test_update_all_one_failure_continues_with_other_projects(parent_project, create_child_project):
    api, app, web = map(create_child_project, NAMES)
    parent_project.write_ruling(2, "advisory: taste")
    parent_project.run_maestro("regen")
    parent_project.commit()
    api.write("notes.txt", "")
    result = parent_project.run_maestro("update", "--all", "..", status=1)
    assert "api: has uncommitted changes" in result.stderr
    assert "[4/4]" in result.stderr
    assert "shared/RUL-002 (a rule) comes into force" in result.stdout
    assert re.search(
        rf"^web +\d\S+ +{parent_project.run_git('rev-parse', '--short=12', 'HEAD')} +updated$", result.stdout, re.M
    )
    app.write("maestro/config.json", "{")
    web.edit("AGENTS.md", "The default is", "The usual is")
    rows = parent_project.run_json("check", "--all", "..", status=2)["projects"]
    assert {row["path"]: row["ok"] for row in rows} == {"api": True, "app": False, "company": True, "web": False}
    (api / "maestro/config.json").unlink()
    assert "api: maestro/config.json: is missing" in parent_project.run_maestro("check", "--all", "..", status=2).stderr
    assert parent_project.run_maestro("check", "--all", "nowhere", status=2).codes == ["no-projects-found"]


def test_fleet_killed_worker_fails_only_its_project(empty_project):
    script = """
        import os, signal
        from maestro_gen.management.fleet.projects import ProjectResult, run_in_projects

        def job(root):
            if root.endswith("killed"):
                os.kill(os.getpid(), signal.SIGKILL)
            return ProjectResult(0, "ok")

        roots = [os.path.abspath(name) for name in ("a-killed", "a-killed/inner", "b", "c-killed", "d", "e")]
        print(*(row.result.label for row in sorted(run_in_projects(roots, job), key=lambda row: row.root)))
    """
    assert empty_project.run(sys.executable, "-c", textwrap.dedent(script)).stdout == "failed ok ok failed ok ok\n"


def test_update_all_projects_extending_repository_root_are_updated(parent_project):
    for name in NAMES:
        parent_project.run_maestro("init", f"apps/{name}", "--yes", "--extends", ".")
    parent_project.write_ruling(2, "advisory: taste")
    parent_project.commit()
    assert {row["result"] for row in parent_project.run_json("update", "--all", ".")["projects"]} == {"updated"}
    parent_project.run_maestro("check", "--all", ".")


def test_documented_workflows_pass_actionlint(empty_project):
    actionlint = TOOLS / "actionlint/bin/actionlint"
    if not actionlint.exists():
        skip_unavailable(
            "actionlint is not installed: `make test` gets it from conda-forge, and needs micromamba for that"
        )
    workflows = re.findall(r"^```yaml\n(.*?)^```", (CHECKOUT / "docs/sharing.md").read_text(), re.S | re.M)
    assert len(workflows) == 2
    for workflow in workflows:
        empty_project.run(actionlint, "-", input=workflow)
