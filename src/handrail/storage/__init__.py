"""Model files: JSON and arrays in a ZIP archive, with no code and no training rows."""
