"""The system's description of the CPU, and the CPUs that threads are given."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from profile_codelet.profiler.model.machine import ReportedCache
from profile_codelet.profiler.system import affinity
from profile_codelet.profiler.system.cpu import core_of, cpu_flags, cpu_key, read_cpu
from tests.support.tools import require
from tests.support.trees import write_tree


def test_caches_agree_with_lscpu():
    listing = subprocess.check_output([require("lscpu"), "--caches", "--bytes", "--json"])
    expected = [
        (int(cache["level"]), int(cache["one-size"]))
        for cache in json.loads(listing or "{}").get("caches", ())
        if cache["type"] != "Instruction" and cache["one-size"]
    ]
    # lscpu tells of CPU 0, which this process may not be allowed, and others may differ from it.
    cpu = read_cpu(Path("/"), os.uname().machine, {0})
    assert [(cache.level, cache.size_bytes) for cache in cpu.caches] == expected


def test_an_avx_512_cpu_is_described_by_its_first_usable_core(tmp_path):
    cache = "sys/devices/system/cpu/cpu2/cache/index"
    files = {"proc/cpuinfo": "model name\t: Big  Core\nflags\t: avx avx2 fma avx512f\n\nflags:"}
    for index, fields in enumerate([("1", "Data", "48K"), ("1", "Instruction", "32K")]):
        names = (f"{cache}{index}/{name}" for name in ("level", "type", "size"))
        files |= dict(zip(names, fields, strict=True))
    write_tree(tmp_path, files | {f"{cache}0/shared_cpu_map": "00,0c", f"{cache}2/level": "2"})
    cpu = read_cpu(tmp_path, "x86_64", {2, 3, 5})
    assert (cpu.name, cpu.vector_bits, cpu.has_fma, cpu.cores) == ("Big Core", 512, True, 3)
    assert cpu.caches == (ReportedCache(1, 48 << 10, None, 2),)


def test_an_arm_cpu_has_no_name_of_its_own(tmp_path):
    cpuinfo = "Features\t: fp asimd sve\nCPU implementer\t: 0x41\nCPU part\t: 0xd40"
    write_tree(tmp_path, {"proc/cpuinfo": cpuinfo, "proc/sys/abi/sve_default_vector_length": "32"})
    cpu = read_cpu(tmp_path, "aarch64", {0})
    assert (cpu.name, cpu.vector_bits, cpu.vector_isa) == ("Arm Neoverse V1", 256, "SVE")


def test_without_proc_and_sys(tmp_path):
    cpu = read_cpu(tmp_path, "x86_64", {0})
    assert (cpu.name, cpu.vector_bits, cpu.caches, cpu.line_bytes) == ("x86_64 CPU", 128, (), 64)
    assert (cpu_flags(tmp_path), core_of(3, tmp_path)) == (set(), 3)


def test_the_stored_key_keeps_the_spaces_that_the_name_loses(tmp_path):
    cpuinfo = "vendor_id\t: V\ncpu family\t: 6\nmodel\t\t: 44\nmodel name\t: Xeon  CPU   E5620"
    write_tree(tmp_path, {"proc/cpuinfo": cpuinfo})
    cpu = read_cpu(tmp_path, "x86_64", {0})
    assert (cpu.name, cpu.signature) == ("Xeon CPU E5620", "V 6 44")
    assert cpu_key(tmp_path) == f"{os.uname().machine} Xeon  CPU   E5620 6 44"


@pytest.mark.parametrize(
    ("siblings", "order", "two_shares"),
    [
        (["0-1", "0-1", "2-3", "2-3"], [0, 2, 1, 3], [[0, 1], [2, 3]]),
        (["0,2", "1,3", "0,2", "1,3"], [0, 1, 2, 3], [[0, 2], [1, 3]]),
        (["0-1", "0-1", "2", "3"], [0, 2, 3, 1], [[0, 1, 3], [2]]),
    ],
)
def test_threads_get_separate_cores_first(tmp_path, monkeypatch, siblings, order, two_shares):
    name = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    write_tree(tmp_path, {name.format(cpu): text for cpu, text in enumerate(siblings)})
    monkeypatch.setattr(affinity, "core_of", lambda cpu: core_of(cpu, tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda tid: {0, 1, 2, 3})
    assert affinity.cpus_across_cores() == order
    assert affinity.share_out_cpus(2) == two_shares
    assert affinity.share_out_cpus(4) == [[cpu] for cpu in order]
    assert affinity.share_out_cpus(5) == []
