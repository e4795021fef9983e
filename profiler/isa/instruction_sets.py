"""Picks the instruction set. Each is imported only when code of its kind is met."""

from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.isa.registers import HOST_ARCHITECTURE
from profile_codelet.profiler.model.code import Architecture
from profile_codelet.profiler.objfile.errors import BinaryError


def host_instruction_set() -> InstructionSet:
    return instruction_set(HOST_ARCHITECTURE)


def instruction_set(architecture: Architecture) -> InstructionSet:
    if architecture == "aarch64":
        from profile_codelet.profiler.isa.aarch64 import AArch64

        return AArch64()
    try:
        from profile_codelet.profiler.isa.x86 import X86
    except ModuleNotFoundError as error:
        raise BinaryError("reading x86-64 code takes iced-x86: pip install iced-x86") from error
    return X86()
