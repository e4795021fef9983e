"""Processes that the program which starts them cannot see: no `wait` finds them, no SIGCHLD comes.

That holds for a child that was cloned without an exit signal, and only until it calls exec.
"""
