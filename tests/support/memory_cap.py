"""`ulimit -v 2000000`, as a `preexec_fn`."""

import resource

MEMORY_CAP_BYTES = 2_000_000 << 10


def cap_memory(size_bytes=MEMORY_CAP_BYTES):
    resource.setrlimit(resource.RLIMIT_AS, (size_bytes, size_bytes))
