"""The reports of a storm and of a capacity search."""
