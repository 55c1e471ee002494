"""The command of each hook: one committed string that is valid in sh, Git Bash and PowerShell.

A command only locates its script and an interpreter, and exits 0 with a message if either is missing: any other exit
code blocks every tool call in some clients. Codex ties each user's approval to the text for sh, so a change to that
text needs an upgrade step in the changelog. Variable names start with `_`, since Gemini CLI substitutes any variable
that its own environment has.
"""

import re
import shlex

from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.support.layout import HOOK_COMMAND_SUFFIX

type HookCommands = dict[str, str]  # by key in the hook's settings

GUARD_NOT_STARTED_MESSAGE = "maestro: no guard: Python or hook.py is missing"


def build_project_guard_commands(spec: ClientSpec, script: str, python: str | None) -> HookCommands:
    """`python` is the value of `guard.python`, which is tried before the default names."""
    sh, powershell = _build_script_search(spec, script)
    sh += _build_sh_launch(spec, python, condition='[ -f "$_h" ]&&')
    powershell += f"if($_d){{{_build_powershell_launch(python)}}}"
    return _combine_shells(spec, sh, powershell, GUARD_NOT_STARTED_MESSAGE)


def build_ruling_hook_commands(spec: ClientSpec, script: str) -> HookCommands:
    """PowerShell can't run a `#!` script, so it passes `script` to the sh of Git for Windows."""
    sh, powershell = _build_script_search(spec, script)
    sh += '[ -f "$_h" ]&&exec "$_h"'
    powershell += 'if($_d){$_p="$(git --exec-path)/../../../bin/sh.exe";'
    powershell += "$LASTEXITCODE=1;&$_p -fc 'IFS=;$0' $_h;exit $LASTEXITCODE}"
    message = "maestro: a hook script is missing; run maestro regen"
    # A client that prefers Git Bash uses PowerShell only where that sh is missing.
    return _combine_shells(spec, sh, None if spec.prefers_git_bash else powershell, message)


def build_user_guard_commands(spec: ClientSpec, script: str, directory: str | None) -> HookCommands:
    """Run `script` in `directory`, or if that is None, in the client's home directory.

    A missing script prints nothing, since people share their settings with machines that have no maestro.
    """
    if directory:
        sh_home, powershell_home = shlex.quote(directory), _quote_for_powershell(directory)
    else:
        default = f"$HOME/{spec.default_home}".rstrip("/")
        sh_home = f'"${{{spec.home_variable}:-{default}}}{spec.home_suffix}"'
        variable = f"[Environment]::GetEnvironmentVariable('{spec.home_variable}')"  # a client may substitute `$env`
        powershell_home = f"""{variable};if(!$_d){{$_d="{default}"}};$_d+='{spec.home_suffix}'"""
    sh = f'_h={sh_home}/{script};[ -f "$_h" ]||exit 0;' + _build_sh_launch(spec, arguments=f' "{spec.start_directory}"')
    powershell = f'$_d={powershell_home};$_h="$_d/{script}";if(![IO.File]::Exists($_h)){{exit}};'
    # With `/.`, since PowerShell 5 corrupts an argument that has a space and ends in a backslash.
    powershell += _build_powershell_launch(arguments=f' "$({spec.powershell_start_directory})/."')
    return _combine_shells(spec, sh, powershell, GUARD_NOT_STARTED_MESSAGE, suffix="")


def _build_script_search(spec: ClientSpec, script: str) -> tuple[str, str]:
    """Set $_h to the path of `script`. No client reliably names the project's root, so search the ancestors."""
    sh_condition = f'_h=$_d/{shlex.quote(script)};[ -f "$_h" -o "$_d" = "${{_d%/*}}" ]'
    powershell_condition = f"$_d-and![IO.File]::Exists(($_h=$_d+{_quote_for_powershell(f'/{script}')}))"
    sh = f"_d={spec.start_directory};until {sh_condition};do _d=${{_d%/*}};done;"
    return sh, f"for($_d={spec.powershell_start_directory};{powershell_condition};$_d=Split-Path $_d){{}}"


def _build_sh_launch(spec: ClientSpec, python: str | None = None, condition: str = "", arguments: str = "") -> str:
    names = f"{shlex.quote(python)} " if python else ""
    if not spec.windows_command_key:
        names += "${WINDIR:+py python} "  # in Git Bash, `python3` is often the Microsoft Store's stub
    launch = f'{condition}command -v "$_p">/dev/null&&exec "$_p" -IS "$_h"{arguments}'
    return f"for _p in {names}python3 python;do {launch};done"


def _build_powershell_launch(python: str | None = None, arguments: str = "") -> str:
    """The Store's stub, and `py` with no Python, exit above 2 and leave standard input for the next candidate."""
    names = f"{_quote_for_powershell(python)}," if python else ""
    launch = f"&$_p -IS $_h{arguments};if($LASTEXITCODE-le2){{exit $LASTEXITCODE}}"
    return f"foreach($_p in gcm {names}py,python,python3 -Type Application -ea 0){{{launch}}}"


def _combine_shells(
    spec: ClientSpec, sh: str, powershell: str | None, message: str, suffix: str = HOOK_COMMAND_SUFFIX
) -> HookCommands:
    """Each shell prints `message` if its script neither exits nor is replaced by another program."""
    reply = f"""'{{"systemMessage":"{message}"}}'"""
    # In sh, `set` assigns the reply to $2, the backticks are an empty command, and `#>` starts a comment.
    # In PowerShell, it assigns the reply to $_m with `#` as its -Description, and `<#` to `#>` is a comment.
    polyglot = f'set _m {reply} -des `# <#`;{sh};echo "$2" #>;{powershell}$_m;exit'
    if powershell and not spec.windows_command_key:
        return {"command": polyglot + suffix}
    return {"command": f"{sh};echo {reply}{suffix}"} | ({spec.windows_command_key: polyglot} if powershell else {})


def _quote_for_powershell(text: str) -> str:
    """PowerShell treats typographic quotes as plain ones."""
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
