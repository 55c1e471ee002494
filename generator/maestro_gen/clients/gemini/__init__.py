"""Gemini CLI. A dispatch has no model argument, so a marker in the prompt carries the tier."""
