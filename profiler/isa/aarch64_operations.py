"""Turns aarch64 instructions into operations, from capstone's text.

The length of SVE vectors is not in the code: they count as 128 bits, the least that they can be.
"""

import functools
import re

import capstone

from profile_codelet.profiler.isa.operation import (
    FLAGS,
    FRAME_POINTER,
    MEMORY,
    STACK_POINTER,
    Access,
    Flow,
    Formula,
    Kind,
    Operation,
    constant,
    product,
    scaled,
    variable,
)
from profile_codelet.profiler.model.code import Instruction

_KINDS: tuple[tuple[str, Kind], ...] = (
    (r"blr?(a[ab]z?)?", "call"),
    (r"b|b\..*|br(a[ab]z?)?|ret.*|[ct]bn?z|brk|udf", "branch"),
    (r"fadd[pav]?|fsubr?|fabd", "add"),
    (r"fn?mulx?|frecpe|frsqrte", "multiply"),
    (r"fn?m(la|ls|add|sub|ad|sb)", "fma"),
    (r"fdivr?", "divide"),
    (r"fsqrt", "sqrt"),
    (r"f(max|min).*", "min_max"),
    (r"fcvt.*|[su]cvtf|frint.*|fc?cmpe?", "convert"),
    (r"(ld|st).*|f?mov[iknz]?|movprfx|[su]xt[bhw]", "move"),
    (r"dup|ins|ext|zip.|uzp.|trn.|tb[lx]|[su]mov", "shuffle"),
    (r"[su]?(mul[lh]?|maddl?|msubl?)", "integer_multiply"),
    (r"[su]divr?", "integer_divide"),
    (r"nop|hint|bti|prfu?m|prf[bhwd]", "nop"),
)
_REGISTER = re.compile(r"\b(?:([xwbhsdqvzp])(\d+)(?:\.(\d*)([bhsdq]))?|w?sp)\b")
_OPERAND = re.compile(r"(?:\[[^]]*\]|\{[^}]*\}|[^,])+")
_IMMEDIATE = re.compile(r"#?(-?(?:0x[0-9a-f]+|\d+))")
_SHIFT = re.compile(r"(?:lsl|[su]xt[bhwx])(?: #(\d+))?")
_COMPARES = re.compile(r"f?c?cm[pn]e?|tst|ptest")
_SETS_FLAGS = re.compile(r"(add|sub|and|bic|adc|sbc|neg)s|while..")
_READS_FLAGS = re.compile(r"f?cs(el|et|etm|inc|inv|neg)|cin[cv]|cneg|f?ccm[pn]e?|(adc|sbc)s?")
_ACCUMULATES = re.compile(
    r"fn?m(la|ls|ad|sb)|ml[as]|[su]ml[as]l2?|[su]dot|movk|ins|bf.*|b(sl|i[ft])"
)
_BITS = {"b": 8, "h": 16, "s": 32, "w": 32, "d": 64, "x": 64, "q": 128, "v": 128, "z": 128, "p": 16}
_CALL_CLOBBERS = frozenset(
    {*(f"x{n}" for n in range(19)), *(f"v{n}" for n in range(32) if not 8 <= n < 16)}
)
_DISASSEMBLER = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


def flow_of(instruction: Instruction) -> Flow:
    return _flow(*_parse(instruction))


def decode(instruction: Instruction) -> Operation:
    mnemonic, operands = _parse(instruction)
    address, flow, kind = instruction.address, _flow(mnemonic, operands), _kind(mnemonic)
    if kind == "call":
        return Operation(address, 4, "nop", kind, flow, _CALL_CLOBBERS, _CALL_CLOBBERS)
    if kind == "branch":
        return Operation(address, 4, "b.ne ." if flow.falls_through else "b .", kind, flow)
    if kind == "nop" or not operands:
        return Operation(address, 4, "nop", "nop", flow)
    if mnemonic.startswith(("ld", "st")):
        return _memory_operation(address, mnemonic, operands)
    reads, writes = _registers(mnemonic, operands)
    vector_bits, element_bits = _widths(operands[0])
    formula = None if vector_bits else _result(mnemonic, operands)
    if vector_bits and kind in ("integer", "integer_multiply"):
        kind = "vector_integer"
    addend = operands[0] if mnemonic.endswith(("la", "ls")) else operands[-1]
    return Operation(
        address,
        4,
        f"mov {operands[0]}, #0" if mnemonic.startswith("adr") else _text(mnemonic, operands),
        kind,
        flow,
        reads,
        writes,
        assigns=tuple((name, formula) for name in writes - {FLAGS}) if formula else (),
        vector_bits=vector_bits,
        element_bits=element_bits,
        addend=_names(addend)[0] if kind == "fma" else None,
        masks=mnemonic == "and",
    )


def _parse(instruction: Instruction) -> tuple[str, list[str]]:
    for _, _, mnemonic, text in _DISASSEMBLER.disasm_lite(instruction.code, instruction.address):
        return mnemonic, [operand.strip() for operand in _OPERAND.findall(text)]
    return "nop", []


def _text(mnemonic: str, operands: list[str]) -> str:
    return f"{mnemonic} {', '.join(operands)}"


@functools.cache
def _kind(mnemonic: str) -> Kind:
    return next((kind for pattern, kind in _KINDS if re.fullmatch(pattern, mnemonic)), "integer")


def _flow(mnemonic: str, operands: list[str]) -> Flow:
    if _kind(mnemonic) != "branch":
        return Flow()
    if mnemonic.startswith(("br", "ret", "udf")):
        return Flow(False)
    return Flow(mnemonic != "b", _number(operands[-1]))


