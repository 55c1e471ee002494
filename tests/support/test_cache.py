"""A stat signature is reliable only after the file system's clock has advanced."""

from types import SimpleNamespace

import pytest

from maestro_gen.support.cache import is_signature_reliable

MS = 10**6


@pytest.mark.parametrize(
    ("mtime", "ctime", "now", "expected"),
    [
        (5001, 5001, 5005, False),
        (5001, 5001, 5100, True),
        (1001, 5001, 5005, False),  # an edit that restored the old mtime
        (5000, 5000, 6500, False),  # a file system that counts whole seconds
        (5000, 5000, 7100, True),
        (9001, 5001, 6000, False),  # a clock that is ahead
    ],
)
def test_stat_signature_is_reliable_only_after_clock_tick(mtime, ctime, now, expected):
    assert is_signature_reliable(SimpleNamespace(st_mtime_ns=mtime * MS, st_ctime_ns=ctime * MS), now * MS) is expected
