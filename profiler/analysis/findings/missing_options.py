"""The options that a loop's build lacks for it to be vectorised."""

from typing import NamedTuple

from profile_codelet.profiler.analysis.findings import safety
from profile_codelet.profiler.analysis.findings.hot_loop import HotLoop


class MissingOptions(NamedTuple):
    """`are_enough`: they remove an obstacle, and don't only widen the vectors."""

    advice: str
    are_enough: bool
    check: str | None


def missing_options(loop: HotLoop, needs_fast_math: bool) -> MissingOptions:
    """None but those of gcc and clang are known."""
    if not loop.takes_c_options:
        return MissingOptions("", False, None)
    options = loop.options
    fast_math = needs_fast_math and not options.has_fast_math
    wanted = {"-O3": options.lacks_o3, "-march=native": loop.lacks_avx, "-ffast-math": fast_math}
    parts = [f"with {flags}"] if (flags := " ".join(filter(wanted.get, wanted))) else []
    parts += [f"without {switch}"] if (switch := options.vectoriser_switch) else []
    doubt = " (the compiler did not record its options)" * (fast_math and not options.are_recorded)
    build = "Build the loop's file" if fast_math else "Build"
    return MissingOptions(
        f"{build} {', and '.join(parts)}{doubt}." if parts else "",
        options.lacks_o3 or fast_math or switch is not None,
        safety.FAST_MATH if fast_math else safety.FUSED if loop.lacks_avx else None,
    )
