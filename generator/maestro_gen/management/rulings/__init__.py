"""The `ruling` commands. `compiler.sources.rulings` parses the pages."""
