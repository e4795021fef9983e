"""Search the parameters of a codelet or of any program, or show earlier measurements."""

import argparse
from pathlib import Path

from profile_codelet.drivers.formats import DOCUMENT_FORMATS
from profile_codelet.drivers.output import (
    add_output_option,
    check_document_outputs,
    deliver_document,
)
from profile_codelet.drivers.tuner.options import add_tune_options
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import Exploration

CK_EXTENSION = ".ck.json"
EXAMPLE = """
profile-codelet tune cache_block_conv_fp --shape 8,64,64,56,56,3,3 --pad 1 --budget 60
profile-codelet tune --param TILE=8,16,32 --build 'gcc -O3 -DTILE={TILE} k.c -o k' -- ./k
profile-codelet tune --from points.csv --minimize error --maximize fps -o points.ck.json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_tune_options(parser)
    add_output_option(parser, [*DOCUMENT_FORMATS, CK_EXTENSION])


def run(args: argparse.Namespace) -> int:
    from profile_codelet.drivers.tuner.run import search, show_saved

    check_document_outputs(args.output)
    exploration, interrupted = (show_saved(args), False) if args.source else search(args)
    if exploration.points:
        _deliver(exploration, args.output, args.all)
    if interrupted:
        raise KeyboardInterrupt
    if not args.source and exploration.best is None:
        raise UserError(f"every point failed; the first: {exploration.points[0].detail}")
    return 0


def _deliver(exploration: Exploration, paths: list[Path], show_all: bool) -> None:
    from profile_codelet.reports.documents.tune import tuning_document
    from profile_codelet.reports.documents.tune_exports import ck_data
    from profile_codelet.reports.json.encoding import json_bytes

    formats = DOCUMENT_FORMATS | {CK_EXTENSION: lambda _: json_bytes(ck_data(exploration))}
    deliver_document(tuning_document(exploration, show_all), paths, formats)
