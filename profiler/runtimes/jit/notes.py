"""Why generated code has no name or no loops, and what would give them."""

import re
from collections.abc import Iterable

from profile_codelet.profiler.runtimes import marks
from profile_codelet.profiler.runtimes.jit.copies import MOST_COPIED_BYTES, MOST_COPIES

# By the files that a process has loaded.
_SWITCHES = (
    (r"(lib)?node(js)?(\.so|$)", "`node --perf-prof`"),
    (r"libjulia", "Julia with ENABLE_GDBLISTENER=1"),
    (r"libjvm\.so", "`java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit`"),
    (r"libcoreclr\.so", ".NET with DOTNET_PerfMapEnabled=1"),
    (r"lib(dnnl|torch_cpu|tensorflow|openvino)", "oneDNN with ONEDNN_JIT_PROFILE=2"),
)
_ANY_RUNTIME = "Names come from a perf map, a jitdump file or GDB's JIT interface."
_WITH_JITDUMP = "A jitdump file would hold the code."

_NOT_COPIED = {
    marks.UNMARKED: "generated code that was only seen as a caller, and was not copied.",
    marks.DENIED: "generated code that could not be copied, as the process's memory may not be "
    "read. Start the program under `record` as its own user, or see "
    f"/proc/sys/kernel/yama/ptrace_scope. {_WITH_JITDUMP}",
    marks.GONE: "generated code that was freed, or whose process had ended, before it could be "
    f"copied. Let each piece run for longer. {_WITH_JITDUMP}",
    marks.REPLACED: "generated code that changed between two readings of it, so that it is not "
    "known which version ran. Let each version run for longer. A jitdump file would tell.",
    marks.NO_CODE: "generated code whose memory held no instructions when it was read. Let each "
    "piece run for longer.",
    marks.OVER_LIMIT: f"generated code past the limit of {MOST_COPIES:,} functions and "
    f"{MOST_COPIED_BYTES >> 20} MiB. Record a shorter window, with --delay and --seconds.",
    marks.NOT_LIVE: "generated code, whose bytes a perf.data file does not hold. Use "
    "`profile-codelet record`, or a jitdump file with `perf record -k 1` and `perf inject --jit`.",
}


def not_copied(mark: int) -> str:
    """It follows "40% of the time is in ", as does the next."""
    return _NOT_COPIED.get(mark, _NOT_COPIED[marks.UNMARKED])


def nameless(file_names: Iterable[str], has_other_names: bool) -> str:
    if has_other_names:
        return "generated code that its runtime has left out of the names that it gives."
    names = list(file_names)
    ways = [way for start, way in _SWITCHES if any(re.match(start, name) for name in names)]
    remedy = f"For names, run {' or '.join(ways)}." if ways else _ANY_RUNTIME
    return f"generated code that nothing names, shown under a hash of its bytes. {remedy}"
