"""What single samples say of a loop's progress, against an emulator that counts the passes."""

import itertools
import operator

import pytest

from profile_codelet.profiler.binary.induction.forms import compute, holds, operands_of
from profile_codelet.profiler.binary.induction.values import FunctionValues
from tests.support.binaries import binary_at, tool
from tests.support.emulated_runs import TOOLCHAINS
from tests.support.stepped_loops import SteppedRun
from tests.support.tools import require_decoder

SINGLE_LOOPS = [
    *("indexed", "int_counter", "pointer", "counted_down", "negative", "unsigned_counter"),
    *("spilled", "unrolled", "run_time_step", "column", "branching", "calling", "calling_unknown"),
]
NESTS = ["rectangle", "triangle", "sparse_rows"]
HUGE_COUNTS = [
    ("long_count", 3 << 33, 1),
    ("unsigned_count", 15 << 28, 1),
    ("unsigned_steps", 15 << 28, 3),
    ("unsigned_down", 15 << 28, 1),
    ("signed_span", 15 << 28, 1),
]
each_toolchain = pytest.mark.parametrize("toolchain", TOOLCHAINS, ids=str)


def readings_by_loop(toolchain, kernel):
    """Unoptimised code is long, and vector loops need enough elements to run."""
    return SteppedRun(toolchain, kernel, 13 if "-O0" in toolchain.flags else 27, 3).finish()


def joined(readings):
    return [it for of_loop in readings.values() for it in of_loop]


def false_readings(readings):
    return [
        (hex(it.position.sighting.address), it.position.done, it.done, it.position.left, it.left)
        for it in readings
        if not it.is_true
    ]


def share_read(readings, figure):
    return sum(getattr(it.position, figure) is not None for it in readings) / len(readings)


@each_toolchain
def test_counted_loops_are_read_truly_and_nearly_everywhere(toolchain):
    for kernel in SINGLE_LOOPS:
        readings = joined(readings_by_loop(toolchain, kernel))
        assert false_readings(readings) == [], kernel
        assert share_read(readings, "left") > 0.85, kernel


@each_toolchain
def test_nests_are_read_truly(toolchain):
    for kernel in NESTS:
        found = readings_by_loop(toolchain, kernel)
        assert false_readings(joined(found)) == [], kernel
        # gcc -O3 gives the triangle's outer loop a second entry, and then it has no counter.
        readings = joined({loop: it for loop, it in found.items() if not loop.loop.irreducible})
        assert share_read(readings, "left") > 0.8, kernel
        # An inner loop's start is often overwritten.
        assert share_read(readings, "done") > 0.25, kernel


@each_toolchain
def test_a_limit_that_is_out_of_reach_gives_no_false_count(toolchain):
    run = SteppedRun(toolchain, "long_count", (3 << 48) + 5000, 1)
    for _ in range(100):
        run.step()
    # The end may still be inferred from the farthest sample.
    assert max(it.position.left or 0 for it in joined(run.readings())) < 100


@each_toolchain
def test_a_search_has_no_counted_exit_and_a_chase_no_counter(toolchain):
    search = SteppedRun(toolchain, "search", 13, 3)
    assert false_readings(joined(search.finish())) == []
    assert [it.exits for it in search.values.inductions.values()] == [[]]
    chase = joined(readings_by_loop(toolchain, "chase"))
    assert {it.position.is_known for it in chase} == {False}


def first_readings(toolchain, kernel, n, m):
    """Of a loop that would take hours: the iterations truly done, and those read as done and left.

    They are read without `Position`, which would infer an end from where the samples stop.
    """
    run = SteppedRun(toolchain, kernel, n, m)
    while max((it.trips for it in run.entries.values()), default=0) < 3:
        assert run.step()
    ((loop, readings),) = run.readings().items()
    induction = run.values.inductions[loop]
    (counted,) = induction.exits
    for reading in readings:
        read = reading.position.sighting.read
        distance, step = read(counted.distance), read(counted.step)
        left = None if None in (distance, step) else counted.iterations_left(distance, step)
        yield reading.done, read(induction.iteration), left


@each_toolchain
def test_counts_beyond_31_bits_are_read_truly(toolchain):
    for kernel, n, step in HUGE_COUNTS:
        readings = list(first_readings(toolchain, kernel, n, step))
        assert all(read in (None, done) for done, read, _ in readings), kernel
        (trips,) = {done + left for done, _, left in readings if left}
        # The compiler may unroll it, and unoptimised code passes the header once more to leave.
        assert n // step / trips in (1, 2, 4, 8) or trips == n // step + 1, kernel


@each_toolchain
def test_a_limit_at_the_top_of_its_range_does_not_seem_reached(toolchain):
    for kernel, n in [("unsigned_count", 2**32 - 8), ("size_count", 2**64 - 8)]:
        lefts = [left for *_, left in first_readings(toolchain, kernel, n, 1)]
        assert lefts
        assert all(left is None or left > 2**28 for left in lefts), kernel


