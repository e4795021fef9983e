"""Keeps a probe's result for later analyses, one file for each kind of CPU."""

import zlib
from dataclasses import replace
from pathlib import Path

import msgspec

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.machine import Cpu, Machine
from profile_codelet.profiler.system.cache import cache_path, write_to_cache
from profile_codelet.profiler.system.cpu import describe_cpu

FORMAT_VERSION = 1


class _Header(msgspec.Struct):
    version: int


class _KeptProbe(_Header):
    machine: Machine


def machine_path(cpu: Cpu) -> Path:
    return cache_path(f"machine-{cpu_digest(cpu)}.json")


def cpu_digest(cpu: Cpu) -> str:
    """Nodes of a cluster share a home folder, and must not read one another's figures."""
    sizes = [cache.size_bytes for cache in cpu.caches]
    identity = repr((cpu.name, cpu.architecture, cpu.signature, cpu.vector_bits, sizes))
    return f"{zlib.crc32(identity.encode()):08x}"


def save_machine(machine: Machine) -> Path:
    """Raises OSError where the cache folder can't be written."""
    data = msgspec.json.encode(_KeptProbe(FORMAT_VERSION, machine))
    return write_to_cache(machine_path(machine.cpu).name, data)


def load_machine() -> Machine | None:
    """The kept probe of this CPU, or None. Never fails: no run should be lost over a cache."""
    try:
        return require_readable_machine()
    except UserError:
        return None


def require_readable_machine() -> Machine | None:
    """Like load_machine, but a probe kept by a newer release is refused by name."""
    path = machine_path(describe_cpu())
    try:
        data = path.read_bytes()
        version = msgspec.json.decode(data, type=_Header).version
        if version > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, and this release reads version "
                f"{FORMAT_VERSION}. Upgrade profile-codelet, or run `profile-codelet probe` again."
            )
        machine = msgspec.json.decode(data, type=_KeptProbe).machine
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    complete = machine.peaks and machine.levels and machine.levels[-1].size_bytes is None
    if machine.timings and not machine.timings.is_sound:
        machine = replace(machine, timings=None)  # They are then measured again.
    return machine if complete else None
