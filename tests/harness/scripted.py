"""What every client driver shares: the installed clients, a clean environment and a scripted model."""

import contextlib
import json
import os
import shlex
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
TOOLS = CHECKOUT / ".tools"
STUB_CLIENTS = CHECKOUT / "tests/harness/stand_ins"
GUARD_CRASH_LOG = "guard-crashes.log"  # relative to the test's home directory
# A crashed guard allows the call, and most clients hide its stderr. This `python3` logs the crash.
_PYTHON_WRAPPER = """#!/bin/sh
case "$*" in *maestro/hook.py*|*maestro/guard/hook.py*) ;; *) exec {python} "$@";; esac
{{ errors=$({python} "$@" 2>&1 >&3; status=$?; echo .; exit $status); status=$?; }} 3>&1
printf %s "${{errors%.}}" >&2
case "$errors" in *"guard failed"*|*Traceback*) printf %s "${{errors%.}}" >> {log};; esac
exit $status
"""


def skip_unavailable(reason):
    """Skip the test, which CI may not do."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def get_installed_path(relative):
    """Something that `make test` put under .tools. A client that is already on the machine is never used."""
    path = TOOLS / relative
    if not path.exists():
        skip_unavailable(f".tools/{relative} is not installed: `make test` does that, and needs npm for the clients")
    return path


def get_client_binary(name, version=None):
    """The pinned client, or one of the older versions that the Makefile lists."""
    return get_installed_path(f"{f'{name}-{version}' if version else 'clients'}/node_modules/.bin/{name}")


def add_to_path(home, program):
    """Put a program on the PATH of `base_env(home)`."""
    link = home / "bin" / Path(program).name
    if not link.is_symlink():
        link.symlink_to(program)


def build_base_env(home):
    """A whole environment. Its PATH has this interpreter and the system's tools, and no client until offered."""
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    (home / "bin").mkdir(exist_ok=True)
    for tool in filter(None, map(shutil.which, ("git", "node"))):
        add_to_path(home, tool)
    directories = [home / "bin", _install_python_wrapper(home), Path(sys.executable).parent, _link_system_tools()]
    return {
        "PATH": os.pathsep.join(map(str, directories)),
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
    }


def _install_python_wrapper(home):
    """Write `_PYTHON_WRAPPER` under `home`, and return its directory."""
    wrapper = home / "wrappers/python3"
    if not wrapper.exists():
        wrapper.parent.mkdir()
        log_path = shlex.quote(str(home / GUARD_CRASH_LOG))
        wrapper.write_text(_PYTHON_WRAPPER.format(python=shlex.quote(sys.executable), log=log_path))
        wrapper.chmod(0o755)
    return wrapper.parent


def _link_system_tools():
    """Links to /usr/bin and /bin, less any client that the machine has there."""
    directory = TOOLS / "system"
    if not (directory / ".complete").exists():
        directory.mkdir(parents=True, exist_ok=True)
        for tool in (*Path("/usr/bin").iterdir(), *Path("/bin").iterdir()):
            if tool.name not in ("claude", "codex", "copilot", "gemini", "hermes", "maestro", "opencode"):
                with contextlib.suppress(FileExistsError):
                    (directory / tool.name).symlink_to(tool)
        (directory / ".complete").touch()
    return directory


def _format_event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def start_server(answer):
    """Start a server; `answer(path, headers, body)` returns a list of events, a JSON object or an HTTP status."""

    class RequestHandler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            reply = answer(self.path.split("?")[0], self.headers, body)
            if isinstance(reply, int):
                status, kind = reply, "application/json"
                error = {"type": "api_error", "code": reply, "message": "scripted"}
                data = json.dumps({"type": "error", "error": error})
            elif isinstance(reply, dict):
                status, kind, data = 200, "application/json", json.dumps(reply)
            else:
                status, kind = 200, "text/event-stream"
                data = "".join(map(_format_event, reply))
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(data.encode())))
            self.end_headers()
            self.wfile.write(data.encode())

    class ScriptedServer(ThreadingHTTPServer):
        request_queue_size = 128  # the default of 5 drops connections when many agents start at once

        def handle_error(self, *arguments):
            if not isinstance(sys.exception(), ConnectionError):  # some tests kill the client
                super().handle_error(*arguments)

    server = ScriptedServer(("127.0.0.1", 0), RequestHandler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    return server


def iter_strings(value):
    """Every string in a request's body."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_strings(item)
