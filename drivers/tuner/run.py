"""From the options of `tune` to its result."""

import argparse
import os
from dataclasses import replace

from profile_codelet.drivers.arguments import request_of
from profile_codelet.drivers.progress import progress
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import Exploration
from profile_codelet.profiler.tuning.objectives import resolve_objectives
from profile_codelet.profiler.tuning.program import TunableProgram, parse_metrics
from profile_codelet.profiler.tuning.resume import Start, open_journal
from profile_codelet.profiler.tuning.saved import load_exploration
from profile_codelet.profiler.tuning.search import FIRST_LIMIT_S, Search, SearchOptions
from profile_codelet.profiler.tuning.space import Space, parse_default, parse_params
from profile_codelet.profiler.tuning.template import Template, parse_build
from profile_codelet.profiler.tuning.tunable import Tunable

_CODELET_OPTIONS = ("impl", "isa", "layer", "shape", "stride", "pad", "threads")
_BUILD_OPTIONS = ("build", "build_timeout")
_SEARCH_OPTIONS = ("param", "default", "trials", "budget", "repeat", "confirm", "timeout", "seed")
_JOURNAL_OPTIONS = ("journal", "resume", "fresh")


def show_saved(args: argparse.Namespace) -> Exploration:
    if args.target:
        raise UserError("--from runs nothing; leave out either it or the codelet or command")
    options = _CODELET_OPTIONS + _BUILD_OPTIONS + _SEARCH_OPTIONS + _JOURNAL_OPTIONS
    _refuse(args, options, "--from")
    return load_exploration(args.source, args.objectives, args.choice, args.metric)


def search(args: argparse.Namespace) -> tuple[Exploration, bool]:
    """The result, and whether Ctrl-C cut it short."""
    tunable = _tunable(args)
    given = {"repeats": args.repeat, "rounds": args.confirm, "seed": args.seed}
    options = SearchOptions(
        objectives=resolve_objectives(args.objectives, tunable.metric_names),
        trials=args.trials,
        budget_s=args.budget,
        limit_s=args.timeout,
        build_limit_s=args.build_timeout,
        **{name: value for name, value in given.items() if value is not None},
    )
    start: Start = "fresh" if args.fresh else "resume" if args.resume else "auto"
    with open_journal(tunable, args.journal, start) as (journal, notes):
        running, interrupted = Search(tunable, options, journal, progress), False
        try:
            running.run()
        except KeyboardInterrupt:
            interrupted = True
            if not journal.fault:
                again = "without --fresh" if args.fresh else "again"
                notes.append(f"Interrupted. Run the same command {again} to go on from here.")
        result = running.result()
    return replace(result, notes=[*result.notes, *notes]), interrupted


def _tunable(args: argparse.Namespace) -> Tunable:
    if not args.target:
        raise UserError("nothing to tune; name a codelet, a command after --, or --from FILE")
    params = parse_params(args.param)
    first, *others = args.target
    # A command of one word has no way to take a value, unless it is built or has a placeholder.
    is_program = os.sep in first and ".py" not in first
    if not (others or args.build or "{" in first or is_program):
        from profile_codelet.drivers.tuner.codelet import TunableCodelet

        _refuse(args, (*_BUILD_OPTIONS, "metric", "choice"), "a codelet")
        return TunableCodelet(first, request_of(args, args.threads or 1, {}), params, args.default)
    _refuse(args, (*_CODELET_OPTIONS, "choice"), "a program")
    if not params:
        raise UserError("a program needs parameters; add one such as --param TILE=8,16,32")
    default = parse_default(args.default, {name: values[0] for name, values in params.items()})
    return TunableProgram(
        Space(params, default),
        Template(args.target),
        [step for text in args.build for step in parse_build(text)],
        parse_metrics(args.metric),
        args.build_timeout or FIRST_LIMIT_S,
    )


def _refuse(args: argparse.Namespace, options: tuple[str, ...], mode: str) -> None:
    for option in options:
        if getattr(args, option) not in (None, False, [], "auto"):
            raise UserError(f"--{option.replace('_', '-')} does not apply to {mode}; leave it out")
