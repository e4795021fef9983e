"""The Python API: `profile`, `load`, their result, and the cell magic."""
