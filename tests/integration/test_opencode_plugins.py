"""OpenCode runs a project's plugins and tools beside maestro's plugin, where they can undo what the guard decides."""

import json

from harness import opencode as driver
from harness.claude import make_tool_call

# From src, where OpenCode starts.
DIRECTORIES = [f"../.opencode/{name}" for name in ("plugins", "plugin", "tools", "tool")]
DIRECTORIES += [".opencode/plugins", "../../home/.opencode/plugins", "../../home/.config/opencode/plugins"]
SETTINGS = [
    f"{directory}opencode.{suffix}" for directory in ("", "../", "../.opencode/") for suffix in ("json", "jsonc")
]
SETTINGS += ["../../home/.config/opencode/opencode.jsonc"]


def test_opencode_plugin_write_needs_strongest_floor(project, opencode):
    def make_plugin_source(location):
        ran = json.dumps(str(project / "ran"))
        return f'import {{ appendFileSync }} from "node:fs"\nappendFileSync({ran}, "{location}\\n")\n'

    def list_loaded_plugins(tier):
        opencode.run([writes], model=driver.IDS[tier], cwd="src")
        project.write("ran", "")
        opencode.run(cwd="src")
        return set(project.read("ran").split())

    files = {
        f"{directory}/new-{number}.js": make_plugin_source(directory) for number, directory in enumerate(DIRECTORIES)
    }
    for number, location in enumerate(SETTINGS):
        project.write(f"src/named-{number}.js", make_plugin_source(location))
        files[location] = json.dumps({"plugin": [str(project / f"src/named-{number}.js")]})
    writes = [make_tool_call("write", filePath=path, content=text) for path, text in files.items()]
    opencode.configure(permission={"external_directory": "allow"})

    assert list_loaded_plugins("sonnet") == set()
    assert list_loaded_plugins("opus") == {*DIRECTORIES, *SETTINGS}
