"""Validate the sources against each other, merge them into one `Policy`, and compare two policies."""
