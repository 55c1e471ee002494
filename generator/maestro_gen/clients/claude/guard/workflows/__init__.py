"""Parse and validate the JavaScript of Claude Code's workflows."""
