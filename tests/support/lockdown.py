"""Runs a command under a seccomp filter that denies system calls, as Docker's default does.

subprocess.run([*WITHOUT_PERF, *cli.COMMAND, "doctor"])
"""

import ctypes
import errno
import os
import struct
import sys

WITHOUT_PERF = [sys.executable, "-S", __file__, "perf_event_open"]
WITHOUT_SAMPLERS = [sys.executable, "-S", __file__, "perf_event_open,ptrace"]
WITHOUT_READING = [sys.executable, "-S", __file__, "process_vm_readv"]

NUMBERS = {
    "x86_64": {"perf_event_open": 298, "ptrace": 101, "process_vm_readv": 310},
    "aarch64": {"perf_event_open": 241, "ptrace": 117, "process_vm_readv": 270},
}
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, FILTER_MODE = 22, 38, 2


def deny(names):
    steps = [(LOAD_WORD, 0, 0, 0)]
    for name in names:
        number = NUMBERS[os.uname().machine][name]
        steps += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL | errno.EPERM)]
    steps.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(PR_SET_SECCOMP, FILTER_MODE, program, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot install a seccomp filter")


if __name__ == "__main__":
    deny(sys.argv[1].split(","))
    os.execvp(sys.argv[2], sys.argv[2:])
