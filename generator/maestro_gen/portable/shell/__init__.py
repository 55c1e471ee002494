"""Analyze a shell command without running it."""
