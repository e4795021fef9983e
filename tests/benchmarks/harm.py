"""Many trials of tests/support/harm_trials.py: python -m tests.benchmarks.harm SAMPLER COUNT."""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.support.harm_trials import run_trial
from tests.support.sampled import program

TRANSFERS_PER_TRIAL, WAITS_PER_TRIAL = 24, 6  # As in traffic.c.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sampler", choices=["perf", "fallback"])
    parser.add_argument("count", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=1)
    args = parser.parse_args()
    program("traffic")
    seeds, trials = range(args.first_seed, args.first_seed + args.count), []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(args.at_once) as pool:
        os.environ.update(XDG_CACHE_HOME=folder, TMPDIR=folder)
        for trial in pool.map(partial(run_trial, sampler=args.sampler), seeds):
            trials.append(trial)
            if not trial.agrees or trial.interruptions:
                print(trial, flush=True)
    print(f"{len(trials)} trials, {sum(bool(it.strikes) for it in trials)} with a kill or a stop")
    print(f"output or status differed in {sum(not it.agrees for it in trials)}")
    print(
        f"EINTR: {sum(it.interruptions for it in trials)} in {WAITS_PER_TRIAL * len(trials)} waits"
    )
    for channel in sorted({it.channel for it in trials}):
        counts = [it.short_transfers for it in trials if it.channel == channel]
        print(f"{channel}: {sum(counts)} short of {TRANSFERS_PER_TRIAL * len(counts)} transfers")


if __name__ == "__main__":
    main()
