"""Codex. A tier is a reasoning effort on the user's current model."""
