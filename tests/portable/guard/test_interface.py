import pytest

from maestro_gen.portable.guard.interface import Decision


def test_decision_assignment_raises():
    with pytest.raises(AttributeError, match="frozen"):
        Decision().notice = "changed"


def test_decision_merge_joins_notices_and_keeps_last_question():
    first = Decision(question="first", notice="a.", tier="opus")
    merged = first.merge(Decision(question="second", notice="b.")).merge(Decision())
    assert (merged.question, merged.notice, merged.tier) == ("second", "a. b.", "opus")
    assert (first.question, first.notice) == ("first", "a.")
