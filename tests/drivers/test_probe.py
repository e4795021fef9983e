import ctypes.util
import errno
import itertools
import json
import os
from types import SimpleNamespace

import pytest

from profile_codelet.drivers import probing
from profile_codelet.profiler.machine import probe, shared_resources
from profile_codelet.profiler.machine.bandwidth import AccessTimes
from profile_codelet.profiler.machine.store import load_machine
from profile_codelet.profiler.model.machine import Peak
from profile_codelet.profiler.system.cpu import describe_cpu
from tests.support import diagnoses
from tests.support.cli import run_cli
from tests.support.tools import FIXTURES

LOGS = FIXTURES / "probe"


def export_of(tmp_path, *options, **run_options):
    done = run_cli("probe", *options, "-o", tmp_path / "probe.json", **run_options)
    assert done.returncode == 0, done.stderr
    return json.loads((tmp_path / "probe.json").read_text()), done.stdout


def test_an_unprivileged_probe_finds_this_machine_and_keeps_it(tmp_path):
    found, shown = export_of(tmp_path, "-o", tmp_path / "curve.csv", unprivileged=True)
    cpu, levels = describe_cpu(), found["levels"]
    assert len(levels) >= 3
    assert levels[-1]["size_bytes"] is None
    # Another test may share this core's caches; the benchmark holds the sizes to 25%.
    for level, reported in zip(levels[:2], cpu.caches, strict=False):
        assert 0.25 < level["size_bytes"] / reported.size_bytes < 1.6
        assert level["reported_size_bytes"] == reported.size_bytes
    assert 2.5 < levels[0]["latency_cycles"] < 8
    assert levels[0]["latency_ns"] * found["clock_ghz"] == pytest.approx(
        levels[0]["latency_cycles"]
    )
    assert levels[-1]["latency_cycles"] > 10 * levels[0]["latency_cycles"]
    assert levels[0]["read_gb_per_s"] > 2 * levels[-1]["read_gb_per_s"]
    assert found["line_bytes"] == cpu.line_bytes
    for peak in found["peaks"]:
        multiply_adds_per_cycle = peak["flops_per_cycle"] / (2 * peak["vector_bits"] / 32)
        assert 0.2 < multiply_adds_per_cycle < 4.4
    assert {"add", "divide"} < {it["kind"] for it in found["timings"]["instructions"]}
    assert found["timings"]["mispredict_cycles"] > 4
    assert "Cycles per mispredicted branch" in shown
    assert "Huge pages" in shown
    assert "Latency of a dependent load" in shown

    assert load_machine().clock_ghz == found["clock_ghz"]
    assert export_of(tmp_path, "--show")[0] == found
    again, _ = export_of(tmp_path, "--from", tmp_path / "curve.csv")
    assert [each["size_bytes"] for each in again["levels"]] == [e["size_bytes"] for e in levels]
    assert again["clock_ghz"] == pytest.approx(found["clock_ghz"])

    shape = ("--shape", "1,64,64,28,28,3,3")
    roofline = diagnoses.of_codelet(tmp_path, "cache_block_conv_bp", *shape)["roofline"]
    assert roofline["peak_gflops"] == max(peak["gflops"] for peak in found["peaks"])
    assert 0 < roofline["ceiling_gflops"] <= roofline["peak_gflops"]


@pytest.mark.parametrize("stride", [4, 16])
def test_a_trace_finds_the_line_in_spite_of_prefetchers(tmp_path, stride):
    found, _ = export_of(tmp_path, "--trace", "--stride", stride)
    assert found["line_bytes"] == describe_cpu().line_bytes
    assert found["miss_cycles"] > 5 * found["hit_cycles"] > 10
    assert [access["offset_bytes"] for access in found["accesses"][:2]] == [0, stride]


