"""Words and numbers for people's eyes, the same in every format."""

from collections.abc import Mapping

from profile_codelet.profiler.model.comparison import Change
from profile_codelet.profiler.model.text import counted as counted
from profile_codelet.profiler.model.text import printable as printable

BAR_CELLS = 8
EIGHTHS = " ▏▎▍▌▋▊▉"


def format_bytes(count: float) -> str:
    units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]
    while count >= 1024 and len(units) > 1:
        count /= 1024
        units.pop(0)
    return f"{count:.3g} {units[0]}" if count < 999.5 else f"{count:.0f} {units[0]}"


def format_count(count: float) -> str:
    """`27`, `3.5`, `963`, `27.0k`, `1.20G`."""
    if count < 9999.5:
        return f"{count:.0f}" if count >= 99.95 else f"{count:.3g}"
    for prefix in "kMGTP":
        count /= 1000
        if count < 999.5:
            return format_rate(count) + prefix
    return f"{count * 1e15:.2e}"


def estimate_text(count: float) -> str:
    """For a count of sampled events."""
    return f"about {format_count(round(count))}" if count >= 0.5 else "none sampled"


def format_rate(rate: float) -> str:
    """Three digits, and no more than two of them decimals unless the rate would then read 0."""
    if rate >= 9999.5:
        return format_count(rate)
    if rate < 0.00995:
        return "0" if rate <= 0 else f"{rate:.3f}" if rate >= 0.001 else "<.001"
    return f"{rate:.{2 if rate < 9.995 else 1 if rate < 99.95 else 0}f}"


def format_share(share_pct: float) -> str:
    """Whole percents, except that a small share does not read as none."""
    if 0 < share_pct < 0.95:
        return f"{share_pct:.1f}%" if share_pct >= 0.1 else "<0.1%"
    return f"{share_pct:.0f}%"


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            value = seconds / size
            return f"{value:.3g} {unit}" if value < 999.5 else f"{value:.0f} {unit}"
    return f"{seconds * 1e9:.0f} ns" if seconds else "0 s"


def change_text(change: Change) -> str:
    """`-48% faster`; a change within the noise is `~`."""
    if change.verdict == "same":
        return "~"
    return (
        change.verdict
        if change.change_pct is None
        else f"{change.change_pct:+.0f}% {change.verdict}"
    )


def precision_name(element_bits: int) -> str:
    names = {16: "half", 32: "single", 64: "double"}
    return f"{names.get(element_bits) or f'{element_bits}-bit'} precision"


def bar_text(share_pct: float) -> str:
    whole, eighths = divmod(round(min(share_pct, 100) / 100 * BAR_CELLS * 8), 8)
    return ("█" * whole + EIGHTHS[eighths].strip()).ljust(BAR_CELLS)


def categories_text(categories: Mapping[str, float]) -> str:
    return " ".join(f"{name} (%): {share:.2f}" for name, share in categories.items())
