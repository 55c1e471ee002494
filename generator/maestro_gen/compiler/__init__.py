"""Compile a project's sources into the files that clients read."""
