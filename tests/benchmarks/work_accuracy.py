"""Hot loops' trips, iterations, FLOPs and bytes against callgrind's exact counts.

python -m tests.benchmarks.work_accuracy PROGRAMS.json [--only TEXT] [--loops] [--sampler fallback]
python -m tests.benchmarks.work_accuracy --codelets [--only TEXT] [--sampler fallback]

docs/benchmarks.md describes the list of programs and the scores.
"""

import argparse
import hashlib
import json
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from profile_codelet.codelets.registry import all_codelets
from profile_codelet.profiler.storage.profile_file import load_profile
from tests.benchmarks.work_scores import (
    SUMMARY_HEADING,
    codelet_line,
    loop_lines,
    score_profile,
    summary_line,
)
from tests.support.callgrind import ExactCounts, run_callgrind
from tests.support.cli import run_cli


@dataclass(frozen=True)
class Program:
    name: str
    command: list[str]
    cwd: Path
    counts_folder: Path
    env: dict[str, str] = field(default_factory=dict)

    @property
    def binary(self):
        word = self.command[0]
        return (self.cwd / word if "/" in word else Path(shutil.which(word) or word)).resolve()

    @property
    def counts_file(self):
        invocation = json.dumps([self.command[1:], self.env], sort_keys=True)
        digest = hashlib.sha256(self.binary.read_bytes() + invocation.encode()).hexdigest()
        return self.counts_folder / f"{self.binary.name}-{digest[:16]}.callgrind"

    def exact_counts(self):
        """Runs callgrind unless its output is kept, which can take minutes."""
        output = self.counts_file
        if not output.exists():
            self.counts_folder.mkdir(exist_ok=True)
            run_callgrind(self.command, output, self.cwd, self.env)
        return ExactCounts(self.binary, output)

    def record(self, sampler):
        options = {"cwd": self.cwd, "env": {**os.environ, **self.env}, "errors": "replace"}
        return profile_from(["record", "--sampler", sampler], ["--", *self.command], **options)


def read_programs(path):
    path = Path(path).resolve()
    counts_folder = path.with_suffix(".counts")
    return [
        Program(**{**entry, "cwd": path.parent / entry.get("cwd", "")}, counts_folder=counts_folder)
        for entry in json.loads(path.read_text())
    ]


def profile_from(arguments, trailing=(), **run_options):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "run.profile")
        done = run_cli(*arguments, "-o", output, *trailing, **run_options)
        if not output.exists():
            raise RuntimeError(done.stderr)
        return load_profile(output)


def score_programs(options):
    programs = [each for each in read_programs(options.programs) if options.only in each.name]
    all_scores, skipped = [], []
    print(SUMMARY_HEADING)
    for program in programs:
        saved = options.profiles and options.profiles / f"{program.name}.profile"
        if (saved and not saved.exists()) or (options.counted and not program.counts_file.exists()):
            skipped.append(program.name)
            continue
        counts = program.exact_counts()
        profile = load_profile(saved) if saved else program.record(options.sampler)
        scores = score_profile(profile, counts)
        all_scores += scores
        print(summary_line(program.name, scores), flush=True)
        if options.loops:
            print(*loop_lines(scores), "", sep="\n")
    print(summary_line("All", all_scores, programs=len(programs) - len(skipped)))
    if skipped:
        print("Left out for lack of a profile or of counts:", ", ".join(skipped))


def score_codelets(options):
    for codelet in all_codelets():
        for implementation in ("c", "numba"):
            name = f"{codelet.name}/{implementation}"
            if options.only in name:
                arguments = [codelet.name, "--impl", implementation, "--sampler", options.sampler]
                print(codelet_line(name, profile_from(arguments)), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("programs", nargs="?", type=Path, metavar="PROGRAMS.json")
    subject.add_argument("--codelets", action="store_true", help="score the built-in codelets")
    parser.add_argument("--only", default="", metavar="TEXT", help="names that contain this")
    parser.add_argument("--sampler", choices=["perf", "fallback"], default="perf")
    parser.add_argument("--loops", action="store_true", help="list each hot loop")
    parser.add_argument("--profiles", type=Path, metavar="DIR", help="score DIR/NAME.profile")
    parser.add_argument("--counted", action="store_true", help="only programs with kept counts")
    options = parser.parse_args()
    (score_codelets if options.codelets else score_programs)(options)


if __name__ == "__main__":
    main()
