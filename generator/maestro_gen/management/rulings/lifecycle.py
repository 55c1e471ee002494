"""Create a ruling's page, and supersede or retire a ruling by adding a notice to it."""

import posixpath
import re
import unicodedata
from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from maestro_gen.compiler.policy.mechanisms import escape_literal_brackets
from maestro_gen.compiler.policy.resolver import MechanismResolver
from maestro_gen.compiler.policy.ruling_checks import check_ruling_references, find_scope_faults
from maestro_gen.compiler.sources.config_layers import read_config
from maestro_gen.compiler.sources.rulings.enforcement import parse_enforcement_item
from maestro_gen.compiler.sources.rulings.model import MechanismKind, Ruling, RulingMechanism
from maestro_gen.compiler.sources.rulings.parser import parse_ruling
from maestro_gen.compiler.targets.templates import render_template
from maestro_gen.compiler.writer.transaction import lock_checkout
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem import atomic
from maestro_gen.support.filesystem.disk_view import DiskView, decode_utf8
from maestro_gen.support.formats import markdown
from maestro_gen.support.layout import RULINGS_DIRECTORY

from . import registry

_BLOCK_START = re.compile(r"^(?=[#>]|<(?!!--)|[-+*=_]+(?: |$)|```|~~~)")  # a heading, list, quotation, HTML or fence


class RulingRequest(Struct, frozen=True):
    """The arguments of `ruling new`."""

    title: str
    text: str
    quote: str
    why: str
    mechanisms: list[tuple[MechanismKind, str]]  # each kind with its argument
    related: list[str]
    applies_to: list[str]


def create_ruling(root: str, request: RulingRequest, today: date) -> Ruling:
    """Write a new ruling's page, but only if it parses back as intended and its mechanisms are valid."""
    if not (title := " ".join(request.title.split())):
        raise InputError(Diagnostic("empty-value", "TITLE", None, "is empty", "give the ruling a short title"))
    mechanisms = [_parse_mechanism(root, kind, argument) for kind, argument in request.mechanisms]
    scope = [name.strip() for item in request.applies_to for name in re.split(r",(?![^{}]*\})", item) if name.strip()]
    with lock_checkout(root):
        disk, diagnostics = DiskView(root), DiagnosticList()
        rulings = registry.list_rulings(disk)
        ruling_id = registry.find_free_ruling_id(root, rulings)
        path = f"{RULINGS_DIRECTORY}/{ruling_id}-{_build_slug(title)}.md"
        text = render_template(
            "ruling.md.jinja",
            id=ruling_id,
            title=title,
            date=today.isoformat(),
            quote=request.quote.strip().splitlines(),
            text=_escape_paragraphs(request.text),
            why=_escape_paragraphs(request.why),
            mechanisms=mechanisms,
            applies_to=list(map(markdown.format_code, scope)),
            related=[registry.find_ruling(rulings, name).id for name in request.related],
        )
        config, document = read_config(disk, diagnostics)
        ruling = parse_ruling(path, text, config.project.areas)
        expected = "active" if mechanisms else "draft", len(mechanisms), bool((request.text + request.quote).strip())
        actual = ruling.status, len(ruling.mechanisms), bool(ruling.summary)
        if actual != expected or len(ruling.applies_to.names) > len(scope):
            description = "some of this text would be read as a heading, a notice, a mechanism or `Applies to`"
            fix = "reword it, or put it in backticks"
            raise InputError(Diagnostic("ambiguous-ruling-text", "ruling new", None, description, fix))
        for unresolved in MechanismResolver(disk, config, document).check_rulings([ruling]):
            diagnostics.append(replace(unresolved, path="ruling new", line=None, is_warning=False))
        faults = find_scope_faults(ruling.applies_to.names, config.project)
        diagnostics.extend(fault.to_diagnostic("--applies-to") for fault in faults)
        diagnostics.raise_if_errors()
        atomic.write_file(disk.get_absolute_path(path), text.encode())
    return ruling


def _parse_mechanism(root: str, kind: MechanismKind, argument: str) -> RulingMechanism:
    argument = " ".join(argument.split())
    if kind not in ("config", "hook"):
        return RulingMechanism(kind, escape_literal_brackets(root, argument) if kind == "deny path" else argument)
    mechanism = parse_enforcement_item(f"{kind} {argument}", 0)[0]
    if mechanism.kind != kind:
        description, fix = f'"{argument}" can\'t be parsed', "write PATH on EVENT MATCHER"
        raise InputError(Diagnostic("invalid-mechanism", f"--{kind}", None, description, fix))
    return mechanism


