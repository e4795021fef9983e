"""Reads the memory of another process, with process_vm_readv(2)."""

import ctypes
import os

from profile_codelet.profiler.system import procfs

Iovec = ctypes.c_size_t * 2
_IOVECS = (ctypes.c_void_p, ctypes.c_ulong)  # An array of them, and its length.

_libc = ctypes.CDLL(None)
_libc.process_vm_readv.argtypes = (ctypes.c_int, *_IOVECS, *_IOVECS, ctypes.c_ulong)
_libc.process_vm_readv.restype = ctypes.c_ssize_t
_buffer = ctypes.create_string_buffer(64 << 10)


def read_memory(tid: int, address: int, size: int) -> bytes:
    """As much of it as is mapped, up to 64 KiB."""
    size = min(size, len(_buffer))
    here, there = Iovec(ctypes.addressof(_buffer), size), Iovec(address, size)
    return ctypes.string_at(_buffer, max(0, _libc.process_vm_readv(tid, here, 1, there, 1, 0)))


def find_denial(pid: int, tid: int) -> tuple[str, str] | None:
    """Why the thread may be neither read nor traced, and the remedy."""
    try:
        os.close(os.open(f"{procfs.folder(tid)}/mem", os.O_RDONLY))  # Checked as attaching is.
    except PermissionError:
        return _explain_denial(pid, tid)
    except (FileNotFoundError, ProcessLookupError):
        pass
    return None


def _explain_denial(pid: int, tid: int) -> tuple[str, str]:
    if set((procfs.status_field(tid, "Uid") or "").split()) - {str(os.getuid())}:
        return f"process {pid} belongs to another user", "run as that user"
    if (scope := procfs.yama_scope()) and procfs.read(f"{procfs.folder(tid)}/auxv"):
        start_here = "start the program under `record`, or " if scope == 1 else ""
        remedy = f"{start_here}run `sudo sysctl kernel.yama.ptrace_scope=0`"
        return f"kernel.yama.ptrace_scope={scope} denies ptrace", remedy
    cause = f"process {pid} has privileges that we lack, or has forbidden tracing"
    return cause, "run with CAP_SYS_PTRACE"
