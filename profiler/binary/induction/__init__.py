"""A function's integers as linear forms, and from those its loops' counters and exit tests.

regions -> values of every register and stack slot -> counters -> recipes that read a sample
"""
