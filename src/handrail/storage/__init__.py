"""Model files: the archive, the schema of what is in it, and migrations from earlier versions."""
