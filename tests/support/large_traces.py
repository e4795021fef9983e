"""Made-up traces of any size, each growing in one way."""

import random
from dataclasses import replace

from profile_codelet.profiler.model.code import Instruction
from profile_codelet.profiler.model.recording import OUTERMOST, SampleGroup
from tests.support.traces import TraceBuilder, loop, many_rows_trace

SLICES = 50


def with_listings(trace):
    """Gives every loop one instruction, and puts its samples there."""

    def with_range(it):
        children = tuple(map(with_range, it.children))
        return replace(it, ranges=((it.header, it.header + 1),), children=children)

    functions, headers = [], {}
    for sampled in trace.code.functions:
        function = replace(sampled.function, loops=tuple(map(with_range, sampled.function.loops)))
        own = {it.id: it.header for it in function.all_loops()}
        listing = tuple(Instruction(at, b"\x90", "nop", None, None) for at in sorted(own.values()))
        functions.append(replace(sampled, function=function, listing=listing))
        headers |= own
    places = tuple(it._replace(address=headers[it.loop]) for it in trace.code.places)
    return replace(trace, code=replace(trace.code, functions=tuple(functions), places=places))


def functions(count):
    return with_listings(many_rows_trace(4 * count))


def one_function(loops, edited=False, with_lines=True, inlined=False):
    """Loop i has i + 1 samples. An `edited` build has three more at the top, and other ids."""
    added = 3 if edited and with_lines else 0
    first_id = 7 * edited
    home = "kernel" if inlined and edited else None
    nest = [
        loop(first_id + i, with_lines and 2 + 2 * i, 3 + 2 * i, inlined_from=home)
        for i in range(added + loops)
    ]
    name = "main" if home else "kernel"
    builder = TraceBuilder(wall_s=SLICES, slices=SLICES).function(name, *nest)
    texts = ["while (node->next)\n  node = node->next;" for _ in range(added)] + [
        f"for (int i = 0; i < n; i++)\n  out{i}[i] += scale * in{i}[i];" for i in range(loops)
    ]
    if with_lines:
        builder.source("\n".join(["void kernel() {", *texts]))
    for i, it in enumerate(nest[added:]):
        builder.spend((i + 1) / 1000, (name, it.id), at=i % SLICES)
    return with_listings(builder.build())


def workers(count, processes=False):
    """One pool, in which each worker runs a function of its own."""
    builder = TraceBuilder(wall_s=SLICES, slices=SLICES)
    for index in range(count):
        name, tid = f"task_{index}", 101 + index
        builder.thread(tid, pid=tid if processes else 100).function(name, loop(index, 5))
        builder.spend(0.05, (name, index), thread=index, at=index % 5)
    return builder.build()


def rank(number):
    """Ranks share one function, and each has another of its own, as a JIT compiler makes."""
    own = f"jitted_{number}"
    builder = TraceBuilder(wall_s=SLICES, slices=SLICES).thread(100, rank=number)
    builder.function("solve", loop(0, 5)).function(own, loop(1, 9), module=f"{own}.so")
    for index in range(SLICES):
        builder.spend(0.5, ("solve", 0), at=index).spend(0.01, (own, 1), at=index)
    return builder.build()


def stacks(count, depth=20, function_count=200):
    rng = random.Random(1)
    builder = TraceBuilder()
    for index in range(function_count):
        builder.function(f"f{index}", loop(index, 5))
    places = [(f"f{index}", index) for index in range(function_count)]
    trunks = [rng.choices(places, k=depth - 2) for _ in range(count // 20)]
    for _ in range(count):
        builder.spend(0.001, *rng.choice(trunks), *rng.choices(places, k=2))
    return builder.build()


def recursion(depth):
    """With samples at every level."""
    builder = TraceBuilder().function("descend", loop(0, 5))
    for level in range(depth):
        builder.frames[("descend", 0), level - 1 if level else OUTERMOST] = level
        builder.samples.append(SampleGroup(0, 0, level, 1, 0.001, 0.001))
    return builder.build()
