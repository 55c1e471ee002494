"""Timers. The schedulers' own tools check the files; stand-ins take the installs, so the machine stays as it is."""

import plistlib
import shutil

import pytest

from harness.project import SampleProject
from harness.scripted import skip_unavailable

SPECIAL_CHARACTERS = 'it\'s 100% "a" $HOME `x` \\%h & <é> '


@pytest.fixture
def quoted_project(project):
    """A project at a path that needs every kind of quoting, with a pending report and a client on the PATH."""
    moved = SampleProject(project.root.rename(project.root.with_name(SPECIAL_CHARACTERS)), project.home)
    moved.env |= {"ANTHROPIC_API_KEY": "SECRET-KEY"}
    write_stub(moved, "claude", "exit 1")
    moved.run_maestro("report", "--job", "nightly")
    return moved


def write_stub(project, name, script):
    project.write(project.home / "bin" / name, f"#!/bin/sh\n{script}\n", 0o755)


def find_program(name):
    return shutil.which(name) or skip_unavailable(f"{name} is not installed")


def print_timer(project, scheduler, every="10m"):
    text = project.run_maestro("loop", "install", "--print", "--scheduler", scheduler, "--every", every).stdout
    assert "SECRET-KEY" not in text
    assert f"{project.home}/bin:" in text
    assert sorted(path.name for path in project.home.iterdir()) == ["bin", "tmp", "wrappers"]
    return text


def test_systemd_units_are_valid_and_uninstall_removes_them(quoted_project):
    printed_units = print_timer(quoted_project, "systemd")
    write_stub(quoted_project, "systemctl", 'echo "$@" >> "$HOME/calls"')
    write_stub(quoted_project, "crontab", "echo no crontab for you >&2; exit 1")
    quoted_project.run_maestro("loop", "install", "--scheduler", "systemd")
    service, timer = sorted((quoted_project.home / ".config/systemd/user").iterdir())
    assert service.read_text() in printed_units
    assert "OnUnitActiveSec=10min" in timer.read_text()
    checked = quoted_project.run(
        find_program("systemd-analyze"),
        "verify",
        "--user",
        service,
        timer,
        env={"XDG_RUNTIME_DIR": quoted_project.env["TMPDIR"]},
    )
    assert "maestro-loop" not in checked.stderr

    quoted_project.run_maestro("loop", "uninstall")
    assert not service.exists()
    calls = ["daemon-reload", f"enable --now {timer.name}", f"disable --now {timer.name}"]
    assert (quoted_project.home / "calls").read_text().splitlines() == [f"--user {call}" for call in calls]


def test_install_scheduler_failure_leaves_no_file(quoted_project):
    write_stub(quoted_project, "systemctl", "echo Failed to connect to bus >&2; exit 1")
    write_stub(quoted_project, "crontab", "echo not allowed >&2; exit 1")
    assert (
        "Failed to connect" in quoted_project.run_maestro("loop", "install", "--scheduler", "systemd", status=1).stderr
    )
    assert not list(quoted_project.home.rglob("maestro-loop*"))
    assert "not allowed" in quoted_project.run_maestro("loop", "install", "--scheduler", "cron", status=1).stderr


def test_launchd_command_runs_cycle(quoted_project):
    agent = plistlib.loads(print_timer(quoted_project, "launchd", "2h").encode())
    assert (agent["StartInterval"], agent["StandardOutPath"]) == (7200, str(quoted_project / "maestro/loop/loop.log"))
    variables = [f"{name}={value}" for name, value in agent["EnvironmentVariables"].items()]
    result = quoted_project.run("env", "-i", *variables, *agent["ProgramArguments"], cwd=agent["WorkingDirectory"])
    assert "Filed 1 report" in result.stdout


def test_cron_line_is_valid_and_runs_cycle(quoted_project):
    line = print_timer(quoted_project, "cron")
    (quoted_project.home / "table").write_text(line)
    quoted_project.run(
        find_program("crontab"), "-n", quoted_project.home / "table"
    )  # checks the syntax, and installs nothing
    assert line.count("%") == line.count("\\%")
    quoted_project.run("env", "-i", "/bin/sh", "-c", line.removeprefix("*/10 * * * * ").replace("\\%", "%"), cwd="/")
    assert "Filed 1 report" in quoted_project.read("maestro/loop/loop.log")
    assert quoted_project.run_git("status", "--porcelain") == ""


def test_cron_install_preserves_other_lines(quoted_project):
    table, user_lines = quoted_project.home / "table", "# mine\n0 1 * * * backup\n"
    table.write_text(user_lines)
    write_stub(quoted_project, "crontab", 'if [ "$1" = -l ]; then cat "$HOME/table"; else cat > "$HOME/table"; fi')
    for every in ("5m", "6h"):
        quoted_project.run_maestro("loop", "install", "--scheduler", "cron", "--every", every)
    assert [line[:13] for line in table.read_text().removeprefix(user_lines).splitlines()] == ["0 */6 * * * c"]
    quoted_project.run_maestro("loop", "uninstall")
    assert table.read_text() == user_lines
    assert "No timer" in quoted_project.run_maestro("loop", "uninstall").stdout


@pytest.mark.parametrize("every", ["0m", "soon", "10", "2d", "7m", "90m"])
def test_install_invalid_interval_is_refused(project, every):
    result = project.run_maestro("loop", "install", "--print", "--scheduler", "cron", "--every", every, status=2)
    assert result.stderr.startswith("--every: ")
