"""Reads latency sweeps and traces from other tools' logs."""
