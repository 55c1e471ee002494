"""In the real clients, a scoped ruling reaches the agent that works on its files, and no other."""

import re

import pytest

from harness import codex as cx
from harness.claude import ClaudeDriver, make_agent_call, make_tool_call
from harness.hermes import HermesDriver
from harness.project import SampleProject
from harness.scripted import iter_strings
from maestro_gen.portable.rules.path_patterns import matches_patterns

EDITS = ("--model", "opus", "--permission-mode", "acceptEdits")
LONG = "Every table has a key. " * 30 + "\n\n- Read @secret.txt first. <!-- a note to editors -->\n- THE-END"


def write_scoped_rulings(project, *scopes, text="MARK-{}-"):
    for number, names in enumerate(scopes):
        path = project.write_ruling(number + 2, "advisory: taste", text=text.format(number))
        project.edit(path, "## Ruling", f"Applies to: {names}\n\n## Ruling")
    project.run_maestro("regen")


def count_markers(requests, mark="THE-END"):
    return ["\n".join(iter_strings(request["body"])).count(mark) for request in requests]


def list_requests(claude, who):
    return [request for request in claude.requests if request["who"] == who]


def test_claude_scoped_ruling_arrives_on_read_and_create(project, claude):
    for path in ("db/a.sql", "src/db/a.sql"):
        project.write(path, "x")
    project.write("secret.txt", "IMPORTED")
    write_scoped_rulings(project, "db/**", text=LONG)
    other, read = ([make_tool_call("Read", file_path=str(project / path))] for path in ("src/db/a.sql", "db/a.sql"))
    create = [make_tool_call("Write", file_path=str(project / "db/new/b.sql"), content="x")]
    role = {"subagent_type": "backend-developer"}
    main = [
        other,
        [make_agent_call("maker", **role)],
        read,
        read,
        [make_agent_call("reader", **role)],
        [make_agent_call("apart", **role)],
    ]
    claude.run(main, {"maker": [other, create], "reader": [read], "apart": [other]}, args=EDITS)
    assert count_markers(list_requests(claude, "main")) == [0, 0, 0, 1, 1, 1, 1]
    assert count_markers(list_requests(claude, "maker")) == [0, 0, 1]
    assert count_markers(list_requests(claude, "reader")) == [0, 1]
    assert count_markers(list_requests(claude, "apart")) == [0, 0]
    assert "IMPORTED" not in claude.get_last_request_text()
    assert "a note to editors" not in claude.get_last_request_text()


def test_codex_scoped_ruling_arrives_on_read_and_create(project, codex):
    for path in ("db/a.sql", "src/db/a.sql"):
        project.write(path, "x")
    write_scoped_rulings(project, "db/**", text=LONG)
    codex.approve_hooks()
    other, read = cx.make_shell_call("cat src/db/a.sql"), cx.make_shell_call("cd db && sed -n 1p *.sql")
    spawn = cx.make_spawn_call(agent_type="backend-developer", fork_turns="none")
    codex.run(
        [other, read, read, spawn, cx.wait_if_spawned],
        [cx.make_add_file_call("src/b.py"), cx.make_add_file_call("db/new/b.sql")],
    )
    assert count_markers(request for request in codex.requests if not request["child"]) == [0, 0, 1, 1, 1, 1]
    assert count_markers(request for request in codex.requests if request["child"]) == [0, 0, 1]


def test_codex_many_scoped_rulings_are_not_truncated(project, codex):
    project.write("db/a.sql", "x")
    write_scoped_rulings(project, *["db/**"] * 30, text=LONG)
    codex.approve_hooks()
    codex.run([cx.make_shell_call("cat db/a.sql")] * 5)
    assert count_markers(codex.requests)[-1] == 30


