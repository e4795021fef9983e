"""Reads and writes files: saved profiles, and users' text and tables."""
