"""Derives unwind rules by following the stack pointer through x86-64 code that LLVM compiled."""

from collections import deque
from typing import NamedTuple

from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register

from profile_codelet.profiler.isa.registers import X86_64
from profile_codelet.profiler.objfile.unwind_rules import CfaRule, RegisterRule, RuleKind, UnwindRow

WORD_BYTES = 8
RBP, RSP = 6, 7
_CALLEE_SAVED = {
    Register.RBX: 3,
    Register.RBP: RBP,
    Register.R12: 12,
    Register.R13: 13,
    Register.R14: 14,
    Register.R15: 15,
}
_JUMPS = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
_CONSTANTS = (OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32TO64)


class StackFrame(NamedTuple):
    """The caller's stack pointer is register `base` plus `depth`. Registers have DWARF's numbers.

    `saved` pairs each pushed register with its distance below the caller's stack pointer.
    """

    base: int = RSP
    depth: int = WORD_BYTES
    saved: tuple[tuple[int, int], ...] = ()

    def row(self) -> UnwindRow:
        places = ((X86_64.return_address, WORD_BYTES), *self.saved)
        rules = (RegisterRule(number, RuleKind.AT_OFFSET, -below) for number, below in places)
        return UnwindRow(CfaRule(self.base, self.depth), frozenset(rules))


_AFTER_PUSHING_RBP = StackFrame(RSP, 2 * WORD_BYTES, ((RBP, 2 * WORD_BYTES),))


class _UnknownStackPointerError(Exception):
    pass


def derive_rows(code: bytes) -> dict[int, UnwindRow]:
    """The row at each byte's offset. Empty if the stack pointer gets lost."""
    instructions = {each.ip: each for each in Decoder(64, code)}
    frames: dict[int, StackFrame] = {}
    try:
        _explore(instructions, 0, StackFrame(), frames)
        # Only a jump table leads to the rest. Its jump is the indirect one that is no tail call.
        in_body = [
            frames[offset]
            for offset in frames
            if instructions[offset].flow_control == FlowControl.INDIRECT_BRANCH
        ]
        for offset, instruction in instructions.items():
            if in_body and offset not in frames and instruction.mnemonic != Mnemonic.NOP:
                _explore(instructions, offset, max(in_body, key=lambda f: f.depth), frames)
    except _UnknownStackPointerError:
        return {}
    rows = {frame: frame.row() for frame in set(frames.values())}
    if any(frame.depth < WORD_BYTES for frame in rows):
        return {}
    return {at: rows[it] for ip, it in frames.items() for at in range(ip, instructions[ip].next_ip)}


def _explore(
    instructions: dict[int, Instruction],
    start: int,
    first: StackFrame,
    frames: dict[int, StackFrame],
) -> None:
    pending = deque([(start, first)])
    while pending:
        offset, frame = pending.pop()
        if offset in frames or offset not in instructions:
            continue
        frames[offset], instruction = frame, instructions[offset]
        flow, following = instruction.flow_control, instruction.next_ip
        if flow in _JUMPS:
            pending.append((instruction.near_branch_target, frame))
        if flow in _CALLS:
            # Last, since what follows a call that never returns belongs to another path.
            pending.appendleft((following, frame))
        elif flow in (FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH):
            pending.append((following, _after(instruction, frame)))


def _after(instruction: Instruction, frame: StackFrame) -> StackFrame:
    mnemonic, target = instruction.mnemonic, instruction.op0_register
    if frame.base == RBP:
        return _after_in_fixed_frame(instruction, frame)
    if mnemonic == Mnemonic.PUSH:
        return _pushed(frame._replace(depth=frame.depth + WORD_BYTES), instruction, frame.depth)
    if mnemonic == Mnemonic.POP:
        return frame._replace(depth=frame.depth - WORD_BYTES)
    is_copy = mnemonic == Mnemonic.MOV and instruction.op1_register == Register.RSP
    if is_copy and target == Register.RBP and frame == _AFTER_PUSHING_RBP:
        return frame._replace(base=RBP)
    if target != Register.RSP or mnemonic == Mnemonic.CMP:
        return frame
    if mnemonic in (Mnemonic.SUB, Mnemonic.ADD) and instruction.op1_kind in _CONSTANTS:
        size = int.from_bytes(instruction.immediate(1).to_bytes(WORD_BYTES), signed=True)
        return frame._replace(depth=frame.depth + (size if mnemonic == Mnemonic.SUB else -size))
    raise _UnknownStackPointerError


def _after_in_fixed_frame(instruction: Instruction, frame: StackFrame) -> StackFrame:
    """Registers are pushed one after the other, before the stack pointer is aligned."""
    if instruction.mnemonic == Mnemonic.PUSH:
        return _pushed(frame, instruction, frame.saved[-1][1])
    if instruction.mnemonic == Mnemonic.POP and instruction.op0_register == Register.RBP:
        return frame._replace(base=RSP, depth=WORD_BYTES)
    return frame


def _pushed(frame: StackFrame, push: Instruction, used_bytes: int) -> StackFrame:
    number = _CALLEE_SAVED.get(push.op0_register)
    if number is None or number in dict(frame.saved):
        return frame
    return frame._replace(saved=(*frame.saved, (number, used_bytes + WORD_BYTES)))
