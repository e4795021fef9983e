"""Several runs in one table: which rows are the same, and which differences are real."""
