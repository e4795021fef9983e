"""Show a loop's verdict and findings, then its source lines and instructions with their samples.

A loop also gets the compiler's remarks, its measured work, its arrays' strides and its bound; an
innermost one, its instruction mix and estimated cycles. Only the saved profile is read.
Without --loop or --function, the hottest loops are shown.
"""

import argparse
from pathlib import Path

from profile_codelet.drivers.output import (
    add_output_option,
    check_document_outputs,
    deliver_document,
)

EXAMPLE = "profile-codelet annotate\nprofile-codelet annotate run.profile --loop 4 --module solver"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="a saved profile (default: the last run)"
    )
    parser.add_argument("--loop", type=int, metavar="ID", help="the number in a row's `Loop ID`")
    parser.add_argument(
        "--module",
        metavar="NAME",
        help="only modules with this name or part of one: ids are per module",
    )
    parser.add_argument(
        "--function",
        metavar="NAME",
        help="the whole of each function with this name or part of one",
    )
    add_output_option(parser)


def run(args: argparse.Namespace) -> int:
    from profile_codelet.drivers.profiles import open_profile
    from profile_codelet.profiler.analysis.selection import select_rows, with_analyses
    from profile_codelet.reports.documents.annotate import annotation_document

    check_document_outputs(args.output)
    profile = open_profile(args.file)
    rows = select_rows(profile, args.loop, args.function, args.module)
    document = annotation_document(profile, with_analyses(profile, rows), rows)
    deliver_document(document, args.output)
    return 0
