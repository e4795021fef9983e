"""`-o FILE`: checks the paths before a run, and prints and writes results after it."""

import argparse
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from profile_codelet.drivers.arguments import percentage
from profile_codelet.drivers.formats import DOCUMENT_FORMATS, PROFILE_FORMATS, format_of
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.system.files import write_atomically
from profile_codelet.reports.blocks import Document
from profile_codelet.reports.view import DEFAULT_MIN_COVERAGE_PCT, View

AnyPath = str | os.PathLike[str]


def add_output_option(
    parser: argparse.ArgumentParser, formats: Collection[str] = DOCUMENT_FORMATS
) -> None:
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help=f"also write the result, repeatable; the extension picks one of {', '.join(formats)}",
    )


def add_view_options(parser: argparse.ArgumentParser) -> None:
    add_output_option(parser, PROFILE_FORMATS)
    group = parser.add_argument_group("view")
    group.add_argument(
        "--min-coverage",
        type=percentage,
        metavar="PCT",
        help=f"hide rows with less inclusive coverage (default: {DEFAULT_MIN_COVERAGE_PCT}); "
        "implies --full",
    )
    group.add_argument(
        "--full",
        action="store_true",
        help="don't fit the report on one screen: show every finding, hot loop and figure",
    )
    group.add_argument("--all", action="store_true", help="show every loop of every function")
    group.add_argument("--per-thread", action="store_true", help="list threads and ranks")


def view_of(args: argparse.Namespace) -> View:
    chosen_pct = 0.0 if args.all else args.min_coverage
    if chosen_pct is None:
        return View(per_thread=args.per_thread, lifts_budget=args.full)
    return View(chosen_pct, args.per_thread, lifts_budget=True)


def check_document_outputs(paths: Sequence[AnyPath]) -> None:
    for path in paths:
        format_of(Path(path), DOCUMENT_FORMATS)
        check_writable(Path(path))


def check_profile_outputs(paths: Sequence[AnyPath]) -> None:
    for path in paths:
        format_of(Path(path), PROFILE_FORMATS)
        check_writable(Path(path))


def check_writable(path: Path) -> None:
    """Makes a file beside the target, since permission bits don't tell the whole story."""
    try:
        target = Path(os.path.realpath(path))
        if target.is_dir():
            raise UserError(f"cannot write {path}: it is a folder; name a file")
        if not target.parent.is_dir():
            raise UserError(f"cannot write {path}: there is no folder {target.parent}; create it")
        if target.exists() and not os.access(target, os.W_OK):
            raise UserError(f"cannot write {path}: it is read-only; choose another name")
        if target.is_file() or not target.exists():
            trial = target.with_name(f".{os.urandom(6).hex()}.tmp")
            trial.touch(exist_ok=False)
            trial.unlink()
    except OSError as error:
        raise _cannot_write(path, error) from error


def deliver_document(
    document: Document,
    paths: Sequence[AnyPath],
    formats: Mapping[str, Callable[[Document], bytes]] = DOCUMENT_FORMATS,
) -> None:
    from profile_codelet.reports.terminal.blocks import print_document
    from profile_codelet.reports.terminal.console import open_console

    try:
        _write_all(paths, lambda path: format_of(path, formats)(document))
    finally:
        print_document(open_console(sys.stdout), document)


def deliver_profile(
    profile: Profile, paths: Sequence[AnyPath], view: View, stream: TextIO | None
) -> None:
    """Files come first, so that a closed pipe loses nothing; a full disk still leaves the tree."""
    try:
        _write_all(paths, lambda path: format_of(path, PROFILE_FORMATS)(profile, view))
    finally:
        if stream is not None:
            from profile_codelet.reports.terminal.console import open_console
            from profile_codelet.reports.terminal.profile import print_profile

            print_profile(open_console(stream), profile, view)


def _write_all(paths: Sequence[AnyPath], render: Callable[[Path], bytes]) -> None:
    """One file that fails does not cost the others."""
    failures: list[str] = []
    for path in map(Path, paths):
        try:
            write_atomically(path, render(path))
        except OSError as error:
            failures.append(str(_cannot_write(path, error)))
    if failures:
        raise UserError("\n".join(failures))


def _cannot_write(path: Path, error: OSError) -> UserError:
    return UserError(f"cannot write {path}: {error.strerror or error}; choose another place")
