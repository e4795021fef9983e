"""Every released command, flag and variable still does its job. Values are in test_stored.py."""

import json
import os
import re
import shutil
import subprocess

import pytest
from pytest import approx

from tests.promises.support import (
    PROGRAMS,
    SMALL,
    STORED,
    assert_keeps,
    export,
    exports,
    fields_of,
    frozen,
    run,
)
from tests.support.programs import build
from tests.support.tools import require

FLAGS = frozen("flags.json")
FIELDS = frozen("fields.json")
CODELETS = {
    "cache_block_conv_fp": ("tile", "layout_channels", "block_pixels", "block_c", "block_k"),
    "cache_block_conv_bp": ("tile", "layout_channels", "block_pixels", "block_c", "block_k"),
    "cache_block_conv_wu": ("tile", "layout_channels", "block_pixels", "block_c", "block_k"),
    "naive_conv_bp": (),
    "winograd_conv_fp": ("tile", "block_tiles", "band_channels"),
    "winograd_conv_bp": ("tile", "block_tiles", "band_channels"),
}
COLUMNS = (
    "| Name | Module | Coverage run_0 (%) | Max Time Over Threads run_0 (s) | "
    "Time w.r.t. Wall Time run_0 (s) | Nb Threads run_0 | Deviation (coverage) run_0 | "
    "Categories run_0 | Compilation Options |"
)
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
DOCUMENTS = "-o out.md --output out.html"
VIEW = "--min-coverage 1 --all --per-thread"


@pytest.fixture(autouse=True)
def no_rank(monkeypatch):
    for name in RANK_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def solver(tmp_path):
    shutil.copy(build(PROGRAMS / "solver.c", "-O2", "-g", "-pthread", "-lm"), tmp_path)
    return tmp_path / "solver"


@pytest.fixture
def stored(tmp_path):
    for kind in ("calls", "comparison"):
        shutil.copy(STORED / f"version-1-{kind}.profile", tmp_path / f"{kind}.profile")


def assert_has_fields(name, result):
    assert set(FIELDS[name]) - fields_of(result) == set()


def assert_documents(folder, text):
    assert text in (folder / "out.md").read_text().replace("\\", "")
    assert text in (folder / "out.html").read_text()


def loop_lines(result, function):
    rows = [row for row in result["rows"] if row["function"] == function]
    return {row["line"] for row in rows if row["kind"] == "loop"}


@pytest.mark.parametrize("command", [name for name in FLAGS if not name.startswith("%")])
def test_a_command_has_its_flags_and_their_choices(command, tmp_path):
    text = run(f"{command} --help", tmp_path).stdout
    for flag, choices in FLAGS[command].items():
        assert re.search(rf"^  (-.*, )?{flag}\b(?!-)", text, re.M), flag
        if choices:
            offered = re.search(rf"{flag} {{(.*?)}}", text)[1]
            assert set(choices) <= set(offered.split(",")), flag


def test_the_program_itself(tmp_path):
    assert re.fullmatch(r"profile-codelet \d\S+\n", run("--version", tmp_path).stdout)
    assert "record" in run("-h", tmp_path).stdout
    assert "Traceback" not in run("report absent.profile", tmp_path, status=2).stderr


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(shell, tmp_path):
    assert "profile-codelet" in run(f"completion {shell}", tmp_path).stdout


def test_list(tmp_path):
    result = exports(f"list {DOCUMENTS}", tmp_path)
    assert_has_fields("list", result)
    assert_documents(tmp_path, "naive_conv_bp")
    listed = {it["name"]: it for it in result["json"]["codelets"]}
    for name, parameters in CODELETS.items():
        assert {it["name"] for it in listed[name]["parameters"]} >= set(parameters)
        assert set(listed[name]["impls"]) >= ({"c"} if "winograd" in name else {"c", "numba"})
    layers = {layer["name"]: layer for layer in result["json"]["layers"]}
    assert_keeps(layers, frozen("layers.json.gz"))
    for options in (f"{SMALL} --stride 2 --impl c", "--layer vgg16.conv3_2 --isa avx512-emulated"):
        (only,) = export(f"list cache_block_conv_wu {options}", tmp_path)["codelets"]
        assert only["name"] == "cache_block_conv_wu"


