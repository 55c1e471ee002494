"""Parse the items of a ruling's Enforcement section. An ambiguous item gets the kind `unknown`, which is an error."""

import re

import msgspec

from maestro_gen.support.formats import markdown

from .model import MechanismKind, RulingMechanism
from .outline import TextLine

_KEYWORDS = "guard|config|hook|deny[ -]+command|deny[ -]+path|test|advisory"
_KEYWORD = re.compile(rf"([*_`]{{0,3}})({_KEYWORDS})(?![a-z0-9]):?\1(?:\s*[:—–]|\s+-(?=\s))?\s*", re.IGNORECASE)
_NEXT_MECHANISM = re.compile(rf"(?:[;,.]|\band\b)\s+(?:also\s+)?(?=(?:{_KEYWORDS}):?\s+`)", re.IGNORECASE)
_LIST_SEPARATOR = re.compile(r"\s*[,;/|]?\s*(?:and|or)?\s*", re.IGNORECASE)
_PARENTHESIS = re.compile(r"(`[^`]*`)|\s\((?![^\s)]*\|)(?:`[^`]*`|[^()`])*\)")  # a parenthesis with a `|` is a matcher
_REMARK = re.compile(r"\s[—–-]\s")
_FILLERS = ("with", "matcher", "matching", "for", "tool", "tools", "and", "or", "|")

type _Spans = list[tuple[bool, str]]  # whether each span is code, and its text


def starts_mechanism(text: str) -> bool:
    """Whether `text` names a mechanism, as opposed to prose that starts with a word such as `test`."""
    if not (keyword := _KEYWORD.match(text)):
        return False
    rest, word = text[keyword.end() :], keyword[2].lower()
    is_command = word.endswith("command") and not rest.endswith(".")
    return rest.startswith(("`", ".")) or "=" in rest or " " not in rest or word == "advisory" or is_command


def parse_enforcement_section(lines: list[TextLine]) -> list[RulingMechanism]:
    """Join the lines of each item, and skip the prose between items."""
    items: list[tuple[int, list[str]]] = []
    parts: list[str] = []  # the lines of the current item
    for line in lines:
        if (starts_mechanism(line.text) or (line.depth == 1 and line.starts_block)) and not line.is_quoted:
            parts = [line.text]
            items.append((line.number, parts))
        elif parts and line.depth > 1 and line.starts_block and line.text.startswith("`"):  # a nested list
            parts.append(f", {line.text}" if parts[-1].endswith("`") else line.text)
        elif parts and not line.starts_block:
            parts.append(line.text)
        else:
            parts = []
    return [mechanism for number, item in items for mechanism in parse_enforcement_item(" ".join(item), number)]


def parse_enforcement_item(text: str, line: int) -> list[RulingMechanism]:
    """Parse one mechanism, or several if `text` lists them: deny path `a`, `b`; deny command `c`."""
    unquoted_text = text.strip("`")
    if text.startswith("`") and "`" not in unquoted_text and " " in unquoted_text.replace("deny ", ""):
        text = unquoted_text
    parts = [text] if text.lower().lstrip("*_").startswith("advisory") else _NEXT_MECHANISM.split(text)
    results = (_parse_mechanisms(part.strip(), line) or [RulingMechanism("unknown", part, line)] for part in parts)
    return [mechanism for mechanisms in results for mechanism in mechanisms]


def _parse_mechanisms(text: str, line: int) -> list[RulingMechanism] | None:
    if not (keyword := _KEYWORD.match(text)):
        return None
    kind: MechanismKind = msgspec.convert(re.sub("[ -]+", " ", keyword[2].lower()), MechanismKind)
    arguments = text[keyword.end() :].strip()
    if kind == "advisory":
        return [RulingMechanism(kind, arguments, line)]
    spans = _strip_remark(markdown.split_code_spans(_PARENTHESIS.sub(r"\1", arguments)))
    if kind == "config":
        return [_parse_config_mechanism(spans, line)]
    if kind == "hook":
        return _parse_hook_mechanism(spans, line)
    targets = _parse_code_arguments(spans) if spans and spans[0][0] else _parse_bare_arguments(spans, kind)
    return [RulingMechanism(kind, target, line) for target in targets]


def _strip_remark(spans: _Spans) -> _Spans:
    for index, (is_code, span) in enumerate(spans):
        if not is_code and _REMARK.search(span):
            return [*spans[:index], (False, _REMARK.split(span)[0])]
    return spans


def _parse_code_arguments(spans: _Spans) -> list[str]:
    """Return the leading code spans. Those after other words are part of a remark."""
    targets = []
    for is_code, span in spans:
        if is_code:
            targets.append(span.strip())
        elif not _LIST_SEPARATOR.fullmatch(span):
            break
    return targets


def _strip_quotes(text: str) -> str:
    """Strip surrounding quotes and trailing punctuation."""
    text = re.sub(r"(?<=[\w*\"”/])[.;,]$", "", text.strip()).replace("\\*", "*").replace("\\_", "_")
    return text[1:-1] if len(text) > 1 and text[0] in "\"“'" and text[-1] in "\"”'" else text


def _parse_bare_arguments(spans: _Spans, kind: MechanismKind) -> list[str]:
    """Parse arguments that have no backticks. Return none if they could be prose."""
    parts = [_strip_quotes(part) for part in re.split(r",? (?:and|or) |[,;] ", "".join(span for _, span in spans))]
    if kind == "deny command":
        return parts if len(parts) == 1 else []
    return [] if any(" " in part for part in parts) else parts


def _parse_config_mechanism(spans: _Spans, line: int) -> RulingMechanism:
    code_spans = [span.strip() for is_code, span in spans if is_code]
    key, _, value = "".join(span for _, span in spans).removesuffix(".").partition("=")
    if code_spans and "=" in code_spans[0]:
        key, _, value = code_spans[0].partition("=")
    elif len(code_spans) > 1:
        key, value = code_spans[:2]
    return RulingMechanism("config", key.strip(), line, value=value.strip().translate(str.maketrans("“”", '""')))


def _parse_hook_mechanism(spans: _Spans, line: int) -> list[RulingMechanism] | None:
    """Parse `path`, then an optional `on Event` and the tools to match. A code span counts as one word."""
    tokens: _Spans = []
    for is_code, span in spans:
        if is_code and " on " not in span:
            tokens.append((True, span.strip()))
        else:
            tokens += [(False, _strip_quotes(word).rstrip(":")) for word in span.split() if word.strip(".,;:/")]
    path, *rest = [word for _, word in tokens] or [""]
    if "on" not in map(str.lower, rest):
        return [RulingMechanism("hook", path, line)]
    event, *tools = tokens[[word.lower() for word in rest].index("on") + 2 :] or [(False, "")]
    tools = [(is_code, word) for is_code, word in tools if is_code or word.lower() not in _FILLERS]
    is_prose = len(tools) > 1 and any(not is_code and word.isalpha() and word.islower() for is_code, word in tools)
    if is_prose or not event[1]:
        return None
    return [RulingMechanism("hook", path, line, event=event[1], matcher="|".join(word for _, word in tools))]
