"""A ruling's status is never guessed."""

import pytest

from maestro_gen.compiler.sources.rulings.parser import parse_ruling
from maestro_gen.support.diagnostics import InputError

PATH = "maestro/rulings/RUL-007-x.md"
TITLE, BODY = "# RUL-007 — x\n\n", "\n\n## Ruling\n\ny\n\n## Enforcement\n\n- deny path `a`\n"
LAYOUTS = [
    TITLE + "Status: VALUE" + BODY,
    TITLE + "- **Status**: VALUE\n- **Date**: 2026-01-01" + BODY,
    TITLE + '<p align="center">Status: VALUE</p>' + BODY,
    TITLE + "## Status\n\nVALUE" + BODY,
    TITLE + "## Status: VALUE" + BODY,
    TITLE + "## Status\n\nStatus: VALUE" + BODY,
    TITLE + "**Status**\nVALUE\n\n**Options**\n\nNone." + BODY,
    TITLE + "| Status | VALUE |\n|---|---|\n| Date | 2026-01-01 |" + BODY,
    TITLE + "| | |\n|---|---|\n| **Status** | VALUE |" + BODY,
    "---\ntags:\n  - a\nstatus: VALUE\nowner: me\n---\n" + TITLE + BODY,
    TITLE + BODY + "\nStatus: VALUE",
    TITLE + BODY + "\n## Status\n\nVALUE",
]
UNSUPPORTED_LAYOUTS = [
    TITLE + "**Date:** 2026-01-01 · **Status:** VALUE · **Owner:** me" + BODY,
    TITLE + "Date: 2026-01-01 | Status: VALUE" + BODY,
    TITLE + "> **Current status** — VALUE" + BODY,
    TITLE + "<b>Status:</b> VALUE" + BODY,
    TITLE + "| Date | Status | Owner |\n|---|---|---|\n| 2026-01-01 | VALUE | me |" + BODY,
    TITLE + "| Status | Date |\n|---|---|\n| VALUE | 2026-01-01 |" + BODY,
    TITLE + "| Date | Status |\n|--|--|\n| 2026-01-01 | VALUE |" + BODY,
    TITLE + BODY + "\n<b>Status:</b> VALUE",
    TITLE + BODY + "\n**Status** VALUE",
    TITLE + "## Status\n\n| Date | Status |\n|--|--|\n| 2026-01-01 | VALUE |" + BODY,
]
UNKNOWN = [
    *("Was active", "Active, superseded RUL-002"),
    *("Not approved", "Not active", "No longer in force", "Pending", "Cancelled", "Approved? no", "Active until 2026"),
    *("Accepted (withdrawn later)", "Active 2024-01-01 – 2025-01-01", "[ ] Approved", "Approved by: TBD", "~~Active~~"),
    *("Partly superseded by RUL-012", "Proposed, then ratified", "Active. Replaced by RUL-012.", "❌ Approved", ""),
]
KNOWN = {
    "Accepted 2026-01-01": "active",
    "Active. Supersedes RUL-002 and [RUL-003](RUL-003-a_b.md).": "active",
    "✅ **Approved** by the owner on 2 November 2026": "active",
    "Proposed 2026-01-01, accepted 2026-01-05": "active",
    "In force since March 2026": "active",
    "Accepted (2026-09-14)": "active",
    "Approved by Dana on 14 Sep 2026": "active",
    "Proposed": "draft",
    "Superceded by RUL-012. Kept as history.": "superseded",
}


def get_parse_error(text):
    with pytest.raises(InputError) as raised:
        parse_ruling(PATH, text)
    return raised.value.diagnostics[0]


@pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))
def test_parse_ruling_status_field_accepts_only_known_words(layout):
    for value, status in KNOWN.items():
        ruling = parse_ruling(PATH, layout.replace("VALUE", value))
        assert (ruling.status, ruling.summary, len(ruling.mechanisms)) == (status, "y", 1), value
    for value in UNKNOWN:
        assert get_parse_error(layout.replace("VALUE", value)).code == "unknown-ruling-status", value
    assert get_parse_error(layout.replace("VALUE", "Pending")).line == layout.partition("VALUE")[0].count("\n") + 1


