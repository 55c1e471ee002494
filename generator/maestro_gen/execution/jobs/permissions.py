"""The permissions of a job in a client that has no sandbox, and the instructions that explain them to the agent."""

import json
import os
import shlex
from subprocess import DEVNULL, TimeoutExpired, run
from tempfile import TemporaryFile
from typing import Any

from maestro_gen.compiler.targets.client_target import has_tool
from maestro_gen.support.diagnostics import Diagnostic, OperationError

from .model import JobSpec

TEST_PROGRAM = "maestro-test"  # no client's rule allows every compound command, but each can allow one word
FILE_COMMANDS = ("git mv", "git rm")  # the edit tools can't move or delete, and git stays in the repository


def can_edit(job: JobSpec) -> bool:
    return job.access != "read" and (has_tool(job.role_fields, "Edit") or has_tool(job.role_fields, "Write"))


def can_run_commands(job: JobSpec) -> bool:
    return job.access == "build" and has_tool(job.role_fields, "Bash")


def can_use_mcp(job: JobSpec) -> bool:
    """MCP tools run outside every sandbox, so a job that must not write gets them only if its role lists one."""
    return job.access == "build" or (job.access == "read" and "mcp__" in str(job.role_fields.get("tools")))


def read_client_settings(job: JobSpec, *argv: str) -> Any:
    """Run `argv` in `job.cwd` and parse its output as JSON. Raise OperationError if it prints none."""
    with TemporaryFile() as output:  # OpenCode can exit before it has flushed a pipe
        try:
            env = os.environ | job.env | {"PWD": job.cwd}
            run(argv, stdin=DEVNULL, stdout=output, stderr=DEVNULL, cwd=job.cwd, env=env, timeout=job.timeout)
            output.seek(0)
            return json.load(output)
        except TimeoutExpired, ValueError:
            message = f"`{shlex.join(argv)}` printed no JSON, so the job's permissions are unknown"
            fix = "run that command, and fix the error that it reports"
            raise OperationError(Diagnostic("unreadable-client-settings", job.cwd, None, message, fix)) from None


def build_instructions(job: JobSpec, skills_directory: str) -> str:
    """Return the role's prompt, followed by the alternatives to the tools that the job lacks."""
    lines = [job.instructions, ""]
    if job.access != "files":
        pattern = f"{skills_directory}/*/SKILL.md"
        lines.append(f"The skill tool is off. If one of {pattern} fits the task, read it and follow it.")
    if not can_run_commands(job):
        lines.append("You have no shell, so work by reading files.")
    else:
        lines.append("To move or delete a tracked file, run `git mv` or `git rm`.")
        if job.test_cmd:
            lines.append(f"To run the test command, run `{TEST_PROGRAM}`, which holds it and is allowed.")
    return "\n".join(lines)


def build_full_prompt(job: JobSpec, skills_directory: str) -> str:
    """For a client that can't extend its system prompt. The heading keeps a leading `/` from starting a command."""
    return f"# Your role\n\n{build_instructions(job, skills_directory)}\n\n{job.prompt}"


def install_test_program(job: JobSpec) -> dict[str, str]:
    """Write TEST_PROGRAM, which runs `job.test_cmd`, and return the variables that put it on the PATH."""
    if not job.test_cmd or not can_run_commands(job):
        return {}
    script = f"#!/bin/sh\ncd {shlex.quote(job.cwd)} || exit\n{job.test_cmd}\n"
    os.chmod(job.write_scratch_file(f"bin/{TEST_PROGRAM}", script), 0o700)
    return {"PATH": f"{job.scratch_directory}/bin{os.pathsep}{(os.environ | job.env).get('PATH', os.defpath)}"}
