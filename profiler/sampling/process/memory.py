"""Reads the memory of another process, with process_vm_readv(2)."""

import ctypes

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
