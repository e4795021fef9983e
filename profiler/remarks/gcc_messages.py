"""Turns one of gcc's messages into a reason: without its GIMPLE, and with a cause."""

import re

from profile_codelet.profiler.model.remarks import Cause
from profile_codelet.profiler.remarks.decisions import Location, Reason, sentence

# The first that matches counts. `other` comes first for messages that only sound like a cause.
_CAUSES: tuple[tuple[str, Cause], ...] = (
    # With an index array, gcc says the same of two arrays as of one that depends on itself.
    (r"involving gather/scatter|versioning for alias not supported|versioning not", "other"),
    (r"possible dependence between|dependence distance|compilation time alias", "dependence"),
    (r"alias run-time tests exceeds|runtime alias check", "aliasing"),
    (r"unsafe fp math|in-order .*reduction|types in fold-left reduction", "reduction"),
    (r"clobbers memory|function calls|function is not vectorizable", "call"),
    (r"control flow|multiple exits|nested loops|inner.loop|latch block|loop form", "control_flow"),
    (r"can throw|abnormal loop exit", "control_flow"),
    (r"profitable|cost model|to be peeled|epilogue loop required|worthwhile", "cost"),
    (r"number of iterations|iteration count|complicated exit condition", "trip_count"),
    (r"gather|scatter|strided|access pattern|data access|data ref analysis", "access"),
    (r"interleaving|unaligned|grouped (load|store|access)|evolution of (base|offset)", "access"),
)
# What these mean can't be guessed without gcc's source.
_GLOSSES = {
    "unknown def-use cycle pattern": "a value is carried from one iteration to the next",
    "some scalar iterations would need to be peeled": "-O2 allows no remainder loop",
    "would need a runtime alias check": "the arrays may overlap, and -O2 adds no test",
    "multiple types in fold-left reduction": "a floating-point sum has to keep its order",
    "compilation time alias": "two accesses are known to overlap",
    "bad data dependence": "it can't tell whether two accesses overlap",
}
_PREFIX = re.compile(r"^(not vectorized[:,]|Build SLP failed:)\s*")
_CALLEE = re.compile(
    r"(?:clobbers memory|not supported|exception): (?:\S+ = )?([A-Za-z_][\w:]*) \("
)
# In a log nothing marks where the message ends and a statement or an operand begins.
_GIMPLE = re.compile(
    r"""
    (?<=\bstmt):\s.* | (?<=supported):\s.* | (?<=memory):\s.* | (?<=exception):\s.*
    | (?<=\balias):\s.* | (?<=data-type)\s.* | (?<=data-refs)\s.* | (?<=statement)[:,]\s.*
    | \sbetween\s(?!data-refs).* | (?<=\sload)\s\S+\s=\s.* | (?<=\sstore)\s\S+\s=\s.*
    | (?<=\sfailed):?\s.* | \s(\S*(\*|\b_\d|\w_\d+\b|MEM\b|D\.\d)).*
    """,
    re.VERBOSE,
)


def reason_of(message: str, blamed: Location | None) -> Reason:
    line = _PREFIX.sub("", message.strip().partition("\n")[0])
    text = sentence(_GIMPLE.sub("", line, count=1))
    text = text[:1].lower() + text[1:] if text[1:2].islower() else text
    cause: Cause = next((cause for words, cause in _CAUSES if re.search(words, text)), "other")
    if callee := _CALLEE.search(line):
        text, cause = f"{text}: a call of {callee[1]}", "call"
    if gloss := _GLOSSES.get(text):
        text = f"{text} ({gloss})"
    return Reason(text, cause, blamed)
