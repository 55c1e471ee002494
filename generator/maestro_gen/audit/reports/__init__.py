"""Render an audit for the terminal, or as JSON, CSV or HTML."""
