"""Watching a server over a long run, for what keeps climbing."""
