"""Ids, assignments and formatting, without a project."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maestro_gen.execution.board.editing import parse_assignments
from maestro_gen.execution.board.ids import allocate_ticket_id
from maestro_gen.execution.board.view import BoardView
from maestro_gen.support.diagnostics import InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import json_text


@pytest.mark.parametrize(
    ("live", "archived", "expected"),
    [
        ("", "", "T-1"),
        ("T-009", "", "T-010"),
        ("T-099 T-100", "", "T-101"),
        ("SHOP_2 BUG-70 SHOP_3", "shop_11", "SHOP_12"),
        ("", "#0041", "#0042"),
        ("7 12", "", "13"),
        ("S3-1 S3-1.2 S3-2", "", "S3-3"),
        ("NEW-1", "OLD-5 OLD-6", "NEW-2"),
        ("login a3f9c1", "", "T-1"),
    ],
)
def test_allocate_ticket_id_follows_existing_pattern(empty_project, live, archived, expected):
    empty_project.write_board(*({"id": name} for name in live.split()))
    empty_project.write(
        "maestro/board/archive.json",
        {"tickets": [{"id": ticket_id, "status": "done"} for ticket_id in archived.split()]},
    )
    assert allocate_ticket_id(BoardView(DiskView(str(empty_project.root))), None) == (expected, [])


TICKET = {"id": "T-1", "status": "todo", "depends_on": ["T-2"], "modle": "opus"}
EXAMPLES = TICKET | {"labels": ["a"], "points": 3, "swag": "M"}


@pytest.mark.parametrize(
    ("arguments", "changes"),
    [
        (["agent_plan=pe, backend", "name=1,2"], {"agent_plan": ["pe", "backend"], "name": "1,2"}),
        (["depends_on+=t-2,T-3", "depends_on-=T-2"], {"depends_on": ["T-3"]}),
        (["model=", "modle="], {"model": None, "modle": None}),
        (["human_gate=False", "priority=2"], {"human_gate": False, "priority": 2}),
        (["labels=x", "points=5", "swag=5"], {"labels": ["x"], "points": 5, "swag": "5"}),
    ],
)
def test_parse_assignments_valid_arguments_give_changes(arguments, changes):
    assert parse_assignments(arguments, TICKET, EXAMPLES, new_field=False) == changes


@pytest.mark.parametrize(
    ("argument", "code", "detail"),
    [
        ("modle=opus", "unknown-key", '"model"?'),
        ("humangate=", "unknown-key", '"human_gate"?'),
        ("after=T-3", "unknown-key", '"depends_on"?'),
        ("lables+=x", "unknown-key", '"labels"?'),
        ("owner=me", "unknown-key", "use --new-field"),
        ("depends_on-=T-5", "unknown-list-item", '"T-5"'),
        ("name+=x", "invalid-assignment", "is not a list"),
        ("status=", "invalid-assignment", "can't remove"),
        ("id=T-5", "invalid-assignment", "can't change"),
        ("done", "invalid-assignment", "is not KEY=VALUE"),
    ],
)
def test_parse_assignments_invalid_argument_fails(argument, code, detail):
    with pytest.raises(InputError) as raised:
        parse_assignments([argument], TICKET, EXAMPLES, new_field=False)
    (error,) = raised.value.diagnostics
    assert (error.code, error.path) == (code, argument) and detail in error.message


def test_parse_assignments_new_field_flag_accepts_unknown_key():
    assert parse_assignments(["owner=me"], TICKET, EXAMPLES, new_field=True) == {"owner": "me"}


STYLES = [{"indent": 4}, {"indent": "\t"}, {}, {"separators": (",", ":")}, {"indent": 2, "separators": (",", " : ")}]
SAMPLE_TEXTS = st.text("ab é:,", max_size=4)
VALUES = st.one_of(SAMPLE_TEXTS, st.booleans(), st.integers(0, 1), st.lists(SAMPLE_TEXTS, max_size=3))
TICKETS = st.lists(st.dictionaries(st.sampled_from("abc"), VALUES, min_size=1), max_size=3)


@given(TICKETS, TICKETS, st.sampled_from(STYLES), st.sampled_from(["\n", "\r\n"]))
def test_json_rewrite_appended_tickets_match_existing_style(old, added, style, newline):
    def serialize_board(tickets):
        return "\ufeff" + json.dumps({"tickets": tickets}, ensure_ascii=False, **style).replace("\n", newline)

    assert json_text.rewrite_json(serialize_board(old), {"tickets": old + added}) == serialize_board(old + added)


def test_json_rewrite_inline_lists_and_objects_match_existing_style():
    text = '{\n  "a": [\n    { "b": ["c"] }\n  ]\n}'
    expected = '{\n  "a": [\n    { "b": ["c"] },\n    { "d": 1 }\n  ],\n  "e": ["f", "g"]\n}'
    assert json_text.rewrite_json(text, {"a": [{"b": ["c"]}, {"d": 1}], "e": ["f", "g"]}) == expected
