"""A JavaScript tokenizer that separates code from comments and literals, and matches brackets.

Comments are dropped. Every string is the token STRING, and every regular expression the token REGEX. The template
`a${b}c` is STRING ( b ) STRING, so a template without substitutions equals a string. `?.` is the token `.`.
"""

from __future__ import annotations

import re

TOP_LEVEL = -1  # the parent index of a token outside all brackets
STRING, REGEX = '"', "'"

_WORD = re.compile(r"(?:[\w$#]|[^\x00-\x7f\s\ufeff])+")
_TOKEN = re.compile(
    r"(?:\A[\s\ufeff]*#![^\r\n]*|[\s\ufeff]+|//[^\r\n]*|/\*.*?(?:\*/|\Z))*"  # a shebang, whitespace and comments
    r"""('(?:\\\r\n|\\.|[^'\\\n]+)*'?|"(?:\\\r\n|\\.|[^"\\\n]+)*"?"""  # an unclosed string ends with its line
    rf"|{_WORD.pattern}|\.\.\.|==|=>|\?\.|\+\+|--|.|\Z)",
    re.DOTALL,
)
# Both match at any offset, so they never backtrack. Group 1 is the terminator, or None if the literal is unclosed.
_TEMPLATE_TEXT = re.compile(r"(?:\\.|\$(?!\{)|[^\\$`]+)*(`|\$\{)?", re.DOTALL)
_REGEX_BODY = re.compile(r"(?:\\.|\[(?:\\.|[^\]\\\n])*\]?|[^/\\\[\n])*(/)?")
_ESCAPE = re.compile(r"\\(u\{[0-9a-fA-F]+\}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|\r\n|.)", re.DOTALL)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "0": "\0", "\n": "", "\r\n": ""}

_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
_CONTROL_KEYWORDS = {"if", "for", "while", "with", "switch"}
_OPERATORS = {"await", "case", "delete", "in", "instanceof", "new", "return", "throw", "typeof", "void", "yield"}
_CONTINUATIONS = {"in", "instanceof", "else", "catch", "finally"}


class TokenList:
    """The tokens of a script. An index outside the list gives the empty string."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.texts: list[str] = []
        self.spans: list[tuple[int, int]] = []  # offsets in `source`
        self.parents: list[int] = []  # the index of the enclosing opening bracket
        self.partners: dict[int, int] = {}  # the index of the matching bracket, in both directions
        self._open_brackets = [TOP_LEVEL]
        self._tokenize_source()

    def __getitem__(self, index: int) -> str:
        return self.texts[index] if 0 <= index < len(self.texts) else ""

    def get_keyword(self, index: int) -> str:
        """The token at `index`, or the empty string if it is a property name, as in `list.return`."""
        return "" if self[index - 1] == "." else self[index]

    def skip_group(self, index: int) -> int:
        """The index after the token at `index` or, for an opening bracket, after its partner."""
        return self.partners.get(index, len(self.texts) - 1) + 1 if self[index] in _OPENERS else index + 1

    def split_items(self, opener: int) -> list[tuple[int, int]]:
        """The index ranges between the commas of a matched bracket. The last may be empty."""
        items = []
        start = index = opener + 1
        while index < self.partners[opener]:
            if self[index] == ",":
                items.append((start, index))
                start = index + 1
            index = self.skip_group(index)
        return [*items, (start, index)]

    def decode_string(self, index: int) -> str:
        start, end = self.spans[index]
        text = _ESCAPE.sub(_decode_escape, self.source[start + 1 : end - 1])
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins surrogate pairs

    def is_control_head(self, opener: int) -> bool:
        """Whether the parenthesis at `opener` belongs to a control statement, such as `if` or `for await`."""
        keyword = self.get_keyword(opener - 1)
        return self.get_keyword(opener - 2) == "for" if keyword == "await" else keyword in _CONTROL_KEYWORDS

    def is_expression_start(self, index: int) -> bool:
        """Whether a `{` or `function` at `index` begins an expression, and not a statement."""
        if is_word(self[index - 1]):
            return self.get_keyword(index - 1) in _OPERATORS
        return self[index - 1] not in ("", ";", "{", *_CLOSERS, "=>", ":", STRING, REGEX, "++", "--")

    def is_after_value(self, index: int) -> bool:
        """Whether a value ends just before `index`, so that a `/` there is a division."""
        previous = self[index - 1]
        if previous == ")":
            return not self.is_control_head(self.partners.get(index - 1, 0))
        if previous == "}":
            return self.is_expression_start(self.partners.get(index - 1, 0))
        if previous == "of":  # a keyword only after a loop variable
            variable = self[index - 2]
            return not (variable in ("]", "}") or (is_word(variable) and variable not in _OPERATORS))
        if previous in _OPERATORS or previous in ("do", "else"):
            return not self.get_keyword(index - 1)
        return is_word(previous) or previous in ("]", STRING, REGEX, "++", "--", ".")

    def find_body_end(self, index: int) -> int:
        """The index after the function or loop body that starts at `index`, with or without braces."""
        if self[index] == "{":
            return self.skip_group(index)
        while self[index] not in ("", ",", ";", *_CLOSERS):
            previous, index = self[index], self.skip_group(index)
            if is_word(self[index]) and self[index] not in _CONTINUATIONS:
                is_on_new_line = "\n" in self.source[self.spans[index - 1][1] : self.spans[index][0]]
                if previous == "{" or (is_on_new_line and self.is_after_value(index)):
                    break  # automatic semicolon insertion
        return index

    def _tokenize_source(self) -> None:
        substitutions: set[int] = set()  # the index of each `${`
        end = regex_search_end = 0
        while (match := _TOKEN.match(self.source, end)) and (text := match[1]):
            start, end = match.span(1)
            if text == "`" or (text in _CLOSERS and self._open_brackets[-1] in substitutions):
                if text != "`":
                    self._append_token(")", start, end)
                literal = next(_TEMPLATE_TEXT.finditer(self.source, end))
                self._append_token(STRING, start, end := literal.end())
                if literal[1] == "${":
                    substitutions.add(len(self.texts))
                    self._append_token("(", end, end)
            elif text == "/" and start >= regex_search_end and not self.is_after_value(len(self.texts)):
                # An unclosed literal is a division. Not searching its line again keeps the time linear.
                literal = next(_REGEX_BODY.finditer(self.source, end))
                regex_search_end = literal.end()
                text, end = (REGEX, literal.end()) if literal[1] else (text, end)
                self._append_token(text, start, end)
            else:
                self._append_token(STRING if text[0] in "'\"" else "." if text == "?." else text, start, end)

    def _append_token(self, text: str, start: int, end: int) -> None:
        index, parent = len(self.texts), self._open_brackets[-1]
        self.texts.append(text)
        self.spans.append((start, end))
        self.parents.append(parent)
        if text in _OPENERS:
            self._open_brackets.append(index)
        elif text in _CLOSERS and parent != TOP_LEVEL:
            self.partners[index], self.partners[parent] = self._open_brackets.pop(), index


def is_word(token: str) -> bool:
    """Whether `token` is an identifier, a keyword or a number."""
    return _WORD.match(token) is not None


def _decode_escape(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] in "ux" and len(escape) > 1:
        return chr(min(int(escape[1:].strip("{}"), 16), 0x10FFFF))
    return _ESCAPED.get(escape, escape)
