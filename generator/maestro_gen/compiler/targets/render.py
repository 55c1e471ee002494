"""Collect every output that a policy generates."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.support.diagnostics import InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import frontmatter
from maestro_gen.support.layout import RULINGS_DIRECTORY, SKILLS_DIRECTORY

from . import guard_archive, instructions, outputs, overview
from .client_target import load_target
from .outputs import FileOutput, LinesOutput, Output

_PRETTIER_SUFFIXES = (".md", ".json", ".js", ".ts", ".yml", ".yaml")


def render_outputs(policy: Policy, disk: DiskView) -> list[Output]:
    specs = policy.config.client_specs
    results: list[Output] = [*instructions.render_blocks(policy)]
    for spec in specs:
        results += [*_render_skill_files(policy, spec), *_render_guard_files(policy, spec)]
        results += load_target(spec.name).render_outputs(policy)
    if specs:  # so that GitHub collapses the guard in diffs
        results.append(LinesOutput(outputs.GIT_ATTRIBUTES_PATH, ".*/hooks/maestro/*.py linguist-generated"))
    results += overview.render_overview_files(policy, disk)
    for path, source in policy.shared.scripts.items() if policy.shared else ():
        script = disk.read_bytes(source) or b""
        script = script.replace(b"\r\n", b"\n") if script.startswith(b"#!") else script  # undoes `core.autocrlf`
        results.append(FileOutput(path, script, source, executable=True))
    return [*results, _render_prettier_ignore(results, specs, disk)]


def _render_guard_files(policy: Policy, spec: ClientSpec) -> Iterator[FileOutput]:
    def render_json_file(name: str, data: object, source: str) -> FileOutput:
        encoded = msgspec.json.format(msgspec.json.encode(data)) + b"\n"
        return FileOutput(f"{spec.guard_directory}/{name}", encoded, source)

    for name, code in guard_archive.build_guard_files(spec.name).items():
        yield FileOutput(f"{spec.guard_directory}/{name}", code, outputs.PACKAGE_SOURCE)
    client_fields: dict[str, object] = {"client": spec.name}
    if policy.ruling_scopes and not spec.rules_directory:  # the client can't load scoped rulings, so the guard does
        client_fields["givesRulings"] = True
        for name, data in instructions.build_injection_data(policy).items():
            yield render_json_file(name, data, RULINGS_DIRECTORY)
    yield render_json_file("policy.json", {**client_fields, **policy.compiled}, outputs.POLICY_SOURCES)


def _render_skill_files(policy: Policy, spec: ClientSpec) -> Iterator[FileOutput]:
    for skill in policy.skills:
        directory = f"{spec.skills_directory}/{skill.name}"
        text = frontmatter.format_page(outputs.format_generated_notice(skill.path), skill.fields, skill.body)
        yield FileOutput(f"{directory}/SKILL.md", text.encode(), skill.path)
        for name, file in skill.attachments.items():
            yield FileOutput(
                f"{directory}/{name}", file.data, f"{SKILLS_DIRECTORY}/{skill.name}/{name}", file.executable
            )


def _render_prettier_ignore(results: list[Output], specs: list[ClientSpec], disk: DiskView) -> LinesOutput:
    """List directories rather than their files, so that a new role, skill or ruling changes no line.

    Other linters obey comments, but JSON has none, and Hermes discards an AGENTS.md that contains Prettier's.
    """
    prefixes = ["maestro/", *(f"{spec.skills_directory}/" for spec in specs)]
    paths = {"maestro/", *(f"{spec.rules_directory}/" for spec in specs if spec.rules_directory)}
    personal = {path for spec in specs for path in spec.local_settings_files}  # one user's link must not change a line
    for output in results:
        if output.path not in personal and output.path.endswith(_PRETTIER_SUFFIXES):
            default = f"{posixpath.dirname(output.path)}/" if isinstance(output, FileOutput) else output.path
            paths.add(next(filter(output.path.startswith, prefixes), default))
    lines = {"/.copier-answers*.yml", *(f"/{path}" for path in personal)}
    for path in paths:
        with suppress(InputError):  # the writer reports it
            # Prettier skips a link, and formats its target.
            lines.add(f"/{disk.stat_path(path.rstrip('/')).real_path}{'/' if path.endswith('/') else ''}")
    return LinesOutput(outputs.PRETTIER_IGNORE_PATH, "\n".join(sorted(filter(str.isprintable, lines))))
