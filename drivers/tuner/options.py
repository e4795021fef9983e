"""The options of `tune`. Nothing heavy is imported here, so that --help stays fast."""

import argparse
from pathlib import Path

from profile_codelet.drivers.arguments import (
    add_request_options,
    non_negative_int,
    positive_float,
    positive_int,
)
from profile_codelet.profiler.analysis.tuning import FEWEST_ROUNDS, MOST_ROUNDS
from profile_codelet.profiler.model.tuning import Objective


def add_tune_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        nargs="*",
        metavar="CODELET | -- COMMAND",
        help="a codelet, file.py:name, or a command with {NAME} where values go",
    )
    parser.add_argument("--all", action="store_true", help="list every point, not just the best")
    _add_space_options(parser.add_argument_group("design space"))
    _add_search_options(parser.add_argument_group("search"))
    _add_program_options(parser.add_argument_group("program"))
    add_request_options(parser)
    parser.add_argument("--threads", type=positive_int, metavar="T", help="a codelet's threads")
    _add_journal_options(parser.add_argument_group("journal"))
    group = parser.add_argument_group("earlier measurements")
    group.add_argument(
        "--from",
        dest="source",
        type=Path,
        metavar="FILE",
        help="run nothing: show an export, a Collective Knowledge point file or a CSV",
    )
    _add_list(group, "--choice", "COLUMN", "a column of choices; other numbers are measurements")


def _add_list(group: argparse._ArgumentGroup, flag: str, metavar: str, meaning: str) -> None:
    group.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)


def _add_space_options(group: argparse._ArgumentGroup) -> None:
    _add_list(group, "--param", "NAME=A,B,C", "values to try; also 1..8, 8..64:8 and 8..256:x2")
    _add_list(group, "--default", "NAME=VALUE", "the value to compare with, in place of the first")
    for flag, kind in (("--minimize", Objective), ("--maximize", _maximized)):
        group.add_argument(
            flag,
            dest="objectives",
            action="append",
            default=[],
            type=kind,
            metavar="METRIC",
            help="an objective of the front, repeatable; the first one picks the winner",
        )


def _add_search_options(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--trials", type=positive_int, metavar="N", help="most points to try (default: 64)")
    add(
        "--budget",
        "--seconds",
        type=positive_float,
        metavar="S",
        help="start no new point after this many seconds",
    )
    add("--repeat", type=positive_int, metavar="N", help="runs of each point (default: 3)")
    add("--confirm", type=_rounds, metavar="N", help="rounds of winner and default (default: 12)")
    add(
        "--timeout",
        type=positive_float,
        metavar="S",
        help="limit for a run (default: 20 times the first good run; see docs/tune.md)",
    )
    add("--seed", type=_seed, metavar="N", help="Optuna's seed (default: 0)")


def _add_program_options(group: argparse._ArgumentGroup) -> None:
    _add_list(group, "--build", "COMMAND", "run before each point, without a shell; repeatable")
    meaning = "a number to take from the output, or with --from a measurement's column; repeatable"
    _add_list(group, "--metric", "NAME[=REGEX]", meaning)
    group.add_argument(
        "--build-timeout", type=positive_float, metavar="S", help="limit for a build (default: 300)"
    )


def _add_journal_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--journal", type=Path, metavar="FILE", help="where to keep it (default: the cache folder)"
    )
    starts = group.add_mutually_exclusive_group()
    starts.add_argument("--resume", action="store_true", help="go on, even from a finished search")
    starts.add_argument("--fresh", action="store_true", help="ignore earlier measurements")


def _maximized(metric: str) -> Objective:
    return Objective(metric, maximize=True)


def _rounds(text: str) -> int:
    if not FEWEST_ROUNDS <= (rounds := positive_int(text)) <= MOST_ROUNDS:
        raise argparse.ArgumentTypeError(f"the test needs {FEWEST_ROUNDS} to {MOST_ROUNDS} rounds")
    return rounds


def _seed(text: str) -> int:
    if (seed := non_negative_int(text)) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not below 2147483648")
    return seed
