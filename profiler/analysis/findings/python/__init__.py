"""Findings at lines of Python: what ran beneath them, held against what their source says."""
