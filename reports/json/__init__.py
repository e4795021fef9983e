"""Results as JSON, for programs to read."""
