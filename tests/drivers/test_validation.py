import json
import os
import statistics
import time
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from profile_codelet.codelets.microloops import catalogue
from profile_codelet.codelets.microloops.library import load_library
from profile_codelet.codelets.registry import all_codelets
from profile_codelet.drivers.cli import main
from profile_codelet.drivers.validation import convolutions, run
from profile_codelet.drivers.validation.case import Case, measure_cycles
from profile_codelet.drivers.validation.convolutions import CountedLoop, repetition_cycles
from profile_codelet.drivers.validation.small_loops import costs_of
from profile_codelet.profiler.analysis.cost.mca import PROGRAM_VARIABLE
from profile_codelet.profiler.machine.probe import probe_machine
from profile_codelet.profiler.machine.store import load_machine, save_machine
from profile_codelet.profiler.model.errors import UserError
from tests.support.programs import run_compiler
from tests.support.tools import require

SOURCES = Path(catalogue.__file__).parent
FUNCTIONS = {*catalogue.CORE_BOUND, *catalogue.AT_EVERY_LEVEL}


@pytest.fixture(scope="module")
def machine():
    return probe_machine(2.0)


@pytest.mark.parametrize("compiler", ["gcc", "clang", "aarch64-linux-gnu-gcc"])
def test_one_trip_of_the_source_is_one_of_the_machine(tmp_path, compiler):
    generic = tomllib.loads((SOURCES / "extensions.toml").read_text())["extension"][0]
    built = tmp_path / "loops.so"
    flags = ["-O3", *generic["flags"], "-shared", "-fPIC"]
    run_compiler(compiler, SOURCES / "loops.c", *flags, output=built)
    costs, library = costs_of(str(built), FUNCTIONS), load_library("generic")
    for function in FUNCTIONS - {catalogue.CHASE}:
        advanced_bytes = sum(abs(stream.stride_bytes) for stream in costs[function].streams)
        assert advanced_bytes == library.trip_bytes(function), function
    chains = ("add_chain", "multiply_add_chain", "divide_chain", "scalar_peak", "vector_peak")
    assert [costs[name].mix.flops for name in chains] == [1, 2, 1, 24, 96]
    assert costs[catalogue.CHASE].chain.loads == 1


def test_a_loop_that_is_not_there_is_named():
    with pytest.raises(UserError, match="did not leave vanished"):
        costs_of(load_library().__file__, {"add_chain", "vanished"})


def test_every_case_is_timed_however_slow_the_first():
    cases = [Case("", None, 0, trips, lambda: time.sleep(0.05), lambda: None) for trips in (1, 100)]
    first, second = measure_cycles(cases, 0.01, lambda share: None)
    assert first > 5 * second > 0


def test_correlate_holds_both_models_against_the_hardware(tmp_path, monkeypatch, capsys, machine):
    require("llvm-mca")
    save_machine(machine)
    monkeypatch.setattr(run, "_TIMED_S", 2.0)
    monkeypatch.setattr(convolutions, "_SAMPLED_S", 0.15)
    assert main(["correlate", "-o", str(tmp_path / "result.json")]) == 0
    shown, said = capsys.readouterr()
    assert said == ""
    assert f"{run.FULL_MODEL} (" in shown
    assert "predicted against measured" in shown
    full, alone = json.loads((tmp_path / "result.json").read_text())["builds"]
    assert (full["name"], alone["name"]) == (run.FULL_MODEL, run.MCA_ALONE)
    names = {app["name"].partition("/")[0] for app in full["apps"]}
    assert names == FUNCTIONS | {codelet.name for codelet in all_codelets()}
    # Margins for a busy machine and a short probe; the benchmark holds the real target.
    assert full["err_pct"] < alone["err_pct"]
    assert statistics.median(abs(app["model"] / app["hardware"] - 1) for app in full["apps"]) < 0.4
    assert full["correl"] > 0.8


def test_it_probes_first_and_says_why_llvm_mca_is_left_out(monkeypatch, capsys, machine):
    monkeypatch.setenv(PROGRAM_VARIABLE, "")
    monkeypatch.setattr("profile_codelet.profiler.machine.probe.probe_machine", lambda **_: machine)
    monkeypatch.setattr(run, "all_codelets", tuple)
    monkeypatch.setattr(run, "_TIMED_S", 0.1)
    allowed = os.sched_getaffinity(0)
    observations = run.validate_model()
    assert {each.build for each in observations} == {run.FULL_MODEL}
    assert len(observations) >= 14
    assert load_machine() == machine
    assert os.sched_getaffinity(0) == allowed
    said = capsys.readouterr().err
    assert "probed first" in said
    assert "switched off" in said


def test_an_older_probe_gets_its_timings_measured(monkeypatch, machine):
    save_machine(replace(machine, timings=None))
    monkeypatch.setenv(PROGRAM_VARIABLE, "")
    monkeypatch.setattr(run, "all_codelets", tuple)
    monkeypatch.setattr(run, "_TIMED_S", 0.01)
    monkeypatch.setattr(run, "_CORE_TIMINGS_S", 0.05)
    assert {each.build for each in run.validate_model()} == {run.FULL_MODEL}


def test_a_kernel_s_flops_correct_the_counts_of_its_own_nest_only():
    inner, outer = CountedLoop(0, 900, cycles=2, flops=4), CountedLoop(0, 300, cycles=3, flops=0)
    elsewhere = CountedLoop(1, 50, cycles=10, flops=7)
    assert repetition_cycles([inner, outer, elsewhere], 0, flops=7200) == 2 * (1800 + 900) + 500