def test_a_log_is_not_kept_and_what_it_lacks_is_null(tmp_path):
    found, _ = export_of(tmp_path, "--from", LOGS / "lat_mem_rd-zen3.txt")
    assert found["levels"][0]["latency_cycles"] is found["line_bytes"] is None
    assert load_machine() is None
    found, _ = export_of(tmp_path, "--from", LOGS / "lat_mem_rd-zen3.txt", "--clock", "2.8")
    assert found["levels"][0]["latency_cycles"] == pytest.approx(4.1, abs=0.1)


def test_the_progress_bar_is_filled_in_steps(monkeypatch):
    monkeypatch.setattr(probe, "beyond_caches_bytes", lambda cpu: 16 << 20)
    shares = []
    probe.probe_machine(0.1, shares.append)
    assert len(shares) > 5
    assert sum(shares) == pytest.approx(1)


@pytest.mark.parametrize("quiet_round", [0, 2, 3])
def test_a_neighbour_that_is_busy_most_of_the_time_sets_no_ceiling(monkeypatch, quiet_round):
    whole_sweep, slowdown = probe.measure_sweep, [2]

    def sweep_in_four_rounds(memory, line_bytes, seconds, after_round):
        for number in range(4):
            slowdown[0] = 1 if number == quiet_round else 2
            after_round(0.25)
        slowdown[0] = 2
        return whole_sweep(memory, line_bytes, seconds, lambda share: None)

    monkeypatch.setattr(probe, "beyond_caches_bytes", lambda cpu: 16 << 20)
    monkeypatch.setattr(probe, "measure_sweep", sweep_in_four_rounds)
    for name, made in {
        "time": SimpleNamespace(monotonic=itertools.count(step=0.005).__next__),
        "measure_access_times": lambda *_: AccessTimes(*(ns * slowdown[0] for ns in (1, 2, 4))),
        "measure_streams_ns": lambda _: 0.5 * slowdown[0],
        "measure_peak": lambda bits, _: Peak(bits, 100 / slowdown[0], 32 / slowdown[0]),
    }.items():
        monkeypatch.setattr(shared_resources, name, made)
    machine = probe.probe_machine(0.09)
    memory = machine.levels[-1]
    rates = memory.read_bytes_per_cycle, memory.write_bytes_per_cycle
    assert [rate * machine.clock_ghz for rate in rates] == pytest.approx([1, 0.5])
    assert memory.streams_bytes_per_cycle * machine.clock_ghz == pytest.approx(2)
    assert {peak.gflops for peak in machine.peaks} == {100}


def test_a_cache_folder_that_cannot_be_written_loses_no_result(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr(probe, "beyond_caches_bytes", lambda cpu: 16 << 20)
    whole_probe = probe.probe_machine
    monkeypatch.setattr(probe, "probe_machine", lambda advance: whole_probe(0.1, advance))
    document = probing.cpu_document()
    assert document.data["levels"]
    assert os.strerror(errno.ENOTDIR) in document.blocks[-1].text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device", "cuda"], "needs an NVIDIA GPU"),
        (["--device", "cuda", "--trace"], "needs an NVIDIA GPU"),
        (["--show"], "run `profile-codelet probe`"),
        (["--stride", "8"], "add --trace"),
        (["--trace", "--stride", "8192"], "at most 4096"),
        (["--clock", "3"], "add --from"),
        (["--from", "missing.txt"], "cannot read missing.txt"),
        (["-o", "probe.xyz"], "names no format"),
    ],
)
def test_refusals(options, message):
    done = run_cli("probe", *options, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_real_gpu(tmp_path):
    if not ctypes.util.find_library("cuda"):
        pytest.skip("this machine has no NVIDIA GPU")
    pytest.importorskip("cupy")
    levels = export_of(tmp_path, "--device", "cuda")[0]["levels"]
    assert len(levels) >= 3
    assert 0.3 < levels[1]["size_bytes"] / levels[1]["reported_size_bytes"] < 1.25
    assert export_of(tmp_path, "--device", "cuda", "--trace")[0]["line_bytes"] == 32
