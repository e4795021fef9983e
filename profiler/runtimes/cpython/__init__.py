"""Reads the stacks of CPython from outside its process, and tells whose code they run."""
