"""Says why a part of the time has no names, no lines or no loops, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set

from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.model.code import SampledFunction
from profile_codelet.profiler.model.recording import NO_THREAD, Capture, Recording
from profile_codelet.profiler.model.text import first_few
from profile_codelet.profiler.objfile.library_sources import SYSTEM_FOLDERS
from profile_codelet.profiler.objfile.names import is_nameless

_EXPLAINED_FROM_SHARE = 0.05
_LEAST_SHARE_OF_A_CAUSE, _MOST_CAUSES, _MOST_MODULES = 0.01, 4, 3
_FEW_PERIODS = 20
_STRIPPED = (
    "functions of {} that have no symbols, so they are named by address. Install the debug "
    "symbols, or name a debug file with --debug-path."
)
_NOT_COPIED = (
    "code without a file, of which the recording has no copy. If samples were lost, its mapping "
    "may have been too: lower the frequency."
)
_OUTSIDE_FUNCTIONS = (
    "parts of {} in which no function was found, so it has no loops. Build with symbols, or name "
    "a debug file with --debug-path."
)


def explain_gaps(
    capture: Capture,
    functions: Sequence[SampledFunction],
    binaries: Mapping[int, Binary],
    shares: Mapping[int, float],
) -> Iterator[str]:
    """`shares` are by function. A file that could not be read has its own warning."""
    hinted = dict(_debug_hints(capture, functions, binaries, shares))
    yield from hinted.values()
    yield from _unsampled_time(capture.recording)
    yield from _folded_functions(functions, shares)
    yield from _unnamed_time(capture, functions, binaries.keys() - hinted.keys(), shares)


def _folded_functions(
    functions: Sequence[SampledFunction], shares: Mapping[int, float]
) -> Iterator[str]:
    for index, share in shares.items():
        function = functions[index].function
        if function.folded and share >= _EXPLAINED_FROM_SHARE:
            lines = ", and its lines are the first one's" if function.file else ""
            yield (
                f"{function.name} stands for {function.folded} functions whose code is the same "
                f"and was kept once{lines}. If that is the linker's doing, link without --icf."
            )


def _unnamed_time(
    capture: Capture,
    functions: Sequence[SampledFunction],
    unexplained: Set[int],
    shares: Mapping[int, float],
) -> Iterator[str]:
    """`unexplained` are the modules that were read, and have no hint of their own."""
    causes: defaultdict[str | None, defaultdict[str, float]] = defaultdict(
        lambda: defaultdict(float)
    )
    for index, share in shares.items():
        module, function = functions[index].module, functions[index].function
        described = capture.recording.modules[module]
        has_gap = not function.ranges or is_nameless(function.symbol)
        if has_gap and described.kind in ("file", "vdso", "anonymous"):
            cause = capture.gaps.get(module)
            if not cause and module in unexplained:
                cause = _STRIPPED if function.ranges else _OUTSIDE_FUNCTIONS
            elif not cause and described.kind == "anonymous":
                cause = _NOT_COPIED
            causes[cause][described.name] += share
    totals = {cause: sum(by_module.values()) for cause, by_module in causes.items()}
    if sum(totals.values()) <= _EXPLAINED_FROM_SHARE:
        return
    for rank, cause in enumerate(sorted(filter(None, totals), key=lambda it: -totals[it])):
        if rank < _MOST_CAUSES and totals[cause] >= _LEAST_SHARE_OF_A_CAUSE:
            text = cause.format(_listed(causes[cause])) if "{}" in cause else cause
            yield f"{totals[cause]:.0%} of the time is in {text}"


def _unsampled_time(recording: Recording) -> Iterator[str]:
    """Lost samples, and a run without any, have their own warnings."""
    period_s, threads = 1 / recording.frequency_hz, recording.threads
    total_s = unsampled_s = brief_s = 0.0
    for sample in recording.samples:
        total_s += sample.cpu_s
        if recording.modules[recording.frames[sample.frame].module].kind == "unsampled":
            unsampled_s += sample.cpu_s
            thread = None if sample.thread == NO_THREAD else threads[sample.thread]
            if thread is None or thread.ended_s - thread.started_s < _FEW_PERIODS * period_s:
                brief_s += sample.cpu_s
    is_much = unsampled_s > max(_EXPLAINED_FROM_SHARE * total_s, _FEW_PERIODS * period_s)
    if is_much and not recording.lost and any(sample.hits for sample in recording.samples):
        where = ""
        if 2 * brief_s > unsampled_s:
            where = ", mostly in short-lived threads and processes or in their last moments"
        remedy = "allow perf events" if recording.sampler == "fallback" else "add --no-work"
        yield (
            f"{unsampled_s / total_s:.0%} of the time is [unsampled]: the system accounts it, but "
            f"no sample fell in it{where}. To see more of it, raise --frequency or {remedy}."
        )


def _listed(shares: Mapping[str, float]) -> str:
    return first_few(sorted(shares, key=lambda name: -shares[name]), _MOST_MODULES)


def _debug_hints(
    capture: Capture,
    functions: Sequence[SampledFunction],
    binaries: Mapping[int, Binary],
    shares: Mapping[int, float],
) -> Iterator[tuple[int, str]]:
    """Only for the user's own files, and only if it matters."""
    without_lines: dict[int, float] = defaultdict(float)
    for index, share in shares.items():
        sampled = functions[index]
        if sampled.category == "Exe" and sampled.function.ranges and not sampled.function.file:
            without_lines[sampled.module] += share
    for module, share in without_lines.items():
        described = capture.recording.modules[module]
        is_own = described.kind == "file" and not described.path.startswith(SYSTEM_FOLDERS)
        is_wanted = is_own and share >= _EXPLAINED_FROM_SHARE
        if is_wanted and (hint := binaries[module].debug_hint(described.name)):
            yield module, hint
