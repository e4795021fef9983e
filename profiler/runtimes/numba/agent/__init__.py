"""Code that runs inside the profiled Python. This folder goes on that Python's PYTHONPATH.

It depends on nothing else of ours and runs on Python 3.8 or later.
"""
