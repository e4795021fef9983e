"""Turns each sample's address and stack into a frame, through `.eh_frame`.

Python reads the rules of each new address once (sites.py, steps.py). C walks the stacks by them
(walk.c) and folds the walks into a tree (frames.c).
"""
