"""The floor of every layer: what the operating system says, and the files that we keep."""
