"""A small JIT compiler that times its own kernels, and real ones."""

import os
import sys
from pathlib import Path

import pytest
from pytest import approx

from profile_codelet.profiler.model.recording import OUTERMOST
from tests.support.binaries import marked_lines, tool
from tests.support.cli import record_json, run_cli
from tests.support.exports import function_shares, hottest_loop
from tests.support.programs import build
from tests.support.sampled import BOTH_SAMPLERS, sample
from tests.support.tools import FIXTURES, missing, require

MARGIN_S = 0.07
FLAGS = ("-O1", "-g", "-fno-stack-protector")


def jit():
    return build("code/jit.c", *FLAGS)


@pytest.fixture
def recorded(tmp_path):
    """The export, and the seconds that the program gives for its two kernels."""

    def record(names, layout, *options, shell=None):
        command = [jit(), names, layout, build("code/kernels.c", *FLAGS, "-c")]
        command = ["sh", "-c", f'{shell}; exec "$@"', "sh", *command] if shell else command
        export = record_json(tmp_path, *command, options=options, cwd=tmp_path, unprivileged=True)
        for thread in export["runs"][0]["threads"]:
            Path(f"/tmp/perf-{thread['pid']}.map").unlink(missing_ok=True)
        return export, list(map(float, export["process"].stdout.split()[1:]))

    return record


def generated(export):
    """The hottest first: each function's name, seconds and loop rows."""
    rows, cpu_s = export["rows"], export["runs"][0]["cpu_s"]
    return [
        (
            row["name"],
            cpu_s * row["runs"][0]["coverage_pct"] / 100,
            [it for it in rows if it["kind"] == "loop" and it["module"] == row["module"]],
        )
        for row in rows
        if row["kind"] == "function" and row["module"].startswith("jit-")
    ]


def share_in_loops(export, function_start):
    rows = [it for it in export["rows"] if it["function"].startswith(function_start)]
    shares = {"function": 0.0, "loop": 0.0}
    for row in rows:
        shares[row["kind"]] += row["runs"][0]["coverage_pct"]
    return shares["function"], shares["loop"] / shares["function"]


def warnings(export):
    return "\n".join(export["runs"][0]["warnings"])


@BOTH_SAMPLERS
@pytest.mark.parametrize("layout", ["apart", "rewritten", "remapped", "twice-mapped"])
def test_each_nameless_kernel_gets_its_own_time_and_loops(recorded, layout, sampler):
    export, truth_s = recorded("none", layout, "--sampler", sampler)
    smooth, scramble = generated(export)
    assert [smooth[1], scramble[1]] == approx(truth_s, abs=MARGIN_S)
    assert [row["depth"] for row in smooth[2]] == [1, 2]
    assert [row["depth"] for row in scramble[2]] == [1]
    assert share_in_loops(export, "jit_")[1] > 0.95
    assert "generated code that nothing names" in warnings(export)


@pytest.mark.perf_events
def test_work_is_counted_and_the_saved_profile_has_the_instructions(recorded, tmp_path):
    saved = tmp_path / "run.profile"
    export, _ = recorded("none", "apart", "-o", saved)
    name, _, (rows, columns) = generated(export)[0]
    assert columns["runs"][0]["work"]["trips"] == approx(1000, rel=0.1)
    assert rows["runs"][0]["work"]["trips"] == approx(200, rel=0.1)
    assert "mul" in run_cli("annotate", saved, "--function", name, check=True).stdout
    assert generated(recorded("none", "rewritten")[0])[0][0] == name


@pytest.mark.parametrize(
    ("names", "layout", "prefix"),
    [
        ("map", "apart", "jit."),
        ("map", "rewritten", "jit."),
        ("map", "forked", "jit."),
        ("late-map", "rewritten", "jit."),
        ("jitdump", "rewritten", ""),
        ("gdb", "remapped", ""),
    ],
)
def test_names_and_lines_come_from_the_runtime(recorded, names, layout, prefix):
    export, truth_s = recorded(names, layout)
    smooth, scramble = generated(export)
    assert (smooth[0], scramble[0]) == (f"{prefix}smooth", f"{prefix}scramble")
    assert [smooth[1], scramble[1]] == approx(truth_s, abs=MARGIN_S)
    lines = marked_lines("code/kernels.c")
    expected = {"jitdump": [7, 7], "gdb": [lines["rows"], lines["columns"]]}
    assert [row["line"] for row in smooth[2]] == expected.get(names, [None, None])
    assert "nothing names" not in warnings(export)


