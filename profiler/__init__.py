"""Measures programs and explains the measurements. Prints nothing."""
