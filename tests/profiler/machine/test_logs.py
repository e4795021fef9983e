import pytest

from profile_codelet.profiler.machine.logs.columns import Hints
from profile_codelet.profiler.machine.logs.reader import LIMIT_BYTES, read_log
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.latency import AccessTrace
from profile_codelet.profiler.model.machine import Curve, ReportedCache
from tests.support.tools import FIXTURES

KB = [4, 8, 16, 32, 64, 128, 512, 2048, 8192, 65536]
CYCLES = [4.25, 4.25, 4.25, 4.5, 12.5, 12.5, 14.75, 45.5, 46.5, 310.25]
CURVE = Curve(tuple(1024 * size for size in KB), tuple(CYCLES), "cycles")
WALK = [386.0 if index % 8 == 0 else 254.0 for index in range(64)]
MARGIN = "Notifications\n70 lines (69 loc) · 1.1 KB\n" + "".join(f"{n}\n" for n in range(1, 71))


def sweep(header, row):
    return header + "".join(
        row.format(
            kb=kb, b=kb * 1024, mb=kb / 1024, c=c, ns=c / 2.5, comma=str(c).replace(".", ",")
        )
        for kb, c in zip(KB, CYCLES, strict=True)
    )


def trace(header, row):
    return header + "".join(row.format(n=i + 1, at=4 * i, c=c) for i, c in enumerate(WALK))


PLAIN = sweep("size_kb,cycles\n", "{kb},{c}\n")


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **hints):
        path = tmp_path / "log.txt"
        path.write_bytes(text.encode(encoding))
        return read_log(path, Hints(**hints))

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        MARGIN + PLAIN + "© 2024 Example, Inc.\n",
        sweep("Latencies of 3 May\n\nSize (KiB);Latency (cycles)\n", "{kb};{comma}\n;\n"),
        sweep("size_kb cycles\n", "{kb} {comma}\n"),
        sweep('"size_bytes","latency_cycles"\n', '"{b:,}","{c}"\n'),
        sweep("latencyCycles\tsizeMB\n", "{c}\t{mb}\n"),
        sweep("| Size | Latency |\n|---|---|\n", "| {kb} KB | {c} cycles |\n"),
        sweep("", "{kb}K: {c} cycles\n"),
        sweep("# size (KB)   latency (cycles)\n", "  {kb:8}   {c:8}\n"),
        sweep("Working set in KB against latency in cycles\n", "{kb} {c}\n"),
        sweep("working_set_KB, cycles\n", "Running {kb} KB, iters = 1048576 ...\n{kb}, {c}\n"),
        sweep("working_set_KB cycles\n", "Running {kb} KB, iters = 1048576 ...\n{kb} {c}\n"),
        sweep("cpu,size_kb,cycles,stddev_cycles,GB/s\n", "zen,{kb},{c},0.1,20\n"),
        sweep(",size_kb,cycles\n", "7,{kb},{c}\n"),
        sweep("size,cycles\n", "{b},{c}\n"),
        "size_kb,cycles\n" + "\n".join(reversed(PLAIN.splitlines()[1:])),
        PLAIN + PLAIN,
        "sep=;\n" + sweep("size_kb;cycles\n", "{kb};{comma}\n"),
        sweep("size_kb cycles\n", "{kb},0 {comma}\n"),
        sweep("size_kb cycles\n", "# run 3 of 5\n# 1 2\n{kb} {c}\n"),
        sweep("", "{kb}K {c}cycles\n") + "Size | Latency\n1 KB | 4\n2 KB | 12\n8 KB | 45\n",
    ],
)
def test_a_sweep_however_it_was_saved(read, text):
    assert read(text).curve == CURVE


def test_utf_16(read):
    assert read(PLAIN, "utf-16").curve == CURVE


@pytest.mark.parametrize(
    "text",
    [
        trace("Stride = 1 element, 4 bytes\n", "{n} {c:.0f}\n"),
        trace(MARGIN + "==4 MB array, 64 elements==\nStride = 1 element, 4 bytes\n", "{n} {c}\n"),
        trace("stride: 2 elements of 2 bytes\n", "{n};{c}\n"),
        trace("stride=4\n", "{n}\t{c}\n"),
        trace("offset_bytes,cycles\n", "{at},{c}\n"),
        trace("index,stride,latency\n", "{n},4,{c}\n"),
        trace(MARGIN + "Stride 4 B\n", "{c}\n"),
    ],
)
def test_a_trace_however_it_was_saved(read, text):
    found = read(text)
    assert isinstance(found, AccessTrace)
    assert (found.steps, list(found.latencies)) == (tuple(range(64)), WALK)
    assert (found.stride_bytes, found.unit) == (4, "cycles")


