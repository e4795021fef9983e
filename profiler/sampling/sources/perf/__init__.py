"""The sampler built on perf_event_open(2)."""
