"""The system's description of the CPU, and the probe that is kept for it."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from profile_codelet.profiler.machine import store
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.machine import Level, Machine, Peak, ReportedCache
from profile_codelet.profiler.system.cpu import describe_cpu, read_cpu
from tests.support.tools import require

MACHINE = Machine(
    describe_cpu(),
    3.0,
    (Level("L1", 32768, 4, 1.3, 64, 32, 1), Level("Memory", None, 300, 100, 5, 4, 40)),
    (Peak(32, 12, 4), Peak(128, 48, 16)),
)


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def test_caches_agree_with_lscpu():
    listing = subprocess.check_output([require("lscpu"), "--caches", "--bytes", "--json"])
    expected = [
        (int(cache["level"]), int(cache["one-size"]))
        for cache in json.loads(listing or "{}").get("caches", ())
        if cache["type"] != "Instruction" and cache["one-size"]
    ]
    assert [(cache.level, cache.size_bytes) for cache in describe_cpu().caches] == expected


def test_an_avx_512_cpu_is_described_by_its_first_usable_core(tmp_path):
    cache = "sys/devices/system/cpu/cpu2/cache/index"
    files = {"proc/cpuinfo": "model name\t: Big  Core\nflags\t: avx avx2 fma avx512f\n\nflags:"}
    for index, fields in enumerate([("1", "Data", "48K"), ("1", "Instruction", "32K")]):
        names = (f"{cache}{index}/{name}" for name in ("level", "type", "size"))
        files |= dict(zip(names, fields, strict=True))
    write_tree(tmp_path, files | {f"{cache}0/shared_cpu_map": "00,0c", f"{cache}2/level": "2"})
    cpu = read_cpu(tmp_path, "x86_64", {2, 3, 5})
    assert (cpu.summary, cpu.vector_bits, cpu.has_fma, cpu.cores) == ("Big Core", 512, True, 3)
    assert cpu.caches == (ReportedCache(1, 48 << 10, None, 2),)


def test_an_arm_cpu_has_no_name_of_its_own(tmp_path):
    cpuinfo = "Features\t: fp asimd sve\nCPU implementer\t: 0x41\nCPU part\t: 0xd40"
    write_tree(tmp_path, {"proc/cpuinfo": cpuinfo, "proc/sys/abi/sve_default_vector_length": "32"})
    cpu = read_cpu(tmp_path, "aarch64", {0})
    assert (cpu.name, cpu.vector_bits, cpu.vector_isa) == ("Arm Neoverse V1", 256, "SVE")


def test_without_proc_and_sys(tmp_path):
    cpu = read_cpu(tmp_path, "x86_64", {0})
    assert (cpu.name, cpu.vector_bits, cpu.caches, cpu.line_bytes) == ("x86_64 CPU", 128, (), 64)


def test_what_every_run_needs_loads_no_numpy():
    code = f"import sys, {store.__name__} as s; s.load_machine(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_probe_is_kept_for_its_own_cpu_only():
    store.save_machine(replace(MACHINE, cpu=replace(MACHINE.cpu, signature="another")))
    assert store.load_machine() is None
    store.save_machine(MACHINE)
    assert store.load_machine() == MACHINE


@pytest.mark.parametrize("content", [b"", b"\xff\xfe", b'{"version": 1}', b'{"version": 1, "mac'])
def test_a_damaged_probe_counts_as_none(content):
    store.save_machine(MACHINE).write_bytes(content)
    assert store.load_machine() is None


def test_a_newer_format_is_refused_by_name():
    store.save_machine(MACHINE).write_text('{"version": 99}')
    assert store.load_machine() is None
    with pytest.raises(UserError, match="format version 99"):
        store.require_readable_machine()


def test_the_level_that_holds_a_working_set():
    assert [MACHINE.level_holding(size).name for size in (32768, 32769)] == ["L1", "Memory"]
