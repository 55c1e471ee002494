"""Limits on input, far above real use. docs/reference.md states them."""

MIB = 1 << 20

MAX_PAGE_BYTES = 1 * MIB  # config.json, context.md, a role, a ruling, a SKILL.md
MAX_FILE_BYTES = 32 * MIB  # any other file
MAX_NESTING_DEPTH = 64  # of JSON, YAML or directories
MAX_ROLES = 2_000
MAX_RULINGS = 20_000
MAX_SKILL_FILES = 10_000
MAX_TICKETS = 200_000
MAX_TOTAL_BYTES = 256 * MIB  # of all the files that one command reads from a project