@pytest.fixture
def values_of(tmp_path):
    def analysed(text, architecture="x86_64"):
        require_decoder(architecture)
        syntax = ".intel_syntax noprefix;" * (architecture == "x86_64")
        source = f"{syntax}.type f, %function; f: {text}; .size f, . - f\n".replace(";", "\n")
        output = tmp_path / "f.o"
        tool("llvm-mc", f"-triple={architecture}", "-filetype=obj", "-o", output, input=source)
        binary = binary_at(output)
        (function,) = binary.functions()
        return FunctionValues(binary, function)

    return analysed


def evaluated(form, symbols, registers):
    """From the registers at the function's entry."""

    def of_symbol(definition):
        if definition[0] == "entry":
            return registers[definition[1]]
        operands = [evaluated(it, symbols, registers) for it in operands_of(definition)]
        return compute(definition, operands)

    return form.constant + sum(n * of_symbol(symbols.definitions[it]) for it, n in form.terms)


@pytest.mark.parametrize(
    ("mnemonic", "combine"), [("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)]
)
def test_truth_bytes_combined_as_whole_registers_give_a_branch_its_test(
    values_of, mnemonic, combine
):
    values = values_of(
        f"cmp rdi, rsi; setl al; cmp rdx, 7; seta cl; {mnemonic} eax, ecx;"
        "test al, al; jne out; nop; out: ret"
    )
    (test,) = values.tests.values()
    assert test.bits == 8
    for rdi, rdx in itertools.product((4, 5), (7, 8)):
        registers = {"rdi": rdi, "rsi": 5, "rdx": rdx}
        sides = (evaluated(it, values.symbols, registers) for it in (test.left, test.right))
        assert holds(test.condition, test.bits, *sides) == combine(rdi < 5, rdx > 7)


def test_the_rubbish_above_combined_truth_bytes_is_not_tested(values_of):
    text = "cmp rdi, rsi; setl al; setne cl; and eax, ecx; test eax, eax; jne out; nop; out: ret"
    assert values_of(text).tests == {}


@pytest.mark.parametrize(
    ("architecture", "between", "is_kept"),
    [
        ("x86_64", "nop", True),
        ("x86_64", "mov [rsp+12], sil; mov [rsp+14], sil", True),
        ("x86_64", "mov [rsp+5], rsi; mov [rsp+14], rsi", True),
        ("x86_64", "mov [rsp+13], sil", False),
        ("x86_64", "mov [rsp+12], si", False),
        ("x86_64", "mov [rsp+6], rsi", False),
        ("x86_64", "movups [rsp], xmm0", False),
        ("x86_64", "lea rdi, [rsp+13]; call rsi", False),
        ("aarch64", "strb w1, [sp, #12]; strh w1, [sp, #14]", True),
        ("aarch64", "str w1, [sp, #12]", False),
        ("aarch64", "stp x1, x2, [sp]", False),
    ],
)
def test_a_byte_slot_lasts_until_a_store_overlaps_it(values_of, architecture, between, is_kept):
    text = {
        "x86_64": f"sub rsp, 24; mov [rsp+13], dil; {between}; cmp byte ptr [rsp+13], 0; jne out",
        "aarch64": f"sub sp, sp, #32; strb w0, [sp, #13]; {between}; ldrb w3, [sp, #13];"
        "cbnz w3, out",
    }[architecture]
    values = values_of(f"{text}; nop; out: ret", architecture)
    (test,) = values.tests.values()
    stored = {"x86_64": "rdi", "aarch64": "x0"}[architecture]
    assert (("entry", stored) in set(origins(test.left, values.symbols))) == is_kept


def origins(form, symbols):
    for definition in map(symbols.definitions.__getitem__, form.symbols):
        yield definition
        for operand in operands_of(definition):
            yield from origins(operand, symbols)


def test_a_byte_store_ends_the_wider_slot_that_it_lies_in(values_of):
    text = "push rdi; mov [rsp+7], sil; cmp qword ptr [rsp], 0; jne out; nop; out: ret"
    values = values_of(text)
    (test,) = values.tests.values()
    assert [it[0] for it in origins(test.left, values.symbols)] == ["result"]


@pytest.mark.parametrize(("tested", "is_invariant"), [("nop", True), ("ldr x2, [x3]", False)])
def test_an_outer_loop_counts_on_from_an_inner_one_that_ends_at_once(
    values_of, tested, is_invariant
):
    """A flag in memory may be set at any time."""
    values = values_of(
        f"mov x0, #0; outer: nop; inner: {tested}; cbnz x2, rest;"
        "add x0, x0, #1; cmp x0, x1; b.ne inner; ret;"
        "rest: add x0, x0, #1; cmp x0, x1; b.ne outer; ret",
        "aarch64",
    )
    _, outer, inner = values.regions.whole.walk()
    assert bool(values.inductions[outer].exits) == is_invariant
    assert values.inductions[inner].leaves_early != is_invariant
