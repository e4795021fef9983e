"""Reads the YAML of clang's -fsave-optimization-record."""

import re
from collections.abc import Container

import msgspec
from msgspec import Struct

from profile_codelet.profiler.remarks.clang_messages import Message, clang_decisions
from profile_codelet.profiler.remarks.decisions import Location, RemarksFile

# Parsing takes a second for every few megabytes, so the few documents that matter are picked first.
_DOCUMENT_START = re.compile(r"--- !(\w+)\s+Pass: +(\S+)\s+Name: +(\S+)")
_FUNCTION = re.compile(r"\nFunction: +['\"]?([^\s'\"]+)")
# The reasons of a loop with `#pragma clang loop vectorize` or `omp simd` have no pass.
_VECTORISER = ("loop-vectorize", "''")


class _DebugLoc(Struct, rename="pascal"):
    file: str
    line: int


class _Document(Struct, rename="pascal"):
    debug_loc: _DebugLoc | None = None
    args: list[dict[str, object]] = []

    def words(self) -> list[str]:
        return [value for arg in self.args for value in arg.values() if isinstance(value, str)]


def read_clang_record(text: str, wanted: Container[str]) -> RemarksFile:
    """Has the decisions in the `wanted` symbols only. Raises ValueError for damage."""
    if not text.rstrip().endswith("\n..."):
        raise ValueError("it is cut short")
    symbols: set[str] = set()
    counts: dict[str, int] = {}
    messages: list[Message] = []
    for start in _DOCUMENT_START.finditer(text):
        kind, pass_name, name = start.groups()
        end = text.find("\n...", start.end())
        function = _FUNCTION.search(text, start.end(), end)
        if function is None:
            continue
        symbols.add(symbol := function[1])
        if symbol not in wanted or not (pass_name in _VECTORISER or name == "InstructionCount"):
            continue
        document = _parse(text[start.start() : end])
        if name == "InstructionCount":
            counts[symbol] = int("".join(document.words()[:1]))
        elif place := document.debug_loc:
            location = Location(place.file, place.line)
            messages.append(Message(kind, "".join(document.words()), location, symbol))
    return RemarksFile(tuple(clang_decisions(messages)), frozenset(symbols), None, counts)


def _parse(document: str) -> _Document:
    import yaml

    try:
        # This loader builds only strings, lists and dictionaries, whatever the tags.
        fields = yaml.load(document, yaml.CBaseLoader)
    except yaml.YAMLError as error:
        raise ValueError("it is not valid YAML") from error
    return msgspec.convert(fields, _Document, strict=False)
