"""The probe's timed loops, in C."""
