"""What one process does with its shard of a run. Plain asyncio: nothing here knows of Ray."""
