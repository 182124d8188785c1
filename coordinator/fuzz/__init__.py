"""The fuzz job: handing out batches, and merging what they show into findings."""
