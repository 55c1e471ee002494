"""After a call that could write any file, detect the changes to guarded files and attribute them."""
