"""The probe that is kept for a CPU."""

import subprocess
import sys
from dataclasses import replace

import pytest

from profile_codelet.profiler.machine import store
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.machine import Level, Machine, Peak
from profile_codelet.profiler.system.cpu import describe_cpu

MACHINE = Machine(
    describe_cpu(),
    3.0,
    (Level("L1", 32768, 4, 1.3, 64, 32, 1), Level("Memory", None, 300, 100, 5, 4, 40)),
    (Peak(32, 12, 4), Peak(128, 48, 16)),
)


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
