"""The oracle for loops' work, and the scores made from it, on code whose counts are known."""

import platform
from dataclasses import replace

import pytest

from profile_codelet.profiler.analysis.codemap.mapping import map_code
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.profile import CodeletRun, Subject, Trace
from profile_codelet.profiler.model.work import Work
from tests.benchmarks.work_scores import LoopScore, codelet_errors, score_profile, shares_pct
from tests.support.binaries import binary_at, capture_of, function_named, innermost_place
from tests.support.callgrind import ExactWork, Instruction, count_exactly, run_callgrind
from tests.support.programs import run_compiler

PROGRAM = """
.intel_syntax noprefix
.macro function name
    .globl \\name; .type \\name, @function; \\name: .cfi_startproc
.endm
.macro end name
    .cfi_endproc; .size \\name, . - \\name
.endm

function triangle           # Rows of 1 to 10 elements, and a callee in each row.
    mov r8d, 1
1:  mov ecx, r8d
2:  addpd xmm0, [rip + data]
    dec ecx
    jnz 2b
    mulsd xmm0, xmm0
    call square
    inc r8d
    cmp r8d, 10
    jbe 1b
    ret
end triangle

function square
    mulps xmm1, xmm1
    ret
end square

function falls_to_header    # The back edge is no jump. The header runs 8 times.
    mov ecx, 8
    jmp 2f
1:  add qword ptr [rip + data], 1
2:  dec ecx
    jnz 1b
    ret
end falls_to_header

function library_call       # The header is a call through the PLT, and a `rep` follows.
    push rbx
    mov ebx, 5
1:  call getpid@PLT
    lea rdi, [rip + data]
    mov ecx, 16
    rep stosb
    dec ebx
    jnz 1b
    pop rbx
    ret
end library_call

function split              # Every second of 6 iterations goes through the cold part.
    mov ecx, 6
1:  test ecx, 1
    jnz split.cold
3:  dec ecx
    jnz 1b
    ret
end split

function split.cold
    divss xmm0, [rip + data]
    jmp 3b
end split.cold

function two_ways_in        # Irreducible: edi chooses the way.
    mov ecx, 4
    test edi, edi
    jnz 2f
1:  addsd xmm0, xmm0
2:  dec ecx
    jnz 1b
    ret
end two_ways_in

function main
    push rbx
    mov ebx, 3
1:  call triangle
    call falls_to_header
    call library_call
    call split
    lea edi, [rbx - 1]
    call two_ways_in
    dec ebx
    jnz 1b
    pop rbx
    xor eax, eax
    ret
end main

.data
.balign 16
data: .zero 16
.section .note.GNU-stack, "", @progbits
"""
CALLS = 3


@pytest.fixture(scope="module", params=["-pie", "-no-pie"])
def counts(request, tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("the program is x86-64 assembly")
    folder = tmp_path_factory.mktemp("callgrind")
    (folder / "known.s").write_text(PROGRAM)
    run_compiler("gcc", folder / "known.s", request.param, output=folder / "known")
    return count_exactly(folder, folder / "known")


def work_of_loops(counts, symbol):
    return [counts.of_loop(loop) for loop in function_named(counts.binary, symbol).all_loops()]


def test_a_nest_includes_inner_loops_and_leaves_out_callees(counts):
    outer, inner = work_of_loops(counts, "triangle")
    rows, elements = CALLS * 10, CALLS * 55
    assert inner == ExactWork(2 * elements, 16 * elements, elements, rows)
    assert outer == ExactWork(2 * elements + rows, 16 * elements, rows, CALLS)
    assert (outer.trips, inner.trips) == (10, 5.5)
    assert counts.of_function(function_named(counts.binary, "square")) == ExactWork(4 * rows, 0)


@pytest.mark.parametrize(
    ("symbol", "trips", "flops", "moved"),
    [("falls_to_header", 8, 0, 7 * 16), ("library_call", 5, 0, 0), ("split", 6, 3, 3 * 4)],
)
def test_unusual_edges(counts, symbol, trips, flops, moved):
    expected = ExactWork(CALLS * flops, CALLS * moved, CALLS * trips, CALLS)
    assert work_of_loops(counts, symbol) == [expected]


def test_an_irreducible_loop_is_entered_by_either_way(counts):
    (loop,) = work_of_loops(counts, "two_ways_in")
    assert (loop.entries, loop.flops) == (CALLS, 3 + 3 + 4)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the oracle reads x86-64 only")
def test_a_run_that_a_signal_ends_leaves_no_counts(tmp_path):
    with pytest.raises(RuntimeError, match="callgrind failed"):
        run_callgrind(["sh", "-c", "kill $$"], tmp_path / "counts")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "flops", "moved"),
    [
        ("vfmadd231pd ymm0,ymm1,YMMWORD PTR [rax+rcx*8]", 8, 32),
        ("vfnmsub132ss xmm0,xmm1,DWORD PTR [rsp+0x8]", 2, 4),
        ("vfmaddsub213ps xmm0,xmm1,xmm2", 8, 0),
        ("vhaddps ymm0,ymm1,ymm2", 8, 0),
        ("sqrtsd xmm0,QWORD PTR [rip+0x10]        # 2010 <add>", 1, 8),
        ("fmul   TBYTE PTR [rsp]", 1, 10),
        ("vmaxpd ymm0,ymm1,ymm2", 0, 0),
        ("vpaddd ymm0,ymm1,ymm2", 0, 0),
        ("vbroadcastsd ymm0,QWORD PTR [rax]", 0, 8),
        ("vgatherdpd ymm0,QWORD PTR [rax+xmm1*8],ymm2", 0, 32),
        ("vgatherqps xmm0,DWORD PTR [rax+xmm1*4],xmm2", 0, 8),
        ("vpgatherdq xmm0,QWORD PTR [rax+xmm1*8],xmm2", 0, 16),
        ("lock add DWORD PTR [rax],0x1", 0, 8),
        ("add    eax,DWORD PTR [rax]", 0, 4),
        ("cmp    DWORD PTR [rax],0x1", 0, 4),
        ("movsd  QWORD PTR [rax],xmm0", 0, 8),
        ("lea    rax,[rax+0x8]", 0, 0),
        ("data16 cs nop WORD PTR [rax+rax*1+0x0]", 0, 0),
        ("prefetcht0 BYTE PTR [rax]", 0, 0),
        ("push   QWORD PTR [rax]", 0, 0),
    ],
)
def test_an_instructions_work(text, flops, moved):
    instruction = Instruction.parse(text)
    assert (instruction.flops, instruction.bytes) == (flops, moved)


