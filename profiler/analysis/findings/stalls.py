"""Findings on a core that stalls: for loads that nothing foresees, and for wrong predictions."""

import re
from collections import Counter
from collections.abc import Iterator

from profile_codelet.profiler.analysis.bounds.rules import judge
from profile_codelet.profiler.analysis.bounds.wording import counted, figure, size
from profile_codelet.profiler.analysis.findings.hot_loop import (
    LEAST_SPEEDUP,
    RULE_OF_THUMB,
    HotLoop,
)
from profile_codelet.profiler.analysis.findings.program import (
    Advice,
    Language,
    MeasuredRow,
    Program,
)
from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from profile_codelet.profiler.isa.operation import FLAGS, FRAME_POINTER, STACK_POINTER
from profile_codelet.profiler.model.code import Instruction
from profile_codelet.profiler.model.cost import cycles_text
from profile_codelet.profiler.model.diagnosis import Finding

_HIDDEN_SHARE = 0.35
"""A rule of thumb for the part of a wait that prefetching hides."""
_UNBRANCHED_SHARE = 0.6
"""And for the part of the mispredictions' time that is gained, since both sides must then run."""
_MOST_BRANCHES = 4
"""With more, we can't tell which go wrong, and to run both sides of all may well cost more."""
_SEARCH_SPEEDUP = 1.3
_HASH_SPEEDUP = 2.0
_MOST_SEARCH_INSTRUCTIONS, _MOST_TREE_INSTRUCTIONS, _POINTER_BYTES = 40, 20, 8
_HALVING = re.compile(r"(sar|shr|asr|lsr)x?\b|.*\b[al]sr #1\b")
_PREFETCH = re.compile(r"prefetch|prfm")
_SLOW_BY_ITSELF = re.compile(r"div|sqrt|lock|xchg|rep|gather|\bld[ax]|\bcas|\bswp")
_LEAST_HEAT = 0.35
_BEYOND_THE_NEAR_CACHES = 2
_LEAST_FUNCTION_PCT, _STALLING_LOADS, _LEAST_FUNCTION_INSTRUCTIONS, _MOSTLY = 10.0, 3, 24, 0.55

_LEAST_TRIPS_TO_RUN_AHEAD = 64

_REORDER = "Order the work, as by sorting it, so that nearby elements are used together."
_PREFETCHES: dict[Language, str] = {"c": "__builtin_prefetch", "rust": "_mm_prefetch"}
_HUGE_PAGES = (
    " Huge pages shorten each miss: GLIBC_TUNABLES=glibc.malloc.hugetlb=1 gives them to malloc."
)
_ANY_ORDER = "Only work that may be done in any order can be sorted; sums will round differently."
# A search without branches is no sure gain: a core that guesses a branch loads ahead.
_SEARCH = (
    "Start from a small table that maps a key's leading part to a narrow range, or sort the keys "
    "so that each search finds the last one's lines in the cache."
)
_HASH = (
    "Look the keys up in an array that they index, if they are small integers, or in a hash table."
)
_UNORDERED = "Neither gives the keys in order, nor the nearest one."
_FLATTEN = (
    "Keep the items in an array, in the order of their visits, or follow several independent "
    "chains in the same loop so that their loads overlap."
)
_SELECT: Advice = {
    "c": "Compute both values and choose one (x = c ? a : b, or multiply by the condition); or "
    "sort or split the data so that the branch goes one way for long.",
    "fortran": "Compute both values and choose one with merge(); or sort or split the data so "
    "that the branch goes one way for long.",
    "rust": "Compute both values and choose one, or multiply by the condition; or sort or split "
    "the data so that the branch goes one way for long.",
    "numba": "Compute both values and choose one (x = a if c else b); or sort or split the data "
    "so that the branch goes one way for long.",
}
_MASK = (
    "The compiler made a branch of a ?: here. Multiply or mask by the condition in its place, or "
    "sort or split the data so that the branch goes one way for long."
)
_BOTH_SIDES = "Both sides then run: neither may read out of bounds, divide by zero or have effects."


