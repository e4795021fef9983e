"""Text for results and messages. Names from the system are bytes, and need not be UTF-8."""

from collections.abc import Mapping, Sequence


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


def printable(text: str) -> str:
    """Spells out control characters and stray bytes, so that a name can't steer a terminal."""
    if text.isprintable():
        return text
    return "".join(map(_spelled_out, text))


def _spelled_out(character: str) -> str:
    if character.isprintable() or character == "\N{NO-BREAK SPACE}":
        return character
    return character.encode("unicode_escape").decode()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def first_few(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
