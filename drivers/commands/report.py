"""Show a saved profile, or the last run. Several files are compared, or merged with --merge.

Neither the binaries nor the sources are needed, except for a perf.data file.
"""

import argparse
import math
import sys
from pathlib import Path

from profile_codelet.drivers import arguments, output
from profile_codelet.profiler.model.errors import UserError

EXAMPLE = """
profile-codelet report --full
profile-codelet report -o last.html
profile-codelet report before.profile after.profile --fail-on-regression 10 -o change.md
profile-codelet report --merge r*.profile --per-thread
profile-codelet report run.profile --between 2,5
profile-codelet report perf.data
"""
REGRESSION_STATUS = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--merge", action="store_true", help="the files are the ranks of one run")
    parser.add_argument(
        "--between",
        type=_window,
        metavar="A,B",
        help="only the time from A to B seconds after the start; either may be left out",
    )
    parser.add_argument(
        "--fail-on-regression",
        type=lambda text: arguments.non_negative_float(text.removesuffix("%")),
        metavar="PCT",
        help="exit with 1 if the whole run, or a loop with 5%% of it, is over PCT percent slower",
    )
    arguments.add_steady_option(parser)
    arguments.add_search_options(parser)
    output.add_view_options(parser)


def run(args: argparse.Namespace) -> int:
    from profile_codelet.drivers.profiles import last_run_path
    from profile_codelet.drivers.saved import combined_profile
    from profile_codelet.profiler.analysis.compare.changes import regressions
    from profile_codelet.reports.sections.comparison import regression_text

    output.check_profile_outputs(args.output)
    paths = args.files or [last_run_path()]
    search = arguments.search_paths(args)
    profile = combined_profile(paths, args.merge, args.between, args.steady, search)
    gated = args.fail_on_regression is not None
    if gated and not any(run.change for run in profile.runs):
        raise UserError("--fail-on-regression compares runs: name two files, the baseline first")
    output.deliver_profile(profile, args.output, output.view_of(args), sys.stdout)
    found = regressions(profile, args.fail_on_regression) if gated else []
    for regression in found:
        print(regression_text(*regression), file=sys.stderr)
    return REGRESSION_STATUS if found else 0


def _window(text: str) -> tuple[float, float]:
    start, comma, end = (part.strip() for part in text.partition(","))
    if not comma:
        raise argparse.ArgumentTypeError(f"{text!r} does not read A,B, such as 2,5.5")
    start_s = arguments.non_negative_float(start or "0")
    end_s = arguments.non_negative_float(end) if end else math.inf
    if end_s <= start_s:
        raise argparse.ArgumentTypeError(f"the window {text} ends before it starts")
    return start_s, end_s
