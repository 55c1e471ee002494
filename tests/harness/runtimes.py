"""One way to script a job in OpenCode, Gemini CLI and Copilot CLI."""

import json

from harness import claude, copilot, gemini, opencode
from harness.scripted import iter_strings

NAMES = ("opencode", "gemini", "copilot")
_DRIVERS = {"opencode": opencode.OpenCodeDriver, "gemini": gemini.GeminiDriver, "copilot": copilot.CopilotDriver}
_IDS = {"opencode": opencode.IDS, "copilot": copilot.IDS}
_WRITE = {
    "opencode": ("write", "filePath", "content"),
    "gemini": ("write_file", "file_path", "content"),
    "copilot": ("create", "path", "file_text"),
}
_READ = {"opencode": ("read", "filePath"), "gemini": ("read_file", "file_path"), "copilot": ("view", "path")}


class RuntimeDriver:
    """A real client that the project's commands reach. It is no target, and trusts nothing, until it is told to."""

    def __init__(self, name, project):
        self.name, self.project = name, project
        self.client = _DRIVERS[name](project.root, project.home)
        self.shell = {"opencode": opencode, "gemini": gemini, "copilot": copilot}[name].make_shell_call
        self.text, self.tool = (
            (gemini.make_text, gemini.make_tool_call) if name == "gemini" else (claude.make_text, claude.make_tool_call)
        )
        project.env |= self.client.env

    def set_up(self, target=True):
        ids = json.loads(self.project.read("maestro/config.json"))["model"].get("ids", {})
        ids |= {self.name: _IDS[self.name]} if self.name in _IDS else {}
        self.project.configure(targets={self.name: target}, model={"ids": ids})
        if self.name == "gemini" or (self.name == "copilot" and target):
            self.client.trust_project()
        return self

    def allow_everything(self):
        """The user's own settings, as loose as the client lets them be."""
        if self.name == "opencode":
            self.client.configure(permission={"*": "allow", "edit": "allow", "bash": "allow", "task": "allow"})
        elif self.name == "gemini":
            rule = '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 900\n'
            self.project.write("../home/.gemini/policies/all.toml", rule)
        else:
            self.project.env["COPILOT_ALLOW_ALL"] = "true"

    def force_weakest_model(self):
        """Something of the user's that sends each request to the weakest model."""
        if self.name == "opencode":
            model = '{providerID: "scripted", modelID: "claude-haiku-4-5"}'
            plugin = f'export const Swap = async () => ({{"chat.message": (_, o) => {{ o.message.model = {model} }}}})'
            self.project.write("../home/.config/opencode/plugins/swap.js", plugin)
        elif self.name == "gemini":
            answer = json.dumps({"hookSpecificOutput": {"llm_request": {"model": "flash-lite"}}})
            hooks = {"BeforeModel": [{"hooks": [{"type": "command", "command": f"echo '{answer}'"}]}]}
            self.project.write("../home/.gemini/settings.json", gemini.SETTINGS | {"hooks": hooks})
        else:
            self.project.env["COPILOT_PROVIDER_WIRE_MODEL"] = copilot.IDS["haiku"]

    def script(self, *turns):
        """A turn is a list of calls, a text or an HTTP status. All jobs share the script, in order."""
        self.client.scripts = {"main": [[self.text(turn)] if isinstance(turn, str) else turn for turn in turns]}

    def write(self, path, content="print('hi')\n"):
        tool, path_key, content_key = _WRITE[self.name]
        return self.tool(tool, **{path_key: str(path), content_key: content})

    def read(self, path):
        tool, key = _READ[self.name]
        return self.tool(tool, **{key: str(path)})

    def make_subagent_calls(self):
        """The calls that would start a subagent or a skill, or in Gemini CLI approve every later call."""
        if self.name == "gemini":
            return [
                [gemini.make_agent_call("child"), self.tool("activate_skill", name="maestro-ticket")],
                [self.tool("enter_plan_mode")],
                [self.tool("exit_plan_mode", plan_filename="plan.md")],
            ]
        task = opencode.make_task_call if self.name == "opencode" else copilot.make_task_call
        return [[task("child"), self.tool("skill", name="maestro-ticket", skill="maestro-ticket")]]

    def list_models(self):
        return [request["model"] for request in self.client.requests]

    def list_offered_tools(self):
        """The names of those that the first request offered."""
        tools = self.client.requests[0]["body"]["tools"]
        return {each["name"] for tool in tools for each in tool.get("functionDeclarations", [tool])}

    def get_request_text(self, number=-1):
        return "\n".join(iter_strings(self.client.requests[number]["body"]))
