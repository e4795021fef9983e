"""Says why a part of the time has no names, no lines or no loops, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.model.code import SampledFunction
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.objfile.library_sources import SYSTEM_FOLDERS
from profile_codelet.profiler.objfile.names import is_nameless

_EXPLAINED_FROM_SHARE = 0.05
_LEAST_SHARE_OF_A_CAUSE, _MOST_CAUSES, _MOST_MODULES = 0.01, 4, 3
_STRIPPED = (
    "functions of {} that have no symbols, so they are named by address. Install the debug "
    "symbols, or name a debug file with --debug-path."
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
    for index, share in shares.items():
        function = functions[index].function
        if function.folded and share >= _EXPLAINED_FROM_SHARE:
            lines = ", and its lines are the first one's" if function.file else ""
            yield (
                f"{function.name} stands for {function.folded} functions whose code is the same "
                f"and was kept once{lines}. If that is the linker's doing, link without --icf."
            )
    causes: defaultdict[str | None, defaultdict[str, float]] = defaultdict(
        lambda: defaultdict(float)
    )
    for index, share in shares.items():
        module, function = functions[index].module, functions[index].function
        described = capture.recording.modules[module]
        has_gap = not function.ranges or is_nameless(function.symbol)
        if has_gap and described.kind in ("file", "vdso", "anonymous"):
            cause = capture.gaps.get(module)
            if not cause and module in binaries and module not in hinted:
                cause = _STRIPPED if function.ranges else _OUTSIDE_FUNCTIONS
            causes[cause][described.name] += share
    totals = {cause: sum(by_module.values()) for cause, by_module in causes.items()}
    if sum(totals.values()) <= _EXPLAINED_FROM_SHARE:
        return
    for rank, cause in enumerate(sorted(filter(None, totals), key=lambda it: -totals[it])):
        if rank < _MOST_CAUSES and totals[cause] >= _LEAST_SHARE_OF_A_CAUSE:
            text = cause.format(_listed(causes[cause])) if "{}" in cause else cause
            yield f"{totals[cause]:.0%} of the time is in {text}"


def _listed(shares: Mapping[str, float]) -> str:
    names = sorted(shares, key=lambda name: -shares[name])
    more = len(names) - _MOST_MODULES
    return ", ".join(names[:_MOST_MODULES]) + (f" and {more} more" if more > 0 else "")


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
        is_explained = not is_own or binaries[module].image.why_from_memory
        is_wanted = share >= _EXPLAINED_FROM_SHARE and not is_explained
        if is_wanted and (hint := binaries[module].debug_hint(described.name)):
            yield module, hint