def cache_misses(loop: HotLoop) -> Finding | None:
    measured, heats = loop.measured, loop.measured.scattered_heats
    if loop.bound not in ("cache", "memory_latency") or measured.chased_bytes or _prefetches(loop):
        return None
    near_bytes = _BEYOND_THE_NEAR_CACHES * _near_cache_bytes(loop)
    far = [it for it in measured.arrays if it.access.pattern == "indirect"]
    far = [it for it in far if (it.access.range_bytes or 0) > near_bytes]
    if not far or sum(heats or ()) < _LEAST_HEAT:
        return None
    waiting = sum(heats or ())
    if measured.cycles and (misses := measured.traffic.misses()):
        overlapped_cycles = max(measured.core_cycles, misses.least_ns * measured.clock_ghz)
        waiting = min(waiting, 2 * (1 - overlapped_cycles / measured.cycles))
    speedup = 1 / (1 - _HIDDEN_SHARE * waiting)
    if speedup < LEAST_SPEEDUP:
        return None
    access = loop.hottest_of(tuple(at for it in far for at in it.access.instructions))
    evidence = f"{loop.quoted(access)} reads through an index. {judge(measured).reason}"
    is_long = (loop.entry.trips or 0) >= _LEAST_TRIPS_TO_RUN_AHEAD
    when = "some 16 iterations ahead" if is_long else "in a pass before the loop"
    advice = _against_misses(loop.language, when) + _HUGE_PAGES * (loop.bound == "memory_latency")
    title = "Indirect loads miss the cache"
    return loop.finding("cache_misses", title, evidence, advice, speedup, RULE_OF_THUMB, _ANY_ORDER)


def _against_misses(language: Language, when: str) -> str:
    prefetch = _PREFETCHES.get(language)
    return f"{_REORDER} Or fetch them {when} with {prefetch}." if prefetch else _REORDER


def search(loop: HotLoop) -> Finding | None:
    if _descends_a_tree(loop):
        evidence = "Each step loads a node, compares its key, and only then knows the next node."
        title = "Search descends a tree"
        return loop.finding(
            "search", title, evidence, _HASH, _HASH_SPEEDUP, RULE_OF_THUMB, _UNORDERED
        )
    spread_bytes = _searched_bytes(loop)
    if spread_bytes <= _BEYOND_THE_NEAR_CACHES * _near_cache_bytes(loop) or _prefetches(loop):
        return None
    guesses = ", and its branch goes either way" * (loop.measured.body.data_branches > 0)
    evidence = (
        f"Each step halves a range of {size(spread_bytes)}. Its load waits for the step before and "
        f"often misses the cache{guesses}."
    )
    title = "Search waits for dependent loads"
    return loop.finding("search", title, evidence, _SEARCH, _SEARCH_SPEEDUP, RULE_OF_THUMB)


def _descends_a_tree(loop: HotLoop) -> bool:
    """A chase of a few instructions in which a comparison picks one of two links."""
    chain, listing, mix = loop.cost.chain, loop.body.instructions, loop.cost.mix
    if chain is None or chain.kind != "chase" or len(listing) > _MOST_TREE_INSTRUCTIONS:
        return False
    if (
        loop.entry.trips
        or mix.calls
        or mix.store_bytes
        or any(_HALVING.match(it.text) for it in listing)
    ):
        return False
    assert loop.function.architecture
    isa = instruction_set(loop.function.architecture)
    operations = [isa.operation(Code(it.address, it.code)) for it in listing]
    bases = Counter(
        it.access.registers
        for it in operations
        if it.access and it.loads and it.kind == "move" and it.access.size_bytes == _POINTER_BYTES
    )
    chooses = any(FLAGS in it.reads and it.address in chain.addresses for it in operations)
    has_two_links = max(bases.values(), default=0) > 1
    return chooses or (has_two_links and mix.branches > 1)


def _searched_bytes(loop: HotLoop) -> int:
    """0 unless it is a bisection."""
    texts = [it.text for it in loop.body.instructions]
    if len(texts) > _MOST_SEARCH_INSTRUCTIONS or not any(map(_HALVING.match, texts)):
        return 0
    if loop.entry.trips or loop.cost.mix.calls or loop.cost.mix.store_bytes:
        return 0
    arrays = loop.measured.body.arrays
    return max((it.range_bytes or 0 for it in arrays if it.pattern == "chase"), default=0)


