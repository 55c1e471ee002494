import itertools

import pytest

from maestro_gen.compiler.sources.rulings.parser import parse_ruling

PATH = "maestro/rulings/RUL-007-x.md"
ITEMS = [
    'config `model.floors.infra` = `"opus"`',
    "hook `.claude/hooks/check.sh` on PreToolUse `Edit|Write`",
    "hook `.claude/hooks/mine.sh`",
    "guard `named-tier`",
    "deny command `git push --force`",
    "deny path `**/vendor/**`",
    "test `tests/__init__.py`",
    "advisory: nothing can check it",
]


def render_page(dash=" —", heading="## {}", bullet="- ", ticks=True, gap="\n\n", case=str):
    items = "\n".join(bullet + (item if ticks else item.replace("`", "")) for item in ITEMS)
    sections = {
        "Ruling": f'> "nothing cheap" (2026-09-14){gap}Migrations run on opus.',
        "Why": "It broke once.",
        "Enforcement": items,
        "Notes": f"{bullet}ask the owner",
    }
    body = gap.join(f"{heading.format(case(name))}{gap}{text}" for name, text in sections.items())
    title = heading.replace("##", "#").replace(":", "").format(f"{case('RUL')}-007{dash} migrations on opus")
    return f"{title}{gap}{body}{gap}{case('Related')}: RUL-002, rul-3\n"


@pytest.mark.parametrize(
    "style",
    [
        dict(zip(("heading", "bullet", "ticks", "gap"), choice, strict=True))
        for choice in itertools.product(
            ["## {}", "**{}**", "{}", "**{}:**"], ["- ", "* ", "• "], [True, False], ["\n\n", "\n"]
        )
    ]
    + [{"dash": dash} for dash in (":", " -", " –", "—", " --")]
    + [{"case": str.lower}, {"case": str.upper}, {"bullet": "1. "}, {"bullet": "-\xa0", "heading": "##\xa0{}"}],
    ids=str,
)
def test_parse_ruling_any_markdown_style_gives_same_result(style):
    ruling = parse_ruling(PATH, render_page(**style))
    assert (ruling.id, ruling.title, ruling.status) == ("RUL-007", "migrations on opus", "active")
    assert (ruling.summary, ruling.date) == ("Migrations run on opus.", "2026-09-14")
    assert list(map(str, ruling.mechanisms)) == ITEMS
    assert list(ruling.related) == ["RUL-002", "RUL-003"]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("Deny Path: `a/**`, `b` and `c` (generated)", ["deny path `a/**`", "deny path `b`", "deny path `c`"]),
        ("**Guard** `named-tier`.", ["guard `named-tier`"]),
        ("`guard named-tier`", ["guard `named-tier`"]),
        ("config model.default = “haiku”", ['config `model.default` = `"haiku"`']),
        ('config `model.forbid = ["sonnet"]`', ['config `model.forbid` = `["sonnet"]`']),
        ("hook `.claude/hooks/a.sh`\n  on Stop", ["hook `.claude/hooks/a.sh` on Stop"]),
        ("hook `.claude/hooks/a.sh` on `PreToolUse` `mcp__.*`", ["hook `.claude/hooks/a.sh` on PreToolUse `mcp__.*`"]),
        ("hook `a.sh` on Stop `(a|b)` (it logs).", ["hook `a.sh` on Stop `(a|b)`"]),
        ("hook a.sh on Stop (a|b)", ["hook `a.sh` on Stop `(a|b)`"]),
        ("hook a.sh on Stop (it logs)", ["hook `a.sh` on Stop"]),
        ("hook `a.sh` on PreToolUse for `Edit`, `Write`", ["hook `a.sh` on PreToolUse `Edit|Write`"]),
        ("hook a.sh on PreToolUse matching Edit | Write", ["hook `a.sh` on PreToolUse `Edit|Write`"]),
        ("deny path `a`; deny command `b c`", ["deny path `a`", "deny command `b c`"]),
        ("deny path `a` (upstream, see `x`), `b` (built) / `c` `d`", [f"deny path `{name}`" for name in "abcd"]),
        ("deny path:\n  - `a`\n  - `b`", ["deny path `a`", "deny path `b`"]),
        ("deny path a/** and b/**", ["deny path `a/**`", "deny path `b/**`"]),
        ("deny path `a` — use `b`\n\nDeny path rules hold in both clients.", ["deny path `a`"]),
        ("test `a`\n\n**Shell**\n\n- test `b`\n\nIn Codex:\n- test `c`", ["test `a`", "test `b`", "test `c`"]),
        ("deny command git add .", ["deny command `git add .`"]),
        ("deny command git push --force — it erased a day", ["deny command `git push --force`"]),
        ("Advisory — taste", ["advisory: taste"]),
        ("test `a.py`\n  - which runs in CI\n\nTest coverage is watched too.", ["test `a.py`"]),
    ],
)
def test_parse_ruling_item_variants_give_canonical_mechanisms(item, expected):
    assert list(map(str, parse_ruling(PATH, f"# RUL-007 — x\n## Enforcement\n- {item}\n").mechanisms)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "# RUL-007 — x\n\nSUPERSEDED 2026-11-02 by RUL-012. Kept as history.\n\n## Ruling\n\ny",
        "# RUL-007 — x\n\n> **Superseded** by [RUL-012](RUL-012-y.md)\n\n## Ruling\n\ny",
        "# RUL-007 — x\n\n> [!WARNING]\n> Superseded on 2 November by [RUL-012](RUL-012-y.md).",
        "# RUL-007 — x\n\nSuperceded by ~~RUL-011~~ RUL-012",
        "⚠️ **SUPERSEDED** (2026-11-02) — see RUL-012\n\n# RUL-007 — x",
        "RUL-007: x\nsuperseded by rul-12\nRuling\ny",
        "# RUL-007 — x\n\n## Ruling\n\ny\n\n## Status\n\nSuperseded by RUL-012",
        "# RUL-007 — x\n\n## Status\n\n- Accepted 2026-01-01\n- _Superseded_ by RUL-012",
        "# RUL-007 — x\n\n**Status:** superseded by RUL-012",
        "# RUL-007 — x\n\nStatus: Accepted (see RUL-001), superseded by RUL-012",
        "# RUL-007 — x\n\n## Status\n\nAccepted\n2026-11-02: superseded by RUL-012",
        "# RUL-007 — x\n\nSUPERSEDED Nov 2 by RUL-012",
        "# RUL-007 — x\n\n> **Important:** Superseded by RUL-012",
        "# RUL-007 — x\n\n| | |\n|---|---|\n| Status | Superseded by RUL-012 |",
        "# RUL-007 — x\n\nThis ruling has been superseded by RUL-012.",
        "---\nstatus: superseded by RUL-012\n---\n# RUL-007 — x",
        "# RUL-007 — x\n\n## Notes\n\ny\n\nSUPERSEDED by RUL-012",
    ],
)
def test_parse_ruling_notice_variants_are_superseded(text):
    ruling = parse_ruling(PATH, text)
    assert (ruling.id, ruling.title, ruling.status, ruling.successor) == ("RUL-007", "x", "superseded", "RUL-012")


