"""Read a project from its work tree or from git, and write files atomically."""
