"""Read-only commands that need only the project's files: `check`, `validate-board`, `explain` and `ticket list`."""