def test_doctor_and_the_variables_that_name_tools(tmp_path):
    tools = {"PROFILE_CODELET_MCA": require("true"), "PROFILE_CODELET_ONEDNN": tmp_path / "dnn"}
    result = exports(f"doctor {DOCUMENTS}", tmp_path, **tools)
    assert_has_fields("doctor", result)
    assert_documents(tmp_path, "Cache folder")
    details = {check["name"]: check["detail"] for check in result["json"]["checks"]}
    assert details["llvm-mca"] == require("true")
    assert str(tmp_path / "dnn") in details["oneDNN"]
    assert details["Cache folder"] == os.path.join(os.environ["XDG_CACHE_HOME"], "profile-codelet")


def test_a_codelet_with_every_option(tmp_path):
    options = (
        f"{SMALL} --stride 2 --impl c --param block_pixels=48 --threads 1 --pin --seconds 0.1 "
        f"--frequency 499 --sampler auto --calls --no-source --repeat 2 {VIEW} {DOCUMENTS}"
    )
    result = export(f"cache_block_conv_wu {options}", tmp_path)
    assert COLUMNS in (tmp_path / "out.md").read_text()
    (ran,) = result["runs"]
    flops = 2 * 32 * 32 * 7 * 7 * 3 * 3
    assert_keeps(ran, {"repeats": 2, "codelet": {"checked": True, "flops": flops}})
    assert "block_pixels=48" in ran["codelet"]["facts"]["Parameters"]
    assert ran["gflops"] == approx(flops / ran["codelet"]["median_s"] / 1e9)


def test_a_named_layer_and_a_scaling_table(tmp_path):
    options = "--layer resnet50.conv5_3x3 --threads 1,2 --seconds 0.05"
    runs = export(f"winograd_conv_bp {options}", tmp_path)["runs"]
    assert [ran["codelet"]["threads"] for ran in runs] == [1, 2]
    assert runs[0]["efficiency_pct"] == approx(100)


def test_a_codelet_in_numba(tmp_path):
    (ran,) = export(f"naive_conv_bp {SMALL} --impl numba --seconds 0.05", tmp_path)["runs"]
    assert_keeps(ran["codelet"], {"checked": True, "facts": {"Implementation": "numba"}})


def test_a_user_s_kernel(tmp_path):
    shutil.copy(PROGRAMS / "kernels.py", tmp_path)
    (ran,) = export("kernels.py:scale --param size=100 --seconds 0.05", tmp_path)["runs"]
    assert_keeps(ran["codelet"], {"flops": 100, "checked": True, "relative_error": 0.125})
    (ran,) = export("kernels.py:shared --threads 2 --seconds 0.05", tmp_path)["runs"]
    assert_keeps(ran["codelet"], {"flops": 8192, "checked": True, "threads": 2})
    (listed,) = export("list kernels.py:scale", tmp_path)["codelets"]
    assert set(listed["parameters"][0]["choices"]) >= {1 << 20, 64}
    result = export("tune kernels.py:scale --default size=64 --trials 1 --budget 60", tmp_path)
    assert result["best"] == {"size": 64, "dtype": "float64"}


def test_record_with_every_option(solver, tmp_path):
    options = f"--frequency 499 --calls --no-source --repeat 2 {VIEW} -o run.profile {DOCUMENTS}"
    result = export(f"record {options} -- ./solver 0.3", tmp_path)
    assert_documents(tmp_path, "columns")
    (ran,) = result["runs"]
    assert_keeps(ran, {"repeats": 2, "exit_status": 0, "complete": True})
    assert ran["frequency_hz"] == 499 or ran["sampler"] == "fallback"
    assert loop_lines(result, "columns") == {15, 16}
    assert "grid[y][x]" not in run("annotate run.profile --function columns", tmp_path).stdout


def test_record_passes_on_streams_and_status_and_samples_a_window(tmp_path):
    options = "--sampler fallback --delay 0.1 --seconds 0.1 -o out.json"
    done = run(f"record {options} -- sh -c 'echo out; sleep 1; exit 7'", tmp_path, status=7)
    assert done.stdout == "out\n"
    (ran,) = json.loads((tmp_path / "out.json").read_text())["runs"]
    assert ran["sampler"] == "fallback"
    assert ran["start_s"] > 0.05


