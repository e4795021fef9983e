"""Lines, inline frames and producers from DWARF 2 to 5, one compilation unit at a time.

The libraries at hand either convert a whole file before the first answer or parse in Python;
neither keeps the cost in proportion to the code that was sampled.
"""
