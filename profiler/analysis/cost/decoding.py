"""Picks the decoder for an architecture. Each is imported only when its code turns up."""

from typing import Protocol

from profile_codelet.profiler.isa.operation import Flow, Operation
from profile_codelet.profiler.model.code import Architecture, Instruction


class Decoder(Protocol):
    def flow_of(self, instruction: Instruction) -> Flow:
        """The quick part of `decode`."""

    def decode(self, instruction: Instruction) -> Operation: ...


def decoder_for(architecture: Architecture) -> Decoder:
    if architecture == "x86_64":
        from profile_codelet.profiler.isa import x86_operations as x86

        return x86
    from profile_codelet.profiler.isa import aarch64_operations as aarch64

    return aarch64