def test_record_attaches(solver, tmp_path):
    with subprocess.Popen([solver, "60"]) as process:
        try:
            result = export(f"record --pid {process.pid} --seconds 0.3", tmp_path)
            assert process.poll() is None
        finally:
            process.kill()
    assert {thread["pid"] for thread in result["runs"][0]["threads"]} == {process.pid}


@pytest.mark.parametrize("variable", RANK_VARIABLES)
def test_a_rank_names_its_file(variable, tmp_path):
    run("record -o r{rank}.json -- true", tmp_path, **{variable: 12})
    assert json.loads((tmp_path / "r12.json").read_text())["runs"][0]["exit_status"] == 0


def test_report_writes_stacks(stored, tmp_path):
    files = "-o a.folded -o a.speedscope -o a.speedscope.json"
    run(f"report calls.profile {files} {DOCUMENTS}", tmp_path)
    assert_documents(tmp_path, "decay")
    assert (tmp_path / "a.folded").read_text() == frozen("stacks.json.gz")["folded"]
    for name in ("a.speedscope", "a.speedscope.json"):
        now = json.loads((tmp_path / name).read_text())
        assert_keeps(now, frozen("stacks.json.gz")["speedscope"], free=["exporter"])


def test_report_s_views(stored, tmp_path):
    def shown(options="", **variables):
        return run(f"report calls.profile {options}", tmp_path, **variables).stdout

    assert "► decay" not in shown("--min-coverage 99")
    assert "► decay" in shown("--min-coverage 99 --all")
    key = frozen("report-calls.json.gz")["json"]["runs"][0]["threads"][-1]["key"]
    assert key in shown("--per-thread")
    assert len(re.search("─+", shown(COLUMNS=70))[0]) <= 70 < len(re.search("─+", shown())[0])
    colour = re.compile(r"\x1b\[[\d;]*3\d[\d;]*m")
    assert colour.search(shown(FORCE_COLOR=1, TERM="xterm", NO_COLOR=""))
    assert not colour.search(shown(FORCE_COLOR=1, TERM="xterm", NO_COLOR=1))


def test_report_fails_on_a_regression(stored, tmp_path):
    run("report comparison.profile --fail-on-regression 10", tmp_path, status=1)
    run("report calls.profile calls.profile --fail-on-regression 10%", tmp_path)


def test_annotate_writes_documents(stored, tmp_path):
    run(f"annotate calls.profile --function columns {DOCUMENTS}", tmp_path)
    assert_documents(tmp_path, "grid[y][x]")


