"""Run any program, or attach to a running one, and print its loop tree.

The program keeps its standard input, output and error. The tree goes to standard error, and the
exit status is the program's. Under mpirun or srun, put {rank} in the name of each output.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from profile_codelet.drivers.arguments import (
    add_python_options,
    add_sampling_options,
    add_search_options,
    non_negative_float,
    positive_float,
    positive_int,
    sampling_settings,
    search_paths,
)
from profile_codelet.drivers.output import add_view_options, view_of
from profile_codelet.profiler.model.errors import UserError

EXAMPLE = """
profile-codelet record -- ./solver input.dat
profile-codelet record --calls --delay 5 --seconds 10 -o steady.profile -- python train.py
profile-codelet record --steady -- python analysis.py
profile-codelet record --pid 4711 --seconds 10
mpirun -n 4 profile-codelet record -o 'r{rank}.profile' -- ./solver
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="the program and arguments"
    )
    parser.add_argument(
        "--pid", type=positive_int, help="attach to this process, and leave it running"
    )
    parser.add_argument(
        "--delay",
        type=non_negative_float,
        default=0.0,
        metavar="S",
        help="leave out the first S seconds",
    )
    parser.add_argument(
        "--seconds",
        type=positive_float,
        metavar="S",
        help="sample for S seconds only; the program runs on",
    )
    parser.add_argument(
        "--remarks",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="a build log, an optimisation record or a folder of records, for the compiler's "
        "reasons not to vectorise; repeatable",
    )
    add_sampling_options(parser)
    add_python_options(parser)
    add_search_options(parser)
    add_view_options(parser)


def run(args: argparse.Namespace) -> int:
    from profile_codelet.drivers.record.destination import choose_destination
    from profile_codelet.drivers.record.recorder import RecordRequest, record
    from profile_codelet.profiler.remarks.given import check_given

    command = tuple(args.command[1:] if args.command[:1] == ["--"] else args.command)
    if not command and args.pid is None:
        raise UserError("there is nothing to record; name a command after --, or use --pid")
    if command and args.pid is not None:
        raise UserError("--pid and a command exclude each other; give one of them")
    if args.pid is not None and args.repeat > 1 and args.seconds is None:
        raise UserError("--repeat with --pid samples several windows; give their length, --seconds")
    settings = replace(sampling_settings(args), delay_s=args.delay, seconds=args.seconds)
    settings = replace(settings, python=not args.no_python, own_packages=tuple(args.own))
    settings = replace(settings, search=search_paths(args))
    destination = choose_destination(args.output, view_of(args), os.environ)
    with_source, remarks = not args.no_source, check_given(args.remarks)
    return record(
        RecordRequest(
            command, args.pid, settings, destination, args.repeat, with_source, remarks, args.steady
        )
    )