@pytest.mark.parametrize("layout", UNSUPPORTED_LAYOUTS, ids=range(len(UNSUPPORTED_LAYOUTS)))
@pytest.mark.parametrize("value", ["Active", "Draft", "Not approved"])
def test_parse_ruling_unsupported_status_layout_reports_line(layout, value):
    error = get_parse_error(layout.replace("VALUE", value))
    assert "Status" in layout.replace("status", "Status").split("\n")[error.line - 1]
    assert "`Status: <known word>` on a line of its own" in error.fix


def test_regen_successor_on_next_line_fails(project):
    project.edit(project.write_ruling(2, "deny path `a`"), "## Ruling", "> Superseded by\n> RUL-001\n\n## Ruling")
    assert project.run_maestro("regen", status=2).codes == ["missing-successor"]


@pytest.mark.parametrize(
    "head",
    [
        *(TITLE + line for line in ("Superseded RUL-002", "Superseded by RUL-012 in part", "No longer in force")),
        TITLE + "Status: proposed, not yet accepted",
        TITLE + "## Status\n\n- Accepted\n- Draft",
        *(TITLE + line for line in ("REJECTED", "> **Withdrawn** on 2026-01-01", "## ON HOLD", "NOT APPROVED")),
        *(TITLE + line for line in ("This ruling has been revoked.", "Owner: me\nWITHDRAWN", "Approved: no")),
        TITLE + "Status: Accepted\n(withdrawn later)",
        TITLE + "## Status\n\nAccepted\n\n### Withdrawn",
        TITLE + "**Status**\n\nAccepted\n\n**Withdrawn**",
    ],
)
def test_parse_ruling_unknown_banner_fails(head):
    assert get_parse_error(head + BODY).code == "unknown-ruling-status"


@pytest.mark.parametrize(
    "head",
    [
        "Status: Draft\n\nStatus: Active",
        "Status: Superseded by RUL-012\nStatus: Active",
        "Status: Accepted 2026-01-01\nStatus: Superseded by RUL-012",
    ],
)
def test_parse_ruling_conflicting_statuses_fail(head):
    assert get_parse_error(TITLE + head + BODY).code == "conflicting-ruling-status"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("SUPERSEDED by RUL-012\n\nStatus: Deprecated", "superseded"),
        ("DRAFT\n\nStatus: Active", "draft"),
        ("Proposed by: me\n\nDeprecated: false\n\nApproved by Dana on 14 Sep 2026", "active"),
        ("## Ruling\n\nRejected payments are retried.\n\n- draft\n- pending", "active"),
        ("## Ruling\n\nNo active sessions are killed. The exit status: 2.", "active"),
        ("## Ruling\n\nSend `Status: 404`, and the\nstatus: x", "active"),
        ("## Why\n\nThe old rule was\nSUPERSEDED by RUL-012.", "active"),
        ("## Enforcement\n\n- advisory: the hook was\n  superseded by RUL-012", "active"),
        ("## Enforcement\n\n- advisory: the hook was\nsuperseded by RUL-012", "active"),
        ("Draft: no longer", "active"),
    ],
)
def test_parse_ruling_history_or_prose_gives_status(text, status):
    assert parse_ruling(PATH, TITLE + text).status == status


def test_regen_unapproved_ruling_fails(project):
    project.edit(project.write_ruling(2, "deny path `vendor/**`"), "## Ruling", "Status: Not approved\n\n## Ruling")
    result = project.run_maestro("regen", status=2)
    assert result.codes == ["unknown-ruling-status"] and 'RUL-002-rule.md:3: "Not approved"' in result.stderr


@pytest.mark.parametrize(
    "head",
    [
        *(f"# RUL-007 — {title}" for title in ("x (draft)", "x (superseded by RUL-012)", "[Withdrawn] x")),
        *("# DRAFT: RUL-007 — x", "---\ndeprecated: true\n---\n" + TITLE),
        *(TITLE + line for line in ("DRAFT for review", "State: withdrawn", "<b>WITHDRAWN</b>")),
        *(TITLE + "## Why\n\nz\n\n" + line for line in ("SUPERSEDED by RUL-012", "DRAFT", "**Status:** retired")),
        TITLE + "## Ruling\n\nStatus: Accepted, superseded by RUL-012",
    ],
)
def test_parse_ruling_status_in_undocumented_form_is_active_and_reported(head):
    ruling = parse_ruling(PATH, head + BODY)
    assert (ruling.status, list(ruling.ignored_lines.values())) == ("active", ["status"])
