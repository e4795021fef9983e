"""Names JIT functions as their authors did, adding only what it takes to tell them apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, groupby
from pathlib import PurePath

from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import symbols
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.origin import Origin
from profile_codelet.profiler.runtimes.numba.objects import JitFunction

RUNTIME_MODULE = "numba"
_MOST_PLAIN_ARGUMENTS = 3
_LEFT_OUT = "…"
_GENERATED = {
    symbols.PARALLEL_BODY: "parallel loop",
    symbols.ARRAY_EXPRESSION: "array expression",
    symbols.STENCIL: "stencil",
}
_SCALARS = {
    "b": "bool",
    "a": "int8",
    "h": "uint8",
    "s": "int16",
    "t": "uint16",
    "i": "int32",
    "j": "uint32",
    "x": "int64",
    "y": "uint64",
    "f": "float32",
    "d": "float64",
    "9complex64": "complex64",
    "10complex128": "complex128",
}
_SCALAR = "|".join(_SCALARS)
_ARGUMENT = re.compile(rf"5ArrayI({_SCALAR})Li(\d+)E1([CFA])\w+?alignedE|({_SCALAR})")


def origin_of(function: JitFunction) -> Origin:
    """What the agent noted, or else what the symbol gives away: a module's name for the file."""
    if function.origin is not None:
        return function.origin
    path, arguments, role = symbols.parse_symbol(function.symbol)
    for prefix, name in _GENERATED.items():
        if path[-1].startswith(prefix):
            return Origin(
                name, "", RUNTIME_MODULE, 0, "" if role == "gufunc" else role, stub=bool(role)
            )
    if len(path) == 1:
        return Origin(re.sub(r"^\.|0x[0-9a-f]+", "", path[0]), "", RUNTIME_MODULE, 0, role)
    # The symbol doesn't say where the module's name ends. A class begins with a capital.
    start = -2 if len(path) > 2 and path[-2][:1].isupper() else -1
    module = path[0].strip("<>") if path[0] != "<dynamic>" else RUNTIME_MODULE
    return Origin(".".join(path[start:]), _signature(arguments), module, 0, role)


def module_name(origin: Origin) -> str:
    return PurePath(origin.file).name


def name_functions(
    sampled: Sequence[JitFunction], compiled: Iterable[JitFunction]
) -> dict[JitFunction, str]:
    """Names are unique within a module name.

    Namesakes are looked for among all that was compiled, so that a name does not depend on
    whether a rarely used one happened to get a sample.
    """
    namesakes: dict[Hashable, set[Origin]] = defaultdict(set)
    for origin in map(origin_of, compiled):
        namesakes[_family(origin)].add(origin)
    origins = {function: origin_of(function) for function in sampled}
    names = {f: _name(origin, namesakes[_family(origin)]) for f, origin in origins.items()}
    uses: Counter[tuple[str, str]] = Counter()
    for function in sorted(sampled, key=lambda each: origins[each].stub):
        key = module_name(origins[function]), names[function]
        if uses[key] and origins[function].stub:
            key = key[0], f"{key[1]} (wrapper)"
        uses[key] += 1
        names[function] = key[1] if uses[key] == 1 else f"{key[1]} #{uses[key]}"
    return names


def plain_name(origin: Origin) -> str:
    return _name(origin, {origin})


def _family(origin: Origin) -> Hashable:
    return module_name(origin), _short_name(origin)


def _short_name(origin: Origin) -> str:
    return origin.qualname.rpartition("<locals>.")[2]


def _name(origin: Origin, namesakes: set[Origin]) -> str:
    def differs(aspect: Callable[[Origin], object], others: Iterable[Origin]) -> bool:
        return any(aspect(other) != aspect(origin) for other in others)

    name = _short_name(origin)
    if differs(lambda each: each.qualname, namesakes):
        name = origin.qualname.replace(".<locals>", "")
    peers = [o for o in namesakes if (o.qualname, o.role) == (origin.qualname, origin.role)]
    if differs(lambda each: each.signature, peers):
        name += f"({_telling_arguments(origin.signature, {o.signature for o in peers})})"
    details = [origin.role] if origin.role else []
    peers = [each for each in peers if each.signature == origin.signature]
    if differs(lambda each: each.line, peers):
        details.append(f"line {origin.line}")
    return f"{name} ({', '.join(details)})" if details else name


def _telling_arguments(signature: str, signatures: Iterable[str]) -> str:
    """Of a long signature, only the arguments in which the signatures differ."""
    own, others = _arguments(signature), [_arguments(each) for each in signatures]
    if len(own) <= _MOST_PLAIN_ARGUMENTS or any(len(other) != len(own) for other in others):
        return signature
    marked = (
        argument if any(other[index] != argument for other in others) else _LEFT_OUT
        for index, argument in enumerate(own)
    )
    runs = ([_LEFT_OUT] if key == _LEFT_OUT else list(run) for key, run in groupby(marked))
    return ", ".join(chain.from_iterable(runs))


def _arguments(signature: str) -> list[str]:
    arguments: list[str] = []
    depth = 0
    for piece in signature.split(", "):
        arguments.append(f"{arguments.pop()}, {piece}" if depth > 0 else piece)
        depth += sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))
    return arguments


def _signature(mangled: str) -> str:
    """Arrays and numbers as in a signature; from the first other type on, the mangled text."""
    names, position = [], 0
    while match := _ARGUMENT.match(mangled, position):
        element, dimensions, layout, scalar = match.groups()
        axes = [":"] * int(dimensions or 0)
        if axes and layout != "A":
            axes[-1 if layout == "C" else 0] = "::1"
        names.append(_SCALARS[scalar] if scalar else f"{_SCALARS[element]}[{', '.join(axes)}]")
        position = match.end()
    return ", ".join([*names, mangled[position:]] if mangled[position:] else names)
