"""The manual, the example and the projects of released versions stay true."""

import re
import shutil

import pytest

from harness.manual import fill_generated_parts
from harness.project import SampleProject
from harness.scripted import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def find_code_blocks(page, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def copy_project(directory, tmp_path):
    ignore = shutil.ignore_patterns(".local", "settings.local.json", "__pycache__")
    project = SampleProject(shutil.copytree(CHECKOUT / directory, tmp_path / "copy", ignore=ignore), tmp_path / "home")
    project.commit()
    return project


def test_example_project_check_reports_no_drift(tmp_path):
    assert copy_project("example-project", tmp_path).run_maestro("check").stderr == "", "run `make generated`"


@pages
def test_manual_generated_parts_match_code(page):
    assert fill_generated_parts(page.read_text()) == page.read_text(), "run `make generated`"


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_manual_links_resolve_to_file_and_heading(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page, "sh")], ids=lambda page: page.name)
def test_manual_commands_succeed_in_example(page, tmp_path):
    assert copy_project("example-project", tmp_path).run("bash", "-ec", "".join(find_code_blocks(page, "sh"))).stdout


@pytest.mark.quick
def test_readme_first_session_matches_output(empty_project):
    session = next(text for text in find_code_blocks(PAGES[0], "console") if text.startswith("$ maestro init"))
    for step in session.split("$ ")[1:]:
        command, *shown = step.splitlines()
        output_lines = empty_project.run("bash", "-ec", command).stdout.splitlines()
        assert [line for line in shown if line not in ("...", "", *output_lines)] == []


@pytest.mark.quick
def test_readme_refusal_matches_output(project):
    assert project.send_hook_event("Edit", {"file_path": "infra/main.tf"}).stderr in find_code_blocks(PAGES[0], "text")


@pytest.mark.parametrize("fixture", sorted((CHECKOUT / "tests/fixtures").iterdir()), ids=lambda path: path.name)
def test_stored_project_each_format_opens_whole(fixture, tmp_path):
    """These directories are never regenerated: each is what a released maestro left in a user's project."""
    project = copy_project(fixture, tmp_path)
    user_files = {
        path: file
        for path, file in project.take_snapshot().items()
        if re.match(r"maestro/(\w+/|config.json|context)", path)
    }
    assert project.run_maestro("regen").stderr == ""
    project.run_maestro("check")
    assert user_files.items() <= project.take_snapshot().items()
    assert [ruling["status"] for ruling in project.run_json("ruling", "list")].count("active") == 6
    assert project.run_json("run", "T-2", "--dry-run")["stages"][0]["model"] == "opus"
    assert project.run_json("loop", "--no-judge")["harvested"] == 1
    assert all(job in project.read("maestro/loop/index.md") for job in ("filed before", "still pending"))
    project.run_maestro("uninstall")
    assert project.read("CLAUDE.md") == "The team's own text.\n"


def test_cli_version_completion_and_piped_output_are_plain(project):
    assert re.fullmatch(r"maestro \d+\.\d+\.\d+(\.dev\d+)?\n", project.run_maestro("--version").stdout)
    completion_env = {"_MAESTRO_COMPLETE": "complete_bash", "COMP_WORDS": "maestro ruling su", "COMP_CWORD": "2"}
    assert project.run_maestro(env=completion_env).stdout == "supersede\n"
    assert "\x1b" not in project.run_maestro("--help").stdout + project.run_maestro("ruling", "list").stdout
    assert project.run("bash", "-c", "maestro ruling list | true").stderr == ""
