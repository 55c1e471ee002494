"""`check --all` and `update --all`: process every project under a directory, in parallel."""
