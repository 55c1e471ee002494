"""The tests run the ticket's code, though the user's environment points at the checkout."""

import json
import sys

import pytest

BREAKS, WORKS = "echo 'def (' > src/shop/__init__.py", "echo 'new = 1' > src/shop/__init__.py"
IMPORT_TEST = "python -c 'from shop import new' 2>~/error || ! tail -1 ~/error"
# What `pip install -e .` does in a new venv, without the download.
PYTHON_SETUP = "python3 -m venv --without-pip .venv && echo $PWD/src > $(echo .venv/lib/*/site-packages)/shop.pth"


@pytest.fixture
def pth_file(project):
    """The record of the checkout's editable install in its .venv, which is active."""
    project.write(".gitignore", ".venv\n__pycache__\n")
    project.write("src/shop/__init__.py", "")
    project.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    project.env |= {"PATH": f"{project.root}/.venv/bin:{project.env['PATH']}", "VIRTUAL_ENV": f"{project.root}/.venv"}
    path = next(project.root.glob(".venv/lib/*/site-packages")) / "shop.pth"
    path.write_text(str(project / "src"))
    return path


@pytest.fixture
def npm_workspace(project):
    """A workspace with one package, installed by the real npm."""
    project.write(".gitignore", "node_modules\n")
    project.write("package.json", {"name": "shop", "workspaces": ["packages/*"]})
    project.write("packages/lib/package.json", {"name": "@shop/lib", "version": "1.0.0", "bin": {"lint": "lint.sh"}})
    project.write("packages/lib/index.js", "")
    project.write("packages/lib/lint.sh", "#!/bin/sh\n", 0o755)
    project.env |= {"npm_config_offline": "true", "npm_config_audit": "false", "npm_config_update_notifier": "false"}
    project.run("npm", "install")


def assert_stops_before_agents(project, setup_command):
    stderr = project.run_maestro("run", "T-1", status=1).stderr
    assert f'set "run": {json.dumps({"setupCmd": setup_command})}' in stderr
    assert not (project.home / "started").exists()


@pytest.mark.parametrize("command", ["python -m pytest", "make test", ".venv/bin/pytest", "pip install -e . && pytest"])
def test_run_editable_install_without_setup_stops_before_agents(project, stub_agents, pth_file, command):
    project.write("poetry.lock", "")
    stub_agents("touch ~/started", testCmd=command)
    assert_stops_before_agents(project, "poetry install")


def test_run_workspace_link_without_setup_stops_before_agents(project, stub_agents, npm_workspace):
    stub_agents("touch ~/started", testCmd="npm test")
    assert_stops_before_agents(project, "npm ci")


@pytest.mark.parametrize("command", ["uv run pytest", "go test ./..."])
def test_run_test_command_independent_of_venv_needs_no_setup(project, stub_agents, pth_file, command):
    project.write(f"../home/bin/{command.split()[0]}", "#!/bin/sh\n", 0o755)
    stub_agents(WORKS, testCmd=command)
    project.run_maestro("run", "T-1")


def test_run_python_setup_tests_worktree_and_leaves_user_venv_unchanged(project, stub_agents, pth_file):
    project.configure(
        run={"setupCmd": f'case "$VIRTUAL_ENV $PATH" in *{project.root}/.venv*) exit 9;; esac; {PYTHON_SETUP}'}
    )
    stub_agents(BREAKS, testCmd=IMPORT_TEST)
    assert "SyntaxError" in project.run_json("run", "T-1", "--merge", status=1)["reason"]
    stub_agents(WORKS + "; python -c 'from shop import new' || exit 1")
    assert "ignores" not in project.run_maestro("run", "T-1", "--resume", "--merge").stderr
    assert project.run_git("diff", "--name-only", "HEAD~", "HEAD") == "src/shop/__init__.py"
    assert pth_file.read_text() == str(project / "src")


def test_run_npm_setup_serves_tests_and_hooks_from_worktree(project, stub_agents, npm_workspace):
    project.configure(run={"setupCmd": "npm ci"})
    stub_agents(
        "echo 'exports.isNew = 1' > packages/lib/index.js", testCmd="""node -e 'assert(require("@shop/lib").isNew)'"""
    )
    project.write(".git/hooks/commit-msg", "#!/bin/sh\n./node_modules/.bin/lint\n", 0o755)
    assert project.run_json("run", "T-1", "--merge")["status"] == "done"