@pytest.mark.parametrize(
    "text",
    [
        "```\nSUPERSEDED by RUL-012\n# RUL-009 — y\n```",
        "    SUPERSEDED by RUL-012",
        "<!--\nSUPERSEDED by RUL-012\n-->",
        "`SUPERSEDED by RUL-012` is how a notice looks.",
        "The old rule was\nsuperseded by RUL-012 long ago.",
        "Superseded rulings, such as RUL-002, stay on disk.",
        "Draft-stage pull requests are never merged.",
        "draft: false",
        "Status: ~~Draft~~ Active\nSuperseded by: —",
        "Superseded by: none",
        "## Status\n\n- Draft: 2026-09-01\n- Active: 2026-09-14",
        "Draft pull requests are never merged.",
        '## Ruling\n\n> "superseded by RUL-012, I said"',
        "## Why\n\nRUL-003 — the old way — failed. It was SUPERSEDED by RUL-012.",
        "## Status\n\nActive. Supersedes RUL-002.",
    ],
)
def test_parse_ruling_notice_in_code_or_prose_stays_active(text):
    ruling = parse_ruling(PATH, f"# RUL-007 — x\n\n{text}\n")
    assert (ruling.id, ruling.status) == ("RUL-007", "active")


@pytest.mark.parametrize(
    "text",
    [
        "# RUL-007 — x\n\nDRAFT",
        "# RUL-007 — x\nStatus: Draft",
        "# RUL-007 — x\nStatus: proposed",
    ],
)
def test_parse_ruling_draft_marker_is_draft(text):
    ruling = parse_ruling(PATH, text)
    assert (ruling.title, ruling.status) == ("x", "draft")


@pytest.mark.parametrize("text", ["Context: never on Friday.", "> q\n\n**Never on Friday**\n\nReally."])
def test_parse_ruling_heading_like_first_line_is_summary(text):
    assert "on Friday" in parse_ruling(PATH, f"# RUL-007 — x\n\n## Ruling\n\n{text}\n").summary
