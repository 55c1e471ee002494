"""JSON, TOML, YAML and Markdown helpers that locate, preserve or escape what users wrote."""
