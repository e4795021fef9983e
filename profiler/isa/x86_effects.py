"""The effects of x86-64 instructions."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import FlowControl, Instruction, OpKind, Register, RegisterExt

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.effects import (
    LOAD_BIAS,
    Arithmetic,
    Condition,
    Convention,
    Effect,
    Expression,
    MemoryUse,
    Store,
    Write,
    flags_of_sum,
)
from profile_codelet.profiler.isa.operation import FLAGS, FRAME_POINTER, STACK_POINTER, Operation
from profile_codelet.profiler.isa.x86_operations import IMMEDIATES, MNEMONICS, REGISTERS, decode

_NUMBERED = [f"r{number}" for number in range(8, 16)]
CONVENTION = Convention(
    ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", FRAME_POINTER, STACK_POINTER, *_NUMBERED),
    frozenset({"rbx", FRAME_POINTER, STACK_POINTER, "r12", "r13", "r14", "r15"}),
    frozenset({"rax", "rdx"}),
)

_GENERAL = frozenset(CONVENTION.registers)
_NAMES = {number: REGISTERS[RegisterExt.full_register(number)] for number in REGISTERS}
_BITS = {number: 8 * RegisterExt.size(number) for number in REGISTERS}
_HIGH_BYTES = {Register.AH, Register.BH, Register.CH, Register.DH}
_THREAD_SEGMENTS = {Register.FS, Register.GS}
_CONDITIONS: dict[str, Condition] = {
    "e": "eq", "ne": "ne", "l": "lt", "ge": "ge", "le": "le", "g": "gt",
    "b": "b", "ae": "ae", "be": "be", "a": "a", "s": "s", "ns": "ns",
}  # fmt: skip
_BINARY = {name: name for name in ("add", "sub", "and", "or", "xor", "shl", "shr", "sar")} | {
    "sal": "shl", "shlx": "shl", "shrx": "shr", "sarx": "sar", "imul": "mul",
}  # fmt: skip
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
_SYSTEM_CALL_WRITES = (Write("rax", None), Write("rcx", None), Write("r11", None))

_Rule = Callable[[list[Expression], int], tuple[Expression | None, Expression | None]]
"""From the operands and the last one's bits to the first one's new value, and the flags."""


def _binary(operator: str) -> _Rule:
    def rule(operands: list[Expression], _: int) -> tuple[Expression, Expression | None]:
        left, right = operands[-2:]
        result = 0 if operator in ("xor", "sub") and left == right else (operator, left, right)
        if operator == "sub":
            return result, ("compare", left, right)
        if operator == "add":
            return result, flags_of_sum(left, right, "compare_carrying")
        if operator in ("shl", "shr", "sar") and isinstance(right, int) and right % 32:
            return result, ("shifted", result, 0)
        return result, ("compare", result, 0) if operator in ("and", "or", "xor") else None

    return rule


def _conditional_move(condition: Condition) -> _Rule:
    return lambda it, _: (("select", condition, it[1], it[0]), None)


def _conditional_set(condition: Condition) -> _Rule:
    return lambda it, _: (("select", condition, 1, 0), None)


_CARRY = ("select", "b", 1, 0)
_RULES: dict[str, _Rule] = {
    **{name: _binary(operator) for name, operator in _BINARY.items()},
    **{f"cmov{name}": _conditional_move(condition) for name, condition in _CONDITIONS.items()},
    **{f"set{name}": _conditional_set(condition) for name, condition in _CONDITIONS.items()},
    **dict.fromkeys(("mov", "lea", "movd", "movq", "vmovd", "vmovq"), lambda it, _: (it[1], None)),
    **dict.fromkeys(("movsx", "movsxd"), lambda it, bits: (("signed", it[1], bits), None)),
    "movzx": lambda it, bits: (("low", it[1], bits), None),
    "inc": lambda it, _: (("add", it[0], 1), ("compare_signed", it[0], -1)),
    "dec": lambda it, _: (("sub", it[0], 1), ("compare_signed", it[0], 1)),
    "neg": lambda it, _: (("sub", 0, it[0]), ("compare", 0, it[0])),
    "not": lambda it, _: (("sub", -1, it[0]), None),
    "andn": lambda it, _: (("and", ("sub", -1, it[1]), it[2]), None),
    "adc": lambda it, _: (("add", ("add", *it), _CARRY), None),
    "sbb": lambda it, _: (("sub", ("sub", *it), _CARRY), None),
    "cmp": lambda it, _: (None, ("compare", *it)),
    "test": lambda it, _: (None, ("compare", it[0] if it[0] == it[1] else ("and", *it), 0)),
}


class _Form(NamedTuple):
    """What all instructions of one opcode and kind of operands share."""

    mnemonic: str
    kinds: tuple[int, ...]
    rule: _Rule | None
    model: Operation
    arithmetic: Arithmetic | None
    writes_first: bool
    writes_others: bool
    sets_flags: bool


_FORMS: dict[tuple[object, ...], _Form] = {}


def effects(code: Code) -> Iterator[Effect]:
    for raw in iced.Decoder(64, code.data, ip=code.address):
        if raw.flow_control != FlowControl.NEXT:
            yield _branch(raw)
            continue
        key = raw.code, raw.op0_kind, raw.op1_kind, raw.op2_kind, raw.op3_kind, raw.memory_size
        form = _FORMS.get(key) or _FORMS.setdefault(key, _form_of(raw, code))
        yield _with_stack(raw, form) or _plain(raw, form, code)


def _operation(raw: Instruction, code: Code) -> Operation:
    return decode(code.cut(raw.ip, raw.next_ip), None)


def _form_of(raw: Instruction, code: Code) -> _Form:
    model, mnemonic = _operation(raw, code), MNEMONICS[raw.mnemonic]
    kinds = tuple(raw.op_kind(index) for index in range(raw.op_count))
    first = {_NAMES[raw.op0_register]} if kinds[:1] == (OpKind.REGISTER,) else set()
    # By this one's registers, an implicit or a second destination may be the first one too.
    is_special = mnemonic in ("xchg", "xadd", "mulx", "cmpxchg") or (
        mnemonic in ("mul", "imul", "div", "idiv") and len(kinds) == 1
    )
    writes_others = is_special or bool(model.writes - first - {FLAGS})
    return _Form(
        mnemonic,
        kinds,
        None if writes_others or model.kind == "nop" else _RULES.get(mnemonic),
        model,
        Arithmetic.of(model),
        bool(first & model.writes)
        or (first == {STACK_POINTER} and mnemonic not in ("cmp", "test")),
        writes_others,
        FLAGS in model.writes,
    )


def _branch(raw: Instruction) -> Effect:
    mnemonic = MNEMONICS[raw.mnemonic]
    if mnemonic == "syscall":
        return Effect(raw.ip, _SYSTEM_CALL_WRITES)
    if raw.flow_control in _CALLS:
        return Effect(raw.ip, is_call=True)
    if mnemonic.startswith("loop"):
        return Effect(raw.ip, (Write("rcx", None),))
    return Effect(raw.ip, condition=_CONDITIONS.get(mnemonic[1:]))


def _with_stack(raw: Instruction, form: _Form) -> Effect | None:
    """For the instructions that move the stack pointer without naming it."""
    if form.mnemonic == "leave":
        freed = Write(STACK_POINTER, ("add", FRAME_POINTER, 8))
        return Effect(raw.ip, (freed, Write(FRAME_POINTER, None)))
    if not raw.is_stack_instruction:
        return None
    top: Expression = ("add", STACK_POINTER, raw.stack_pointer_increment)
    moved, size_bytes = Write(STACK_POINTER, top), abs(raw.stack_pointer_increment)
    name = _NAMES[raw.op0_register] if form.kinds == (OpKind.REGISTER,) else None
    if form.mnemonic == "enter":
        return Effect(raw.ip, (Write(STACK_POINTER, None), Write(FRAME_POINTER, None)))
    if raw.stack_pointer_increment < 0:
        return Effect(raw.ip, (moved,), (Store(top, size_bytes, name),))
    if name in _GENERAL:
        popped = Write(name, ("load", STACK_POINTER, size_bytes), 8 * size_bytes)
        return Effect(raw.ip, (popped,) if name == STACK_POINTER else (moved, popped))
    address = _address(raw) if form.kinds == (OpKind.MEMORY,) else None
    if address is not None and raw.memory_base == Register.RSP:
        address = ("add", address, size_bytes)
    stores = () if address is None else (Store(address, size_bytes, None),)
    return Effect(raw.ip, (moved,), stores, (FLAGS,) * form.sets_flags)


def _plain(raw: Instruction, form: _Form, code: Code) -> Effect:
    access = form.model.access
    address = _address(raw) if access or form.mnemonic == "lea" else None
    memory = None
    if access:
        lanes = access.size_bytes // iced.MemorySizeExt.size(raw.memory_size) if raw.is_vsib else 1
        memory = MemoryUse(address, access.size_bytes, access.loads, access.stores, lanes)
    if form.mnemonic == "cdqe":
        return Effect(raw.ip, (Write("rax", ("signed", "rax", 32)),))
    if form.mnemonic == "xchg" and not access:
        first, second = _NAMES[raw.op0_register], _NAMES[raw.op1_register]
        if (bits := _BITS[raw.op0_register]) >= 32:
            return Effect(raw.ip, (Write(first, second, bits), Write(second, first, bits)))
    result, flags, bits = _results(raw, form, address) if form.rule else (None, None, 64)
    written = _operation(raw, code).writes if form.writes_others else ()
    writes = [Write(name, None) for name in written if name in _GENERAL]
    clobbers = [name for name in written if name not in _GENERAL]
    if form.writes_first and not form.writes_others:
        if (name := _NAMES[raw.op0_register]) in _GENERAL or result is not None:
            writes.append(Write(name, result, bits))
        else:
            clobbers.append(name)
    if flags and form.sets_flags:
        writes.append(Write(FLAGS, flags, bits))
    elif form.sets_flags:
        clobbers.append(FLAGS)
    stores: tuple[Store, ...] = ()
    if memory and memory.stores and address is not None:
        stores = (Store(address, memory.size_bytes, result),)
    elif form.kinds[:1] == (OpKind.MEMORY_ESRDI,):
        stores = (Store("rdi", iced.MemorySizeExt.size(raw.memory_size), None),)
    return Effect(raw.ip, tuple(writes), stores, tuple(clobbers), memory, form.arithmetic)


def _results(
    raw: Instruction, form: _Form, address: Expression | None
) -> tuple[Expression | None, Expression | None, int]:
    """The first operand's new value, the flags, and the width of the operation."""
    operands: list[Expression] = []
    widths: list[int] = []
    for index, kind in enumerate(form.kinds):
        if kind == OpKind.REGISTER and (register := raw.op_register(index)) not in _HIGH_BYTES:
            operands.append(_NAMES[register])
            widths.append(_BITS[register])
        elif kind in IMMEDIATES:
            operands.append(raw.immediate(index))
        elif kind != OpKind.MEMORY or address is None:
            return None, None, 8
        elif access := form.model.access:
            operands.append(("load", address, access.size_bytes))
            widths.append(8 * access.size_bytes)
        else:
            operands.append(address)
    assert form.rule
    bits = widths[0] if widths[0] <= 64 else 32 if form.mnemonic.endswith("d") else 64
    if bits < 64 and form.mnemonic != "mov" and isinstance(last := operands[-1], int):
        operands[-1] = (last + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return *form.rule(operands, widths[-1]), bits


def _address(raw: Instruction) -> Expression | None:
    if raw.is_ip_rel_memory_operand:
        return ("add", LOAD_BIAS, raw.ip_rel_memory_address)
    if raw.is_vsib or raw.segment_prefix in _THREAD_SEGMENTS:
        return None
    address: Expression = raw.memory_displacement
    if (base := raw.memory_base) != Register.NONE:
        address = ("add", _NAMES[base], address) if address else _NAMES[base]
    if (index := raw.memory_index) != Register.NONE:
        address = ("add", address, ("mul", _NAMES[index], raw.memory_index_scale))
    return ("low", address, 32) if 32 in (_BITS[base], _BITS[index]) else address
