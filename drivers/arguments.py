"""Argument types and groups of options that several commands share."""

import argparse
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from profile_codelet.profiler.model.errors import UserError

if TYPE_CHECKING:
    from profile_codelet.codelets.protocol import Request
    from profile_codelet.codelets.shapes import ConvShape
    from profile_codelet.profiler.model.recording import SearchPaths
    from profile_codelet.profiler.sampling.settings import Settings

DEFAULT_FREQUENCY_HZ = 997  # A prime, so as not to beat with periodic work.


def _whole_number(text: str, least: int) -> int:
    try:
        if int(text) >= least:
            return int(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")


def positive_int(text: str) -> int:
    return _whole_number(text, 1)


def non_negative_int(text: str) -> int:
    return _whole_number(text, 0)


def non_negative_float(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or more")


def positive_float(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def percentage(text: str) -> float:
    value = non_negative_float(text.removesuffix("%"))
    if value > 100:
        raise argparse.ArgumentTypeError(f"{text!r} is more than 100 percent")
    return value


def shape_numbers(text: str) -> tuple[int, ...]:
    fields = text.split(",")
    if len(fields) != 7:
        raise argparse.ArgumentTypeError(
            f"a shape has seven numbers, N,C,K,H,W,R,S; {text!r} has {len(fields)}"
        )
    return tuple(positive_int(field) for field in fields)


def add_sampling_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sampling")
    group.add_argument(
        "--frequency",
        type=positive_int,
        default=DEFAULT_FREQUENCY_HZ,
        metavar="HZ",
        help="samples per second of each thread's CPU time (default: %(default)s)",
    )
    group.add_argument(
        "--sampler",
        choices=("auto", "perf", "fallback"),
        default="auto",
        help="auto uses perf events where they are allowed",
    )
    group.add_argument(
        "--calls", action="store_true", help="capture stacks, and charge calls to the calling loops"
    )
    group.add_argument(
        "--no-work",
        action="store_true",
        help="don't measure loops' trips, FLOPs, bytes and page faults",
    )
    group.add_argument(
        "--event",
        action="append",
        default=[],
        metavar="NAME",
        help="also count a perf event for each row, such as cache-misses; repeatable",
    )
    group.add_argument(
        "--no-source", action="store_true", help="leave source text out of the saved profile"
    )
    group.add_argument(
        "--repeat",
        type=positive_int,
        default=1,
        metavar="N",
        help="run N times, so that comparisons know the noise between runs",
    )


def add_python_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Python")
    add_steady_option(group)
    group.add_argument(
        "--own",
        action="append",
        default=[],
        type=package_name,
        metavar="PACKAGE",
        help="count an installed package's lines as your own; repeatable",
    )
    group.add_argument("--no-python", action="store_true", help="don't read Python's stacks")


def add_search_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("finding files")
    group.add_argument(
        "--source-path",
        action="append",
        default=[],
        type=_existing_folder,
        metavar="FOLDER",
        help="look for source files here too, at any depth; repeatable",
    )
    group.add_argument(
        "--debug-path",
        action="append",
        default=[],
        type=_existing_path,
        metavar="PATH",
        help="a debug file or an unstripped build, or a folder of them; repeatable",
    )


def search_paths(args: argparse.Namespace) -> "SearchPaths":
    from profile_codelet.profiler.model.recording import SearchPaths

    return SearchPaths(tuple(args.source_path), tuple(args.debug_path))


def _existing_path(text: str) -> str:
    path = os.path.abspath(os.path.expanduser(text))
    try:
        os.stat(path)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {text}: {error.strerror}") from error
    return path


def _existing_folder(text: str) -> str:
    if not os.path.isdir(path := _existing_path(text)):
        raise argparse.ArgumentTypeError(f"{text} is no folder; name the one that holds it")
    return path


def add_steady_option(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--steady", action="store_true", help="leave out Python's start-up, imports and compilation"
    )


def package_name(text: str) -> str:
    if not text.isidentifier():
        raise argparse.ArgumentTypeError(
            f"{text!r} is no top-level package; give the name that follows `import`, as in sklearn"
        )
    return text


def sampling_settings(args: argparse.Namespace) -> "Settings":
    from profile_codelet.profiler.sampling.settings import Settings

    return Settings(
        args.frequency, args.sampler, args.calls, work=not args.no_work, events=tuple(args.event)
    )


def add_request_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("codelet")
    group.add_argument("--impl", choices=("c", "numba"), help="implementation (default: c)")
    group.add_argument(
        "--isa",
        choices=("auto", "avx512", "avx2", "generic", "avx512-emulated"),
        default="auto",
        help="instruction set; auto takes the widest that this CPU has",
    )
    shapes = group.add_mutually_exclusive_group()
    shapes.add_argument("--layer", metavar="NAME", help="a layer that `list` names")
    shapes.add_argument(
        "--shape",
        type=shape_numbers,
        metavar="N,C,K,H,W,R,S",
        help="batch, input and output channels, input height and width, filter height and width",
    )
    group.add_argument("--stride", type=positive_int, metavar="S", help="with --shape (default: 1)")
    group.add_argument(
        "--pad", type=non_negative_int, metavar="P", help="with --shape (default: 0)"
    )


def request_of(
    args: argparse.Namespace, threads: int, params: Mapping[str, int | float | str]
) -> "Request":
    from profile_codelet.codelets.protocol import Request

    return Request(args.impl, args.isa, _shape_of(args), threads, params)


def _shape_of(args: argparse.Namespace) -> "ConvShape | None":
    from profile_codelet.codelets.layers import DEFAULT_SHAPE, find_layer
    from profile_codelet.codelets.shapes import ConvShape

    given = {
        name: value for name in ("stride", "pad") if (value := getattr(args, name)) is not None
    }
    if args.shape:
        return ConvShape(*args.shape, **given)
    if args.layer and given:
        raise UserError("a layer has its own stride and padding; use --shape to choose them")
    if args.layer:
        return find_layer(args.layer)
    return replace(DEFAULT_SHAPE, **given) if given else None


def parameter_value(text: str) -> int | float | str:
    """A number where the text reads as one."""
    for convert in (int, float):
        try:
            value: int | float = convert(text)
        except ValueError:
            continue
        if isinstance(value, int) or math.isfinite(value):
            return value
    return text


def assignment(text: str) -> tuple[str, int | float | str]:
    name, _, value = text.partition("=")
    if not (name.strip() and value.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} does not read NAME=VALUE")
    return name.strip(), parameter_value(value.strip())
