import pytest

from maestro_gen.execution.runner.stages.agent_job import parse_verdict

PASS = '{"verdict": "pass", "findings": []}'


@pytest.mark.parametrize("answer", [PASS, f"\n{PASS}\n", f"I checked it.\n\n```json\n{PASS}\n```\n"])
def test_parse_verdict_whole_answer_or_final_code_block_is_accepted(answer):
    assert parse_verdict(answer).verdict == "pass"


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "null",
        "pass",
        '{"verdict": "pass"}',
        '{"verdict": true, "findings": []}',
        '{"verdict": "pass", "findings": "none"}',
        '{"verdict": "fail", "findings": [], "verdict": "pass"}',
        f"```\n{PASS}\n```\nis what I would say if it worked.",
    ],
)
def test_parse_verdict_invalid_answer_returns_none(answer):
    assert parse_verdict(answer) is None
