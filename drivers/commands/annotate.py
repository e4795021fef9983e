"""Show a loop's verdict and findings, then its source lines and instructions with their samples.

A loop also gets the compiler's remarks, its measured work, its arrays' strides and its bound; an
innermost one, its instruction mix and estimated cycles. Only the saved profile is read.
Without --loop or --function, the hottest loops are shown, after a Python program's hot lines.
"""

import argparse
from pathlib import Path

from profile_codelet.drivers.arguments import add_search_options, search_paths
from profile_codelet.drivers.output import (
    add_output_option,
    check_document_outputs,
    deliver_document,
)
from profile_codelet.profiler.model.errors import UserError

EXAMPLE = """
profile-codelet annotate
profile-codelet annotate run.profile --loop 4 --module solver
profile-codelet annotate analysis.py
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="a saved profile (default: the last run), or a .py file of the last run",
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
    parser.add_argument(
        "--source", metavar="NAME", help="a Python file or a cell, whole, with its lines' shares"
    )
    add_search_options(parser)
    add_output_option(parser)


def run(args: argparse.Namespace) -> int:
    from profile_codelet.drivers.profiles import open_profile
    from profile_codelet.profiler.analysis.selection import (
        select_python_files,
        select_rows,
        with_analyses,
    )
    from profile_codelet.reports.documents.annotate import annotation_document

    check_document_outputs(args.output)
    path, source = args.file, args.source
    if source is None and path and path.suffix == ".py":
        path, source = None, str(path)
    profile = open_profile(path, search_paths(args))
    names_rows = (args.loop, args.function, args.module) != (None, None, None)
    if source is not None and names_rows:
        raise UserError("a Python file and --loop, --function or --module exclude each other")
    files = [] if names_rows else select_python_files(profile, source)
    rows = [] if source else select_rows(profile, args.loop, args.function, args.module)
    document = annotation_document(profile, with_analyses(profile, rows), rows, files)
    deliver_document(document, args.output)
    return 0
