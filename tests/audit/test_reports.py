"""What the command shows, and what it must not."""

import csv
import re
from html.parser import HTMLParser

import pytest

from harness import codex as cx
from harness.claude import make_agent_call, make_text, make_tool_call, make_workflow_call
from harness.terminal import run_in_terminal

CLAUDE_ARGS = ("--model", "opus", "--permission-mode", "acceptEdits", "--allowedTools", "Bash,Workflow")


class ParsedPage(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def collect_modified_times(*directories):
    return {path: path.stat().st_mtime_ns for directory in directories for path in directory.rglob("*")}


def test_terminal_default_shows_tier_role_ticket_client_and_day_tables(project, claude):
    project.write_board({"id": "T-1"}, {"id": "T-12"})
    claude.run(
        [
            [
                make_agent_call("T-12", subagent_type="qa"),
                make_agent_call("T-1", model="opus"),
                make_agent_call("lint", model="haiku"),
            ]
        ]
    )
    stdout = project.run_maestro("audit", "--check").stdout

    assert re.search(r"^Delegated work by tier.*\n─+\nhaiku +<\$0.01 +2% +1 +100 +50 +1,000 +10 ?░?$", stdout, re.M)
    assert re.search(r"^general-purpose +<\$0.01 +29% +2 +200 +100 +2,000 +20 ░?▓+$", stdout, re.M)
    for row in (
        "opus 85% +2 +300",
        "T-12 33% +1 +100",
        "T-1 67% +1 +100",
        "claude 100% +4 +500",
        r"\d{4}-\d\d-\d\d \d+%",
    ):
        assert re.search("^" + row.replace(" ", r" +<?\$0.01 +", 1) + " ", stdout, re.M)
    assert "\x1b" not in stdout and stdout.endswith("No violations.\n")
    assert project.run_maestro("audit", env={"PYTHONIOENCODING": "ascii"}).stdout.endswith("No violations.\n")


def test_audit_secret_content_is_neither_reported_nor_cached(unguarded_project, claude, codex, tmp_path):
    script = """
        await agent('SECRET', {model: 'inherit'})
        await agent('\\n    SECRET  plan\\n' + ' '.repeat(30) + 'x'.repeat(99), {model: 'inherit'})
        await agent('review SECRET', {model: 'inherit', label: 'review'})
    """
    writes = [[make_tool_call("Bash", command="mkdir infra; echo SECRET > infra/a")], [make_text("SECRET")]]
    claude.run(
        [[make_text("SECRET"), make_agent_call("job", prompt="@@job SECRET")], [make_workflow_call(script)]],
        {"job": writes},
        args=CLAUDE_ARGS,
    )
    steps = [
        cx.make_patch_call("*** Add File: infra/b\n+SECRET"),
        cx.make_spawn_call(message="SECRET"),
        cx.wait_if_spawned,
    ]
    codex.run(steps, [cx.make_message("SECRET")], args=("-s", "danger-full-access"))
    before = collect_modified_times(unguarded_project.root, unguarded_project.home)

    page, csv_path, cache = tmp_path / "audit.html", tmp_path / "audit.csv", unguarded_project.home / ".cache"
    stdout = unguarded_project.run_maestro("audit", "--html", page, "--csv", csv_path).stdout
    report = unguarded_project.run_json("audit")

    assert [item["label"] for item in report["violations"]] == ["job", "", "", "review", ""]
    assert "SECRET" not in stdout + str(report) + page.read_text() + csv_path.read_text()
    cache_files = list((cache / "maestro/audit").iterdir())
    assert len(cache_files) == 3 and not any(b"SECRET" in path.read_bytes() for path in cache_files)
    assert {path.stat().st_mode & 0o777 for path in cache_files} == {0o600} and cache_files[
        0
    ].parent.stat().st_mode & 0o077 == 0
    after = collect_modified_times(unguarded_project.root, unguarded_project.home)
    assert {path: time for path, time in after.items() if not path.is_relative_to(cache)} == before


def test_reports_markup_in_label_is_escaped_and_html_is_self_contained(unguarded_project, claude):
    label = "<script>alert(1)</script> [bold]x[/red] \x1b[2J\u202e :smile:"
    claude.run([[make_agent_call("job", description=label, subagent_type="Explore")]])
    (violation,) = unguarded_project.run_json("audit", "--html", "audit.html")["violations"]
    page, stdout = ParsedPage(unguarded_project.read("audit.html")), unguarded_project.run_maestro("audit").stdout

    escaped_label = r"<script>alert(1)</script> [bold]x[/red] \x1b[2J\u202e :smile:"
    assert violation["label"] == label
    for output in (page.text, stdout):
        assert escaped_label in output and violation["transcript"] in output
    assert "script" not in page.tags and not page.attributes & {"src", "href"} and "url(" not in page.text


def test_csv_formula_in_label_is_escaped(project, claude):
    labels = ["=1+1", "@SUM(A1)", "-2;+3", 'a, "b", =c', "größe"]
    claude.run([[make_agent_call(f"job{index}", description=label)] for index, label in enumerate(labels)])
    report = project.run_json("audit", "--csv", "agents.csv")
    with open(project / "agents.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))

    assert [row["label"] for row in rows] == [
        "",
        "'=1+1",
        "'@SUM(A1)",
        "'-2;+3",
        'a, "b", =c',
        "größe",
    ]
    assert [float(row["cost"]) for row in rows] == pytest.approx([item["cost"] for item in report["agents"]])


def test_terminal_by_option_shows_one_complete_table(project, claude):
    project.write_board(*({"id": f"T-{number}"} for number in range(17)))
    claude.run([[make_agent_call(f"T-{number}") for number in range(17)]])
    stdout = project.run_maestro("audit", "--by", "ticket").stdout

    assert "(3 more)" in project.run_maestro("audit").stdout
    assert len(re.findall(r"^T-\d+ ", stdout, re.M)) == 17 and "by tier" not in stdout
    assert re.search(r"^claude-sonnet-\S+ +\$0.01 ", project.run_maestro("audit", "--by", "model").stdout, re.M)


def test_reports_without_transcripts_list_searched_directories(empty_project):
    stdout = empty_project.run_maestro("audit", "--check", "--html", "audit.html").stdout

    assert stdout.startswith(f"No transcripts of {empty_project.root}.\nLooked in:\n")
    for directory in (".claude/projects", ".codex/sessions"):
        assert f"  {empty_project.home / directory}\n" in stdout
        assert str(empty_project.home / directory) in empty_project.read("audit.html")
    assert {"models": {}, "agents": [], "violations": []}.items() <= empty_project.run_json("audit").items()


@pytest.mark.parametrize(
    ("arguments", "broken", "message"),
    [
        (["--since", "last week"], None, "--since: 'last week' is not a date; write 2026-09-14"),
        (["--html", "no/such/folder.html"], None, "no/such/folder.html: can't be written"),
        (["--csv", "no/such/folder.csv"], None, "no/such/folder.csv: can't be written"),
        ([], "maestro/config.json", "maestro/config.json:1: "),
        ([], "maestro/board/data.json", "maestro/board/data.json:1: "),
        ([], ".claude/hooks/maestro/policy.json", ".claude/hooks/maestro/policy.json: is not a compiled policy"),
    ],
)
def test_audit_bad_input_exits_2(project, arguments, broken, message):
    if broken:
        project.write(broken, "{")
    result = project.run_maestro("audit", "--json", *arguments, status=2)

    assert result.stdout == "" and result.stderr.startswith(message) and len(result.codes) == 1


def test_html_failed_write_keeps_previous_file(project):
    project.write("pages/audit.html", "the old page", mode=0o600)
    (project / "audit.html").symlink_to("pages/audit.html")
    result = project.run("sh", "-c", "ulimit -f 1; maestro audit --html audit.html", status=2)
    assert "audit.html: can't be written" in result.stderr and project.read("audit.html") == "the old page"

    project.run_maestro("audit", "--html", "audit.html")
    (page,) = (project / "pages").iterdir()
    assert "<!doctype html>" in page.read_text() and page.stat().st_mode & 0o777 == 0o600


def test_html_pipe_path_is_written(project):
    assert "<!doctype html>" in project.run_maestro("audit", "--html", "/dev/stdout").stdout


def test_audit_narrow_terminal_fits_tables_and_pipe_gets_all_columns(project, claude):
    claude.run([[make_agent_call("job")]])
    for width, last_heading in ((50, "Agents"), (80, "write")):
        output = run_in_terminal(project, "audit", env={"COLUMNS": str(width), "TERM": "xterm"})
        lines = re.sub(r"\x1b\[[\d;]*m", "", output).splitlines()
        headings = [lines[index - 1].rstrip() for index, line in enumerate(lines) if "─" in line]
        assert len(headings) == 5 and len(set(map(len, headings))) == 1 and headings[0].endswith(last_heading)
        assert max(len(line) for line in lines if set(line) & set("─░▒▓")) <= width
    assert re.search(r"^By role .* write$", project.run_maestro("audit", env={"COLUMNS": "20"}).stdout, re.M)


def test_csv_dash_path_is_rejected(project):
    assert project.run_maestro("audit", "--csv", "-", status=2).codes == ["invalid-report-path"]
    assert not (project / "-").exists()


@pytest.mark.parametrize(("env", "has_color"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_audit_terminal_has_color_unless_disabled(project, claude, env, has_color):
    claude.run()
    output = run_in_terminal(project, "audit", env={"TERM": "xterm"} | env)
    assert ("\x1b[1;32mNo violations." in output) == has_color