def test_run_removed_workspace_package_is_not_loaded_from_checkout(project, stub_agents, npm_workspace):
    project.configure(run={"setupCmd": "npm ci"})
    stub_agents("rm -rf packages package-lock.json; npm install >&2", testCmd="""node -e 'require("@shop/lib")'""")
    assert "ERR_PACKAGE_PATH_NOT_EXPORTED" in project.run_json("run", "T-1", status=1)["reason"]


@pytest.mark.parametrize(
    ("setup_command", "expected"), [("false", "run.setupCmd failed"), ("true", "editable install")]
)
def test_run_ineffective_setup_stops_before_agents(project, stub_agents, pth_file, setup_command, expected):
    project.configure(run={"setupCmd": setup_command})
    stub_agents("touch ~/started", testCmd=IMPORT_TEST)
    assert expected in project.run_json("run", "T-1", status=1)["reason"]
    assert not (project.home / "started").exists()


def test_run_setup_broken_by_builder_returns_to_builder(project, stub_agents):
    project.configure(run={"setupCmd": "test ! -f broken"})
    stub_agents("if [ -f broken ]; then mv broken app.py; else touch broken; fi", testCmd="true")
    assert count_builder_runs(project.run_json("run", "T-1")) == 2


def test_run_pythonpath_into_checkout_points_to_worktree(project, stub_agents, pth_file):
    pth_file.unlink()
    project.env["PYTHONPATH"] = str(project / "src")
    stub_agents(WORKS, testCmd=IMPORT_TEST)
    project.run_maestro("run", "T-1")


@pytest.mark.parametrize("command", ["cd {} && sh bin/check", "check"])
def test_run_command_path_into_checkout_points_to_worktree(project, stub_agents, command):
    project.write("bin/check", "#!/bin/sh\n", 0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    stub_agents("echo 'exit 7' >> bin/check", testCmd=command.format(project.root))
    assert "exited 7" in project.run_json("run", "T-1", status=1)["reason"]


@pytest.mark.parametrize("prefix", ["", "env -i"])
def test_run_script_importing_from_checkout_stops(project, stub_agents, pth_file, prefix):
    project.configure(run={"setupCmd": PYTHON_SETUP})
    project.write("test.sh", f"{prefix} {project.root}/.venv/bin/python -c 'import shop'")
    stub_agents(BREAKS, testCmd="sh test.sh")
    assert "imported src/shop/__init__.py from your checkout" in project.run_json("run", "T-1", status=1)["reason"]


def test_run_concurrent_import_in_checkout_does_not_stop(project, stub_agents, pth_file):
    project.configure(run={"setupCmd": PYTHON_SETUP})
    project.write("test.sh", f"! mkdir ~/once || env -i {project.root}/.venv/bin/python -c 'import shop'")
    stub_agents(WORKS, testCmd="sh test.sh")
    project.run_maestro("run", "T-1")


def count_builder_runs(result):
    return [step["role"] for step in result["steps"]].count("backend-developer")


@pytest.mark.parametrize(
    ("command", "expected"),
    [("no-such-runner", "could not start a program"), ("cat local.env", "need local.env, which git ignores")],
)
def test_run_missing_program_or_ignored_file_stops_without_retry(project, stub_agents, command, expected):
    project.write(".git/info/exclude", "local.env\n")
    project.write("local.env", "")
    stub_agents("touch app.py", testCmd=command)
    result = project.run_json("run", "T-1", status=1)
    assert (result["status"], count_builder_runs(result), expected in result["reason"]) == ("in-progress", 1, True)


@pytest.mark.parametrize("builder", ["rm -f check.sh", "echo 'cat local.env' >> check.sh"])
def test_run_test_script_broken_by_builder_returns_to_builder(project, stub_agents, builder):
    project.write(".gitignore", "local.env\n")
    project.write("local.env", "")
    project.write("check.sh", "#!/bin/sh\n", 0o755)
    stub_agents(builder, testCmd="./check.sh")
    assert count_builder_runs(project.run_json("run", "T-1", status=1)) == 3
