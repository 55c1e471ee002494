"""HTML comments are notes to a page's authors, and reach no agent."""

import pytest

from maestro_gen.compiler.sources.pages import read_context
from maestro_gen.support.filesystem.disk_view import DiskView


def write_and_read_context(empty_project, text):
    empty_project.write("maestro/context.md", text)
    return read_context(DiskView(str(empty_project.root)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <!-- x --> b<!-- y -->c <!-- z -->\nd", "a bc\nd"),
        ("<!-- x --> a <!-- y --><!-- z -->", "a"),
        ("a\n\n    <!-- x -->\n\t<!-- y\n\tz -->\nb", "a\n\nb"),
        ("- a\n  <!-- x -->\n- <!-- y -->\n- b <!-- x\n  y -->\n- c", "- a\n- b\n- c"),
        ("> a\n> <!-- x\n> y -->\n> b", "> a\n> b"),
        ("| a | b |\n|---|---|\n| c <!-- x | y --> | d |", "| a | b |\n|---|---|\n| c | d |"),
        ("<div>\n<!-- x\n\ny -->\n<b>a<!-- x --></b>\n</div>", "<div>\n<b>a</b>\n</div>"),
        ("a <!-- x\n\n- y\n\nz --> b", "a b"),
        ("# a <!-- x -->\n[b <!-- x -->](c) ![d <!-- x -->](e)", "# a\n[b ](c) ![d ](e)"),
        ("a <!-- `x` <!-- y --> `<!-- b -->`", "a `<!-- b -->`"),
        ("`<!-- a -->` <!-- a --> `-->`", "`<!-- a -->` `-->`"),
        ("It opens with <!-- and\n\nb\n\n<!-- x -->", "It opens with <!-- and\n\nb"),
        ("<!--\n```\nx\n-->\na\r\n<!-- y -->\r\nb", "a\nb"),
    ],
)
def test_read_context_html_comment_is_removed(empty_project, text, expected):
    assert write_and_read_context(empty_project, text) == expected


@pytest.mark.parametrize(
    "text",
    ["```html\n<!-- a -->\n```", "- b\n\n  ~~~\n  <!-- a -->\n  ~~~", "``<!-- ` -->``", r"\<!-- a -->", "a --> b"],
)
def test_read_context_comment_in_code_is_kept(empty_project, text):
    assert write_and_read_context(empty_project, text) == text


def test_read_context_comment_that_hermes_rejects_is_escaped(empty_project):
    assert write_and_read_context(empty_project, "`<!-- prettier-ignore -->`") == "`&lt;!-- prettier-ignore -->`"


def test_regen_comments_in_sources_reach_no_generated_file(project):
    project.write("maestro/context.md", "We sell tea. <!-- teapot -->\n")
    text = "Keep <!-- teapot\n\nteapot --> to it.\n\n<!-- teapot --> Always."
    project.write_ruling(2, "advisory: taste <!-- teapot -->", title="a <!-- teapot --> rule", text=text)
    project.run_maestro("ruling", "new", "b <!-- teapot -->", "--text", "<!-- teapot --> c", "--advisory", "d")
    project.run_maestro("regen")
    for path in ("CLAUDE.md", "AGENTS.md", "maestro/POLICY.md"):
        assert "teapot" not in project.read(path)
    assert "Keep to it. Always." in project.read("AGENTS.md")
