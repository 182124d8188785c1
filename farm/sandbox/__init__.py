"""Launching a server so that it changes nothing real. It guards against accidents, not a hostile server."""
