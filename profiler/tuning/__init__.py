"""Searches a design space: its points, what is tuned, the search and its journal."""
