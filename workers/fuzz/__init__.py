"""What one process does to fuzz: make cases, play them, judge what came back, and narrow it down."""
