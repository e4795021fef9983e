"""Print the loop nests of an executable, a library or an object file. Nothing is run.

The ids are those that a profile of the same binary shows.
"""

import argparse
import os
import shutil
import sys

from profile_codelet.drivers import arguments, output
from profile_codelet.drivers.formats import PROFILE_FORMATS
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import View

EXAMPLE = """
profile-codelet loops ./solver
profile-codelet loops libkernels.so --function 'gemm*' -o loops.json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="BINARY", help="a path, or a command on PATH")
    parser.add_argument(
        "--function",
        metavar="NAME",
        help="only this function: its name with or without namespace, its symbol, or a pattern",
    )
    arguments.add_search_options(parser)
    output.add_output_option(parser, PROFILE_FORMATS)


def run(args: argparse.Namespace) -> int:
    from profile_codelet.profiler.analysis.rows import static_profile
    from profile_codelet.profiler.binary.binary import open_binary
    from profile_codelet.profiler.binary.selection import select_functions
    from profile_codelet.profiler.model.recording import ModuleImage

    output.check_profile_outputs(args.output)
    path = args.binary if os.path.lexists(args.binary) else shutil.which(args.binary) or args.binary
    # A profile names a library after the file itself, not after a link to it.
    module = os.path.basename(os.path.realpath(path))
    binary = open_binary(ModuleImage(path, path, search=arguments.search_paths(args)))
    functions = select_functions(binary, args.function)
    notes = list(binary.warnings)
    if not functions:
        notes.append(f"No loop was found in {module}.")
    elif not any(function.file for function in functions):
        notes += filter(None, [binary.debug_hint(module)])
    output.deliver_profile(static_profile(module, functions), args.output, View(0.0), sys.stdout)
    for note in notes:
        print(printable(note), file=sys.stderr)
    return 0
