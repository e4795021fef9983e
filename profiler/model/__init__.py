"""Frozen result types, on the standard library alone."""
