"""Aggregators: each adds up one aspect of the samples, in bounded memory, apart from the rest."""