@pytest.mark.parametrize(
    ("estimate", "figure", "verdict"),
    [
        (Work(trips=104), "trips", "right"),
        (Work(trips=106), "trips", "wrong"),
        (Work(), "trips", "unknown"),
        (Work(flops=0), "flops", "right"),
        (Work(flops=1), "flops", "wrong"),
        (Work(bytes=4000, uncounted_pct=50), "bytes", "unknown"),
        (Work(bytes=4000, uncounted_pct=1), "bytes", "wrong"),
        (Work(bytes=9000, uncounted_pct=50), "bytes", "wrong"),
    ],
)
def test_verdicts(estimate, figure, verdict):
    truth = ExactWork(flops=0, bytes=8000, iterations=1000, entries=10)
    assert LoopScore(None, 1.0, truth, estimate).verdict(figure) == verdict


def profile_of(binary, symbols, build_id=None, codelet=None):
    """One second in the innermost loop of each function named."""
    capture = capture_of(*(innermost_place(binary, symbol) for symbol in symbols))
    module = replace(
        capture.recording.modules[0], build_id=build_id or binary_at(binary).elf.build_id
    )
    recording = replace(capture.recording, modules=(module,))
    return single_profile(Trace(Subject("known", "", "", codelet), recording, map_code(capture)))


def with_work(profile, work_by_function):
    rows = (
        replace(row, runs=(replace(row.runs[0], work=work_by_function[row.function]),))
        for row in profile.rows
    )
    return replace(profile, rows=tuple(rows))


def test_a_profile_of_another_build_is_refused(counts):
    with pytest.raises(ValueError, match="not of this build"):
        score_profile(profile_of(counts.binary, ["split"], build_id="00"), counts)


def test_a_profile_is_scored_by_its_hot_loops_own_time(counts):
    profile = profile_of(counts.binary, ["triangle"] * 3 + ["split"])
    estimates = {
        "triangle": Work(trips=5.5, iterations=170, error_pct=5),
        "split": Work(trips=7, iterations=19, error_pct=5),
    }
    scores = score_profile(with_work(profile, estimates), counts)
    assert shares_pct(scores, "trips") == {"right": 75, "unknown": 0, "wrong": 25}
    assert shares_pct(scores, "flops") == {"right": 0, "unknown": 100, "wrong": 0}
    assert [score.is_outside_interval for score in scores] == [False, True]


def test_a_codelet_is_held_against_the_flops_that_it_executes(counts):
    codelet = CodeletRun("known", {}, 1, (1,), (10,), 0.4, (0.4, 0.4), 9e9, executed_flops=2e9)
    profile = profile_of(counts.binary, ["triangle"] * 3 + ["split"], codelet=codelet)
    estimates = {"triangle": Work(flops=18e9, gflops=7), "split": None}
    assert codelet_errors(with_work(profile, estimates)) == pytest.approx((-0.1, 0.05, 75))
