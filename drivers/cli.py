# PYTHON_ARGCOMPLETE_OK
"""The command line: picks a command, and turns its errors into a message and a status."""

import argparse
import atexit
import difflib
import errno
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from profile_codelet.drivers.streams import Streams
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.system import inherited_signals  # noqa: F401 (it notes them now)
from profile_codelet.profiler.system.shortages import explain_shortage
from profile_codelet.reports.text import printable

PROGRAM = "profile-codelet"
USER_ERROR_STATUS = 2
# A command's module is imported only when it is chosen, so its summary stands here.
COMMANDS = {
    "record": "run any program, or attach to one, and print its loop tree",
    "report": "show, merge or compare saved profiles, or read a perf.data file",
    "annotate": "show a loop's source lines and instructions with their samples",
    "loops": "print the loop nests of a binary without running it",
    "bench": "time the codelets beside oneDNN and ncnn",
    "tune": "search the parameters of a codelet or of any program",
    "probe": "measure cache sizes, latencies, bandwidths and the FMA peak",
    "correlate": "hold a model's predictions against measurements",
    "list": "show the codelets, their parameters and the named layers",
    "doctor": "say what this machine allows, and how to fix what it doesn't",
    "completion": "print the script that makes a shell complete this command",
}
EXAMPLE = "profile-codelet cache_block_conv_bp\nprofile-codelet record -- ./solver input.dat"


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if "_ARGCOMPLETE" in os.environ:
        _complete()
    # Searching for cycles while modules load, and again at exit, took a sixth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        streams = Streams()
        try:
            status = _dispatch(words)
        except SystemExit:  # From argparse, which may have printed its help.
            if failed := _check(streams):
                return failed
            raise
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        message = str(error) if _is_for_the_user(error) else explain_shortage(error)
        if message is None:
            raise
        return _fail(message)
    return status if words[0] == "record" else _check(streams) or status


def _check(streams: Streams) -> int:
    if not (failure := streams.first_failure()):
        return 0
    name, cause = failure
    if isinstance(cause, BrokenPipeError):  # The reader has had enough, as `head` does.
        return 128 + signal.SIGPIPE
    reason = "it is closed" if cause.errno == errno.EBADF else cause.strerror
    return _fail(f"cannot write to {name}: {reason}")


def _fail(message: str) -> int:
    lines = "\n".join(printable(line) for line in message.split("\n"))
    print(f"{PROGRAM}: {lines}", file=sys.stderr)
    return USER_ERROR_STATUS


def _dispatch(words: list[str]) -> int:
    if not words or words[0].startswith("-"):
        parser = _overview_parser()
        parser.parse_args(words or ["--help"])
        parser.error("name the codelet or the command first")
    if words[0] in COMMANDS:
        command, prog, words = _load(words[0]), f"{PROGRAM} {words[0]}", words[1:]
    elif ".py" not in words[0] and (meant := difflib.get_close_matches(words[0], COMMANDS, 1, 0.7)):
        raise UserError(f"unknown command {words[0]!r}; did you mean {meant[0]}?")
    else:
        command, prog = _load("codelet"), PROGRAM
    parser = argparse.ArgumentParser(prog=prog)
    _configure(parser, command)
    status: int = command.run(parser.parse_args(words))
    return status


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"profile_codelet.drivers.commands.{name}")


def _configure(parser: argparse.ArgumentParser, command: ModuleType) -> None:
    parser.description = command.__doc__
    parser.epilog = _examples(command.EXAMPLE)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    # An abbreviation that works today would break when a similar flag is added.
    parser.allow_abbrev = False
    command.configure(parser)


def _examples(text: str) -> str:
    return "examples:\n" + "\n".join(f"  {line.strip()}" for line in text.strip().splitlines())


def _overview_parser() -> argparse.ArgumentParser:
    from importlib.metadata import version

    summaries = {"CODELET": "run a codelet and print its loop tree; `list` names them", **COMMANDS}
    listing = "\n".join(f"  {name:<11} {summary}" for name, summary in summaries.items())
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        usage="%(prog)s CODELET|COMMAND [options]",
        description=f"A loop-level CPU profiler. Each command has its own --help.\n\n{listing}",
        epilog=_examples(EXAMPLE),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {version(PROGRAM)}")
    return parser


def _complete() -> None:
    """Answers the shell's completion request and exits."""
    import argcomplete

    from profile_codelet.codelets.registry import all_codelets

    parser = argparse.ArgumentParser(prog=PROGRAM)
    choices = parser.add_subparsers()
    for name, summary in COMMANDS.items():
        _configure(choices.add_parser(name, help=summary), _load(name))
    for codelet in all_codelets():
        _configure(choices.add_parser(codelet.name, help=codelet.summary), _load("codelet"))
    argcomplete.autocomplete(parser)


def _is_for_the_user(error: Exception) -> bool:
    # Loading the module here could fail in turn, and its error can't be raised without it.
    codelets = sys.modules.get("profile_codelet.codelets.errors")
    return isinstance(error, UserError | (codelets.CodeletError if codelets else UserError))
