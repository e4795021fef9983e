"""The memory that the probe runs in: aligned, present, and on huge pages where they are granted."""

import contextlib
import ctypes
import mmap

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.system import procfs

_HUGE_PAGE_BYTES = 2 << 20
_GRANTED_SHARE = 0.9


class Arena:
    """Zeroed memory, released with the last reference to `view`."""

    def __init__(self, size_bytes: int) -> None:
        try:
            mapping = mmap.mmap(-1, size_bytes + _HUGE_PAGE_BYTES, mmap.MAP_PRIVATE)
        except OSError as error:
            raise UserError(
                f"The probe needs {size_bytes >> 20} MiB of memory and can't have it "
                f"({error.strerror}). Raise the limit (ulimit -v) or free some."
            ) from error
        with contextlib.suppress(OSError):  # A kernel built without transparent huge pages.
            mapping.madvise(mmap.MADV_HUGEPAGE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        start = -base % _HUGE_PAGE_BYTES
        self.view = memoryview(mapping)[start : start + size_bytes]
        self._address = base + start
        # Untouched pages all read from the kernel's one page of zeros, which stays in the cache.
        ctypes.memset(self._address, 0, size_bytes)

    def has_huge_pages(self) -> bool:
        """Asking is no promise: this reads what the kernel gave."""
        return self._huge_bytes() >= _GRANTED_SHARE * len(self.view)

    def _huge_bytes(self) -> int:
        lines = procfs.read("/proc/self/smaps").decode(errors="replace").splitlines()
        inside = False
        for first, *rest in map(str.split, lines):
            if not first.endswith(":"):
                start, end = (int(bound, 16) for bound in first.split("-"))
                inside = start <= self._address < end
            elif inside and first == "AnonHugePages:":
                return int(rest[0]) << 10
        return 0
