import pytest

from maestro_gen.portable.shell.patch import list_patched_paths

CASES = [
    ("*** Add File: a.txt\n+hello", ["a.txt"]),
    ("*** Delete File: /abs/a b.txt", ["/abs/a b.txt"]),
    ("*** Update File: ../a\n@@\n-x\n+y\n*** End of File", ["../a"]),
    ("*** Update File: a\n*** Move to: b\n@@\n-x\n+y\n*** Delete File: c", ["a", "b", "c"]),
    ("*** Delete File: a\n*** Add File: a\n+x", ["a"]),
    ("*** Add File: a: b\n+x", ["a: b"]),
    ("  *** Add File: a \t\n+x\n\t*** Delete File: b", ["a", "b"]),
    ("*** Add File: a\n+*** Delete File: b\n+x\f*** Delete File: c\u2028*** Delete File: d", ["a"]),
    ("*** Update File: a\n@@ *** Add File: b\n *** Delete File: c\n-*** Update File: d\n+*** Move to: e", ["a"]),
    ("*** Update File: a\n*** Move to: b\n *** Delete File: c\n+x", ["a", "b"]),
    ("*** Add File: \n+x", []),
    ("", []),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("body", "paths"), CASES)
def test_list_patched_paths_header_text_in_content_is_ignored(body, paths, newline):
    assert list_patched_paths(f"*** Begin Patch\n{body}\n*** End Patch\n".replace("\n", newline)) == paths


def test_list_patched_paths_heredoc_wrapper_is_ignored():
    assert list_patched_paths("<<'EOF'\n*** Begin Patch\n*** Delete File: a\n*** End Patch\nEOF\n") == ["a"]
