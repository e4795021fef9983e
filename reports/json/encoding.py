"""Plain data as JSON text."""

from collections.abc import Mapping

import msgspec

from profile_codelet.profiler.model.text import without_stray_bytes


def json_bytes(data: Mapping[str, object]) -> bytes:
    """Strict JSON: a number that is not finite becomes null."""
    try:
        encoded = msgspec.json.encode(data)
    except UnicodeEncodeError:
        encoded = msgspec.json.encode(without_stray_bytes(data))
    return msgspec.json.format(encoded, indent=1) + b"\n"
