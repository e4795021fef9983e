"""Real cgroups below the tests' own."""

import os
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from profile_codelet.profiler.system import cgroup
from tests.support.sampled import wait_until


@contextmanager
def limited_group(cpus=None, memory_bytes=None):
    """Yields the words that start a command in a group inside the one that has the limit."""
    if cpus:
        quota_us = round(cpus * 100_000)
        controller, limits = "cpu", {"cpu.cfs_quota_us": quota_us, "cpu.max": f"{quota_us} 100000"}
    else:
        controller = "memory"
        limits = dict.fromkeys(["memory.limit_in_bytes", "memory.max"], memory_bytes)
    candidates = (
        next(cgroup.enclosing_groups(it, Path("/"))) for it in (controller, cgroup.UNIFIED)
    )
    own = next((it for it in candidates if (it / "cgroup.procs").exists()), None)
    if own is None:
        pytest.skip(f"this process's cgroup for {controller} is not mounted")
    outer = own / f"profile-codelet-test-{os.getpid()}"
    with ExitStack() as groups:
        try:
            for group in (outer, outer / "inner"):
                group.mkdir()
                groups.callback(wait_until, lambda group=group: _removes(group))
            present = [name for name in limits if (outer / name).exists()]
            if not present:
                pytest.skip(f"groups below {own} have no controller for {controller}")
            (outer / present[0]).write_text(str(limits[present[0]]))
        except OSError as error:
            pytest.skip(f"no cgroup with a limit can be made below {own} ({error.strerror})")
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(outer / "inner" / "cgroup.procs")]


def _removes(group):
    """It is busy for a moment after its last process has ended."""
    with suppress(OSError):
        group.rmdir()
    return not group.exists()
