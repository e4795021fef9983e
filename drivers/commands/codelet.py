"""Run a codelet under the sampler and print its loop tree.

The output is checked first; only the timed repetitions are sampled.
"""

import argparse
import sys

from profile_codelet.drivers import arguments, output
from profile_codelet.profiler.model.errors import UserError

EXAMPLE = """
profile-codelet cache_block_conv_bp -o table.md
profile-codelet cache_block_conv_bp --impl numba --threads 1,2,4 --pin
profile-codelet naive_conv_bp --shape 1,64,64,56,56,3,3 --pad 1
profile-codelet my_kernels.py:blur --param radius=3
"""
MOST_THREADS = 1024


def configure(parser: argparse.ArgumentParser) -> None:
    # The shell's completion reaches this parser through the codelet's name.
    if " " not in parser.prog:
        parser.add_argument("codelet", metavar="CODELET", help="from `list`, or FILE.py:NAME")
    arguments.add_request_options(parser)
    group = parser.add_argument_group("run")
    group.add_argument(
        "--param",
        type=arguments.assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a block or tile size, repeatable; `list` names them",
    )
    group.add_argument(
        "--threads",
        type=_thread_counts,
        default=(1,),
        metavar="T[,T...]",
        help="split the work; several counts give a scaling table (default: 1)",
    )
    group.add_argument("--pin", action="store_true", help="keep each thread on a CPU of its own")
    group.add_argument(
        "--seconds",
        type=arguments.positive_float,
        default=3.0,
        metavar="S",
        help="how long to repeat the kernel (default: 3)",
    )
    arguments.add_sampling_options(parser)
    output.add_view_options(parser)


def run(args: argparse.Namespace) -> int:
    from profile_codelet.codelets.registry import find_codelet
    from profile_codelet.drivers import profiles
    from profile_codelet.drivers.harness.messages import SampledTask
    from profile_codelet.drivers.harness.resources import check_memory, choose_cpus
    from profile_codelet.drivers.harness.run import run_codelet
    from profile_codelet.profiler.analysis.compare.scaling import scaling
    from profile_codelet.profiler.analysis.summary import with_summaries

    output.check_profile_outputs(args.output)
    settings = arguments.sampling_settings(args)
    codelet = find_codelet(args.codelet)
    tasks = []
    for threads in args.threads:
        plan = codelet.plan(arguments.request_of(args, threads, dict(args.param)))
        check_memory(plan)
        if args.pin and plan.own_threads:
            raise UserError(
                f"{args.codelet} starts its own threads, which --pin can't place; "
                "leave it out, and set OMP_PROC_BIND=true if they are OpenMP's"
            )
        cpus = choose_cpus(threads) if args.pin else ()
        tasks.append((SampledTask(args.codelet, plan.request, args.seconds, cpus), plan))
    # Thread counts take turns, so that a drifting machine treats them alike.
    rounds = [
        [run_codelet(task, plan, settings, not args.no_source) for task, plan in tasks]
        for _ in range(args.repeat)
    ]
    traces = [profiles.join_repeats(repeats) for repeats in zip(*rounds, strict=True)]
    profile = with_summaries(scaling(traces)) if len(traces) > 1 else profiles.profile_of(traces[0])
    profiles.remember(profile)
    output.deliver_profile(profile, args.output, output.view_of(args), sys.stdout)
    return 0


def _thread_counts(text: str) -> tuple[int, ...]:
    counts = tuple(map(arguments.positive_int, text.split(",")))
    if max(counts) > MOST_THREADS:
        raise argparse.ArgumentTypeError(f"{max(counts)} is past the limit of {MOST_THREADS}")
    return counts
