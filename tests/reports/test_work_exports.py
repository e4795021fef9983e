"""Work, bounds, page faults and events in JSON, CSV and the DataFrame."""

import csv
import io
from dataclasses import replace

from pytest import approx

from profile_codelet.drivers.api.result import Result
from profile_codelet.profiler.analysis.rows import single_profile
from tests.support.traces import nest_trace
from tests.support.work_profiles import (
    SEARCH,
    solver_profile,
)

CONTRACT = {
    *("trips", "iterations", "error_pct", "cycles_per_iteration", "flops", "bytes"),
    *("gflops", "gb_per_s", "footprint_bytes", "unknown"),
}


def json_figures(profile):
    return {row["name"]: row["runs"][0] for row in Result(profile).to_dict()["rows"]}


def test_json_has_a_loops_work_with_its_arrays_and_its_bound():
    triad = json_figures(solver_profile())["Loop 1"]
    expected = {"trips": 1000, "iterations": 3.75e8, "error_pct": 2, "cycles_per_iteration": 32}
    expected |= {"flops": 3e9, "bytes": 36e9, "gflops": 0.75, "gb_per_s": 9, "unknown": None}
    expected |= {"footprint_bytes": 192 << 20, "flops_per_byte": 1 / 12, "uncounted_pct": 0}
    expected |= {"ceiling": "memory", "ceiling_pct": 90, "element_bits": 64, "vector_bits": 256}
    assert {name: triad["work"][name] for name in expected} == approx(expected)
    assert [it["stride_bytes"] for it in triad["work"]["arrays"]] == [32, 32, 32]
    assert (triad["bound"], triad["page_faults"]) == ("memory", 200_000)
    assert "192 MiB" in triad["bound_reason"]
    assert triad["events"] == {"cache-misses": 1e6}


def test_what_is_unknown_is_null_beside_its_reason():
    figures = json_figures(solver_profile())
    search = figures["Loop 2"]["work"]
    assert search.keys() >= CONTRACT
    assert {name: search[name] for name in search if search[name]} == {"unknown": SEARCH}
    assert {search[name] for name in CONTRACT - {"unknown"}} == {None}
    assert figures["Loop 0"]["work"]["uncounted_pct"] == 10
    assert figures["[kernel]"]["work"] is None


def test_a_run_without_these_figures_has_nulls():
    data = Result(single_profile(nest_trace())).to_dict()
    assert {data["runs"][0][name] for name in ("preempted_s", "blocked_s", "ceilings")} == {None}
    figures = data["rows"][2]["runs"][0]
    assert {figures[name] for name in ("work", "bound", "page_faults", "events")} == {None}


def test_a_run_has_its_ceilings_and_its_idle_time_split():
    profile = solver_profile()
    run = replace(profile.runs[0], idle_s=1.5, preempted_s=1.0, blocked_s=0.5)
    result = Result(replace(profile, runs=(run,)))
    (data,) = result.to_dict()["runs"]
    assert (data["preempted_s"], data["blocked_s"]) == (1.0, 0.5)
    assert [level["gb_per_s"] for level in data["ceilings"]["levels"]] == [160, 80, 10]
    assert "no thread ran for 1.5 s (1 s preempted, 500 ms blocked)" in result.to_markdown()
    threads = (run.threads[0], run.threads[0])
    busy = replace(run, threads=threads, idle_s=1e-12, preempted_s=0.0, blocked_s=1e-12)
    assert "preempted" not in Result(replace(profile, runs=(busy,))).to_markdown()


def test_csv_and_the_data_frame_are_flat():
    result = Result(solver_profile(event="=cmd()"))
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(result.to_csv()))}
    assert rows["Loop 3"]["work.strides_bytes"] == "[-4096 indirect]"
    assert (rows["Loop 3"]["work.gflops"], rows["Loop 3"]["bound"]) == ("3.0", "dependency")
    assert (rows["Loop 2"]["work.gflops"], rows["Loop 2"]["work.unknown"]) == ("", SEARCH)
    frame = result.to_dataframe().set_index("name")
    assert list(frame.reset_index().columns.sort_values()) == sorted(rows["Loop 1"])
    assert frame["work.trips"].dropna().to_dict()["Loop 3"] == 27
    assert frame["events.=cmd()"]["Loop 4"] == 3e6


def test_an_outer_loop_has_the_arithmetic_of_its_inner_loops():
    outer = json_figures(solver_profile())["Loop 0"]["work"]
    assert (outer["element_bits"], outer["ceiling"]) == (64, "memory")
    assert json_figures(solver_profile(ceilings=None))["Loop 0"]["work"]["ceiling_pct"] is None
