"""Describes and measures the machine: caches, latency, bandwidth and arithmetic peak."""
