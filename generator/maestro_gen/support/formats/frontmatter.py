"""YAML front matter: parse it as leniently as Claude Code does, and write it so that every client loads it."""

from typing import Any

import msgspec
lazy import yaml

from maestro_gen.portable.common.text_formats import split_front_matter
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.limits import MAX_FILE_BYTES, MAX_NESTING_DEPTH

from .markdown import DISABLE_LINT_COMMENT

_SCALAR_INDICATORS = ("'", '"', "|", ">")  # of quoted and block scalars


class FrontMatterPage(msgspec.Struct, frozen=True):
    fields: dict[str, Any]
    field_lines: dict[str, int]
    body: str


def parse_page(path: str, text: str) -> FrontMatterPage:
    parts = split_front_matter(text.lstrip())
    if parts is None:
        description = "has no front matter between two `---` lines"
        fix = "start the file with `---`, `name:`, `description:` and `---`"
        raise InputError(Diagnostic("missing-front-matter", path, 1, description, fix))
    blank_line_count = len(text) - len(text.lstrip("\n"))
    fields, field_lines, diagnostics = {}, {}, DiagnosticList()
    for field in parts[0]:
        line = field_lines[field.key] = field.line + blank_line_count
        if field.key in fields:
            diagnostics.append(Diagnostic("duplicate-key", path, line, f"`{field.key}` is given twice", "keep one"))
        try:
            fields[field.key] = _parse_value(field.key, field.source.partition(":")[2])
        except ValueError as error:
            description = f"`{field.key}` is not valid YAML ({error})"
            fix = "correct the YAML, or put the value in quotes"
            diagnostics.append(Diagnostic("invalid-yaml", path, line, description, fix))
    diagnostics.raise_if_errors()
    body = parts[1].lstrip("\n").removeprefix(DISABLE_LINT_COMMENT).lstrip("\n").rstrip()
    return FrontMatterPage(fields, field_lines, body)


def _parse_value(key: str, source: str) -> Any:
    """Each key is parsed separately, so that prose which is not YAML (`Use when: x`, `issue #12`) is kept verbatim."""
    raw = source.strip()
    prose = " ".join(line.strip() for line in raw.split("\n") if line.strip())
    if key == "description" and not raw.startswith(_SCALAR_INDICATORS):
        return prose
    document, depth = "key: " + source.lstrip(" \t") + "\n", 0
    try:
        for event in yaml.parse(document, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING_DEPTH or isinstance(event, yaml.AliasEvent):
                raise ValueError(f"aliases, and nesting past the limit of {MAX_NESTING_DEPTH} levels, are not read")
        encoded = msgspec.json.encode(yaml.safe_load(document)["key"])
        value, scalar = msgspec.json.decode(encoded), prose.partition(" #")[0].strip()
        # PyYAML reads `no`, `12:30` and `1.10` as a boolean and numbers, which would not round-trip.
        return scalar if isinstance(value, int | float) and encoded.decode() != scalar.lower() else value
    except (yaml.YAMLError, TypeError, KeyError, AttributeError, OverflowError) as error:
        is_unterminated = raw.startswith((*_SCALAR_INDICATORS, "[", "{")) and not raw.endswith(("]", ">"))
        if "\n" not in raw and (key == "description" or not is_unterminated):
            return prose
        raise ValueError(getattr(error, "problem", None) or "an unusable value") from None


def format_page(comment: str, fields: dict[str, Any], body: str) -> str:
    class QuotingDumper(yaml.SafeDumper):
        def represent_str(self, data: str) -> yaml.ScalarNode:
            needs_escapes = "---" in data or not data.isprintable()
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"' if needs_escapes else None)

    QuotingDumper.add_representer(str, QuotingDumper.represent_str)
    header = yaml.dump(fields, Dumper=QuotingDumper, allow_unicode=True, sort_keys=False, width=MAX_FILE_BYTES)
    # Claude Code ends the front matter at any `---`, even in quotes, and then discards the agent.
    header = header.replace("---", "--\\x2D")
    return f"---\n# {comment}\n{header}---\n{DISABLE_LINT_COMMENT}\n\n{body}\n"
