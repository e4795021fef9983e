"""The limits on memory, which the codelets and the probe both keep to."""

import resource
import subprocess
import sys

import pytest

from profile_codelet.profiler.system.memory import memory_limit
from tests.support.trees import write_tree

MIB = 1 << 20
V1, V2 = "memory/{}memory.limit_in_bytes".format, "{}memory.max".format


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/a/b", {V2("a/b/"): MIB, V2("a/"): 2 * MIB}),
        ("0::/a/b", {V2("a/b/"): "max", V2("a/"): MIB, V2("other/"): 1}),
        ("0::/", {V2(""): MIB}),
        ("5:cpu:/c\n4:hugetlb,memory:/a/b:c\n0::/", {V1("a/b:c/"): MIB, V1(""): 2**63 - 4096}),
        ("4:memory:/docker/unmounted", {V1(""): MIB}),
        (None, {V1(""): MIB}),
    ],
)
def test_the_tightest_enclosing_cgroup_binds(tmp_path, groups, limits):
    files = {f"sys/fs/cgroup/{name}": str(limit) for name, limit in limits.items()}
    files |= {"proc/self/cgroup": groups} if groups else {}
    write_tree(tmp_path, files | {"proc/meminfo": "MemAvailable: 4096 kB"})
    assert memory_limit(tmp_path) == (MIB, "the container's limit")


def test_available_memory_binds_below_the_cgroup(tmp_path):
    meminfo = "MemFree: 512 kB\nMemAvailable: 1024 kB"
    write_tree(tmp_path, {"proc/meminfo": meminfo, "sys/fs/cgroup/memory.max": str(2 * MIB)})
    assert memory_limit(tmp_path) == (MIB, "the memory available")


def test_the_probe_keeps_to_ulimit_v_as_the_codelets_do():
    code = f"""
import resource
from types import SimpleNamespace
from profile_codelet.profiler.machine.probe import beyond_caches_bytes
resource.setrlimit({resource.RLIMIT_AS}, ({300 * MIB}, {300 * MIB}))
print(beyond_caches_bytes(SimpleNamespace(caches=())))"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) == 128 * MIB