def _build_slug(title: str) -> str:
    visible_text = unicodedata.normalize("NFKD", "".join(markdown.split_at_comments(title)[::2]))
    tokens = re.findall("[a-z0-9]+", visible_text.encode("ascii", "ignore").decode().lower())
    return "-".join(tokens[:8])[:60].rstrip("-") or "ruling"


def _escape_paragraphs(text: str) -> str:
    """Put each paragraph of `text` on one line, escaped so that it starts no other kind of Markdown block."""
    paragraphs = [" ".join(part.split()) for part in re.split(r"\n\s*\n", text) if part.strip()]
    return "\n\n".join(_BLOCK_START.sub(r"\\", paragraph) for paragraph in paragraphs)


def supersede_ruling(root: str, old_id: str, new_id: str, today: date) -> tuple[Ruling, Ruling]:
    """Mark `old_id` as superseded by `new_id`, and return both rulings."""
    with lock_checkout(root):
        disk = DiskView(root)
        rulings = registry.list_rulings(disk)
        old = registry.require_local_ruling(registry.find_ruling(rulings, old_id))
        new = registry.find_ruling(rulings, new_id)
        if old.successor == new.id:
            return old, new
        _reject_superseded(old, "supersede")
        if new.status in ("draft", "retired"):
            state, fix = "a draft", "give it a mechanism and remove its DRAFT line first"
            if new.status == "retired":
                state, fix = "retired", f"run `maestro ruling retire {old.id} --why TEXT`"
            description = f"{new.id} is {state}, so nothing would be in force"
            raise InputError(Diagnostic("inactive-successor", new.path, new.line, description, fix))
        superseded = replace(old, successor=new.id, notice_line=old.line)
        diagnostics = check_ruling_references([superseded if ruling is old else ruling for ruling in rulings])
        if errors := DiagnosticList(diagnostics).errors:
            raise InputError(*errors)
        link = markdown.format_link(new.id, posixpath.relpath(new.path, posixpath.dirname(old.path)))
        _write_notice(disk, old, f"SUPERSEDED {today} by {link}. Kept as history.", "superseded")
    return old, new


def retire_ruling(root: str, ruling_id: str, why: str, today: date) -> Ruling:
    if not why.strip():
        raise InputError(Diagnostic("empty-value", "--why", None, "is empty", "say why the ruling is retired"))
    with lock_checkout(root):
        disk = DiskView(root)
        ruling = registry.require_local_ruling(registry.find_ruling(registry.list_rulings(disk), ruling_id))
        _reject_superseded(ruling, "retire")
        if ruling.status != "retired":
            reason = markdown.escape_text(" ".join(why.split()))
            _write_notice(disk, ruling, f"RETIRED {today}. Kept as history. Reason: {reason}", "retired")
    return ruling


def _reject_superseded(ruling: Ruling, command: str) -> None:
    if ruling.status == "superseded":
        description = f"{ruling.id} is already superseded by {ruling.successor}"
        fix = f"{command} {ruling.successor} instead"
        raise InputError(Diagnostic("already-superseded", ruling.path, ruling.notice_line, description, fix))


def _write_notice(disk: DiskView, ruling: Ruling, notice: str, expected_status: str) -> None:
    """Insert `notice` below the page's title, and change no other byte."""
    path = ruling.path
    text = _insert_below_title(decode_utf8(path, disk.read_bytes(path) or b""), ruling.line, notice)
    if registry.parse_raw_page(path, text).status != expected_status:
        description, fix = "has no title to put the notice under", f"add `# {ruling.id} — ...`"
        raise InputError(Diagnostic("missing-ruling-title", path, ruling.line, description, fix))
    atomic.write_file(disk.get_absolute_path(path), text.encode(), disk.stat_path(path).mode)


def _insert_below_title(text: str, title_line: int, paragraph: str) -> str:
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)
    newline = "\r\n" if "\r\n" in text else "\n"
    is_underlined = title_line < len(lines) and set(lines[title_line].strip()) in ({"="}, {"-"})
    index = title_line + is_underlined
    head, rest = "".join(lines[:index]), "".join(lines[index:])
    separator = newline * (1 if head.endswith(("\n", "\r")) else 2)
    return head + separator + paragraph + newline + (newline if rest and lines[index].strip() else "") + rest
