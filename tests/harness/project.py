"""A throwaway project, driven through the `maestro` command as a user would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from harness.scripted import GUARD_CRASH_LOG, build_base_env

MAESTRO = Path(sys.executable).with_name("maestro")
HOOK_FILES = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}
MODELS = {tier: f"claude-{tier}-5-6" for tier in ("haiku", "sonnet", "opus", "fable")}
_GUARD_CRASH = re.compile(r"maestro: [^{}\n]*guard failed(?! ?\(?\$?\{).*")  # a message, not the source of one


class SampleProject:
    def __init__(self, root, home):
        self.root, self.home, self.env = root, home, build_base_env(home)
        self.expects_guard_crash = False

    def __truediv__(self, path):
        return self.root / path

    def run(self, *command, status=0, cwd=".", env=None, input=""):
        """`status=None` takes any exit status. A traceback or an unexpected guard crash fails the test."""
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.root / cwd,
            env=self.env | (env or {}),
            input=input,
            text=True,
            capture_output=True,
            timeout=300,
        )
        assert "Traceback" not in result.stderr, result.stderr
        self.assert_no_guard_crash(result.stdout)
        assert status in (None, result.returncode), f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
        result.codes = re.findall(
            r"(?m) \[([a-z]+(?:-[a-z0-9]+)+)\]$", result.stderr + result.stdout
        )  # of its diagnostics
        return result

    def assert_no_guard_crash(self, output=""):
        """Check `output`, and the log that has the crashes inside real clients too."""
        log_path = self.home / GUARD_CRASH_LOG
        crashes = _GUARD_CRASH.findall(output) + (log_path.read_text().splitlines() if log_path.exists() else [])
        assert self.expects_guard_crash or not crashes, f"set `expects_guard_crash` if this is intended: {crashes}"

    def run_maestro(self, *arguments, **options):
        return self.run(MAESTRO, *arguments, **options)

    def run_json(self, *arguments, **options):
        return json.loads(self.run_maestro(*arguments, "--json", **options).stdout)

    def run_git(self, *arguments):
        return self.run("git", *arguments).stdout.rstrip()

    def commit(self):
        """Commit everything, in a repository that is made if there is none."""
        if self.run("git", "rev-parse", status=None).returncode:
            self.run_git("init", "-q", "-b", "main")
        self.run_git("add", "-A")
        self.run_git("commit", "-q", "--allow-empty", "-m", "work")

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def write(self, path, content, mode=None):
        """`content` is text, bytes or data for a JSON file."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_symlink() and not file.resolve().is_relative_to(self.home.parent):  # such as the machine's git
            file.unlink()
        content = content if isinstance(content, str | bytes) else json.dumps(content, indent=2) + "\n"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode:
            file.chmod(mode)

    def edit(self, path, old, new):
        assert old in self.read(path)
        self.write(path, self.read(path).replace(old, new, 1))

    def configure(self, **sections):
        """Set keys of config.json; a section that is an object is merged one level deep."""
        config = json.loads(self.read("maestro/config.json"))
        for key, value in sections.items():
            config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
        self.write("maestro/config.json", config)

    def write_board(self, *tickets):
        self.write("maestro/board/data.json", {"epics": [], "tickets": [{"status": "todo", **t} for t in tickets]})

    def write_role(self, name, prompt="Do the work.", **fields):
        front_matter = "".join(
            f"{key}: {value}\n" for key, value in {"name": name, "description": "A role.", **fields}.items()
        )
        self.write(f"maestro/agents/{name}.md", f"---\n{front_matter}---\n{prompt}\n")

    def write_ruling(self, number, *mechanisms, title="a rule", text="Keep to it."):
        path, items = f"maestro/rulings/RUL-{number:03}-rule.md", "".join(f"- {item}\n" for item in mechanisms)
        self.write(path, f"# RUL-{number:03} — {title}\n\n## Ruling\n\n{text}\n\n## Enforcement\n\n{items}")
        return path

    def take_snapshot(self):
        """Every file's bytes and mode and every link's target, but for git's files and maestro's local state."""
        return {
            path.relative_to(self.root).as_posix(): (
                os.readlink(path) if path.is_symlink() else (path.read_bytes(), path.stat().st_mode)
            )
            for path in self.root.rglob("*")
            if (path.is_symlink() or path.is_file()) and not {".git", ".local", "__pycache__"} & set(path.parts)
        }

    def send_hook_event(
        self, tool=None, tool_input=None, client="claude", cwd=".", env=None, raw=None, event=None, **payload
    ):
        """Send an event through the guard's registered command, as the client would. With no tool: SessionStart."""
        event = event or ("PreToolUse" if tool or raw is not None else "SessionStart")
        groups = json.loads(self.read(HOOK_FILES[client]))["hooks"][event]
        command = next(h["command"] for group in groups for h in group["hooks"] if "maestro/hook.py" in h["command"])
        payload = {"hook_event_name": event, "cwd": str(self.root / cwd), "model": MODELS["sonnet"], **payload}
        raw_payload = json.dumps(payload | {"tool_name": tool, "tool_input": tool_input}) if raw is None else raw
        env = ({"CLAUDE_PROJECT_DIR": str(self.root)} if client == "claude" else {}) | (env or {})
        return self.run("/bin/sh", "-c", command, status=None, cwd=cwd, env=env, input=raw_payload)
