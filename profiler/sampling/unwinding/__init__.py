"""Turns each sample's address and stack into a frame, by unwind rules or frame pointers.

Python reads the rules of each new address once (sites.py, steps.py). C walks the stacks by them
(walk.c) and folds the walks into a tree (frames.c).
"""
