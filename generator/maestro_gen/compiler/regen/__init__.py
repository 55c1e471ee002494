"""Generate the files from the sources, or skip that when no input has changed."""
