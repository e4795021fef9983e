"""Stacks with loops as frames, for speedscope and for flame-graph scripts."""
