"""Reads what `perf record` wrote."""
