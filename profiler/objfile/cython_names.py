"""The names that Cython's functions have in their source."""

import re

_SYMBOL = re.compile(
    r"(?:__pyx_fuse_[\d_]+?)?__pyx_(pw|pf|f|gb|getprop|setprop|lambda_funcdef|tp_[a-z]+)_(\d\w+)"
)
_SCOPE = re.compile(r"[1-9]\d*")
_ACCESSORS = {"getprop": ".__get__", "setprop": ".__set__"}


def is_cython_symbol(symbol: str) -> bool:
    return "__pyx_" in symbol


def cython_names(name: str, module: str) -> tuple[str, str] | None:
    """`Tree.build` and `pkg.tree.Tree.build`. What follows the symbol in `name` is kept."""
    if not (found := _SYMBOL.match(name)):
        return None
    kind, rest, scopes = found[1], found[2], []
    while (length := _SCOPE.match(rest)) and rest[(end := length.end() + int(length[0])) :][
        :1
    ] == "_":
        scope, following = rest[length.end() : end], rest[end + 1 :]
        # A `def` has its number before its name, which may look like the length of a scope.
        is_numbered = kind in ("pw", "gb") or (
            kind == "pf" and module in scopes and scope.islower()
        )
        if not following or (is_numbered and not following[0].isdigit()):
            break
        scopes.append(scope)
        rest = following
    if not scopes:
        return None
    own = rest.lstrip("0123456789") if kind in ("pw", "pf", "gb") else rest
    own += f".{kind}" if kind.startswith("tp_") else _ACCESSORS.get(kind, "")
    if module in scopes:
        inner = scopes[len(scopes) - scopes[::-1].index(module) :]
    else:
        inner = [scope for scope in scopes[1:] if not scope.islower()]
    tail = name[found.end() :]
    return ".".join([*inner, own]) + tail, ".".join([*scopes, own]) + tail
