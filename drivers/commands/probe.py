"""Measure this machine's caches, bandwidth, peak and instructions, and keep them for analysis."""

import argparse
from pathlib import Path

from profile_codelet.drivers.arguments import positive_float, positive_int
from profile_codelet.drivers.output import (
    add_output_option,
    check_document_outputs,
    deliver_document,
)
from profile_codelet.profiler.model.errors import UserError

EXAMPLE = "profile-codelet probe -o machine.json"

_LOG_OPTIONS = ("size_unit", "latency_unit", "column", "clock")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trace", action="store_true", help="time each access of a walk through cold memory"
    )
    parser.add_argument(
        "--stride",
        type=positive_int,
        metavar="BYTES",
        help="of the access trace (default: 8); with --from, the log's or the one to pick from it",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--device", choices=("cpu", "cuda"), help="cuda: an NVIDIA GPU, through CuPy (default: cpu)"
    )
    source.add_argument(
        "--from", dest="log", type=Path, metavar="FILE", help="analyse another tool's log instead"
    )
    source.add_argument("--show", action="store_true", help="show the kept probe; measure nothing")
    add_output_option(parser)
    log = parser.add_argument_group("for a log that does not say")
    log.add_argument(
        "--size-unit",
        type=lambda text: text.upper().replace("I", "").replace("BYTES", "B"),
        choices=("B", "KB", "MB", "GB"),
        help="of its working sets, in powers of 1024",
    )
    log.add_argument("--latency-unit", choices=("cycles", "ns"))
    log.add_argument("--column", metavar="NAME", help="name or number of its column of latencies")
    log.add_argument(
        "--clock", type=positive_float, metavar="GHZ", help="to convert between cycles and ns"
    )


def run(args: argparse.Namespace) -> int:
    _check_options(args)
    check_document_outputs(args.output)
    from profile_codelet.drivers import probing
    from profile_codelet.profiler.machine.logs.columns import Hints

    if args.log:
        hints = Hints(
            args.trace, args.stride, args.size_unit, args.latency_unit, args.column, args.clock
        )
        document = probing.log_document(args.log, hints)
    elif args.trace:
        document = probing.access_trace_document(args.device == "cuda", args.stride)
    elif args.device == "cuda":
        document = probing.gpu_sweep_document()
    else:
        document = probing.kept_document() if args.show else probing.cpu_document()
    deliver_document(document, args.output)
    return 0


def _check_options(args: argparse.Namespace) -> None:
    if args.log:
        return
    if name := next((name for name in _LOG_OPTIONS if getattr(args, name)), None):
        raise UserError(f"--{name.replace('_', '-')} describes a log; add --from FILE")
    if args.stride and not args.trace:
        raise UserError("--stride is that of an access trace; add --trace")
    if args.show and args.trace:
        raise UserError("access traces are not kept; leave out --show to measure one")