def _number(operand: str) -> int | None:
    match = _IMMEDIATE.fullmatch(operand)
    return int(match[1], 0) if match else None


def _names(operand: str) -> list[str]:
    names = []
    for match in _REGISTER.finditer(operand):
        bank = match[1] and {"x": "x", "w": "x", "p": "p"}.get(match[1], "v")
        name = f"{bank}{match[2]}" if bank else STACK_POINTER
        names.append(FRAME_POINTER if name == "x29" else name)
    return names


def _widths(operand: str) -> tuple[int, int]:
    """The bits of a register operand's vector, 0 for a scalar, and of its elements."""
    match = _REGISTER.search(operand)
    if not match or not match[1]:
        return 0, 32 if operand == "wzr" else 64
    bank, _, lanes, element = match.groups()
    if bank == "q":
        return 128, 0
    if element is None or bank == "p":
        return 0, _BITS[bank]
    if operand.endswith("]"):
        return 0, _BITS[element]
    return int(lanes) * _BITS[element] if lanes else 128, _BITS[element]


def _registers(mnemonic: str, operands: list[str]) -> tuple[frozenset[str], frozenset[str]]:
    first = set(_names(operands[0]))
    reads = {name for operand in operands[1:] for name in _names(operand)}
    if _READS_FLAGS.fullmatch(mnemonic):
        reads.add(FLAGS)
    if _COMPARES.fullmatch(mnemonic):
        return frozenset(reads | first), frozenset({FLAGS})
    if _ACCUMULATES.fullmatch(mnemonic) or mnemonic[:3] == "inc" or operands[0].endswith("]"):
        reads |= first
    return frozenset(reads), frozenset(
        first | {FLAGS} if _SETS_FLAGS.fullmatch(mnemonic) else first
    )


def _value(operands: list[str]) -> Formula | None:
    """A register or an immediate, with the shift or extension that may follow it."""
    number, names = _number(operands[0]), _names(operands[0])
    formula = variable(names[0]) if names else constant(number or 0)
    if len(operands) == 1:
        return formula
    if operands[1] == "mul vl":
        return scaled(formula, 16)
    shift = _SHIFT.fullmatch(operands[1])
    return scaled(formula, 1 << int(shift[1] or 0)) if shift else None


def _result(mnemonic: str, operands: list[str]) -> Formula | None:
    values = [_value([operand]) or () for operand in operands]
    if mnemonic in ("mov", "sxtw", "uxtw"):
        return values[1]
    if re.fullmatch(r"inc[bhwd]", mnemonic) and len(operands) == 1:
        return values[0] + constant(128 // _BITS[mnemonic[-1]])
    if (mnemonic, operands[-1]) in (("and", "asr #63"), ("asr", "#0x3f")):
        return constant(0)
    if mnemonic == "addvl":
        return values[1] + scaled(values[2], 16)
    if re.fullmatch(r"(add|sub)s?", mnemonic) and (right := _value(operands[2:])):
        return values[1] + scaled(right, 1 if mnemonic[0] == "a" else -1)
    if mnemonic in ("lsl", "sbfiz", "ubfiz") and (shift := _number(operands[2])) is not None:
        return scaled(values[1], 1 << shift)
    if re.fullmatch(r"[su]?(mull?|maddl?)", mnemonic):
        return product(values[1], values[2]) + (values[3] if len(values) > 3 else ())
    return None


def _memory_operation(address: int, mnemonic: str, operands: list[str]) -> Operation:
    at = next((n for n, operand in enumerate(operands) if operand.startswith("[")), None)
    if at is None:  # A literal, at a fixed distance from the instruction.
        return _memory_operation(address, mnemonic, [operands[0], "[sp]"])
    inside = [part.strip() for part in operands[at].strip("[]!").split(",")]
    base = _names(inside[0])[0]
    where = variable(base) + ((_value(inside[1:]) or ()) if inside[1:] else ())
    data = [operand for operand in operands[:at] if not operand.startswith("p")] or operands[:1]
    names = [name for operand in data for name in _names(operand)]
    loads = mnemonic.startswith("ld")
    vector_bits, element_bits = _widths(data[0])
    size_bytes = _size_bytes(mnemonic, vector_bits, element_bits) * max(len(names), len(data))
    steps: list[tuple[str, Formula]] = []
    if operands[at].endswith("!"):
        steps.append((base, where))
    elif operands[at + 1 :]:
        steps.append((base, variable(base) + (_value(operands[at + 1 :]) or ())))
    copies = [
        (names[0], variable(MEMORY)) if loads else (MEMORY, variable(names[0])) for _ in names
    ]
    merges = data[0].endswith("]")
    return Operation(
        address,
        4,
        _text(mnemonic, operands),
        "gather" if re.search(r"\bz\d", operands[at]) else "move",
        Flow(),
        reads=frozenset(names if merges or not loads else ()),
        writes=frozenset(names if loads else ()),
        access=Access(where, size_bytes, loads, not loads),
        assigns=(*(copies if len(copies) == 1 else ()), *steps),
        updates=frozenset(name for name, _ in steps),
        vector_bits=vector_bits,
        element_bits=element_bits,
    )


def _size_bytes(mnemonic: str, vector_bits: int, element_bits: int) -> int:
    """Of the memory behind one register."""
    if re.fullmatch(r"ld\dr[bhwd]?", mnemonic):
        return element_bits // 8
    if narrow := re.fullmatch(r"(?:ld|st)u?[rp]s?([bhw])", mnemonic):
        return _BITS[narrow[1]] // 8
    return (vector_bits or element_bits) // 8
