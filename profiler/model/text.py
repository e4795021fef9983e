"""Names from the system are bytes, and need not be UTF-8; JSON has to be."""

from collections.abc import Mapping


def without_stray_bytes(value: object) -> object:
    """Spells out undecodable bytes in every string of a tree of mappings and sequences."""
    match value:
        case str():
            return value.encode(errors="backslashreplace").decode()
        case Mapping():
            return {without_stray_bytes(k): without_stray_bytes(v) for k, v in value.items()}
        case list() | tuple():
            return [without_stray_bytes(item) for item in value]
    return value
