from hypothesis import given
from hypothesis import strategies as st

from maestro_gen.portable.rules.path_patterns import matches_patterns
from maestro_gen.support.filesystem.listing import FileListing

NAMES = ["a", "ab", "Ab", "a.tf", ".b", "[x]", "x"]
PARTS = [*NAMES, "*", "**", "*.tf", "a*", "?b", "[aA]b", "\\[x]", ".", "\\a"]

paths = st.lists(st.sampled_from(NAMES), min_size=1, max_size=4).map("/".join)
bodies = st.lists(st.sampled_from(PARTS), min_size=1, max_size=3).map("/".join).filter(lambda body: body.strip("./"))
patterns = st.tuples(st.sampled_from(["", "", "/", "!"]), bodies, st.sampled_from(["", "", "/"])).map("".join)


@given(st.sets(paths, min_size=10, max_size=40), st.lists(patterns, min_size=1, max_size=3))
def test_find_matches_random_patterns_agrees_with_guard(files, patterns):
    assert FileListing(sorted(files)).find_matches(patterns) == {
        path for path in files if matches_patterns(patterns, path)
    }
