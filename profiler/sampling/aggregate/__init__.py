"""Folds a stream of events into a Recording of bounded size."""
