"""The repository's own linters find nothing new after `init`, and their fixes break nothing."""

import re

import pytest

from harness.scripted import get_installed_path

SETTINGS = {
    "default": {},
    "common": {
        ".prettierrc": "proseWrap: always\nsingleQuote: true\nuseTabs: true\nprintWidth: 60\n",
        ".markdownlint.yaml": "ul-style:\n  style: asterisk\nstrong-style:\n  style: underscore\nMD004: false\n",
        "pyproject.toml": "[tool.black]\nline-length = 79\npreview = true\n\n[tool.ruff]\nline-length = 79\n\n"
        '[tool.ruff.lint]\nselect = ["ALL"]\n\n[tool.ruff.format]\nquote-style = "single"\n',
    },
}
# With worker processes, black opens a socket in TMPDIR, whose path here exceeds the AF_UNIX limit.
BLACK = ("black", "--workers", "1")
UNFORMATTED_MARKDOWN = (
    "* one\n*  two\n\n|a|b|\n|-|-|\n|1|2|\n\nSee http://example.invalid and __this__.  \n" + "long " * 40
)


def find_node_tool(name):
    return get_installed_path(f"linters/node_modules/.bin/{name}")


def run_linters(project):
    project.run("ruff", "check", "--no-cache", ".")
    project.run("ruff", "format", "--no-cache", "--check", ".")
    project.run(*BLACK, "--check", ".")
    project.run(find_node_tool("prettier"), "--check", ".")
    project.run(find_node_tool("markdownlint"), "--dot", ".")
    project.run(find_node_tool("markdownlint-cli2"), "**/*.md")


def run_fixers(project):
    project.run("ruff", "check", "--no-cache", "--fix", "--unsafe-fixes", ".")
    project.run("ruff", "format", "--no-cache", ".")
    project.run(*BLACK, ".")
    project.run(find_node_tool("prettier"), "--write", ".")
    project.run(find_node_tool("markdownlint"), "--dot", "--fix", ".")
    project.run(find_node_tool("markdownlint-cli2"), "--fix", "**/*.md")


@pytest.mark.parametrize(("settings", "user_file"), [("default", "README.md"), ("common", "AGENTS.md")])
def test_linters_after_init_report_and_change_nothing(empty_project, settings, user_file):
    for path, text in {user_file: "# Shop\n\nOurs.\n", **SETTINGS[settings]}.items():
        empty_project.write(path, text)
    empty_project.commit()
    empty_project.run_maestro("init", "--yes")
    empty_project.write("maestro/context.md", empty_project.read("maestro/context.md") + UNFORMATTED_MARKDOWN)
    empty_project.write("maestro/agents/qa.md", empty_project.read("maestro/agents/qa.md") + UNFORMATTED_MARKDOWN)
    empty_project.run_maestro("ruling", "new", "No force pushes " * 8, "--deny-command", "git push --force")
    empty_project.run_maestro(
        "ruling",
        "new",
        "Keys",
        "--text",
        UNFORMATTED_MARKDOWN,
        "--applies-to",
        "*.md",
        "--advisory",
        "no linter for it",
    )
    empty_project.run_maestro("regen")
    run_linters(empty_project)
    before = empty_project.take_snapshot()
    run_fixers(empty_project)
    assert empty_project.take_snapshot() == before
    empty_project.run_maestro("check")


def test_markdownlint_user_text_around_block_keeps_its_rules(project):
    long_line = "long " * 30 + "line\n"
    project.write(
        "CLAUDE.md", f"# Ours\n\n<!-- markdownlint-disable MD013 -->\n\n{project.read('CLAUDE.md')}\n{long_line}#x\n"
    )
    output = project.run(find_node_tool("markdownlint"), "CLAUDE.md", status=1).stderr
    assert re.findall(r"MD\d+", output) == ["MD018"]


def test_prettierignore_user_lines_are_kept(empty_project):
    empty_project.write(".prettierignore", "dist\r\n/maestro/")
    empty_project.run_maestro("init", "--yes")
    empty_project.configure(targets={"codex": False})
    empty_project.run_maestro("regen")
    lines = empty_project.read(".prettierignore").split("\r\n")
    assert lines.count("/maestro/") == lines.count("/.claude/agents/") == 1
    assert not any("codex" in line for line in lines)
    empty_project.run_maestro("uninstall")
    assert empty_project.read(".prettierignore") == "dist\r\n/maestro/"


def test_init_in_subdirectory_prints_root_prettierignore_lines(empty_project):
    empty_project.commit()
    output = empty_project.run_maestro("init", "apps/a", "--yes").stdout
    empty_project.run(find_node_tool("prettier"), "--check", ".", status=1)
    empty_project.write(".prettierignore", "\n".join(re.findall(r"(?m)^  (/apps/a/.*)", output)))
    scoped = ("--text", "Keys.", "--applies-to", "*.md", "--advisory", "no linter for it")
    empty_project.run_maestro("ruling", "new", "Keys", *scoped, cwd="apps/a")
    empty_project.run_maestro("regen", cwd="apps/a")
    empty_project.run(find_node_tool("prettier"), "--check", ".")


def test_prettier_symlink_target_is_ignored(empty_project):
    empty_project.write("CLAUDE.md", "# Shop\n")
    (empty_project / "AGENTS.md").symlink_to("CLAUDE.md")
    empty_project.run_maestro("init", "--yes")
    empty_project.run(find_node_tool("prettier"), "--check", "--prose-wrap", "always", ".")
