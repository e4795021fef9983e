"""Asks the kernel itself whether it lets a user sample, so that a fault of ours causes no skip."""

import functools
import os
import subprocess
import sys

import pytest

from tests.support.cli import UNPRIVILEGED
from tests.support.lockdown import NUMBERS

# A software event of the caller's own user-space code: the least that the perf sampler needs.
_OPEN_EVENT = """
import ctypes, os, struct, sys
software, exclude_kernel_and_hypervisor = 1, 0b1100000
attributes = struct.pack("II32xQ16x", software, 64, exclude_kernel_and_hypervisor)
if ctypes.CDLL(None, use_errno=True).syscall(int(sys.argv[1]), attributes, 0, -1, -1, 0) < 0:
    print(os.strerror(ctypes.get_errno()), end="")
"""


@functools.cache
def _perf_denial():
    number = NUMBERS[os.uname().machine]["perf_event_open"]
    command = [*UNPRIVILEGED, sys.executable, "-S", "-c", _OPEN_EVENT, str(number)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def require_perf_events():
    if denial := _perf_denial():
        pytest.skip(f"this machine denies perf events ({denial}); see docs/samplers.md")
