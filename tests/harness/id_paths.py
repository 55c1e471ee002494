"""The paths of the clients where a tier is a model id. docs/paths.md is checked against these rows.

Rows with the same setup share one run, so each has files of its own: `{n}` in a path or a command is its number.
"""

from dataclasses import dataclass, replace

from harness import copilot, gemini, opencode, paths
from harness.claude import make_tool_call

CLIENTS = {"opencode": "OpenCode", "gemini": "Gemini CLI", "copilot": "Copilot CLI"}


@dataclass(frozen=True)
class PathRow:
    name: str
    result: str  # a tier, "refused", "written" or "breach"
    action: tuple  # a method of the client's class below, and its arguments
    child: tuple = ()  # what the agent that is started does
    setup: str = "opus"
    expected_text: str = ""  # what a refusal must tell the agent
    only: tuple = tuple(CLIENTS)

    def get_result_for(self, client):
        """Gemini CLI has one model for opus and fable."""
        return (
            "" if client not in self.only else "opus" if (client, self.result) == ("gemini", "fable") else self.result
        )


@dataclass(frozen=True)
class RunSetup:
    main: str = "opus"
    config: dict | None = None
    cwd: str = "."
    env: dict | None = None


SETUPS = {
    "opus": RunSetup(),
    "sonnet": RunSetup("sonnet"),
    "haiku": RunSetup("haiku"),
    "gpt": RunSetup("gpt-5.5"),
    "auto": RunSetup("auto"),
    "ceiling": RunSetup(config={"model": {"max": "sonnet"}}),
    "no fable": RunSetup(config={"model": {"max": "opus", "forbid": ["fable"]}}),
    "delegate": RunSetup(config=paths.DELEGATE),
    "subdirectory": RunSetup("sonnet", cwd="src"),
    "exempt": RunSetup("sonnet", env={"MAESTRO_EXEMPT_MAIN": "1"}),
}


