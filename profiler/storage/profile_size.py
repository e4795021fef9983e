"""Refuses, before they are made, a profile whose objects would take too much memory."""

from collections.abc import Iterable
from pathlib import Path

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.system.memory import memory_limit

# What CPython needs at the least for a tuple or an object, and about what for an item in it.
_CONTAINER_BYTES, _ITEM_BYTES = 56, 24
# Real profiles grow up to a hundredfold, since measured times compress badly.
MOST_GROWTH = 400
ALWAYS_DECODED_MIB = 256
_FREE_TIMELINE_CELLS = 2_000_000


class DecodedSize:
    """An estimate from the JSON's punctuation, kept up as the file is unpacked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._packed_bytes = self._decoded_bytes = 0

    def add(self, packed: bytes, text: bytes) -> None:
        containers = text.count(b"[") + text.count(b"{") - text.count(b"[]")
        self._decoded_bytes += containers * _CONTAINER_BYTES + text.count(b",") * _ITEM_BYTES
        self._decoded_bytes += len(text)
        self._packed_bytes += len(packed)

    def check(self) -> None:
        if self._decoded_bytes <= ALWAYS_DECODED_MIB << 20:
            return
        need = f"{self._path} would decode to about {self._decoded_bytes >> 20:,} MiB"
        if self._decoded_bytes > MOST_GROWTH * self._packed_bytes:
            raise UserError(
                f"{need}, past the limit of {MOST_GROWTH:,} times its size; no run gives such a "
                "profile, so copy or record it again"
            )
        if (limit := memory_limit()) and self._decoded_bytes > limit.size_bytes:
            raise UserError(
                f"{need}, more than {limit.name} ({limit.size_bytes >> 20:,} MiB); "
                "open it with more memory"
            )


def check_timelines(path: Path, traces: Iterable[Trace], text_bytes: int) -> None:
    """A window or a comparison gives each loop a figure for each slice, as the file itself did."""
    cells = sum(
        len({(it.function, it.loop) for it in trace.code.places}) * len(trace.recording.serial_s)
        for trace in traces
    )
    if cells > _FREE_TIMELINE_CELLS + text_bytes:
        raise UserError(
            f"{path} is damaged (its loops and time slices make {cells:,} figures, far more than "
            "it holds); copy or record it again"
        )