@pytest.mark.perf_events
def test_a_jitdump_file_tells_apart_code_that_is_replaced_faster_than_it_is_read(tmp_path):
    export = record_json(tmp_path, jit(), "jitdump", "turns", 0.003, 1, cwd=tmp_path)
    truth_s = list(map(float, export["process"].stdout.split()[1:]))
    seconds = {name: time_s for name, time_s, _ in generated(export)}
    assert [seconds["smooth"], seconds["scramble"]] == approx(truth_s, abs=MARGIN_S)


@pytest.mark.parametrize(
    ("making", "cause"),
    [
        ("touch -d yesterday $map", "it was last written before the run began"),
        ("mv $map real; ln -s $PWD/real $map", "it is no plain file"),
    ],
)
def test_a_perf_map_that_is_not_the_runs_is_ignored(recorded, making, cause):
    shell = f"map=/tmp/perf-$$.map; echo '0 ffffff other' > $map; {making}"
    export, _ = recorded("none", "apart", shell=shell)
    assert f".map was ignored: {cause}." in warnings(export)
    assert len(generated(export)) == 2


@BOTH_SAMPLERS
def test_stacks_pass_through_generated_code(sampler):
    found = sample(jit(), "none", "calling", sampler=sampler, calls=True)
    stacks = {path: time_s for path, time_s in found.stacks().items() if path[0] == "scramble"}
    whole_s = sum(
        time_s
        for path, time_s in stacks.items()
        if path[1:2] != path[-1:] and path[1].startswith("jit_") and path[2] == "main"
        if path[-1] == OUTERMOST
    )
    assert whole_s > 0.85 * sum(stacks.values()) > 0.15


def test_a_program_without_such_code_loads_none_of_its_readers():
    script = (
        "import sys; from tests.support.sampled import *; sample(program('three_loops'), 1); "
        "print(*(it for it in sys.modules if '.runtimes.jit.' in it))"
    )
    loaded = tool(sys.executable, "-c", script, cwd=FIXTURES.parents[1]).splitlines()[-1].split()
    assert {name.rpartition(".")[2] for name in loaded} == {"runtime"}


@pytest.mark.parametrize(("options", "name"), [((), "jit_"), (("--perf-prof",), "JS:*smooth")])
def test_node(tmp_path, options, name):
    command = require("node"), *options, FIXTURES / "code/smooth.js"
    export = record_json(tmp_path, *command, options=["--calls"], cwd=tmp_path)
    share_pct, in_loops = share_in_loops(export, name)
    assert share_pct > 30
    assert in_loops > 0.9
    assert export["runs"][0]["unfollowed_pct"] < 10
    assert ("run `node --perf-prof`" in warnings(export)) == (not options)
    if options:
        hottest = hottest_loop(export)
        assert (Path(hottest["file"]).name, hottest["line"]) == ("smooth.js", 2)


def test_onednn(tmp_path):
    folder = os.environ.get("PROFILE_CODELET_ONEDNN") or missing("oneDNN is not installed")
    if os.uname().machine != "x86_64":
        pytest.skip("oneDNN generates convolutions only for some aarch64 CPUs")
    bench = f"bench --onednn {folder} --peer onednn --codelet cache_block_conv_fp --seconds 0.5"
    command = [sys.executable, "-m", "profile_codelet", *bench.split(), "--shape=1,64,64,28,28,3,3"]
    export = record_json(tmp_path, *command, options=["--no-python"])
    share_pct, in_loops = share_in_loops(export, "jit_")
    assert share_pct > 0.5 * function_shares(export)["cache_block_conv_fp"]
    assert in_loops > 0.85
    assert "oneDNN with ONEDNN_JIT_PROFILE=2" in warnings(export)