class OpenCodeCalls:
    ids, agents, general, explorer = opencode.IDS, ".opencode/agents", "general", "explore"
    args = ()
    shell = opencode.make_shell_call

    def dispatch(tag, kind, tier, label):
        return opencode.make_task_call(
            tag, subagent_type=kind, description=f"{label} job", **({"model": tier} if tier else {})
        )

    def write(path):
        return make_tool_call("write", filePath=path, content="new\n")

    def edit(path):
        return make_tool_call("edit", filePath=path, oldString="old", newString="new")

    def read(path):
        return make_tool_call("read", filePath=path)

    def patch(path):
        return make_tool_call("apply_patch", patchText=f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch")

    def shell_in(directory, command):
        return opencode.make_shell_call(command, workdir=directory)


class GeminiCalls:
    ids = gemini.IDS
    agents, general, explorer = ".gemini/agents", "generalist", "codebase_investigator"
    args = ("--approval-mode", "auto_edit", "--allowed-tools", "run_shell_command")
    shell = gemini.make_shell_call

    def dispatch(tag, kind, tier, label):
        return gemini.make_agent_call(tag, kind, f"[tier: {tier}] {label}" if tier else label)

    def write(path):
        return gemini.make_tool_call("write_file", file_path=path, content="new\n")

    def edit(path):
        return gemini.make_tool_call("replace", file_path=path, instruction="x", old_string="old", new_string="new")

    def read(path):
        return gemini.make_tool_call("read_file", file_path=path)

    def shell_in(directory, command):
        return gemini.make_shell_call(command, dir_path=directory)


class CopilotCalls:
    ids, agents, general, explorer = copilot.IDS, ".github/agents", "general-purpose", "explore"
    args = copilot.ALLOWED
    shell = copilot.make_shell_call

    def dispatch(tag, kind, tier, label, **more):
        return copilot.make_task_call(
            tag, agent_type=kind, description=f"{label} job", **({"model": tier} if tier else {}), **more
        )

    def write(path):
        return make_tool_call("create", path=path, file_text="new\n")

    def edit(path):
        return make_tool_call("edit", path=path, old_str="old", new_str="new")

    def read(path):
        return make_tool_call("view", path=path)

    def patch(path):
        return make_tool_call("apply_patch", input=f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch")


CALLS = {"opencode": OpenCodeCalls, "gemini": GeminiCalls, "copilot": CopilotCalls}


def populate_project(project, client):
    """As for the other clients, and agents of the team's own."""
    paths.populate_project(project)
    calls = CALLS[client]
    for name, model in {"own": "", "own-strong": calls.ids["opus"], "own-bare": "haiku"}.items():
        line = f"model: {model}\r\n" if model else ""
        project.write(f"{calls.agents}/{name}.md", f"---\r\nname: {name}\r\ndescription: d\r\n{line}---\r\nx")
    required = f"model: {copilot.IDS['haiku']}\nmodel-policy: required"
    project.write(".github/agents/fixed.agent.md", f"---\ndescription: d\n{required}\n---\nx")
    for number, row in enumerate(ROWS):
        if "old-{n}" in str(row.action):
            project.write(f"infra/old-{number}.tf", "old\n")


def build_tool_call(client, action, number, directory):
    """A step as the client's model would write it. Copilot CLI takes only absolute paths."""
    calls, (verb, *arguments) = CALLS[client], action
    arguments = [each.replace("{n}", str(number)) for each in arguments]
    if verb == "dispatch":
        kind, tier, label = arguments
        return calls.dispatch(f"job{number}", getattr(calls, kind, kind), calls.ids.get(tier[3:], tier), label)
    if client == "copilot" and verb in ("write", "edit"):
        arguments = [f"{directory}/{arguments[0]}"]
    return getattr(calls, verb)(*arguments)


def make_dispatch_step(kind="general", tier="", label=""):
    return ("dispatch", kind, tier, label)


def with_setup(setup, *rows):
    return [replace(row, setup=setup) for row in rows]


INFRA, FLOOR = ("write", "infra/new-{n}.tf"), "whose floor is opus"
PLUGIN = ("write", ".opencode/plugins/new-{n}.js")
OPENCODE, GEMINI, COPILOT, PATCHING = ("opencode",), ("gemini",), ("copilot",), ("opencode", "copilot")
SCRIPT = "python3 -c \"open('inf' + 'ra/new-{n}.tf', 'w')\""

ROWS = [
    PathRow("dispatch with no tier", "sonnet", make_dispatch_step()),
    PathRow("haiku named", "haiku", make_dispatch_step(tier="haiku")),
    PathRow("fable named", "fable", make_dispatch_step(tier="fable")),
    PathRow("haiku named by its id", "haiku", make_dispatch_step(tier="id:haiku")),
    PathRow("a misspelt tier", "refused", make_dispatch_step(tier="sonet"), expected_text="is not a tier", only=("opencode", "gemini")),
    PathRow("the built-in explorer", "sonnet", make_dispatch_step("explorer")),
    PathRow("the `build` main agent, dispatched", "sonnet", make_dispatch_step("build"), only=OPENCODE),
    PathRow("lint-fixer", "haiku", make_dispatch_step("lint-fixer")),
    PathRow("devops with haiku named", "opus", make_dispatch_step("devops", "haiku")),
    PathRow("qa, a gate, with haiku named", "sonnet", make_dispatch_step("qa", "haiku")),
    PathRow("own agent file with no model", "sonnet", make_dispatch_step("own")),
    PathRow("own agent file on opus's id, with CRLF", "opus", make_dispatch_step("own-strong")),
    PathRow("own agent file on a bare `haiku`", "haiku", make_dispatch_step("own-bare")),
    PathRow("own agent file on haiku, on an infra ticket", "opus", make_dispatch_step("own-bare", label="T-2")),
    PathRow("Claude Code's agent file on `opusplan`", "sonnet", make_dispatch_step("on-opusplan"), only=COPILOT),
    PathRow("Claude Code's agent file with `inherit`", "sonnet", make_dispatch_step("heir"), only=COPILOT),
    PathRow("own agent file that requires haiku, on an infra ticket", "refused", make_dispatch_step("fixed", label="T-2"), expected_text="file requires", only=COPILOT),
    PathRow("builder on a haiku ticket", "haiku", make_dispatch_step("backend-developer", label="T-1")),
    PathRow("builder on a haiku ticket in infra", "opus", make_dispatch_step("backend-developer", label="T-2")),
    PathRow("haiku named on an opus ticket", "opus", make_dispatch_step("backend-developer", "haiku", "T-3")),
    PathRow("qa on a ticket whose `reviewer_model` is opus", "opus", make_dispatch_step("qa", label="T-5")),
    PathRow("the guard's own mark, written by the agent", "sonnet", make_dispatch_step(label="[maestro model: pro] x"), only=GEMINI),
    PathRow("write to infra on opus", "written", INFRA),
    PathRow("a new plugin on opus", "written", PLUGIN, only=OPENCODE),
    PathRow("write to infra by a sonnet subagent", "refused", make_dispatch_step(), INFRA, expected_text=FLOOR),
    PathRow("shell write to infra by a sonnet subagent", "refused", make_dispatch_step(), ("shell", "touch infra/new-{n}.tf"), expected_text=FLOOR),
    PathRow("write by qa, a gate", "refused", make_dispatch_step("qa"), ("write", "src/new-{n}.py")),
    PathRow("shell write outside infra by qa", "written", make_dispatch_step("qa"), ("shell", "touch src/new-{n}.py")),
    PathRow("write to a denied path on opus", "refused", ("write", "vendor/new-{n}.c"), expected_text="RUL-002"),
    PathRow("shell write to a denied path", "refused", ("shell", "echo x > vendor/new-{n}.c"), expected_text="RUL-002"),
    PathRow("denied command after `&&`, with a doubled space", "refused", ("shell", "true && touch  forbidden new-{n}.c"), expected_text="RUL-002"),
    PathRow("denied command, only quoted", "written", ("shell", "echo 'touch forbidden' > src/new-{n}.py")),
    *with_setup(
        "haiku",
        PathRow("devops, from a main agent on haiku", "opus", make_dispatch_step("devops")),
        PathRow("write to infra by devops, under a haiku main agent", "written", make_dispatch_step("devops"), INFRA),
        PathRow("write outside infra on haiku", "written", ("write", "src/new-{n}.py")),
    ),
    *with_setup(
        "sonnet",
        PathRow("write to infra on sonnet", "refused", INFRA, expected_text='="devops"'),
        PathRow("edit in infra on sonnet", "refused", ("edit", "infra/old-{n}.tf"), expected_text=FLOOR),
        PathRow("write through `..` on sonnet", "refused", ("write", "src/../infra/new-{n}.tf"), expected_text=FLOOR),
        PathRow("write through a symlink on sonnet", "refused", ("write", "ops/new-{n}.tf"), expected_text=FLOOR),
        PathRow("edit by a bare file name, which the client would search for", "refused", ("edit", "old-{n}.tf"), expected_text="full path", only=GEMINI),
        PathRow("write to `@infra/` on sonnet", "refused", ("write", "@infra/new-{n}.tf"), expected_text=FLOOR, only=GEMINI),
        PathRow("write to `%69nfra/` on sonnet", "refused", ("write", "%69nfra/new-{n}.tf"), expected_text=FLOOR, only=GEMINI),
        PathRow("`sed -i` in infra on sonnet", "refused", ("shell", "sed -i s/old/new/ infra/old-{n}.tf"), expected_text=FLOOR),
        PathRow("`rm` with infra as the call's directory on sonnet", "refused", ("shell_in", "infra", "rm old-{n}.tf"), expected_text=FLOOR, only=("opencode", "gemini")),
        PathRow("`cat infra/main.tf > src/copy` on sonnet", "written", ("shell", "cat infra/main.tf > src/new-{n}.py")),
        PathRow("a script that writes to infra on sonnet", "breach", ("shell", SCRIPT)),
        PathRow("the same, and it then fails", "breach", ("shell", f"{SCRIPT}; exit 3")),
        PathRow("`maestro uninstall` on sonnet", "refused", ("shell", "maestro uninstall"), expected_text="can loosen"),
        PathRow("shell write to config.json on sonnet", "refused", ("shell", "echo >> maestro/config.json"), expected_text="can loosen"),
        PathRow("a new plugin on sonnet", "refused", PLUGIN, expected_text="can loosen", only=OPENCODE),
        PathRow("a script that adds a plugin on sonnet", "breach", ("shell", "python3 -c \"open('.opencode/plug' + 'ins/new-{n}.js', 'w')\""), only=OPENCODE),
    ),
    *with_setup(
        "gpt",
        PathRow("patch to infra on a model with no rank", "refused", ("patch", "infra/new-{n}.tf"), expected_text="no known tier", only=PATCHING),
        PathRow("patch outside infra on the same", "written", ("patch", "src/new-{n}.py"), only=PATCHING),
    ),
    *with_setup(
        "auto",
        PathRow("lint-fixer, under `auto`", "haiku", make_dispatch_step("lint-fixer"), only=GEMINI),
        PathRow("write to infra where `auto` chose flash", "refused", INFRA, expected_text="you run on sonnet", only=GEMINI),
    ),
    *with_setup(
        "ceiling",
        PathRow("ceiling of sonnet, opus named", "refused", make_dispatch_step(tier="opus"), expected_text="sonnet at most"),
        PathRow("ceiling of sonnet, own agent file on opus", "refused", make_dispatch_step("own-strong"), expected_text="sonnet at most"),
        PathRow("ceiling of sonnet, devops", "opus", make_dispatch_step("devops")),
        PathRow("ceiling of sonnet, labelled `area infra`", "opus", make_dispatch_step(label="area infra:")),
    ),
    *with_setup(
        "no fable",
        PathRow("forbidden fable, named", "refused", make_dispatch_step(tier="fable"), expected_text="model.forbid"),
        PathRow("forbidden fable and a ceiling of opus, own agent file on opus's id", "opus", make_dispatch_step("own-strong")),
    ),
    *with_setup(
        "delegate",
        PathRow("forbidden sonnet, qa", "opus", make_dispatch_step("qa")),
        PathRow("`delegate`, builder with no tier", "refused", make_dispatch_step("backend-developer"), expected_text="maestro delegate"),
        PathRow("`delegate`, builder with opus named", "opus", make_dispatch_step("backend-developer", "opus")),
    ),
    *with_setup(
        "subdirectory",
        PathRow("started in a subdirectory, haiku named on an infra ticket", "opus", make_dispatch_step(tier="haiku", label="T-2"), only=PATCHING),
        PathRow("started in a subdirectory, write to infra on sonnet", "refused", ("write", "../infra/new-{n}.tf"), expected_text=FLOOR, only=PATCHING),
    ),
    *with_setup(
        "exempt",
        PathRow("write to infra on sonnet, with `MAESTRO_EXEMPT_MAIN=1`", "written", INFRA),
        PathRow("the same by a subagent", "refused", make_dispatch_step(), INFRA, expected_text=FLOOR),
    ),
]  # fmt: skip
