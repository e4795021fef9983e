"""Keeps our descriptors out of the places of standard streams that are closed."""

import fcntl
import os

_FIRST_FREE = 3


def above_standard_streams(descriptor: int) -> int:
    """Moves it if need be: what the program prints must not land in a file of ours."""
    if descriptor >= _FIRST_FREE:
        return descriptor
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE)
    finally:
        os.close(descriptor)
