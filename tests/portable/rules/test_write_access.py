import pytest

from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.rules.write_access import EXEMPT_WRITER, find_write_violation

RULES = PolicyRules(
    MaestroConfig().compile_policy()
    | {
        "floors": {"docs": "sonnet", "infra": "opus"},
        "paths": {"docs": ["*.md"], "infra": ["infra/**"]},
        "denyPaths": {"*.lock": "RUL-001"},
    }
)


@pytest.mark.parametrize(
    ("writer", "path", "changes_policy", "expected"),
    [
        (None, "src/a.py", False, None),
        ("opus", "infra/a.md", False, None),
        (EXEMPT_WRITER, "infra/a.md", True, None),
        ("haiku", "infra/a.md", False, (None, "infra")),
        ("unranked-9", "a.md", False, (None, "docs")),
        (EXEMPT_WRITER, "infra/a.lock", False, ("*.lock", None)),
        ("sonnet", "infra/a.lock", False, ("*.lock", "infra")),
        ("sonnet", "maestro/config.json", True, (None, None)),
        ("opus", "maestro/config.json", True, None),
    ],
)
def test_find_write_violation_reports_denial_and_strongest_unmet_floor(writer, path, changes_policy, expected):
    violation = find_write_violation(RULES, writer, path, changes_policy)
    assert (violation and (violation.denied_pattern, violation.area)) == expected
