"""What every layer uses: diagnostics, console output, file formats, the file system, git and the cache."""