@pytest.mark.perf_events
def test_report_reads_perf_data_with_binaries_from_perf_s_cache(solver, tmp_path):
    cache = tmp_path / "builds"
    command = [require("perf"), "--buildid-dir", cache, "record", "--no-bpf-event"]
    command += ["-o", "perf.data", solver, "0.2"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    solver.unlink()
    result = export("report perf.data", tmp_path, PERF_BUILDID_DIR=cache)
    assert loop_lines(result, "columns") == {15, 16}


def test_loops_with_a_debug_file_elsewhere(solver, tmp_path):
    (tmp_path / "debug").mkdir()
    debug = tmp_path / "debug" / "solver.debug"
    subprocess.run([require("objcopy"), "--only-keep-debug", solver, debug], check=True)
    subprocess.run(["objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", solver], check=True)
    line = f"loops solver --function columns {DOCUMENTS}"
    result = export(line, tmp_path, PROFILE_CODELET_DEBUG_PATH=debug.parent)
    assert [(row["depth"], row["line"]) for row in result["rows"][1:]] == [(1, 15), (2, 16)]
    assert result["runs"] == result["rows"][0]["runs"] == []


def test_bench(tmp_path):
    options = (
        "--layer resnet50.conv5_3x3 --shape 1,8,8,8,8,3,3 --stride 2 --pad 1 --pass fp --impl c "
        "--codelet cache_block_conv --isa generic --threads 2 --peer none --seconds 0.02"
    )
    result = exports(f"bench {options} {DOCUMENTS}", tmp_path)
    assert_has_fields("bench", result)
    assert_documents(tmp_path, "resnet50.conv5_3x3")
    timed = {(row["stride"], row["pass"], row["name"], row["threads"]) for row in result["csv"]}
    assert timed == {(s, "fp", "cache_block_conv_fp", t) for s in (1, 2) for t in (1, 2)}


def test_bench_looks_for_onednn_where_it_is_told(tmp_path):
    assert "absent" in run("bench --peer onednn --onednn absent", tmp_path, status=2).stderr
    (tmp_path / "lib").mkdir()
    build("bench/onednn_2.c", "-shared", "-fPIC", output=tmp_path / "lib" / "libdnnl.so.3")
    variables = {"CONDA_PREFIX": tmp_path, "PROFILE_CODELET_ONEDNN": ""}
    assert "2.7.1" in run("bench --peer onednn", tmp_path, status=2, **variables).stderr


def test_tune_a_program_with_every_option(tmp_path):
    (tmp_path / "k.sh").write_text('echo "score $1 size=$(cat built)"')
    options = (
        "--param N=1..3 --default N=2 --metric score --metric 'bytes=size=(\\d+)' "
        "--maximize score --minimize bytes --build 'cp {N}.txt built' --build-timeout 60 "
        "--trials 3 --seconds 60 --repeat 2 --confirm 8 --timeout 60 --seed 1 --all "
        f"--journal journal --fresh -o out.ck.json {DOCUMENTS}"
    )
    for value in (1, 2, 3):
        (tmp_path / f"{value}.txt").write_text(f"{value}0")
    result = exports(f"tune {options} -- sh k.sh {{N}}", tmp_path)
    result["ck"] = json.loads((tmp_path / "out.ck.json").read_text())
    result["journal"] = [*map(json.loads, (tmp_path / "journal").read_text().splitlines())]
    assert_has_fields("tune", result)
    assert_documents(tmp_path, "score")
    points = sorted((row["N"], row["score"], row["bytes"], row["default"]) for row in result["csv"])
    assert points == [(1, 1, 10, "False"), (2, 2, 20, "True"), (3, 3, 30, "False")]
    assert result["json"]["best"] == {"N": 3}


def test_tune_a_codelet(tmp_path):
    options = "--layer resnet50.conv5_3x3 --impl c --threads 2 --trials 1 --repeat 1"
    result = export(f"tune cache_block_conv_bp {options}", tmp_path)
    assert result["points"][0]["metrics"].keys() >= {"seconds", "gflops"}
    assert result["facts"]["Threads"] == "2"
    result = export(f"tune cache_block_conv_bp {SMALL} --stride 2 --trials 1 --repeat 1", tmp_path)
    assert "stride 2" in result["facts"]["Shape"]


def test_tune_from_a_table(tmp_path):
    (tmp_path / "points.csv").write_text("width,cost\n1,5\n2,3\n")
    points = export("tune --from points.csv --choice width --minimize cost", tmp_path)["points"]
    front = [(point["choices"], point["metrics"]) for point in points if point["pareto"]]
    assert front == [({"width": 2}, {"cost": 3})]


def test_probe_traces(tmp_path):
    result = exports(f"probe --device cpu --trace --stride 16 {DOCUMENTS}", tmp_path)
    assert_has_fields("trace", result)
    assert [access["offset_bytes"] for access in result["json"]["accesses"][:3]] == [0, 16, 32]


def test_probe_reads_a_log_as_it_is_told(tmp_path):
    rows = (f"{2**n},7,{2 if n <= 5 else 10 if n <= 10 else 100}\n" for n in range(17))
    (tmp_path / "log.csv").write_text("size,first,second\n" + "".join(rows))
    options = "--size-unit KB --latency-unit ns --column second --clock 2"
    levels = export(f"probe --from log.csv {options}", tmp_path)["levels"]
    found = [(level["size_bytes"], level["latency_cycles"]) for level in levels]
    assert found == [(32 << 10, approx(4)), (1 << 20, approx(20)), (None, approx(200))]


def test_correlate_writes_documents(tmp_path):
    shutil.copy(STORED / "version-1-correlation.csv", tmp_path / "table.csv")
    assert "Correl=" in run(f"correlate table.csv {DOCUMENTS}", tmp_path).stdout
    assert_documents(tmp_path, "axpy")
