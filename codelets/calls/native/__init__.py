"""The threads that run the tasks of a whole call."""
