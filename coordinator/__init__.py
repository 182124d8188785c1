"""The process that the user starts: it plans a job, hands out shards, merges and reports."""
