"""What every job shares: its options, events, token and sandbox."""
