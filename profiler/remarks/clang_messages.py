"""Follows the messages of clang's vectoriser, from a record or a log, to a decision per loop.

Its reasons come first, at the statements that they blame. The outcome follows, at the loop.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from profile_codelet.profiler.model.remarks import Cause
from profile_codelet.profiler.remarks.decisions import Decision, Location, Reason, sentence

# The first that matches counts, and the earlier a reason stands here, the more it tells.
_CAUSES: tuple[tuple[str, Cause], ...] = (
    (r"unsafe dependent memory operations", "dependence"),
    (r"call (instruction )?cannot be vectorized", "call"),
    (r"control flow|switch statement|unsupported terminator|early exit", "control_flow"),
    (r"number of loop iterations|trip count", "trip_count"),
    # With an index array, clang says the same of two arrays as of one that depends on itself.
    (r"cannot identify array bounds|could not be identified as reduction", "other"),
    (r"safe to reorder floating-point operations", "reduction"),
    (r"safe to reorder memory operations|too many memory checks", "aliasing"),
    (r"cost-model|not beneficial|-Os|-Oz", "cost"),
)
_GLOSSES = {
    "value that could not be identified as reduction is used outside the loop": (
        "a value is carried from one iteration to the next"
    ),
    "cannot identify array bounds": "an address does not step evenly, so overlap can't be tested",
}
_PREFIX = re.compile(r"^loop not vectorized: *", re.IGNORECASE)
_ADVICE = re.compile(r"(; allow reordering|\. [A-Z]|\.?\n).*", re.DOTALL)
_OUTCOME = re.compile(r"loop not vectorized( \(|$)|interleaved loop")
_TRANSLATION_UNIT = re.compile(r"\.(c|cc|cpp|cxx|C|f|f90|F90)$")


class Message(NamedTuple):
    kind: str  # Passed, Missed, or one that starts with Analysis.
    text: str
    location: Location
    symbol: str | None = None


def clang_decisions(messages: Iterable[Message]) -> Iterator[Decision]:
    pending: list[Message] = []
    last: Decision | None = None
    for message in messages:
        if message.text.startswith("vectorized loop"):
            how = (Reason(sentence(message.text), None),)
            last = Decision("clang", message.location, True, how, message.symbol)
        elif "interleaving" in message.text and "vectorization" not in message.text:
            continue
        elif _OUTCOME.match(message.text):
            last = _refusal(message, [it for it in pending if _may_explain(it, message)])
        elif message.kind != "Missed":
            pending.append(message)
            continue
        elif last and last.location == message.location and last.reasons[0].cause == "aliasing":
            continue  # Having refused the run-time tests, it goes on to blame the cost.
        else:
            last = _refusal(message, [message])
        yield from (_refusal(it, [it]) for it in pending if not _may_explain(it, message))
        yield last
        pending = []
    yield from (_refusal(it, [it]) for it in pending)


def _may_explain(reason: Message, outcome: Message) -> bool:
    """A parallel build mixes the lines of its units in the log."""
    if reason.symbol or reason.location.file != outcome.location.file:
        is_foreign = not reason.symbol and _TRANSLATION_UNIT.search(reason.location.file)
        return reason.symbol == outcome.symbol and not is_foreign
    return True


def _refusal(outcome: Message, explanations: list[Message]) -> Decision:
    ranked = sorted((_reason_of(message) for message in explanations), key=lambda pair: pair[0])
    reasons = [reason for _, reason in ranked]
    if any(reason.cause == "call" for reason in reasons):
        reasons = [it for it in reasons if it.text != "instruction cannot be vectorized"]
    if not reasons:
        hint = "" if outcome.symbol else " (-Rpass-analysis=loop-vectorize adds the reason)"
        reasons = [Reason(f"loop not vectorized{hint}", "other")]
    return Decision("clang", outcome.location, False, tuple(reasons), outcome.symbol)


def _reason_of(message: Message) -> tuple[int, Reason]:
    text = sentence(_ADVICE.sub("", _PREFIX.sub("", message.text)))
    matches = (index for index, (words, _) in enumerate(_CAUSES) if re.search(words, text))
    rank = next(matches, len(_CAUSES))
    cause = _CAUSES[rank][1] if rank < len(_CAUSES) else "other"
    if gloss := _GLOSSES.get(text):
        text = f"{text} ({gloss})"
    return rank, Reason(text, cause, message.location)
