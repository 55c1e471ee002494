"""OpenCode. It has no hooks of its own, so a plugin runs them."""
