"""Holds the cost model behind the findings against this machine."""
