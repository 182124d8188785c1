"""What a storm publishes while it runs. Each part listens to its events."""
