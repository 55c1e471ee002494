"""Pure functions that render a timer for each scheduler, quoting paths so that each stays one argument."""

import plistlib
import re
from hashlib import sha256

from msgspec import Struct

from maestro_gen.support.diagnostics import Diagnostic, InputError

_UNITS = {"m": 1, "h": 60, "d": 24 * 60}


class LoopTimer(Struct, frozen=True):
    name: str
    minutes: int
    working_directory: str
    argv: list[str]
    env: dict[str, str]
    log: str


def get_timer_name(root: str) -> str:
    """Return a name that is unique to the checkout at `root`."""
    label = re.sub("[^a-z0-9]+", "-", root.rpartition("/")[2].lower()).strip("-")[:30] or "project"
    return f"maestro-loop-{label}-{sha256(root.encode(errors='surrogateescape')).hexdigest()[:8]}"


def parse_interval(text: str) -> int:
    """Return the minutes that `text`, such as 10m or 2h, specifies."""
    match = re.fullmatch(r"([0-9]{1,4}) ?(m|min|h|d)", text.strip().lower())
    minutes = int(match[1]) * _UNITS[match[2][0]] if match else 0
    if not 1 <= minutes <= _UNITS["d"]:
        raise InputError(
            Diagnostic(
                "invalid-loop-interval",
                "--every",
                None,
                f'can\'t be "{text}"',
                "write from 1m to 1d, such as 10m or 2h",
            )
        )
    return minutes


def render_systemd_units(timer: LoopTimer) -> dict[str, str]:
    # Through env, since systemd refuses a program whose own path holds a quote or a backslash.
    command = " ".join(_quote_for_systemd(argument).replace("$", "$$") for argument in ("/usr/bin/env", *timer.argv))
    service = [
        "[Service]",
        "Type=oneshot",
        f"WorkingDirectory={timer.working_directory.replace('%', '%%')}/",  # the slash keeps a last space or backslash
        *(f"Environment={_quote_for_systemd(f'{name}={value}')}" for name, value in timer.env.items()),
        f"ExecStart={command}",
        f"StandardOutput=append:{timer.log.replace('%', '%%')}",
        "StandardError=inherit",
    ]
    every = f"{timer.minutes}min"
    timer_section = [
        "[Timer]",
        f"OnActiveSec={every}",
        f"OnUnitActiveSec={every}",
        "",
        "[Install]",
        "WantedBy=timers.target",
    ]
    head = ["[Unit]", f"Description={timer.name}", ""]
    return {
        f"{timer.name}.{kind}": "\n".join([*head, *lines, ""])
        for kind, lines in (("service", service), ("timer", timer_section))
    }


def _quote_for_systemd(argument: str) -> str:
    return '"' + argument.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def render_launchd_agent(timer: LoopTimer) -> str:
    agent = {
        "Label": timer.name,
        "ProgramArguments": timer.argv,
        "WorkingDirectory": timer.working_directory,
        "EnvironmentVariables": timer.env,
        "StartInterval": timer.minutes * 60,
        "StandardOutPath": timer.log,
        "StandardErrorPath": timer.log,
    }
    return plistlib.dumps(agent).decode()


def render_cron_line(timer: LoopTimer) -> str:
    hours, minutes = divmod(timer.minutes, 60)
    if (minutes and (hours or 60 % minutes)) or (hours and 24 % hours):
        description = f"is {timer.minutes} minutes, which cron can't space evenly"
        raise InputError(
            Diagnostic(
                "invalid-loop-interval",
                "--every",
                None,
                description,
                "use one that divides an hour or a day, such as 10m or 2h",
            )
        )
    schedule = f"*/{minutes} * * * *" if minutes else "0 0 * * *" if hours == 24 else f"0 */{hours} * * *"
    arguments = [
        *(f"{name}={_quote_for_cron(value)}" for name, value in timer.env.items()),
        *map(_quote_for_cron, timer.argv),
    ]
    directory, log = _quote_for_cron(timer.working_directory), _quote_for_cron(timer.log)
    return f"{schedule} cd {directory} && {' '.join(arguments)} >> {log} 2>&1 # {timer.name}"


def _quote_for_cron(argument: str) -> str:
    """Cron ends the command at a bare `%`, and crons differ on a backslash before `%` or another backslash."""
    if re.fullmatch(r"[\w/.:-]+", argument, re.ASCII):
        return argument
    return "'" + argument.translate({ord("'"): "'\"'\"'", ord("\\"): "\\''", ord("%"): "\\%"}) + "'"
