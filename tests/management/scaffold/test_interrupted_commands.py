"""`init`, `update` and `uninstall`, interrupted at each of their writes. Copier's output is cached, for speed."""

import errno
import itertools
import os
import shutil
import signal
import sys
import traceback

import pytest

from harness.project import SampleProject
from maestro_gen.compiler.regen import generate
from maestro_gen.management.scaffold import answers, initialization, template, update
from maestro_gen.support.console import run_with_error_handling

QA, TEAM_AGENT = "maestro/agents/qa.md", ".claude/agents/team/qa.md"
TEMPLATE_ANSWERS = answers.TemplateAnswers("shop", ["infra"], {"infra": "opus"}, ["claude"])
URL = "https://example.invalid/maestro"  # recorded, and never fetched
# Writes to these paths take the same code path as others, so no fault is injected there.
SKIPPED_PATH_PARTS = ("__pycache__", ".py", "-developer.md", "/skills/", "principal-", "/saved/")


def run_init(root):
    initialization.require_uninitialized(root)
    initialization.initialize_project(root, TEMPLATE_ANSWERS, URL, force=False)


COMMANDS = {
    "init": run_init,
    "update": lambda root: update.update_project(root, None, force=False),
    "share": lambda root: update.update_project(root, None, force=False),
    "conflict": lambda root: update.update_project(root, None, force=False),
    "uninstall": generate.uninstall_project,
    "uninstall without a lock": lambda root: generate.uninstall_project(root, force=True),
}


def run_with_fault(command, project, fault=None, write_index=0):
    """Run `command` in a child process. Returns its exit code, or None if it made no write at `write_index`."""
    remaining_writes, root = write_index, str(project.root)

    def inject_fault(event, arguments):
        nonlocal remaining_writes
        creates = (event == "open" and arguments[2] & os.O_CREAT) or event == "os.mkdir"
        changes = creates or (fault != "full disk" and event in ("os.rename", "os.remove", "os.rmdir"))
        path = str(arguments[0]).removeprefix(root) if changes and str(arguments[0]).startswith(root) else None
        if (
            path is None
            or any(part in path for part in SKIPPED_PATH_PARTS)
            or (event == "os.mkdir" and os.path.isdir(root + path))
        ):
            return
        remaining_writes -= 1
        if fault == "full disk" and remaining_writes < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if remaining_writes == -1:
            os.kill(os.getpid(), {"kill": signal.SIGKILL, "Ctrl-C": signal.SIGINT}[fault])

    if not (child := os.fork()):
        status = 99
        try:
            os.environ.clear()
            os.environ.update(project.env)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if fault:
                sys.addaudithook(inject_fault)
            status = run_with_error_handling(lambda: COMMANDS[command](root) and 0)
            status = 77 if fault and remaining_writes >= 0 else status
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status != 99, "it crashed"
    return None if status == 77 else status


def prepare_project(command, project, monkeypatch):
    project.write(TEAM_AGENT, "---\nname: qa\ndescription: ours\n---\nOurs.\n")
    project.write("CLAUDE.md", "Our text.\n")
    rendered, render = {}, template.render_template

    def render_once(data, name):
        if repr(data) not in rendered:
            rendered[repr(data)] = render(data, name)
        return dict(rendered[repr(data)])

    monkeypatch.setattr(template, "render_template", render_once)
    if command == "init":
        run_init(str(copy_project(project, "warm").root))
        return
    if command in ("update", "conflict"):
        (project / TEAM_AGENT).unlink()
    run_init(str(project.root))
    if command in ("update", "conflict"):
        old = {path: (project / path).read_bytes() for path in (QA, answers.DEFAULT_ANSWERS_FILE)}
        new = {
            QA: old[QA].replace(b"never for taste", b"never for style"),
            "maestro/agents/security.md": b"---\nname: security\ndescription: d\n---\nLook.\n",
            answers.DEFAULT_ANSWERS_FILE: old[answers.DEFAULT_ANSWERS_FILE] + b"later: true\n",
        }
        # As with Copier, an answers file that is up to date leaves nothing to merge.
        monkeypatch.setattr(
            template, "render_template_versions", lambda _, recorded, *__: (new if "later" in recorded else old, new)
        )
        monkeypatch.setattr(template, "find_template_origin", lambda _: template.TemplateOrigin(URL, "later"))
        project.edit(QA, *(("taste", "fun") if command == "conflict" else ("You decide", "You alone decide")))
        generate.regenerate_project(str(project.root))
        project.commit()
    if command == "share":
        project.commit()
        company = copy_project(project, "company")
        company.write_ruling(2, "deny path `vendor/**`")
        company.commit()
        project.configure(extends="../company")
    shutil.rmtree(project / "maestro/.local")
    if command == "uninstall without a lock":
        (project / "maestro/lock.json").unlink()


def copy_project(project, name):
    shutil.rmtree(project.root.with_name(name), ignore_errors=True)
    return SampleProject(shutil.copytree(project.root, project.root.with_name(name)), project.home)


def capture_state(project):
    return project.take_snapshot(), (project / ".git").exists() and project.run_git("ls-files", "--unmerged")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("command", "fault"),
    [
        *itertools.product(["init", "update", "conflict", "uninstall"], ["kill", "Ctrl-C", "full disk"]),
        ("uninstall without a lock", "kill"),
        ("share", "kill"),
    ],
)
def test_command_interrupted_at_any_write_is_atomic_or_resumable(empty_project, monkeypatch, command, fault):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # fsync matters only for a power failure
    prepare_project(command, empty_project, monkeypatch)
    completed, status = copy_project(empty_project, "done"), int(command == "conflict")
    assert run_with_fault(command, completed) == status
    old, new = capture_state(empty_project), capture_state(completed)
    assert old != new
    for write_index in itertools.count():
        stopped = copy_project(empty_project, "stopped")
        if run_with_fault(command, stopped, fault, write_index) is None:
            break
        stopped_state = capture_state(stopped)
        if fault != "kill":
            assert stopped_state in (old, new), write_index
            continue
        for path in old[0].keys() | new[0].keys():
            assert stopped_state[0].get(path) in (old[0].get(path), new[0].get(path)), (write_index, path)
        is_finished = stopped_state == new and not (stopped / "maestro/.local/edits.json").exists()
        assert run_with_fault(command, stopped) == status or is_finished, write_index
        assert capture_state(stopped) == new, write_index
        assert is_finished or not list(stopped.root.rglob("*.maestro-new")), write_index
    assert write_index > 4


def test_update_after_kill_merges_later_edit(empty_project, monkeypatch):
    prepare_project("update", empty_project, monkeypatch)
    for write_index in itertools.count():
        killed = copy_project(empty_project, "killed")
        assert run_with_fault("update", killed, "kill", write_index) == -9
        if "never for style" in killed.read(QA):
            break
    assert "interrupted-command" in killed.run_maestro("regen").codes
    killed.write(QA, killed.read(QA) + "\nAdded since.\n")
    assert run_with_fault("update", killed) == 0
    assert all(text in killed.read(".claude/agents/qa.md") for text in ("alone", "for style", "Added since"))
    assert (killed / ".claude/agents/security.md").exists()
    assert killed.run_maestro("check").stderr == ""
