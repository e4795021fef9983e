"""The effects of aarch64 instructions, from capstone's operands."""

import re
from collections.abc import Callable, Iterator, Sequence

from capstone import CsInsn, arm64_const
from capstone.arm64 import Arm64Op
from capstone.arm64_const import ARM64_OP_IMM, ARM64_OP_MEM, ARM64_OP_REG

from profile_codelet.profiler.isa.aarch64_operations import (
    DISASSEMBLER,
    LEAST_SVE_BYTES,
    REGISTERS,
    counts_in_vectors,
    operation_of,
    register_of,
)
from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.effects import (
    LOAD_BIAS,
    OPPOSITE,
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

CONVENTION = Convention(
    (*(f"x{number}" for number in range(29)), FRAME_POINTER, "x30", STACK_POINTER),
    frozenset({*(f"x{number}" for number in range(19, 29)), FRAME_POINTER, STACK_POINTER}),
    frozenset({"x0", "x1", "x30"}),
)

_GENERAL = frozenset(CONVENTION.registers)
_CONDITION_NAMES: dict[str, Condition] = {
    "EQ": "eq", "NE": "ne", "LT": "lt", "GE": "ge", "LE": "le", "GT": "gt",
    "LO": "b", "HS": "ae", "LS": "be", "HI": "a", "MI": "s", "PL": "ns",
}  # fmt: skip
_CONDITIONS = {getattr(arm64_const, f"ARM64_CC_{k}"): v for k, v in _CONDITION_NAMES.items()}
_SHIFTS = {
    arm64_const.ARM64_SFT_LSL: "shl",
    arm64_const.ARM64_SFT_LSR: "shr",
    arm64_const.ARM64_SFT_ASR: "sar",
}
_EXTENSIONS = {
    getattr(arm64_const, f"ARM64_EXT_{sign}XT{size}"): ("signed" if sign == "S" else "low", bits)
    for sign in "SU"
    for size, bits in (("B", 8), ("H", 16), ("W", 32))
}
_SCALAR_BANKS = frozenset({"x", "w", "d", "s", ""})
_ELEMENT_BYTES = {"b": 1, "h": 2, "w": 4, "d": 8}
_WHOLE_VECTOR = re.compile(r"\w+(, all(, mul #(\w+))?)?")
_OPERATORS = {
    "add": "add", "adds": "add", "sub": "sub", "subs": "sub", "and": "and", "ands": "and",
    "orr": "or", "eor": "xor", "lsl": "shl", "lsr": "shr", "asr": "sar", "mul": "mul",
}  # fmt: skip
_Operands = Sequence[Expression]


def _signed_product(left: Expression, right: Expression) -> Expression:
    return ("mul", ("signed", left, 32), ("signed", right, 32))


def _unsigned_product(left: Expression, right: Expression) -> Expression:
    return ("mul", ("low", left, 32), ("low", right, 32))


def _inverted(value: Expression) -> Expression:
    return ("sub", -1, value)


_RESULTS: dict[str, Callable[[_Operands], Expression]] = {
    **dict.fromkeys(("mov", "movz", "fmov"), lambda it: it[1]),
    **dict.fromkeys(("mvn", "movn"), lambda it: _inverted(it[1])),
    **dict.fromkeys(("neg", "negs"), lambda it: ("sub", 0, it[1])),
    **dict.fromkeys(("adr", "adrp"), lambda it: ("add", LOAD_BIAS, it[1])),
    "madd": lambda it: ("add", it[3], ("mul", it[1], it[2])),
    "msub": lambda it: ("sub", it[3], ("mul", it[1], it[2])),
    "mneg": lambda it: ("sub", 0, ("mul", it[1], it[2])),
    "umull": lambda it: _unsigned_product(it[1], it[2]),
    "umaddl": lambda it: ("add", it[3], _unsigned_product(it[1], it[2])),
    "umsubl": lambda it: ("sub", it[3], _unsigned_product(it[1], it[2])),
    "smull": lambda it: _signed_product(it[1], it[2]),
    "smaddl": lambda it: ("add", it[3], _signed_product(it[1], it[2])),
    "smsubl": lambda it: ("sub", it[3], _signed_product(it[1], it[2])),
    **dict.fromkeys(("bic", "bics"), lambda it: ("and", it[1], _inverted(it[2]))),
    "sxtw": lambda it: ("signed", it[1], 32),
    "sbfiz": lambda it: ("shl", ("signed", it[1], it[3]), it[2]),
    "ubfiz": lambda it: ("shl", ("low", it[1], it[3]), it[2]),
    "ubfx": lambda it: ("and", ("shr", it[1], it[2]), ("sub", ("shl", 1, it[3]), 1)),
}
_SELECTIONS: dict[str, Callable[[_Operands], tuple[Expression, Expression]]] = {
    "csel": lambda it: (it[1], it[2]),
    "csinc": lambda it: (it[1], ("add", it[2], 1)),
    "csneg": lambda it: (it[1], ("sub", 0, it[2])),
    "cinc": lambda it: (("add", it[1], 1), it[1]),
    "csinv": lambda it: (it[1], _inverted(it[2])),
    "cneg": lambda it: (("sub", 0, it[1]), it[1]),
    "cset": lambda it: (1, 0),
    "csetm": lambda it: (-1, 0),
}
_COMPARISONS: dict[str, Callable[[Expression, Expression], Expression]] = {
    **dict.fromkeys(("cmp", "subs"), lambda a, b: ("compare", a, b)),
    **dict.fromkeys(("cmn", "adds"), lambda a, b: flags_of_sum(a, b, "compare")),
    **dict.fromkeys(("tst", "ands"), lambda a, b: ("compare_signed", ("and", a, b), 0)),
    "whilelo": lambda a, b: ("while_below", a, b),
    "whilelt": lambda a, b: ("while_less", a, b),
}


def effects(code: Code, sve_bytes: int) -> Iterator[Effect]:
    for address in range(code.address, code.end - 3, 4):
        raw = next(DISASSEMBLER.disasm(code.cut(address, address + 4).data, address), None)
        if raw is None:
            yield _unknown(code.cut(address, address + 4))
        else:
            yield _branch(raw) or _plain(raw, operation_of(raw), sve_bytes)


def _unknown(instruction: Code) -> Effect:
    """One that is newer than capstone. Nearly all have their target in the lowest five bits."""
    number = instruction.data[0] % 32
    writes = (Write(CONVENTION.registers[number], None),) if number < 31 else ()
    return Effect(instruction.address, writes, clobbers=(FLAGS, f"v{number}"))


def _branch(raw: CsInsn) -> Effect | None:
    mnemonic, address = raw.mnemonic, raw.address
    if mnemonic == "bl" or mnemonic.startswith("blr"):
        return Effect(address, is_call=True)
    if mnemonic == "svc":
        return Effect(address, (Write("x0", None),))
    if mnemonic in ("b", "br", "ret") or mnemonic.startswith("b."):
        return Effect(address, condition=_CONDITIONS.get(raw.cc))
    if mnemonic not in ("cbz", "cbnz", "tbz", "tbnz"):
        return None
    tested, bits = _value(raw.operands[0]), _bits(raw.operands[0])
    if_clear: Condition = "eq"
    if mnemonic[0] == "t" and raw.operands[1].imm == bits - 1:
        if_clear = "ns"
    elif mnemonic[0] == "t":
        tested = ("and", tested, 1 << raw.operands[1].imm)
    condition = OPPOSITE[if_clear] if "n" in mnemonic else if_clear
    return Effect(address, condition=condition, test=Write(FLAGS, ("compare", tested, 0), bits))


def _plain(raw: CsInsn, model: Operation, sve_bytes: int) -> Effect:
    scale = sve_bytes // LEAST_SVE_BYTES
    if model.access:
        return _transfer(raw, model, scale if counts_in_vectors(raw) else 1)
    banks = [register_of(operand)[0] for operand in raw.operands]
    known: dict[str, Write] = {}
    values = [_value(operand) for operand in raw.operands]
    if values and None not in values:
        operands = [value for value in values if value is not None]
        name, bits = register_of(raw.operands[0])[1], _bits(raw.operands[0])
        result = _result(raw, operands, sve_bytes) if _SCALAR_BANKS.issuperset(banks) else None
        if name in model.writes and result is not None:
            known[name] = Write(name, result, bits)
        if raw.mnemonic in _COMPARISONS and _SCALAR_BANKS.issuperset(banks[-2:]):
            bits = _bits(raw.operands[-2])
            known[FLAGS] = Write(FLAGS, _COMPARISONS[raw.mnemonic](*operands[-2:]), bits)
    writes, clobbers = _completed(known, model)
    arithmetic = Arithmetic.of(model, scale if "z" in banks else 1)
    if arithmetic and raw.mnemonic == "faddv":
        arithmetic = arithmetic._replace(flops=arithmetic.flops - 1)
    if arithmetic and raw.mnemonic.endswith("mmla"):  # Each factor meets two of the other matrix.
        arithmetic = arithmetic._replace(flops=2 * arithmetic.flops)
    return Effect(raw.address, writes, (), clobbers, None, arithmetic)


def _completed(
    known: dict[str, Write], model: Operation
) -> tuple[tuple[Write, ...], tuple[str, ...]]:
    others = sorted(model.writes.difference(known))
    opaque = (Write(name, None) for name in others if name in _GENERAL)
    return (*known.values(), *opaque), tuple(name for name in others if name not in _GENERAL)


def _result(raw: CsInsn, operands: _Operands, sve_bytes: int) -> Expression | None:
    mnemonic = raw.mnemonic
    if mnemonic in _OPERATORS and len(operands) == 3:
        return (_OPERATORS[mnemonic], *operands[1:])
    if mnemonic in _RESULTS:
        return _RESULTS[mnemonic](operands)
    if mnemonic in _SELECTIONS and raw.cc in _CONDITIONS:
        return ("select", _CONDITIONS[raw.cc], *_SELECTIONS[mnemonic](operands))
    if mnemonic == "movk":
        kept = ("and", operands[0], ~(0xFFFF << raw.operands[1].shift.value))
        return ("or", kept, operands[1])
    if mnemonic in ("addvl", "addpl", "rdvl"):
        offset = ("mul", operands[-1], sve_bytes // 8 if mnemonic == "addpl" else sve_bytes)
        return offset if mnemonic == "rdvl" else ("add", operands[1], offset)
    counted = re.fullmatch(r"(inc|dec|cnt)([bhwd])", mnemonic)
    # capstone 5 gives the pattern and its multiplier only in the text.
    if counted and (pattern := _WHOLE_VECTOR.fullmatch(raw.op_str)):
        lanes = sve_bytes // _ELEMENT_BYTES[counted[2]] * int(pattern[3] or "1", 0)
        operator = "sub" if counted[1] == "dec" else "add"
        return lanes if counted[1] == "cnt" else (operator, operands[0], lanes)
    return None


def _bits(operand: Arm64Op) -> int:
    return 32 if register_of(operand)[0] in ("w", "s") else 64


def _value(operand: Arm64Op) -> Expression | None:
    if operand.type == ARM64_OP_IMM:
        return _adjusted(operand.imm, operand)
    is_register = operand.type == ARM64_OP_REG and operand.reg in REGISTERS
    return _adjusted(register_of(operand)[1] or 0, operand) if is_register else None


def _adjusted(value: Expression, operand: Arm64Op) -> Expression | None:
    """With the operand's extension and shift."""
    if operand.ext in _EXTENSIONS:
        operator, bits = _EXTENSIONS[operand.ext]
        value = (operator, value, bits)
    if not operand.shift.type:
        return value
    shift = _SHIFTS.get(operand.shift.type)
    if shift == "shl" and isinstance(value, int):
        return value << int(operand.shift.value)
    return (shift, value, operand.shift.value) if shift else None


def _transfer(raw: CsInsn, model: Operation, scale: int) -> Effect:
    access = model.access
    assert access
    last = len(raw.operands) - 1
    at = next((n for n, it in enumerate(raw.operands) if it.type == ARM64_OP_MEM), last)
    address = None if model.kind == "gather" else _address(raw.operands[at], model, scale)
    lanes = model.lanes * scale if model.kind == "gather" else 1
    memory = MemoryUse(address, access.size_bytes * scale, access.loads, access.stores, lanes)
    known: dict[str, Write] = {}
    stores = []
    data = raw.operands[:at] if address is not None else []
    is_plain = re.fullmatch(r"(ld|st)u?[rp](s?[bhw])?", raw.mnemonic)
    if is_plain and all(register_of(it)[0] in ("x", "w") for it in data):
        for index, operand in enumerate(data):
            size_bytes = access.size_bytes // len(data)
            place: Expression = ("add", address, index * size_bytes)
            name = register_of(operand)[1]
            if access.stores:
                stores.append(Store(place, size_bytes, name or 0))
            elif name:
                widening = "signed" if "s" in raw.mnemonic[2:] else "low"
                loaded = (widening, ("load", place, size_bytes), 8 * size_bytes)
                known[name] = Write(name, loaded, _bits(operand))
    elif access.stores and address is not None:
        stores.append(Store(address, memory.size_bytes, None))
    for base in model.updates:
        step = next(map(_value, raw.operands[at + 1 :]), access.size_bytes)
        stepped = ("add", base, step) if raw.post_index else address
        known[base] = Write(base, stepped if step is not None else None)
    writes, clobbers = _completed(known, model)
    return Effect(raw.address, writes, tuple(stores), clobbers, memory)


def _address(operand: Arm64Op, model: Operation, scale: int) -> Expression | None:
    assert model.access
    if operand.type != ARM64_OP_MEM:
        return ("add", LOAD_BIAS, operand.imm) if operand.type == ARM64_OP_IMM else None
    base = register_of(operand)[1]
    if index := REGISTERS.get(operand.mem.index, ("", ""))[1]:
        offset = _adjusted(index, operand)
        return None if offset is None else ("add", base, offset)
    return ("add", base, scale * sum(term for term, names in model.access.address if not names))
