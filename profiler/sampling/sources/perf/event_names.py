"""Perf's names for events, and the numbers that select them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.sampling.sources.perf.attributes import (
    TYPE_CACHE,
    TYPE_HARDWARE,
    TYPE_RAW,
    TYPE_SOFTWARE,
)
from profile_codelet.profiler.sampling.sources.perf.cycles import DEVICES, hybrid_configs
from profile_codelet.profiler.system import procfs

# By number, each with its aliases.
_HARDWARE = (
    *("cycles cpu-cycles", "instructions", "cache-references", "cache-misses"),
    *("branches branch-instructions", "branch-misses", "bus-cycles"),
    *("stalled-cycles-frontend idle-cycles-frontend", "stalled-cycles-backend idle-cycles-backend"),
    "ref-cycles",
)
_SOFTWARE = (
    *("cpu-clock", "task-clock", "page-faults faults", "context-switches cs"),
    *("cpu-migrations migrations", "minor-faults", "major-faults", "alignment-faults"),
    *("emulation-faults", "", "", "cgroup-switches"),
)
_CACHES = (
    *("L1-dcache l1d l1-d L1-data", "L1-icache l1i l1-i L1-instruction", "LLC"),
    *("dTLB d-tlb Data-TLB", "iTLB i-tlb Instruction-TLB", "branch bpu btb", "node"),
)
_ACCESSES = (
    ("loads", "load-misses"),
    ("stores", "store-misses"),
    ("prefetches", "prefetch-misses"),
)
_CONFIGS = ("config", "config1", "config2")


class Selector(NamedTuple):
    """`cpus` are those whose counters know it; None for all."""

    type: int
    config: int
    more_config: tuple[int, int] = (0, 0)
    cpus: frozenset[int] | None = None


def _generic_events() -> Iterator[tuple[str, Selector]]:
    for kind, table in ((TYPE_HARDWARE, _HARDWARE), (TYPE_SOFTWARE, _SOFTWARE)):
        for config, names in enumerate(table):
            yield from ((name, Selector(kind, config)) for name in names.split())
    for cache, names in enumerate(_CACHES):
        for access, results in enumerate(_ACCESSES):
            for result, ending in enumerate(results):
                selector = Selector(TYPE_CACHE, cache | access << 8 | result << 16)
                yield from ((f"{name}-{ending}", selector) for name in names.split())


def name_of(kind: int, config: int) -> str | None:
    """The usual name of a generic or a raw event."""
    if kind == TYPE_RAW:
        return f"r{config:x}"
    wanted = Selector(kind, config & 0xFFFFFFFF)
    return next((name for name, selector in _generic_events() if selector == wanted), None)


def split_names(text: str) -> list[str]:
    """At the commas, except for those between the slashes of `cpu/event=1,umask=2/`."""
    return [name.strip() for name in re.findall(r"(?:[^,/]|/[^/]*/?)+", text)] or [text]


def find_selectors(name: str, devices: Path = DEVICES) -> list[Selector]:
    """One for each kind of core that has the event."""
    plain = re.sub(r":u$|(?<=/)u$", "", name)
    if ":" in plain or re.fullmatch(r".*/.*/\w+", plain):
        raise UserError(
            f"the event {name!r} is a tracepoint or has a modifier; events are sampled in user "
            "mode only, under their plain names"
        )
    generic = {known.lower(): selector for known, selector in _generic_events()}
    if plain.lower() in generic:
        return _on_each_kind_of_core(generic[plain.lower()], devices)
    if re.fullmatch(r"r(0x)?[0-9a-fA-F]{1,16}", plain):
        return _on_each_kind_of_core(Selector(TYPE_RAW, int(plain[1:], 16)), devices)
    if given := re.fullmatch(r"(\w[\w.-]*)/([^/]+)/", plain):
        if not (devices / given[1] / "type").exists():
            raise UserError(f"this machine lacks the event {name!r}: it has no unit {given[1]}")
        return [_selector_of_unit(name, devices / given[1], given[2])]
    units = [path.parents[1] for path in _listed(devices) if path.name.lower() == plain.lower()]
    if not units:
        raise _unknown(name, devices)
    return [_selector_of_unit(name, unit, plain) for unit in units]


def _on_each_kind_of_core(selector: Selector, devices: Path) -> list[Selector]:
    unit_of = {cpu: config >> 32 for cpu, config in hybrid_configs(devices).items()}
    if selector.type == TYPE_SOFTWARE or not unit_of:
        return [selector]
    found = []
    for unit in sorted(set(unit_of.values())):
        cpus = frozenset(cpu for cpu in unit_of if unit_of[cpu] == unit)
        if selector.type == TYPE_RAW:
            found.append(Selector(unit, selector.config, cpus=cpus))
        else:
            found.append(Selector(selector.type, unit << 32 | selector.config, cpus=cpus))
    return found


def _listed(devices: Path) -> list[Path]:
    """Files with a dot in their name give an event's scale or unit."""
    return sorted(path for path in devices.glob("*/events/*") if "." not in path.name)


def _selector_of_unit(name: str, unit: Path, terms: str) -> Selector:
    """Each term is a field of the unit's format with its value, or one of its listed events."""
    if (unit / "cpumask").exists():
        raise UserError(
            f"the event {name!r} is counted for a whole socket, so it can't be charged to code; "
            "count it with `perf stat -a`"
        )
    listed = {path.name.lower(): path for path in _listed(unit.parent) if path.parents[1] == unit}
    expanded = (
        listed[term.lower()].read_text().strip() if term.lower() in listed else term
        for term in terms.split(",")
    )
    configs = dict.fromkeys(_CONFIGS, 0)
    for term in ",".join(expanded).split(","):
        field, _, value = term.strip().partition("=")
        layout = f"{field}:0-63" if field in _CONFIGS else _text(unit / "format" / field)
        if not layout:
            raise _unknown(name, unit.parent)
        config, _, bits = layout.partition(":")
        try:
            configs[config] |= _spread(int(value or "1", 0), procfs.parse_cpu_list(bits))
        except (ValueError, KeyError):
            raise UserError(f"in the event {name!r}, {field} can't be {value or 1}") from None
    cpus = frozenset(procfs.parse_cpu_list(_text(unit / "cpus"))) or None
    first, second, third = configs.values()
    return Selector(int(_text(unit / "type")), first, (second, third), cpus)


def _spread(value: int, bits: list[int]) -> int:
    """A field's bits need not be adjacent."""
    if value >> len(bits):
        raise ValueError
    return sum((value >> place & 1) << bit for place, bit in enumerate(bits))


def _text(path: Path) -> str:
    return procfs.read(str(path)).decode().strip()


def _unknown(name: str, devices: Path) -> UserError:
    from difflib import get_close_matches

    names = [known for known, _ in _generic_events()]
    for path in _listed(devices):
        names.append(f"{path.parents[1].name}/{path.name}/" if "/" in name else path.name)
    spellings = {known.lower(): known for known in names}
    near = [spellings[each] for each in get_close_matches(name.lower(), spellings, cutoff=0.7)]
    advice = f"did you mean {' or '.join(near)}?" if near else "`perf list hw cache sw` names some."
    return UserError(
        f"there is no event {name!r}; {advice} Give one from the CPU's manual by its code, as rNNNN"
    )
