"""Derives unwind rules by following the stack pointer through an x86-64 function."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register, RegisterExt

from profile_codelet.profiler.isa.registers import X86_64
from profile_codelet.profiler.objfile.unwind_rules import CfaRule, RegisterRule, RuleKind, UnwindRow

WORD_BYTES = 8
RBP, RSP = 6, 7
_IN_DWARF_ORDER = "RAX RDX RCX RBX RSI RDI RBP RSP R8 R9 R10 R11 R12 R13 R14 R15"
_NUMBERS = {getattr(Register, name): n for n, name in enumerate(_IN_DWARF_ORDER.split())}
_NUMBERS_OF_PARTS = {
    register: _NUMBERS[RegisterExt.full_register(register)]
    for name, register in vars(Register).items()
    if name.isupper() and RegisterExt.full_register(register) in _NUMBERS
}
_CALLEE_SAVED = {3, RBP, 12, 13, 14, 15}
_JUMPS = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
_CONSTANTS = (OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32TO64)
_PUSHES, _POPS = (Mnemonic.PUSH, Mnemonic.PUSHFQ), (Mnemonic.POP, Mnemonic.POPFQ)
_ONLY_READ = (Mnemonic.CMP, Mnemonic.TEST, Mnemonic.BT, Mnemonic.NOP)
_OUTERMOST = UnwindRow(
    CfaRule(RSP), frozenset({RegisterRule(X86_64.return_address, RuleKind.UNDEFINED)})
)


class StackFrame(NamedTuple):
    """A depth is a distance below the caller's stack pointer. Registers have DWARF's numbers."""

    depth: int | None = WORD_BYTES  # Of the stack pointer; None once it has been aligned.
    anchor: tuple[int, int] | None = None  # A register that points into the frame, and its depth.
    saved: tuple[tuple[int, int], ...] = ()  # The caller's registers, and their depths.
    lost: frozenset[int] = frozenset()  # Those that it has overwritten without saving them.
    is_outermost: bool = False

    def row(self) -> UnwindRow | None:
        if self.is_outermost:
            return _OUTERMOST
        if self.anchor and (self.depth is None or self.anchor == _FRAME_POINTER):
            cfa = CfaRule(*self.anchor)
        elif self.depth is not None and self.depth >= WORD_BYTES:
            cfa = CfaRule(RSP, self.depth)
        else:
            return None
        places = ((X86_64.return_address, WORD_BYTES), *self.saved)
        rules = (RegisterRule(number, RuleKind.AT_OFFSET, -below) for number, below in places)
        return UnwindRow(cfa, frozenset(rules))


_FRAME_POINTER = RBP, 2 * WORD_BYTES


class DerivedRules:
    """`restores_registers`: the function keeps the calling convention, in a way that we follow."""

    def __init__(self, code: bytes) -> None:
        instructions = {each.ip: each for each in Decoder(64, code)}
        frames = _frames(instructions)
        self.restores_registers = not any(it.lost for it in frames.values())
        rows = {frame: frame.row() for frame in set(frames.values())}
        self._offsets: list[int] = []
        self._rows: list[UnwindRow | None] = []
        for offset in (*instructions, len(code)):
            row = rows[frames[offset]] if offset in frames else None
            if not self._rows or row is not self._rows[-1]:
                self._offsets.append(offset)
                self._rows.append(row)

    def row_at(self, offset: int) -> UnwindRow | None:
        return self._rows[bisect_right(self._offsets, offset) - 1] if offset >= 0 else None


def _frames(instructions: dict[int, Instruction]) -> dict[int, StackFrame]:
    """None at all if a return does not find its address: the code then starts elsewhere."""
    frames: dict[int, StackFrame] = {}
    _explore(instructions, 0, StackFrame(), frames)
    # Only a jump table leads to the rest. Its jump is the indirect one that is no tail call.
    if in_body := list(_frames_at(FlowControl.INDIRECT_BRANCH, instructions, frames)):
        deepest = max(in_body, key=lambda it: (it.depth is None, it.depth))
        for offset, instruction in instructions.items():
            if offset not in frames and instruction.mnemonic not in (Mnemonic.NOP, Mnemonic.INT3):
                _explore(instructions, offset, deepest, frames)
    at_returns = [
        frame.depth
        for frame in _frames_at(FlowControl.RETURN, instructions, frames)
        if frame.depth is not None and not frame.is_outermost
    ]
    return frames if WORD_BYTES in at_returns or not at_returns else {}


def _frames_at(
    flow: int, instructions: dict[int, Instruction], frames: dict[int, StackFrame]
) -> Iterator[StackFrame]:
    return (frame for offset, frame in frames.items() if instructions[offset].flow_control == flow)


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
            if frame.anchor and frame.anchor[0] not in _CALLEE_SAVED:
                frame = frame._replace(anchor=None)
            # Last, since what follows a call that never returns belongs to another path.
            pending.appendleft((following, frame))
        elif flow in (FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH):
            pending.append((following, _after(instruction, frame)))


def _after(instruction: Instruction, frame: StackFrame) -> StackFrame:
    mnemonic, target = instruction.mnemonic, _NUMBERS_OF_PARTS.get(instruction.op0_register)
    if mnemonic in _PUSHES:
        frame = _moved(frame, WORD_BYTES)
        return _with_saved(frame, target, frame.depth)
    if mnemonic == Mnemonic.LEAVE:
        frame, target = frame._replace(depth=_depth_of(RBP, frame)), RBP
    if mnemonic in _POPS or mnemonic == Mnemonic.LEAVE:
        return _written(_moved(frame, -WORD_BYTES), target)
    if mnemonic == Mnemonic.MOV and instruction.op0_kind == OpKind.MEMORY:
        source = _NUMBERS.get(instruction.op1_register)
        return _with_saved(frame, source, _depth_of_operand(instruction, frame))
    if target is None or mnemonic in _ONLY_READ:
        return frame
    depth = _depth_of_result(instruction, target, frame)
    if target == RSP:
        return frame._replace(depth=depth)
    is_cleared = mnemonic == Mnemonic.XOR and instruction.op0_register == instruction.op1_register
    if is_cleared and target == RBP and RBP not in dict(frame.saved):
        return frame._replace(is_outermost=True)  # As the calling convention marks a first frame.
    frame = _written(frame, target)
    is_copy = mnemonic == Mnemonic.MOV and depth is not None and depth == frame.depth
    if is_copy and depth is not None and (not frame.anchor or frame.anchor[0] not in _CALLEE_SAVED):
        return frame._replace(anchor=(target, depth))
    return frame


def _depth_of_result(instruction: Instruction, target: int, frame: StackFrame) -> int | None:
    mnemonic = instruction.mnemonic
    if mnemonic == Mnemonic.MOV:
        return _depth_of(_NUMBERS.get(instruction.op1_register), frame)
    if mnemonic == Mnemonic.LEA:
        return _depth_of_operand(instruction, frame)
    depth = _depth_of(target, frame)
    is_step = mnemonic in (Mnemonic.SUB, Mnemonic.ADD) and instruction.op1_kind in _CONSTANTS
    if depth is None or not is_step:
        return None
    size = _signed(instruction.immediate(1))
    return depth + (size if mnemonic == Mnemonic.SUB else -size)


def _depth_of(register: int | None, frame: StackFrame) -> int | None:
    if register == RSP:
        return frame.depth
    return frame.anchor[1] if frame.anchor and frame.anchor[0] == register else None


def _depth_of_operand(instruction: Instruction, frame: StackFrame) -> int | None:
    base = _depth_of(_NUMBERS.get(instruction.memory_base), frame)
    if base is None or instruction.memory_index != Register.NONE:
        return None
    return base - _signed(instruction.memory_displacement)


def _signed(word: int) -> int:
    return int.from_bytes(word.to_bytes(WORD_BYTES), signed=True)


def _moved(frame: StackFrame, size: int) -> StackFrame:
    return frame if frame.depth is None else frame._replace(depth=frame.depth + size)


def _with_saved(frame: StackFrame, register: int | None, depth: int | None) -> StackFrame:
    is_first = register in _CALLEE_SAVED and register not in dict(frame.saved)
    if register is None or depth is None or not is_first or register in frame.lost:
        return frame
    return frame._replace(saved=(*frame.saved, (register, depth)))


def _written(frame: StackFrame, register: int | None) -> StackFrame:
    if frame.anchor and frame.anchor[0] == register:
        frame = frame._replace(anchor=None)
    if register is None or register not in _CALLEE_SAVED or register in frame.lost:
        return frame
    return frame if register in dict(frame.saved) else frame._replace(lost=frame.lost | {register})
