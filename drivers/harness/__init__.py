"""Runs and times codelets: one worker process and one timing loop, for every command."""
