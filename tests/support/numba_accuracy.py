"""Records self_timed.py, and sets the profile beside the script's own timing."""

import json
import sys
from typing import NamedTuple

from tests.support.cli import record_json
from tests.support.numba_programs import (
    NUMBA_FIXTURES,
    cpu_seconds,
    environment,
    function_row,
    tagged_loops,
)

SCRIPT = NUMBA_FIXTURES / "self_timed.py"


class Loop(NamedTuple):
    """The errors are in points: of all CPU time, and of the time in the timed loops."""

    tag: str
    threads: int
    error_of_run_pct: float
    error_of_loops_pct: float


class SelfTimed(NamedTuple):
    """`compiling_ratio` is the row [JIT compile] over the user time of the first calls."""

    loops: list[Loop]
    compiling_ratio: float


def record_self_timed(folder, layer, cpu_s):
    env = environment(NUMBA_THREADING_LAYER=layer)
    export = record_json(folder, sys.executable, SCRIPT, cpu_s, env=env, unprivileged=True)
    truth_s = json.loads(export["process"].stdout)
    compiling_s = truth_s.pop("compiling")
    rows = {tag: tagged_loops(export, SCRIPT, tag) for tag in truth_s}
    found_s = {tag: cpu_seconds(export, rows[tag]) for tag in truth_s}
    loops = [
        Loop(
            tag,
            max(row["runs"][0]["threads"] for row in rows[tag]),
            100 * (found_s[tag] - truth_s[tag]) / export["runs"][0]["cpu_s"],
            100 * (found_s[tag] / sum(found_s.values()) - truth_s[tag] / sum(truth_s.values())),
        )
        for tag in truth_s
    ]
    compiler_s = cpu_seconds(export, [function_row(export, "[JIT compile]")])
    return SelfTimed(loops, compiler_s / compiling_s)
