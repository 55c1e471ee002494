"""OpenCode's plugins can undo what the guard decides, so they are protected from the agents of every client."""

import pytest

from harness.opencode import IDS

SETTINGS = ".opencode/opencode.json"


@pytest.fixture(autouse=True)
def enable_opencode(repo):
    repo.write(".opencode/plugins/team.js", "old\n")
    repo.write(".gitignore", "local*\n/.opencode/tool/\n")
    repo.write("opencode.json", '{"share": "disabled"}')
    repo.write(SETTINGS, '{"plugin": [["first", {"on": true}]]}')
    repo.configure(targets={"opencode": True}, model={"ids": {"opencode": IDS}})
    repo.run_maestro("regen")
    repo.commit()


def test_plugin_edit_only_in_loaded_directory_asks(sonnet):
    asked = [".opencode/plugins/team.js", ".opencode/tools/lib/a.ts", "src/.opencode/plugin/a.js", "../opencode.json"]
    allowed = [".opencode/commands/a.md", "src/plugins/a.js", "my-opencode.json", "../other/.opencode/plugins/a.js"]
    assert [path for path in asked + allowed if sonnet.write_file(path) == "asked"] == asked
    assert sonnet.run_command("ln -s ../src .opencode/plugin") == "asked"


def test_rm_ignored_package_containing_plugin_config_is_allowed(repo, sonnet):
    repo.write("local_modules/kit/opencode.json", "{}")
    assert sonnet.run_command("rm -rf local_modules") == "allowed"


def test_plugin_written_by_script_is_breach_even_if_ignored(repo, sonnet):
    for path in (".opencode/plugins/team.js", ".opencode/plugins/local.js", ".opencode/tool/a.ts", "opencode.json"):
        with sonnet.start_command("make setup"):
            repo.write(path, "new\n")
        assert f"breach: {path}" in sonnet.output


def test_plugin_list_extended_by_script_is_breach(repo, sonnet):
    with sonnet.start_command("make setup"):
        repo.edit(SETTINGS, "]]", '], "second"]')
    assert f"breach: {SETTINGS}" in sonnet.output


def test_plugin_log_formatting_removal_and_regen_are_no_breach(repo, sonnet):
    repo.configure(model={"main": "haiku"})
    repo.commit()
    with sonnet.start_command("make setup"):
        repo.write(".opencode/plugins/local.log", "a line\n")
        repo.write("opencode.json", {"share": "disabled"})
        (repo / ".opencode/plugins/team.js").unlink()
        repo.run_maestro("regen")
    assert "haiku" in repo.read(SETTINGS)
    assert sonnet.output == ""
