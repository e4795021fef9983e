"""The sizes that a sweep visits and the length of an access trace, on any device."""

_SMALLEST_BYTES = 4 << 10
_FINE_UP_TO_BYTES = 4 << 20


def working_sets(largest_bytes: int) -> list[int]:
    """Even steps within each doubling, since caches have round sizes; fewer where laps are slow."""
    sizes = [_SMALLEST_BYTES]
    while True:
        octave = 1 << (sizes[-1].bit_length() - 1)
        steps = 8 if octave < _FINE_UP_TO_BYTES else 4 if octave < 64 << 20 else 2
        if sizes[-1] + octave // steps > largest_bytes:
            return sizes
        sizes.append(sizes[-1] + octave // steps)


def access_trace_length(stride_bytes: int) -> int:
    """Enough to cross four of the longest lines in use."""
    return max(32, 1024 // stride_bytes)
