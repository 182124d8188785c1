"""Finding the highest rate, or the most users, that pass the gates."""
