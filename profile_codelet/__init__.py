"""A loop-level CPU profiler for Linux."""
