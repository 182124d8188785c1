"""Planning a storm, merging what its workers measure, and judging it."""
