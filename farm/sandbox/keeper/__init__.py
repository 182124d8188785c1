"""The process that starts one server, answers for its walls, and outlives us to clean up after it.

It runs on the standard library alone, and imports little, since the first launch waits for it.
"""
