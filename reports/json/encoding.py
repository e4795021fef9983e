"""Plain data as JSON text."""

from collections.abc import Mapping

import msgspec

from profile_codelet.profiler.model.text import without_stray_bytes


def compact_json(data: object) -> bytes:
    """Strict JSON: a number that is not finite becomes null."""
    try:
        return msgspec.json.encode(data)
    except UnicodeEncodeError:
        return msgspec.json.encode(without_stray_bytes(msgspec.to_builtins(data)))


def json_bytes(data: Mapping[str, object]) -> bytes:
    return msgspec.json.format(compact_json(data), indent=1) + b"\n"