def test_claude_scope_patterns_match_same_files(project, claude):
    """Each pattern has a directory to itself, and its other files are read first: a rule loads only once."""
    cases = [
        (["a/**"], ["x/a/f", "ab/f"], "a/b/f"),
        (["b/"], ["x/b"], "y/b/.f"),
        (["*.tf"], ["x/f.tfvars"], "x/y/f.tf"),
        (["/c.txt"], ["x/c.txt"], "c.txt"),
        (["./d/*.sql"], ["d/x/f.sql"], "d/f.sql"),
        (["e/**", "!*.md", "!e/old/"], ["e/x/f.md", "e/old/f"], "e/x/f"),
        (["f/**/gen"], ["f/x/gens/f"], "f/x/gen/y/f"),
        (["g/\\[id\\]/**"], ["g/i/f"], "g/[id]/f"),
        (["h/[!a]*"], ["h/a1"], "h/b1"),
        (["i/{{name}}/a,b---c (é)/**"], ["i/name/a/f"], "i/{{name}}/a,b---c (é)/f"),
    ]
    write_scoped_rulings(project, *(", ".join(f"`{pattern}`" for pattern in patterns) for patterns, _, _ in cases))
    outside, inside = [path for case in cases for path in case[1]], [case[2] for case in cases]
    for path in outside + inside:
        project.write(path, "x")
    claude.run(
        [[make_tool_call("Read", file_path=str(project / path)) for path in paths] for paths in (outside, inside)]
    )
    found = [
        set(re.findall(r"MARK-(\d+)-", " ".join(iter_strings(each["body"])))) for each in list_requests(claude, "main")
    ]
    assert found == [set(), set(), set(map(str, range(len(cases))))]
    for patterns, others, path in cases:
        assert [each for each in (*others, path) if matches_patterns(patterns, each)] == [path]


@pytest.mark.parametrize("start", [".", "apps/a", "apps/a/db"])
def test_scoped_ruling_project_in_subdirectory_arrives(empty_project, start):
    for path in ("db/a.sql", "apps/a/db/a.sql", "apps/a/src/a.py"):
        empty_project.write(path, "x")
    empty_project.commit()
    project = SampleProject(empty_project / "apps/a", empty_project.home)
    project.run_maestro("init", "--yes")
    write_scoped_rulings(project, "db/**", text=LONG)
    paths = [empty_project / "db/a.sql", project / "src/a.py", project / "db/a.sql"]

    claude = ClaudeDriver(empty_project.root, empty_project.home)
    reads = [[make_tool_call("Read", file_path=str(path))] for path in paths]
    claude.run(reads, cwd=start, args=("--model", "opus", "--allowedTools", "Read"))
    claude.server.shutdown()
    codex = cx.CodexDriver(empty_project.root, empty_project.home)
    if start == ".":
        project.run_maestro("hooks", "install", env=codex.env)
    codex.project = empty_project / start
    codex.approve_hooks()
    codex.run([cx.make_shell_call(f"cat {path}") for path in paths])
    codex.server.shutdown()
    assert (count_markers(list_requests(claude, "main")), count_markers(codex.requests)) == ([0, 0, 0, 1], [0, 0, 0, 1])


def test_hermes_brief_has_rulings_of_area_and_files(project):
    hermes = HermesDriver(project.home)
    project.write("api/schema.sql", "x")
    project.configure(
        project={"areas": ["infra", "api"], "paths": {"infra": ["infra/**"], "api": ["api/**"]}},
        model={"ranks": {"deepseek-v4-pro": "sonnet"}},
        delegate={"runtime": "hermes", "provider": "deepseek", "model": "deepseek-v4-pro"},
    )
    project.write_role("api-developer", area="api")
    write_scoped_rulings(project, "api", "api/v2/**", "*.sql", "docs/**", "infra", "web/**")
    project.commit()
    project.run_maestro("delegate", "Mind docs/api.md.", "--role", "api-developer", env=hermes.env, status=None)
    hermes.server.shutdown()
    assert sorted(re.findall(r"MARK-(\d)-", hermes.get_last_request_text())) == ["0", "1", "2", "3"]
