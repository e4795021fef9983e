"""From a running program, or from a perf.data file, to a `Recording`."""
