"""After init, regen and uninstall, randomly generated user files have their original content."""

import json
import shutil
import tomllib

from hypothesis import given, settings
from hypothesis import strategies as st

from maestro_gen.compiler.regen import generate
from maestro_gen.management.scaffold import answers, initialization, template

scalars = st.none() | st.booleans() | st.integers() | st.text('a"\\é\n{},', max_size=4)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab"), inner, max_size=2), max_leaves=4
)
handlers = st.lists(
    st.fixed_dictionaries({"type": st.just("command"), "command": st.sampled_from(["a", "b"])}), max_size=2
)
groups = st.lists(st.fixed_dictionaries({"hooks": handlers}, optional={"matcher": st.just("Bash")}), max_size=2)
hooks = st.dictionaries(st.sampled_from(["PreToolUse", "SessionStart", "Stop"]), groups)
claude_settings = st.fixed_dictionaries(
    {},
    optional={
        "other": values,
        "hooks": hooks,
        "env": st.fixed_dictionaries({}, optional={"A": st.just("1")}),
        "permissions": st.fixed_dictionaries(
            {}, optional={"deny": st.lists(st.sampled_from(["Bash(git push *)", "x"]))}
        ),
    },
)


def randomize_encoding(texts):
    """Vary the line endings, byte order mark and final newline of `texts`."""
    return st.builds(
        lambda text, newline, bom, end: bom + (text.rstrip("\n") + end).replace("\n", newline),
        texts,
        st.sampled_from(["\n", "\r\n"]),
        st.sampled_from(["", "", "\ufeff"]),
        st.sampled_from(["\n", "", "\n\n"]),
    )


def encode_as_json(data):
    return randomize_encoding(
        st.builds(json.dumps, data, indent=st.sampled_from([None, 2, 4, "\t"]), ensure_ascii=st.booleans())
    )


def join_sampled_lines(*lines):
    return st.lists(st.sampled_from(lines), max_size=5, unique=True).map("\n".join)


markdown = randomize_encoding(
    join_sampled_lines("# Ours", "", "text", "- item", "```", "> quote", "<!-- note", "<div>", "@AGENTS.md", "    code")
)
agents_table = (
    "[agents]\nmax_depth = 2  # deep",
    "[agents]",
    "[agents.own]\ndescription = 'x'",
    "[agents]\n[agents.a]",
    "[agents.a]\n[z]\n[agents.b]",
    "",
)
toml = randomize_encoding(
    st.builds(
        lambda top, agents, tables: "\n".join([top, *tables[:1], agents, *tables[1:]]),
        join_sampled_lines("# ours", "", "model = 'x'", 'notify = [\n  "a",  # b\n]', "features.x = true"),
        st.sampled_from(agents_table),
        st.lists(st.sampled_from(["[a]\nb = 1", "\n# c\n[[c]]", "[d.e]  # f", "[[c]]\nx = 1"]), unique=True),
    )
    | st.sampled_from(["agents.max_depth = 2", "agents = {max_depth = 2}"])
)
files = st.fixed_dictionaries(
    {},
    optional={
        "CLAUDE.md": markdown,
        "AGENTS.md": markdown,
        ".claude/settings.json": encode_as_json(claude_settings),
        ".claude/.gitignore": randomize_encoding(join_sampled_lines("a", "/settings.local.json")),
        ".prettierignore": randomize_encoding(join_sampled_lines("a", "/maestro/", "/CLAUDE.md")),
        ".codex/hooks.json": encode_as_json(st.fixed_dictionaries({}, optional={"hooks": hooks})),
        ".codex/config.toml": toml,
    },
)


def test_uninstall_random_user_files_are_restored(empty_project, monkeypatch):
    init_answers = answers.TemplateAnswers("shop", ["infra"], {"infra": "opus"}, ["claude", "codex"])
    seeds = template.render_template(init_answers.to_copier_data(), answers.DEFAULT_ANSWERS_FILE)
    monkeypatch.setattr(template, "render_template", lambda *_: dict(seeds))  # constant, and slow
    root = str(empty_project.root)

    @settings(max_examples=settings().max_examples * 3 // 2)
    @given(files)
    def check_round_trip(user_files):
        shutil.rmtree(root)
        empty_project.root.mkdir()
        for path, text in user_files.items():
            empty_project.write(path, text)
        initialization.initialize_project(root, init_answers, "https://example.invalid/maestro", force=False)
        empty_project.configure(model={"default": "haiku"})
        empty_project.write_ruling(2, "deny command `git push`", "deny path `vendor/**`")
        generate.regenerate_project(root)
        assert generate.plan_regen(root).changes == []
        assert tomllib.loads(empty_project.read(".codex/config.toml").lstrip("\ufeff"))["project_doc_max_bytes"]
        generate.uninstall_project(root)
        remaining_files = {
            path: data.decode()
            for path, (data, _) in empty_project.take_snapshot().items()
            if not path.startswith(("maestro/", ".copier"))
        }
        assert remaining_files == user_files

    check_round_trip()
