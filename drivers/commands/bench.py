"""Time the convolution codelets beside oneDNN and ncnn, where those are installed.

Every output is checked first. Then the entrants take turns of 10 ms, and the tables give GFLOP/s
with its spread, the ratio to each peer and the share of this core's measured FMA peak. With
--whole-call it times conv2d and its gradients instead, beside PyTorch's.
"""

import argparse
import os
from typing import TYPE_CHECKING

from profile_codelet.drivers import arguments
from profile_codelet.drivers.bench.peers import (
    KERNEL_PEERS,
    PEER_NAMES,
    WHOLE_CALL_PEERS,
    find_peers,
)
from profile_codelet.drivers.harness.timing import QUIET_BLAS
from profile_codelet.drivers.output import (
    add_output_option,
    check_document_outputs,
    deliver_document,
)
from profile_codelet.drivers.progress import progress
from profile_codelet.profiler.model.bench import PASSES
from profile_codelet.profiler.model.errors import UserError

if TYPE_CHECKING:
    from profile_codelet.codelets.shapes import ConvShape

EXAMPLE = """
profile-codelet bench -o bench.html
profile-codelet bench --layer 'resnet50.*_3x3' --pass bp --impl c --impl numba --threads 2
profile-codelet bench --shape 1,96,96,35,35,3,3 --pad 1 --onednn ~/miniforge3/envs/dnn
profile-codelet bench --whole-call --batch 1 --batch 8 --threads 2
"""
DEFAULT_SECONDS = 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    _add_layer_options(parser)
    _add_entrant_options(parser)
    _add_whole_call_options(parser)
    parser.add_argument(
        "--seconds",
        type=arguments.positive_float,
        default=DEFAULT_SECONDS,
        metavar="S",
        help="time for each entrant on each pass of each layer (default: %(default)s)",
    )
    add_output_option(parser)


def _add_layer_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("layers (all but --stride and --pad are repeatable)")
    group.add_argument(
        "--layer",
        action="append",
        metavar="NAME",
        help="a layer that `list` names, a pattern such as '*3x3', or a set: "
        "resnet50 (the default), vgg16 or others",
    )
    group.add_argument(
        "--batch",
        action="append",
        type=arguments.positive_int,
        metavar="N",
        help="images in a batch, for --layer (default: 8)",
    )
    group.add_argument(
        "--shape",
        action="append",
        type=arguments.shape_numbers,
        metavar="N,C,K,H,W,R,S",
        help="batch, input and output channels, input height and width, filter height and width",
    )
    group.add_argument("--stride", type=arguments.positive_int, help="with --shape (default: 1)")
    group.add_argument("--pad", type=arguments.non_negative_int, help="with --shape (default: 0)")
    group.add_argument(
        "--pass",
        action="append",
        dest="passes",
        choices=PASSES,
        help="forward, backward-data or weights (default: all three)",
    )


def _add_entrant_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("entrants (--codelet, --impl and --peer are repeatable)")
    group.add_argument(
        "--codelet",
        action="append",
        metavar="NAME",
        help="with or without its pass (default: cache_block_conv and winograd_conv)",
    )
    group.add_argument("--impl", action="append", choices=("c", "numba"), help="default: c")
    group.add_argument(
        "--isa",
        default="auto",
        help="auto, avx512, avx2 or generic, for the codelets; the peers choose their own",
    )
    group.add_argument(
        "--threads",
        type=arguments.positive_int,
        default=1,
        metavar="T",
        help="also run on T threads, and compare that with one",
    )
    group.add_argument(
        "--peer",
        action="append",
        type=str.lower,
        choices=(*PEER_NAMES, "none"),
        help="default: those that are installed",
    )
    group.add_argument("--onednn", metavar="PATH", help="oneDNN's library, folder or prefix")


def _add_whole_call_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("whole calls (--algorithm is repeatable)")
    group.add_argument(
        "--whole-call",
        action="store_true",
        help="time conv2d and its gradients, from NCHW arrays to a new one, beside PyTorch",
    )
    group.add_argument(
        "--algorithm", action="append", choices=("auto", "direct", "winograd"), help="default: auto"
    )
    group.add_argument("--prepared", action="store_true", help="also time PreparedConv2d")


def _check_mode(args: argparse.Namespace) -> None:
    others = KERNEL_PEERS if args.whole_call else WHOLE_CALL_PEERS
    names = ("codelet", "onednn") if args.whole_call else ("algorithm", "prepared")
    misplaced = [f"--{name}" for name in names if getattr(args, name)]
    misplaced += [f"--peer {name}" for name in args.peer or () if name in others]
    if misplaced and args.whole_call:
        raise UserError(f"{misplaced[0]} is for timing the kernels alone; leave out --whole-call")
    if misplaced:
        raise UserError(f"{misplaced[0]} is for timing whole calls; add --whole-call")


def run(args: argparse.Namespace) -> int:
    _check_mode(args)
    check_document_outputs(args.output)
    for name, value in QUIET_BLAS.items():
        os.environ.setdefault(name, value)
    peers, absences = find_peers(args.peer, args.onednn, args.whole_call)

    from profile_codelet.drivers.bench.lineups import BenchOptions, plan_lineups
    from profile_codelet.drivers.bench.run import run_lineups
    from profile_codelet.reports.documents.bench import bench_document

    options = BenchOptions(
        layers=_layers(args),
        passes=args.passes or PASSES,
        codelets=args.codelet or (),
        impls=args.impl or ("c",),
        isa=args.isa,
        threads=args.threads,
        algorithms=(args.algorithm or ("auto",)) if args.whole_call else (),
        prepared=args.prepared,
    )
    lineups = plan_lineups(options, len(peers))
    with progress("Benchmarking", len(lineups)) as advance:
        benchmark = run_lineups(lineups, peers, args.seconds, absences, advance)
    deliver_document(bench_document(benchmark), args.output)
    return 0


def _layers(args: argparse.Namespace) -> "dict[str, ConvShape]":
    from profile_codelet.codelets.shapes import ConvShape
    from profile_codelet.drivers.bench.lineups import at_batches, choose_layers

    if not args.shape and (args.stride is not None or args.pad is not None):
        raise UserError("a layer has its own stride and padding; use --shape to choose them")
    layers = choose_layers(args.layer or ([] if args.shape else ["resnet50"]))
    if args.batch:
        if not layers:
            raise UserError("--shape has its own batch, its first number; --batch is for --layer")
        layers = at_batches(layers, args.batch)
    geometry = [args.stride or 1, args.pad or 0]
    for numbers in args.shape or ():
        layers[",".join(map(str, numbers))] = ConvShape(*numbers, *geometry)
    return layers
