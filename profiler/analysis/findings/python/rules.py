"""Runs the rules on Python lines. A line gets one finding: that of the first rule to find one."""

from collections.abc import Callable, Iterator

from profile_codelet.profiler.analysis.findings.program import Program
from profile_codelet.profiler.analysis.findings.python import arrays, loops
from profile_codelet.profiler.analysis.findings.python.evidence import Lines, Usage
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.model.python import LineKey

LINE_RULES: tuple[Callable[[Usage], Finding | None], ...] = (
    arrays.growing_array,
    arrays.object_dtype,
    arrays.conversion,
    arrays.temporaries,
)
LOOP_RULES: tuple[Callable[[Lines], Iterator[Finding]], ...] = (
    loops.applied_functions,
    loops.written_loops,
)


def python_findings(program: Program) -> Iterator[Finding]:
    if (stacks := program.run.trace.recording.python) is None:
        return
    lines = Lines(program, stacks)
    found = [it for line in lines.hot for rule in LINE_RULES if (it := rule(line))]
    found += (it for loop_rule in LOOP_RULES for it in loop_rule(lines))
    taken: set[LineKey] = set()
    for finding in found:
        if taken.isdisjoint(keys := {it.key for it in finding.lines}):
            taken |= keys
            yield finding
