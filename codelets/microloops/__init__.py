"""Small loops with known trip counts, each bound by one thing, for testing a cost model."""
