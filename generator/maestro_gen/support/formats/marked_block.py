"""maestro's marked block in a user's Markdown file."""

import re

import msgspec

from maestro_gen.portable.common.text_formats import split_conflict_sides
from maestro_gen.support.diagnostics import Diagnostic, InputError

from . import markdown

# Hermes discards a whole file if a comment contains certain words, such as "override" and "system".
BEGIN_MARKER = "<!-- maestro:begin (generated: edit maestro/, then run `maestro regen`) -->"
END_MARKER = "<!-- maestro:end -->"
_BEGIN_PREFIX = "<!-- maestro:begin"
_CONFLICT = re.compile(r"^(<{7} [^\n]*\n).*?^(>{7} [^\n]*\n)", re.MULTILINE | re.DOTALL)
_MARKER_LINE = re.compile(rf"^((?:{_BEGIN_PREFIX}|{END_MARKER}).*\n)", re.MULTILINE)


class BlockDocument(msgspec.Struct, frozen=True):
    """A file split around its block. `before` and `after` are the user's text; `body` is None if there is no block."""

    before: str
    body: str | None
    after: str
    newline: str

    @property
    def text_without_block(self) -> str:
        """Also removes the separating blank line, so that this is the exact inverse of `render_with_block`."""
        if self.body is None:
            return self.before
        if not self.before.lstrip("\ufeff"):
            return self.before + self.after.removeprefix(self.newline).removeprefix(self.newline)
        if not self.after:
            return self.before.removesuffix(self.newline * 2)
        before = self.before.removesuffix(self.newline) if self.before.endswith("\n" + self.newline) else self.before
        return before + self.after.removeprefix(self.newline)

    def render_with_block(self, body: str) -> str:
        block = self.newline.join([BEGIN_MARKER, "", *escape_markers(body).split("\n"), "", END_MARKER])
        bom = "\ufeff" if self.before.startswith("\ufeff") else ""
        if self.body is not None:
            return self.before + block + self.after
        if self.before == bom:
            return bom + block + self.newline
        if not markdown.can_append_text(self.before):
            return bom + block + self.newline * 2 + self.before.removeprefix(bom)
        if self.before.endswith("\n"):
            return self.before + self.newline + block + self.newline
        return self.before + self.newline * 2 + block


def escape_markers(body: str) -> str:
    """Indent any marker in `body`, such as one in a code block, so that it can't end the block."""
    return re.sub(f"(?m)^(?={_BEGIN_PREFIX}|{END_MARKER})", " ", body)


def split_conflicts_at_markers(text: str) -> str:
    """Split a conflict that spans a marker into one inside the block and one outside. git joins nearby conflicts."""

    def split_conflict(match: re.Match[str]) -> str:
        sides = [_MARKER_LINE.split(side) for side in split_conflict_sides(match[0])]
        ours, theirs = sides[0], sides[-1]
        if len(ours) == 1 or ours[1::2] != theirs[1::2]:
            return match[0]
        divider = "=======\r\n" if match[1].endswith("\r\n") else "=======\n"
        pairs = zip(ours, theirs, strict=True)
        return "".join(our if our == their else match[1] + our + divider + their + match[2] for our, their in pairs)

    return _CONFLICT.sub(split_conflict, text)


def parse_document(path: str, text: str) -> BlockDocument:
    def build_error(index: int, description: str, fix: str) -> InputError:
        return InputError(Diagnostic("invalid-block-markers", path, index + 1, description, fix))

    newline = "\r\n" if text.partition("\n")[0].endswith("\r") and "\n" in text else "\n"
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    lines = text.removeprefix(bom).split("\n")
    begins = _exclude_code_lines([index for index, line in enumerate(lines) if line.startswith(_BEGIN_PREFIX)], lines)
    ends = [index for index, line in enumerate(lines) if line.rstrip() == END_MARKER]
    if not begins:
        if ends := _exclude_code_lines(ends, lines):
            raise build_error(ends[0], "ends a maestro block that never begins", "delete the block")
        return BlockDocument(text, None, "", newline)
    if len(begins) > 1:
        raise build_error(begins[1], "holds a second maestro block", "delete one of them")
    begin, end = begins[0], next((index for index in ends if index > begins[0]), None)
    if end is None:
        raise build_error(begin, "begins a maestro block that never ends", f"put `{END_MARKER}` after it")
    before = bom + "".join(line + "\n" for line in lines[:begin])
    body = "\n".join(line.removesuffix("\r") for line in lines[begin + 1 : end]).strip("\n")
    return BlockDocument(before, body, "\n".join(lines[end:]).removeprefix(END_MARKER), newline)


def _exclude_code_lines(indexes: list[int], lines: list[str]) -> list[int]:
    """Return the `indexes` that are outside code blocks. Only the lines up to the last index need parsing."""
    if not indexes or indexes == [0]:
        return indexes
    head = "\n".join(line.replace("\r", " ").rstrip() for line in lines[: indexes[-1] + 1])
    return sorted(set(indexes) - markdown.find_code_lines(head))
