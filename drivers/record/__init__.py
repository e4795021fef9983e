"""Profiles a command or a running process."""
