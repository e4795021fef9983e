"""How many more files this process may open."""

import os
import resource

INHERITED_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)
"""What launched programs get, whatever the profiler has since taken for itself."""

_RESERVE = 16  # For imports, /proc and the outputs.


def spare_descriptors(wanted: int) -> int:
    """How many of `wanted` can be opened, after raising the soft limit if they need it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    used = len(os.listdir("/proc/self/fd")) + _RESERVE
    if used + wanted > soft:
        soft = hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return max(0, min(wanted, soft - used))
