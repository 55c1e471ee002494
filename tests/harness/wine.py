"""A project on drive C: of a throwaway Wine, where Windows CPython runs the installed maestro and its guard."""

import json
import os
import re
import shutil
import socketserver
import struct
import subprocess
import threading
from pathlib import Path

from harness.project import MODELS, SampleProject
from harness.scripted import build_base_env

TOOLS = (Path(__file__).parents[2] / ".tools").resolve()
PYTHON = TOOLS / "windows/python.exe"


class WinePrefix:
    def __init__(self, directory):
        self.drive = directory / "wine/drive_c"
        self.linux_env = build_base_env(directory / "home")
        self._git = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _GitCall)
        self._git.wine = self
        threading.Thread(target=self._git.serve_forever, daemon=True).start()
        self.env = {
            "PATH": os.defpath,
            "HOME": str(directory / "home"),
            "TMPDIR": str(directory),  # where Debian's Wine finds its server
            "LC_ALL": "C.UTF-8",  # for the names of files on Linux; Windows programs get code page 1252
            "WINEPREFIX": str(self.drive.parent),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=",  # or it offers to download them
            "WINEPATH": f"Z:{PYTHON.parent};Z:{PYTHON.parent}/Library/bin".replace("/", "\\"),
            "TESTS_GIT_PORT": str(self._git.server_address[1]),
        }
        self.drive.parent.mkdir()
        self._run_command("wine", "wineboot", "--init")
        self._run_command("wineserver", "--wait")
        self._run_command("wineserver", "--persistent")
        self._run_command("wine", "wineboot")

    def close(self):
        self._run_command("wineserver", "--kill")
        self._git.shutdown()
        shutil.rmtree(self.drive / "windows")  # most of a gigabyte

    def _run_command(self, *command):
        quiet = subprocess.DEVNULL  # Wine's services would keep a pipe open
        subprocess.run(command, env=self.env, stdin=quiet, stdout=quiet, stderr=quiet, check=True, timeout=200)

    def to_linux(self, text):
        found = re.search(r"(?i)(?<!\w)/?([cz]):[\\/](.*)", text)
        if not found:
            return os.devnull if text == "nul" else text
        return f"{text[: found.start()]}{self.drive if found[1] in 'cC' else ''}/{found[2]}".replace("\\", "/")


class _GitCall(socketserver.StreamRequestHandler):
    """Answers tests/windows/git.c, with drive letters as Git for Windows prints them."""

    def handle(self):
        wine = self.server.wine
        cwd, *arguments = map(wine.to_linux, self._read_strings())
        variables = dict(text.partition("=")[::2] for text in self._read_strings() if text.startswith("GIT_"))
        env = wine.linux_env | {name: wine.to_linux(value) for name, value in variables.items()}
        self.wfile.write(struct.pack("<i", any(word.startswith(("--stdin", "--batch", "apply")) for word in arguments)))
        directory = Path(cwd, arguments[1] if arguments[:1] == ["-C"] else "")
        for file in directory.glob(".git/objects/info/alternates"):  # Copier writes a path there
            file.write_text("\n".join(map(wine.to_linux, file.read_text().splitlines())))
        result = subprocess.run(["git", *arguments], cwd=cwd, env=env, input=self._read_bytes(), capture_output=True)
        for data in (result.stdout.replace(bytes(wine.drive), b"C:"), result.stderr):
            self.wfile.write(struct.pack("<i", len(data)) + data)
        self.wfile.write(struct.pack("<i", result.returncode))

    def _read_bytes(self):
        return b"".join(iter(lambda: self.rfile.read(*struct.unpack("<i", self.rfile.read(4))), b""))

    def _read_strings(self):
        return self._read_bytes().decode("utf-16-le").split("\0")[:-1]


class WindowsProject(SampleProject):
    """`maestro`, `python` and `guard` run on Windows. `on_linux` is the same directory, for Linux's maestro."""

    def __init__(self, wine, name):
        (root := wine.drive / name / "café shop").mkdir(parents=True)
        super().__init__(root, root.parent / "home")
        self.wine, self.on_linux = wine, SampleProject(self.root, self.home)
        self.path = f"C:\\{name}\\café shop"
        self.windows_env = wine.env | {
            "CLAUDE_CONFIG_DIR": f"C:\\{name}\\home\\.claude",
            "CODEX_HOME": f"C:\\{name}\\home\\.codex",
        }

    def run_python(self, *arguments, env=None, **options):
        return self.run("wine", PYTHON, *arguments, env=self.windows_env | (env or {}), **options)

    def run_maestro(self, *arguments, **options):
        return self.run_python("-m", "maestro_gen", *arguments, **options)

    def guard(self, tool=None, tool_input=None, client="claude", event=None, command=None, **payload):
        """Send an event as raw UTF-8, as the clients do. With no tool: SessionStart."""
        event = event or ("PreToolUse" if tool else "SessionStart")
        payload = {"hook_event_name": event, "cwd": self.path, "model": MODELS["sonnet"], **payload}
        raw_payload = json.dumps(payload | {"tool_name": tool, "tool_input": tool_input}, ensure_ascii=False)
        command = command or [f"{self.path}/.{client}/hooks/maestro/hook.py"]
        result = self.run_python("-I", "-S", *command, input=raw_payload, status=None)
        assert "guard failed" not in result.stdout and "can't save its state" not in result.stdout, result.stdout
        return result
