"""The program that is sampled: its processes, threads, clocks and address spaces."""
