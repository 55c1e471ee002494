"""Hermes, which only runs jobs, on model ids. maestro generates no files for it."""
