"""The schema of policy.json, which the generator writes and `PolicyRules` reads.

The guard imports this module only for type checking, since `typing` is slow to import.
"""

from __future__ import annotations

from typing import TypedDict


class CompiledRole(TypedDict, total=False):
    stage: str | None
    model: str | None
    area: str | None
    max: str


class CompiledRuntimes(TypedDict, total=False):
    usual: dict[str, str]  # "home", "dev" or "reviewer" -> runtime
    all: list[str]
    efforts: dict[str, str]  # reasoning effort -> tier
    withoutTiers: list[str]  # the runtimes that take only model ids
    namesTiers: str  # the runtime whose model ids contain a tier's name


class _RequiredKeys(TypedDict):
    default: str
    floors: dict[str, str]  # area -> model
    paths: dict[str, list[str]]  # area -> patterns
    forbid: list[str]
    ranks: dict[str, str]  # model id -> tier
    delegate: dict[str, str] | None
    crossReview: dict[str, str]  # "dev" or "reviewer" -> model
    roles: dict[str, CompiledRole]
    guards: dict[str, str]  # built-in guard -> id of the ruling that enables it
    denyPaths: dict[str, str]  # pattern -> ruling id


class CompiledPolicy(_RequiredKeys, total=False):
    """These keys are optional, since the user-level guard and `audit` also read the files of earlier releases."""

    client: str
    main: str | None
    max: str | None
    ids: dict[str, dict[str, str]]  # client -> tier -> model id
    aliases: dict[str, dict[str, str]]  # prefix of a client's model ids -> alias within such an id -> tier
    runtimes: CompiledRuntimes
    denyCommands: dict[str, str]  # command -> ruling id
    protected: dict[str, list[str]]  # "generated", "registrations", "settings", "scripts" or "shared" -> paths
    givesRulings: bool  # the guard adds scoped rulings to the agent's context
    shared: dict[str, str]  # `floors.<area>`, `forbid.<tier>` or `max` -> the shared config file that sets it
