import csv
import importlib.util
import json
import os
from contextlib import ExitStack

import pytest

from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.drivers.bench.dnnl import PATH_VARIABLE
from profile_codelet.drivers.bench.lineups import BenchOptions, choose_layers, plan_lineups
from profile_codelet.drivers.bench.peer import Problem
from profile_codelet.drivers.bench.run import run_lineups
from tests.support import programs
from tests.support.cli import run_cli
from tests.support.tools import missing

SMALL = ("--shape", "2,16,24,10,11,3,3", "--pad", "1", "--seconds", "0.01")
ODD = ("--shape", "2,3,20,15,12,5,3", "--shape", "1,32,16,8,8,1,1", "--stride", "2", "--pad", "1")


def bench_json(tmp_path, *options, **run_options):
    done = run_cli("bench", *options, "-o", tmp_path / "bench.json", **run_options)
    assert done.returncode == 0, done.stderr
    return {**json.loads((tmp_path / "bench.json").read_text()), "text": done.stdout}


def entrants(export):
    return {(*result["entrant"].values(), result["pass_name"]) for result in export["results"]}


@pytest.fixture
def onednn():
    if not os.environ.get(PATH_VARIABLE):
        missing(f"{PATH_VARIABLE} does not name a oneDNN")
    return os.environ[PATH_VARIABLE]


def test_the_default_is_every_pass_of_resnet50_with_winograd_where_it_applies():
    lineups = plan_lineups(BenchOptions(choose_layers(["resnet50"])))
    assert len(lineups) == 3 * len({lineup.shape for lineup in lineups}) == 3 * 23
    assert {lineup.shape.batch for lineup in lineups} == {8}
    with_winograd = [lineup for lineup in lineups if len(lineup.plans) == 2]
    assert {(lineup.layer[-4:], lineup.pass_name) for lineup in with_winograd} == {
        ("_3x3", "fp"),
        ("_3x3", "bp"),
        ("_3x3", "wu"),
    }
    assert len(with_winograd) == 12


def test_layers_come_by_name_pattern_or_set():
    assert list(choose_layers(["vgg16.conv1*", "vgg16.conv1_2"])) == [
        "vgg16.conv1_1",
        "vgg16.conv1_2",
    ]
    others = choose_layers(["others"]).values()
    assert {5} <= {shape.filter_height for shape in others}
    assert {96, 384} <= {shape.in_channels for shape in others}
    assert {13, 35} <= {shape.height for shape in others}


def test_it_runs_without_peers_and_exports(tmp_path):
    exports = [word for name in ("b.csv", "b.md") for word in ("-o", tmp_path / name)]
    export = bench_json(tmp_path, *SMALL, "--peer", "none", "--threads", "2", *exports)
    names = [f"cache_block_conv_{name}" for name in ("fp", "bp", "wu")]
    names += ["winograd_conv_fp", "winograd_conv_bp", "winograd_conv_wu"]
    assert entrants(export) == {(name, "c", count, name[-2:]) for name in names for count in (1, 2)}
    for result in export["results"]:
        assert 0 < result["gflops"]["low"] <= result["gflops"]["median"] <= result["gflops"]["high"]
        assert ("one thread" in result["ratios"]) == (result["entrant"]["threads"] == 2)
        assert ("FMA scaling" in result["ratios"]) == (result["entrant"]["threads"] == 2)
        assert result["ratios"]["FMA peak"]["median"] > 0
    assert "winograd_conv_bp, 2 threads" in export["text"]
    assert "Geometric means" in (tmp_path / "b.md").read_text()
    rows = list(csv.DictReader((tmp_path / "b.csv").read_text().splitlines()))
    medians = [result["gflops"]["median"] for result in export["results"]]
    assert [float(row["gflops"]) for row in rows] == medians


def test_numba_is_held_against_c(tmp_path):
    options = ("--codelet", "cache_block_conv_bp", "--impl", "c", "--impl", "numba")
    export = bench_json(tmp_path, *SMALL, *options, "--peer", "none")
    assert [
        (m["entrant"]["impl"], m["layers"]) for m in export["summaries"] if m["against"] == "C"
    ] == [("numba", 1)]


def test_onednn_runs_every_pass_and_is_checked(tmp_path, onednn):
    export = bench_json(tmp_path, *ODD, "--seconds", "0.01", "--peer", "oneDNN", "--threads", "2")
    assert not [note for note in export["notes"] if "sat out" in note]
    peers = [result for result in export["results"] if result["entrant"]["name"] == "oneDNN"]
    assert len(peers) == 2 * 3 * 2
    assert all(result["kernel"] for result in peers)
    assert "Speed against oneDNN" in export["text"]


def test_onednn_is_found_in_a_conda_prefix(tmp_path, onednn):
    if not os.path.isdir(os.path.join(onednn, "lib")):
        pytest.skip(f"{PATH_VARIABLE} does not name a prefix")
    environment = {**os.environ, PATH_VARIABLE: "", "CONDA_PREFIX": onednn}
    export = bench_json(tmp_path, *SMALL, "--pass", "wu", "--peer", "onednn", env=environment)
    assert export["peers"]["oneDNN"].startswith("3.")


