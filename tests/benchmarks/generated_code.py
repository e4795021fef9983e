"""How much of JIT compilers' code gets loops, and how fast code may be rewritten.

python -m tests.benchmarks.generated_code runtimes|rewriting [--python PYTHON] [--julia JULIA]

PYTHON has PyTorch and JAX. PROFILE_CODELET_ONEDNN names oneDNN's folder, as for `bench`.
"""

import argparse
import resource
import shutil
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.cli import COMMAND, record_json
from tests.support.exports import function_shares
from tests.support.programs import build

PROGRAMS = Path(__file__).with_name("generating")
BENCH = "bench --peer onednn --codelet cache_block_conv --pass fp --pad 1 --seconds 3"
HOT_FROM_PCT = 1


def shares(export, kind):
    """By module. Each generated function is one, and what was not copied is another."""
    found = Counter()
    for row in export["rows"]:
        if row["kind"] == kind and row["module"].startswith(("jit-", "[anonymous")):
            found[row["module"]] += row["runs"][0]["coverage_pct"]
    return found


def children_cpu_s():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def scores(folder, command):
    before_s = children_cpu_s()
    export = record_json(folder, *command, options=["--calls"], cwd=folder, timeout=600)
    if export["process"].returncode:
        return None
    functions, loops, run = shares(export, "function"), shares(export, "loop"), export["runs"][0]
    hot = [module for module, share in functions.items() if share >= HOT_FROM_PCT]
    return (
        functions.total(),
        100 * sum(loops[it] for it in hot) / sum(functions[it] for it in hot),
        100 * loops.total() / functions.total(),
        run["unfollowed_pct"],
        run["cpu_s"],
        children_cpu_s() - before_s - run["cpu_s"],
    )


def runtimes(args, folder):
    commands = {
        "oneDNN": [*COMMAND, *BENCH.split(), "--shape=16,64,64,56,56,3,3"],
        "PyTorch": [args.python, PROGRAMS / "convnet.py"],
        "JAX": [args.python, PROGRAMS / "xla.py"],
        "Julia": [args.julia, PROGRAMS / "kernels.jl"],
        "node": ["node", PROGRAMS / "kernels.js"],
    }
    titles = "generated %", "hot in loops", "all in loops", "unfollowed", "program s", "record s"
    print(" " * 8, *(f"{title:>13}" for title in titles))
    for name, command in commands.items():
        runs = [scores(folder, command) for _ in range(args.runs) if shutil.which(command[0])]
        if runs and all(runs):
            medians = map(statistics.median, zip(*runs, strict=True))
            print(f"{name:<8}", *(f"{median:13.1f}" for median in medians))
        else:
            print(f"{name:<8} could not be run")


def rewriting(args, folder):
    print("In points: the time that is given to the wrong kernel at least, and to neither.")
    jit = build("code/jit.c", "-O1", "-fno-stack-protector")
    for names, prefix in (("map", "jit."), ("jitdump", "")):
        for life_s in (0.3, 0.05, 0.01, 0.002):
            wrong, neither = [], []
            for _ in range(args.runs):
                export = record_json(folder, jit, names, "turns", life_s, 3, cwd=folder)
                pid, *timed_s = export["process"].stdout.split()
                Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
                found = Counter(function_shares(export))
                true_pct = [100 * float(it) / export["runs"][0]["cpu_s"] for it in timed_s]
                errors = (
                    found[f"{prefix}smooth"] - true_pct[0],
                    found[f"{prefix}scramble"] - true_pct[1],
                )
                wrong.append(max(0, *errors))
                neither.append(max(0, -sum(errors)))
            medians = (f"{statistics.median(it):6.1f}" for it in (wrong, neither))
            print(f"{names:<8}{1000 * life_s:4.0f} ms", *medians)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("runtimes", "rewriting"))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--julia", default="julia")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"runtimes": runtimes, "rewriting": rewriting}[args.part](args, Path(folder))


if __name__ == "__main__":
    main()