def pointer_chase(loop: HotLoop) -> Finding | None:
    cost, chain = loop.cost, loop.cost.chain
    chased = [stream for stream in cost.streams if stream.pattern == "chase"]
    if chain is None or not chased or cost.mix.calls or chain.cycles < 2 * cost.throughput_cycles:
        return None
    if any(_HALVING.match(it.text) for it in loop.body.instructions) or _descends_a_tree(loop):
        return None
    if loop.bound == "branches":
        return None
    # The stream also holds the loads of the item's other fields.
    link = next(address for address in chased[0].addresses if address in chain.addresses)
    evidence = (
        f"{loop.quoted(link)} loads what the next iteration's address is made from, so no loads "
        f"overlap: an estimated {cycles_text(chain.cycles)} cycles each even in L1."
    )
    speedup = cost.cycles / cost.throughput_cycles
    return loop.finding("pointer_chase", "Pointer chase", evidence, _FLATTEN, speedup)


def branches(loop: HotLoop) -> Finding | None:
    measured = loop.measured
    if loop.bound != "branches" or not measured.cycles or _searched_bytes(loop):
        return None
    if measured.body.data_branches > _MOST_BRANCHES:
        return None
    lost_cycles = measured.cycles - measured.core_cycles
    evidence = (
        f"An iteration takes {counted(measured.cycles, 'cycle')}, and its instructions need an "
        f"estimated {figure(measured.core_cycles)}. Its data can't explain the rest, and it has "
        f"{counted(measured.body.data_branches, 'branch', 'branches')} that data sends either way."
    )
    speedup = measured.cycles / (measured.cycles - _UNBRANCHED_SHARE * lost_cycles)
    caveat = "Mispredictions are inferred from the time, and not counted."
    source, advice = loop.entry.row.source, loop.worded(_SELECT)
    text = loop.program.source_text(source.file, source.line, source.last) if source else ""
    if "?" in text and not re.search(r"\bif\b", text):
        advice = _MASK
    title = "Unpredictable branches"
    return loop.finding("branches", title, evidence, advice, speedup, caveat, _BOTH_SIDES)


def stalling_functions(program: Program) -> Iterator[Finding]:
    """A function without loops is a part of its caller's, and may miss the cache for it."""
    for entry in program.rows("function"):
        index, whole_pct = entry.place[0], entry.figures.inclusive_pct
        if whole_pct < _LEAST_FUNCTION_PCT or not program.can_be_changed(index):
            continue
        in_loops_pct = sum(it.figures.inclusive_pct for it in program.inner(entry))
        loads, waiting = _stalling_loads(program, entry)
        if waiting < _MOSTLY or in_loops_pct > (1 - _MOSTLY) * whole_pct:
            continue
        line = f" at line {loads[0].line}" if loads[0].line else ""
        yield Finding(
            "cache_misses",
            index,
            None,
            "Loads miss the cache",
            f"{waiting:.0%} of its time falls on {counted(len(loads), 'load')}, most of all on "
            f'"{" ".join(loads[0].text.split())}"{line}.',
            _against_misses(program.language(index), "in a pass before the calls") + _HUGE_PAGES,
            program.share_pct(entry) * waiting * _HIDDEN_SHARE,
            f"{RULE_OF_THUMB} The misses are inferred from where the samples gather.",
            _ANY_ORDER,
        )


def _stalling_loads(program: Program, entry: MeasuredRow) -> tuple[list[Instruction], float]:
    """Those among a function's hottest instructions, and their share of its time."""
    index = entry.place[0]
    sampled, heat = program.code.functions[index], program.loop_costs.heat_in(index)
    listing = sorted(sampled.listing, key=lambda it: -heat.get(it.address, 0.0))
    if not (heat and sampled.architecture) or len(listing) < _LEAST_FUNCTION_INSTRUCTIONS:
        return [], 0.0
    if any(_PREFETCH.match(it.text) for it in listing):
        return [], 0.0
    isa = instruction_set(sampled.architecture)
    loads = [
        it
        for it in listing[:_STALLING_LOADS]
        if (access := isa.operation(Code(it.address, it.code)).access)
        if access.loads and access.registers - {STACK_POINTER, FRAME_POINTER}
        if not _SLOW_BY_ITSELF.search(it.text)
    ]
    return loads, sum(heat.get(it.address, 0.0) for it in loads) / (sum(heat.values()) or 1.0)


def _near_cache_bytes(loop: HotLoop) -> float:
    """The second level's, or a usual one."""
    levels = loop.measured.levels
    return levels[1].size_bytes if len(levels) > 2 else 1 << 20


def _prefetches(loop: HotLoop) -> bool:
    return any(_PREFETCH.match(it.text) for it in loop.function.listing)
