"""The parts of the manual that come from the code. `make generated` writes them, and a test checks them."""

import json
import re

import msgspec
import typer

from harness import id_paths, paths
from harness.scripted import CHECKOUT
from maestro_gen.cli.app import app
from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.support import limits

PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def format_table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def iter_config_rows(kind, prefix=""):
    for field in kind.fields:
        meta = field.type if isinstance(field.type, msgspec.inspect.Metadata) else None
        inner = meta.type if meta else field.type
        struct = next((t for t in getattr(inner, "types", [inner]) if isinstance(t, msgspec.inspect.StructType)), None)
        if struct:
            yield from iter_config_rows(struct, f"{prefix}{field.encode_name}.")
            continue
        default = field.default_factory() if callable(field.default_factory) else field.default
        shown = (
            "required" if field.required else f"`{json.dumps(default)}`" if default not in (None, "", [], {}) else ""
        )
        yield f"`{prefix}{field.encode_name}`", shown, meta.extra_json_schema["description"]


def iter_command_rows(command, name):
    """One row for each command. What an option means is left to --help."""
    verbs = getattr(command, "commands", {})
    if name != "maestro" and (command.params or not verbs):
        arguments = [
            ("{}" if each.required else "[{}]").format(each.metavar or each.name.upper())
            for each in command.params
            if each.param_type_name == "argument"
        ]
        options = [f"`{each.opts[0]}`" for each in command.params if each.param_type_name == "option"]
        summary = command.help.partition("\n\n")[0]
        yield f"`{' '.join([name, *arguments])}`", " ".join(summary.split()), " ".join(options)
    for verb, below in verbs.items():
        yield from iter_command_rows(below, f"{name} {verb}")


PARTS = {
    "claude": lambda: format_table(
        ["Path", "Mechanism", "Result"], [(p.name, p.mechanism, p.result) for p in paths.CLAUDE]
    ),
    "codex": lambda: format_table(
        ["Path", "Mechanism", "Result"], [(p.name, p.mechanism, p.result) for p in paths.CODEX]
    ),
    "ids": lambda: format_table(
        ["Path", *id_paths.CLIENTS.values()],
        [(p.name, *map(p.get_result_for, id_paths.CLIENTS)) for p in id_paths.ROWS],
    ),
    "config": lambda: format_table(
        ["Key", "Default", "Meaning"], iter_config_rows(msgspec.inspect.type_info(MaestroConfig))
    ),
    "commands": lambda: format_table(
        ["Command", "Does", "Options"], iter_command_rows(typer.main.get_command(app), "maestro")
    ),
    "limits": lambda: format_table(
        ["What", "Limit"],
        [
            ("config.json, context.md, a role, a ruling or a SKILL.md", f"{limits.MAX_PAGE_BYTES // limits.MIB} MiB"),
            ("any other file that maestro reads", f"{limits.MAX_FILE_BYTES // limits.MIB} MiB"),
            ("all of them together", f"{limits.MAX_TOTAL_BYTES // limits.MIB} MiB"),
            ("nesting of JSON, YAML or directories", f"{limits.MAX_NESTING_DEPTH} levels"),
            ("roles", f"{limits.MAX_ROLES:,}"),
            ("rulings", f"{limits.MAX_RULINGS:,}"),
            ("files of skills", f"{limits.MAX_SKILL_FILES:,}"),
            ("tickets", f"{limits.MAX_TICKETS:,}"),
        ],
    ),
}


def fill_generated_parts(text):
    return PART.sub(lambda found: f"{found[1]}\n{PARTS[found[2]]().strip()}\n\n{found[3]}", text)


if __name__ == "__main__":
    for page in (CHECKOUT / "docs").glob("*.md"):
        if PART.search(page.read_text()):
            page.write_text(fill_generated_parts(page.read_text()))
