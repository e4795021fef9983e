"""Hold a model's predictions against measurements: this tool's own, or a table of yours."""

import argparse
from pathlib import Path

from profile_codelet.drivers.output import (
    add_output_option,
    check_document_outputs,
    deliver_document,
)

EXAMPLE = "profile-codelet correlate results.csv -o correlation.json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE.csv",
        help="a table with the columns name, hardware, model, and optionally build and kernel; "
        "without it, the built-in loops and codelets are measured and predicted",
    )
    add_output_option(parser)


def run(args: argparse.Namespace) -> int:
    from profile_codelet.profiler.analysis.correlation import correlate
    from profile_codelet.profiler.storage.observations import read_observations
    from profile_codelet.reports.documents.correlate import correlation_document

    check_document_outputs(args.output)
    if args.file is None:
        from profile_codelet.drivers.validation.run import validate_model

        document = correlation_document(correlate(validate_model()), unit="cycles")
    else:
        observations, notes = read_observations(args.file)
        document = correlation_document(correlate(observations), notes)
    deliver_document(document, args.output)
    return 0
