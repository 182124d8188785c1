"""A file for each format, each reading the same report value."""
