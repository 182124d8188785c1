"""Getting to know a server: its config, users and tools, and which of them may be called."""
