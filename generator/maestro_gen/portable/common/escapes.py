"""Escape control characters, so that users' text can't control the terminal that displays it."""

_CONTROLS = (*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0))  # all but tab and newline
_SEPARATORS_AND_BIDI = (*range(0x2028, 0x202F), *range(0x2066, 0x206A))
_UNDECODED_BYTES = range(0xDC80, 0xDD00)  # of a file name that is not UTF-8
CONTROL_ESCAPES = {code: f"\\u{code:04x}" for code in (*_CONTROLS, *_SEPARATORS_AND_BIDI, *_UNDECODED_BYTES)}


def escape_controls(text: str) -> str:
    """Use JSON's `\\uXXXX` form, so that `text` keeps its meaning if it is JSON."""
    return text.replace("\r\n", "\n").translate(CONTROL_ESCAPES)