def test_what_the_log_says_of_its_device(read):
    head = "Device: Card [red]\nL2 cache size: 1.50 MiB\nSM clock: 1500 MHz\nMemory clock: 9 GHz\n"
    origin = read(head + PLAIN).origin
    assert (origin.name, origin.clock_ghz) == ("Card [red]", 1.5)
    assert origin.caches == (ReportedCache(2, 3 << 19),)


def test_cycles_beside_nanoseconds_give_the_clock(read):
    found = read(sweep("size_kb,ns,cycles\n", "{kb},{ns},{c}\n"))
    assert (found.curve, found.origin.clock_ghz) == (CURVE, pytest.approx(2.5))


def test_lmbench_prints_megabytes_and_nanoseconds():
    curve = read_log(FIXTURES / "probe" / "lat_mem_rd-zen3.txt", Hints()).curve
    assert (curve.sizes_bytes[:3], curve.sizes_bytes[-1]) == ((512, 1024, 2048), 32 << 20)
    assert (curve.latencies[0], curve.unit) == (1.407, "ns")


def test_one_of_several_strides_is_chosen_by_the_user():
    path = FIXTURES / "probe" / "lat_mem_rd-two-strides.txt"
    with pytest.raises(UserError, match=r"several strides \(128, 512 bytes\).*--stride"):
        read_log(path, Hints())
    with pytest.raises(UserError, match="choose from 128, 512"):
        read_log(path, Hints(stride_bytes=64))
    assert read_log(path, Hints(stride_bytes=512)).curve.latencies[0] == 1.565


@pytest.mark.parametrize(
    ("text", "message", "hints"),
    [
        (sweep("size_kb,latency\n", "{kb},{c}\n"), "--latency-unit", {"latency_unit": "cycles"}),
        (sweep("kb,old cycles,new cycles\n", "{kb},9,{c}\n"), "--column", {"column": "new cycles"}),
        (sweep("kb,old cycles,new cycles\n", "{kb},9,{c}\n"), "--column", {"column": "3"}),
    ],
)
def test_what_reads_two_ways_needs_an_option(read, text, message, hints):
    with pytest.raises(UserError, match=message):
        read(text)
    assert read(text, **hints).curve == CURVE


def test_a_chosen_column_that_holds_no_numbers(read):
    with pytest.raises(UserError, match=r"line 2, column 3 \(note\): 'ok' is not a number"):
        read(sweep("size_kb,cycles,note\n", "{kb},{c},ok\n") + "131072,320\n", column="note")


def test_sizes_that_fit_two_units(read):
    text = "size,ns\n" + "".join(f"{2**n},{n + 1}\n" for n in range(10))
    with pytest.raises(UserError, match=r"KB or MB.*--size-unit"):
        read(text)
    assert read(text, size_unit="MB").curve.sizes_bytes[0] == 1 << 20


@pytest.mark.parametrize("row", ["64,n/a", "64,", "#DIV/0!,12.5", "64,12,5", "# 64,12.5"])
def test_a_damaged_row_is_left_out_by_name(read, row):
    found = read(PLAIN.replace("64,12.5", row))
    assert 64 << 10 not in found.curve.sizes_bytes
    assert found.origin.notes == ("Left out, as a number is missing or extra: line 6.",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Nothing to see\nhere\n", "no rows of measurements"),
        ("size_kb,cycles\n4,4\n8,4\n16,5\n", "only 3 measurements"),
        (sweep("size_kb\n", "{kb}\n"), "no column of latencies"),
        (sweep("size_kb,cycles\n", "{kb},\n"), "no column of latencies"),
        (sweep("size_kb,GB/s\n", "{kb},{c}\n"), "no column of latencies"),
        (sweep("", "{kb}\n"), "one column of numbers"),
        (PLAIN.replace("64,12.5", "64,-1"), "line 6, column 2.*can't be a latency"),
        (PLAIN.replace("64,12.5", "0,12.5"), "line 6, column 1.*can't be a working set"),
        (PLAIN.replace("64,12.5", "64,12.5 ns"), "line 6.*mixed"),
        (PLAIN + sweep("", "{kb},{ns}\n"), "several sweeps that disagree"),
        (trace("stride=4\n", "{n} {c}\n") * 2, "several traces"),
        ("4,4\n" * (LIMIT_BYTES // 4 + 1), "larger than the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals_name_their_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)
