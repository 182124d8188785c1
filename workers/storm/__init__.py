"""One worker's share of a storm: the schedule, the loops and the recorder."""
