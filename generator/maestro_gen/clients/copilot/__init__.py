"""GitHub Copilot CLI. It also loads Claude Code's agents and hooks."""
