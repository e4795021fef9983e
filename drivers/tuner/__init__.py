"""Searches the parameters of a codelet or a program."""
