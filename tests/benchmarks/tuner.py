"""How far the tuner can be trusted: false claims, gains found, and Optuna against chance.

Run as `python -m tests.benchmarks.tuner [SEARCHES]`.
"""

import random
import statistics
import sys
import tempfile
from pathlib import Path

from profile_codelet.profiler.model.tuning import Objective, Point, uid_of
from profile_codelet.profiler.tuning.guide import Guide
from profile_codelet.profiler.tuning.journal import SearchJournal
from profile_codelet.profiler.tuning.program import TunableProgram
from profile_codelet.profiler.tuning.search import Search, SearchOptions
from profile_codelet.profiler.tuning.space import Space
from profile_codelet.profiler.tuning.template import Template
from tests.support.programs import build

TRIALS = 64


def claims_a_gain(words, values):
    space = Space({"X": values}, {"X": values[0]})
    tunable = TunableProgram(space, Template(words), [], {}, build_limit_s=1)
    with tempfile.TemporaryDirectory() as folder, SearchJournal(Path(folder, "j"), {}) as journal:
        search = Search(tunable, SearchOptions(), journal)
        search.run()
        return search.result().best != space.default


def bowl(choices):
    return sum((value - 20) ** 2 for value in choices.values())


def best_of_optuna_and_chance(seed):
    space = Space(dict.fromkeys("abcd", range(32)), dict.fromkeys("abcd", 0))
    guide, costs = Guide(space, [Objective("cost")], seed), []
    for _ in range(TRIALS):
        choices = guide.propose()
        costs.append(bowl(choices))
        guide.learn([Point(choices, {"cost": costs[-1]}, uid=uid_of(choices))])
    draw = random.Random(seed).choice
    drawn = ({name: draw(values) for name, values in space.values.items()} for _ in range(TRIALS))
    return min(costs), min(map(bowl, drawn))


def main(searches):
    program = str(build("tune/touch_memory.c", "-O2"))
    cases = {
        "five points that do the same work": ([program, "{X}", "1"], "abcde"),
        "a point with a quarter less memory to touch": ([program, "{X}"], (8, 6)),
    }
    for label, (words, values) in cases.items():
        claims = sum(claims_a_gain(words, tuple(values)) for _ in range(searches))
        print(f"{label}: a gain claimed in {claims} of {searches} searches")
    optuna, chance = zip(*map(best_of_optuna_and_chance, range(10)), strict=True)
    print(
        f"squared distance from the optimum of 32^4 points after {TRIALS} trials, median of 10: "
        f"Optuna {statistics.median(optuna)}, random {statistics.median(chance)}"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
