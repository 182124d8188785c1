"""Comparing two servers under the same calls."""
