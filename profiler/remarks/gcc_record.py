"""Reads the JSON of gcc's -fsave-optimization-record."""

from collections.abc import Container, Iterable, Iterator

import msgspec
from msgspec import Raw, Struct

from profile_codelet.profiler.remarks.decisions import Location, RemarksFile
from profile_codelet.profiler.remarks.gcc_attempts import LOOP_BEGINS, Kind, Message, gcc_decisions

_KINDS: dict[str, Kind] = {"success": "success", "failure": "failure"}


class _Generator(Struct):
    version: str


class _Header(Struct):
    generator: _Generator


class _Pass(Struct):
    id: str
    name: str
    children: list["_Pass"] = []


class _Owner(Struct, gc=False):
    """All that is decoded of most entries."""

    function: str | None = None
    pass_id: str | None = msgspec.field(default=None, name="pass")


class _Operand(Struct, gc=False):
    expr: str = ""
    stmt: str = ""
    symtab_node: str = ""


class _Caller(Struct, gc=False):
    site: Location | None = None


class _Entry(Struct, gc=False):
    kind: str
    message: list[str | _Operand]
    location: Location | None = None
    inlining_chain: list[_Caller] = []
    children: list["_Entry"] = []

    def text(self) -> str:
        parts = (
            part if isinstance(part, str) else part.expr or part.stmt or part.symtab_node
            for part in self.message
        )
        return "".join(parts).strip()


def read_gcc_record(data: bytes | str, wanted: Container[str]) -> RemarksFile:
    """Has the decisions in the `wanted` symbols only. Raises ValueError for damage."""
    header, passes, entries = msgspec.json.decode(data, type=tuple[_Header, list[_Pass], list[Raw]])
    vectoriser = set(_ids_of("vect", passes))
    owners, details = msgspec.json.Decoder(_Owner), msgspec.json.Decoder(_Entry)
    symbols: set[str] = set()
    messages: list[Message] = []
    for raw in entries:
        owner = owners.decode(raw)
        if owner.function:
            symbols.add(owner.function)
            if owner.pass_id in vectoriser and owner.function in wanted:
                messages += _messages(details.decode(raw), owner.function)
    return RemarksFile(tuple(gcc_decisions(messages)), frozenset(symbols), header.generator.version)


def _ids_of(name: str, passes: Iterable[_Pass]) -> Iterator[str]:
    for each in passes:
        if each.name == name:
            yield each.id
        yield from _ids_of(name, each.children)


def _messages(entry: _Entry, symbol: str) -> Iterator[Message]:
    sites = tuple(caller.site for caller in reversed(entry.inlining_chain) if caller.site)
    text = entry.text()
    yield Message(_KINDS.get(entry.kind, "note"), text, entry.location, symbol, sites)
    for child in _descendants(entry):
        kind: Kind = _KINDS.get(child.kind, "note")
        # Other scopes are the transformation, and tries at straight-line code.
        if text.startswith(LOOP_BEGINS) or kind == "success":
            yield Message(kind, child.text(), child.location, symbol)


def _descendants(entry: _Entry) -> Iterator[_Entry]:
    for child in entry.children:
        yield child
        yield from _descendants(child)
