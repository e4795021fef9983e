"""Several traces into one: the ranks of a job side by side, or repeated runs end to end."""
