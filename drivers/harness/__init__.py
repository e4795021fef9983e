"""Runs a codelet in a worker process, and samples its timed repetitions alone."""
