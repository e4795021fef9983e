"""Places a recording's frames in functions and loops, and keeps what reports show of them."""
