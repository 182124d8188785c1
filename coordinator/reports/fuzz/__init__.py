"""The result of a fuzz run, and a file for each format."""
