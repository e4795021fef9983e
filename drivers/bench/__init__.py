"""The benchmark: codelets beside their peers, timed in turns."""