def test_ncnn_runs_forward_and_is_checked(tmp_path):
    if not importlib.util.find_spec("ncnn"):
        missing("ncnn is not installed")
    export = bench_json(
        tmp_path, *ODD, "--shape", "2,16,16,9,9,3,3", "--seconds", "0.01", "--peer", "ncnn"
    )
    assert not [note for note in export["notes"] if "sat out" in note]
    assert {entry for entry in entrants(export) if "ncnn" in entry} == {("ncnn", None, 1, "fp")}


def test_whole_calls_are_timed_beside_pytorch(tmp_path):
    if not importlib.util.find_spec("torch"):
        missing("PyTorch is not installed")
    shapes = ("--shape", "2,3,20,15,12,5,3", "--stride", "2", "--pad", "1")
    export = bench_json(tmp_path, "--whole-call", *shapes, "--seconds", "0.01", "--threads", "2")
    assert not [note for note in export["notes"] if "sat out" in note]
    assert {
        (m["entrant"]["name"], m["entrant"]["threads"])
        for m in export["summaries"]
        if m["against"] == "PyTorch"
    } == {
        (name, threads)
        for name in ("conv2d", "conv2d_backward_data", "conv2d_backward_weights")
        for threads in (1, 2)
    }
    flops = ConvShape(2, 3, 20, 15, 12, 5, 3, 2, 1).flops
    for result in export["results"]:
        assert result["seconds"] * result["gflops"]["median"] * 1e9 == pytest.approx(flops)


def test_whole_calls_run_without_pytorch_by_any_algorithm_and_batch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('not here')")
    layers = ("--layer", "resnet50.conv3_3x3", "--batch", "1", "--batch", "2", "--pass", "bp")
    options = ("--whole-call", "--algorithm", "direct", "--algorithm", "winograd", "--prepared")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    export = bench_json(tmp_path, *layers, *options, "--seconds", "0.01", env=environment)
    assert "pip install torch" in export["notes"][0]
    assert "µs" in export["text"]
    assert {(r["entrant"]["name"], r["shape"]["batch"]) for r in export["results"]} == {
        (f"{name} ({algorithm})", batch)
        for name in ("conv2d_backward_data", "PreparedConv2d.backward_data")
        for algorithm in ("direct", "winograd")
        for batch in (1, 2)
    }
    for result in export["results"]:
        assert ("winograd" in result["kernel"]) == ("winograd" in result["entrant"]["name"])


def test_a_peer_that_is_missing_is_a_note(tmp_path):
    (tmp_path / "ncnn.py").write_text("raise ImportError('not here')")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), PATH_VARIABLE: str(tmp_path)}
    export = bench_json(tmp_path, *SMALL, "--pass", "fp", env=environment)
    assert export["peers"] == {}
    assert "no libdnnl.so.3 at" in export["notes"][0]
    assert "pip install ncnn" in export["notes"][1]


def test_a_peer_with_a_wrong_output_gets_no_ratio():
    class Wrong:
        name, version, passes = "wrong", "1", ("fp",)

        def prepare(self, owner: ExitStack, problem: Problem, threads=1):
            problem.check(self.name, problem.expected * 1.001)

    layers = {"small": ConvShape(1, 8, 8, 6, 6, 1, 1)}
    benchmark = run_lineups(plan_lineups(BenchOptions(layers, passes=["fp"])), [Wrong()], 0.01)
    assert [list(result.ratios) for result in benchmark.results] == [["FMA peak"]]
    assert benchmark.notes[0].startswith("wrong sat out small fp: wrong gave")


def test_another_major_version_of_onednn_is_refused():
    library = programs.build("bench/onednn_2.c", "-shared", "-fPIC")
    done = run_cli("bench", *SMALL, "--onednn", library)
    assert (done.returncode, "is oneDNN 2.7.1; install version 3" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--layer", "resnet50.conv3_3x4"], "did you mean resnet50.conv3_3x3"),
        (["--layer", "resnet50", "--pad", "1"], "use --shape"),
        (["--codelet", "winograd_conv", "--layer", "resnet50.conv1"], "widen --codelet"),
        (["--codelet", "winograd_conv_fq"], "did you mean winograd_conv_fp"),
        (["--shape", "1,1,1,2,2,3,3"], "does not fit"),
        (["--shape", "4096,512,512,512,512,3,3"], "memory"),
        (["--peer", "pytorch"], "add --whole-call"),
        (["--algorithm", "direct"], "add --whole-call"),
        (["--whole-call", "--peer", "onednn"], "leave out --whole-call"),
        (["--shape", "1,1,1,3,3,3,3", "--batch", "2"], "--batch is for --layer"),
        (["--isa", "sse9"], "unknown ISA"),
        (["--onednn", __file__], "cannot load oneDNN"),
        (["--onednn", "no/such/place"], "no libdnnl.so.3 at no/such/place"),
        (["-o", "no/such/folder/bench.json"], "there is no folder"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(options, message):
    done = run_cli("bench", *options, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
