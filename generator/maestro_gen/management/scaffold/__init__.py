"""Create a project from the Copier template, and merge in later versions of the template."""
