"""Follows gcc's vectoriser through its messages, from a record or a log, to a decision per loop.

gcc analyses a loop once for each vector mode, and then gives the reason of the last attempt.
That one is for the narrowest vectors, and mostly says that there is no such vector type. The real
reason is the first attempt's, and records keep only its place. So it is taken from the messages
around that place.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from profile_codelet.profiler.remarks.decisions import Decision, Location, Reason, sentence
from profile_codelet.profiler.remarks.gcc_messages import reason_of

LOOP_BEGINS = "=== analyze_loop_nest ==="
_GAVE_UP = "couldn't vectorize loop"
_VECTORISED = re.compile(r"(epilogue )?loop vectorized", re.IGNORECASE)
_ATTEMPT_ENDS = re.compile(r"\*+ Analysis +(failed|succeeded)")
_FAILED_STAGE = re.compile(r"bad |unexpected pattern|can't determine vectorization factor")
_NO_VECTOR_TYPE = re.compile(r"no vectype|unsupported data-type")
_VAGUE = re.compile(r"relevant (stmt|phi) not supported")
_LAST_ATTEMPT_ONLY = "gcc logs only its last attempt; -fsave-optimization-record has the first"
_IN_ORDER = "using an in-order (fold-left) reduction"
_VERSIONED = "loop versioned for vectorization because of possible aliasing"
_UNKNOWN_CYCLE = "Unknown def-use cycle pattern"
_OTHER_REDUCTION = re.compile(r"Detected double reduction| \? ")
_OUTER = re.compile(r"outer-loop vectorization|multiple nested loops|consecutive inner loops")
_DISTANCE = re.compile(r"dependence distance += +(-?[1-9]\d*)")
_ALIAS_PAIR = re.compile(r"can't determine dependence between \W*([\w.]+).* and \W*([\w.]+)")
_CAST = re.compile(r"MEM\s*(<.*?>\s*)?\[(\(.*?\))?")
# Said of one statement or one way to vectorise it, after which the attempt goes on.
_ASIDES = re.compile(
    r"Unknown (mis)?alignment|step unknown|versioning for alias required|Build SLP failed"
    r"|can't (operate on|use a fully)|reduc op not supported|Unsupported pattern|SLP"
)


Kind = Literal["success", "failure", "note"]


class Message(NamedTuple):
    """A record's failure has no text where gcc held it back as an attempt's reason."""

    kind: Kind
    text: str
    location: Location | None
    symbol: str | None = None
    call_sites: tuple[Location, ...] = ()


def gcc_decisions(messages: Sequence[Message]) -> Iterator[Decision]:
    trail: list[Message] = []
    last: Decision | None = None
    for index, message in enumerate(messages):
        if message.text.startswith(LOOP_BEGINS):
            trail = [message]
        elif message.text.startswith(_GAVE_UP) and message.location:
            # A record has the reason before this message, and a log after it.
            step = -1 if message.symbol else 1
            near = messages[index + step] if 0 <= index + step < len(messages) else None
            given = near if near and _is_reason(near) else None
            yield from filter(None, [last])
            last, trail = _decision(message, trail, _why_not(trail, given)), []
        elif message.kind == "success" and _VECTORISED.match(message.text) and message.location:
            if not _is_epilogue(message, trail, last):
                yield from filter(None, [last])
                last, trail = _decision(message, trail, _how(message, trail)), []
        elif message.text.startswith(_VERSIONED) and last and last.is_vectorised:
            last = replace(last, reasons=(*last.reasons, Reason(_VERSIONED, None)))
        elif trail:
            trail.append(message)
    yield from filter(None, [last])


def _decision(outcome: Message, trail: list[Message], reasons: Iterable[Reason]) -> Decision:
    assert outcome.location
    reasons = tuple(reasons)
    return Decision(
        "gcc",
        outcome.location,
        outcome.kind == "success",
        reasons,
        outcome.symbol,
        outcome.call_sites,
        _is_outer([reasons[0].text, *(step.text for step in trail)]),
    )


def _is_outer(texts: list[str]) -> bool | None:
    """Past the test of its form, gcc has said so if it is."""
    if any(_OUTER.search(text) for text in texts):
        return True
    return False if "=== vect_analyze_data_refs ===" in texts else None


def _is_reason(message: Message) -> bool:
    return message.kind == "failure" and bool(message.text) and _GAVE_UP not in message.text


def _is_epilogue(message: Message, trail: list[Message], last: Decision | None) -> bool:
    """The remainder's narrower vectors are announced like a loop of their own."""
    return (
        not trail and last is not None and last.is_vectorised and last.location == message.location
    )


def _how(message: Message, trail: list[Message]) -> Iterator[Reason]:
    yield Reason(sentence(message.text), None)
    if any(_IN_ORDER in step.text for step in trail):
        yield Reason(f"{_IN_ORDER}, so the additions still run one after another", None)


def _why_not(trail: list[Message], given: Message | None) -> list[Reason]:
    stated = reason_of(given.text, given.location) if given else Reason(_GAVE_UP, "other")
    attempts = _attempts(trail)
    if not attempts:
        if _NO_VECTOR_TYPE.search(stated.text):
            return [Reason(f"{_GAVE_UP} ({_LAST_ATTEMPT_ONLY})", "other")]
        return [stated]
    first = attempts[0]
    if given and _ending(first) == _ending(attempts[-1]) and not _VAGUE.fullmatch(stated.text):
        reason = stated
    else:
        reason = _reason_in(first) or stated
    said = "\n".join(step.text for step in first)
    if re.search("unsupported use|unexpected pattern", reason.text) and _UNKNOWN_CYCLE in said:
        reason = reason_of(_UNKNOWN_CYCLE, reason.blamed)
    if "or fold-left reduction" in reason.text and not _OTHER_REDUCTION.search(said):
        reason = reason_of("multiple types in fold-left reduction", reason.blamed)
    if reason.cause == "aliasing" and _tests_an_array_against_itself(first):
        reason = replace(reason, cause="other")
    return [reason]


def _attempts(trail: list[Message]) -> list[list[Message]]:
    """Those that failed. A loop of the wrong form has one, which nothing closes."""
    attempts: list[list[Message]] = []
    start = 0
    for index, message in enumerate(trail):
        if _ATTEMPT_ENDS.match(message.text):
            attempts.append(trail[start:index])
            start = index + 1
    return attempts or ([trail] if trail else [])


def _ending(attempt: list[Message]) -> list[tuple[str, Location | None]]:
    """The last pass and the last failures: where they are the same, so is the reason."""
    phases = [step for step in attempt if step.text.startswith("===")]
    failures = [step for step in attempt if step.kind == "failure"]
    return [(step.text, step.location) for step in (*phases[-1:], *failures[-3:])]


def _reason_in(attempt: list[Message]) -> Reason | None:
    start = max((i for i, step in enumerate(attempt) if step.text.startswith("===")), default=0)
    phase, steps = attempt[start].text, attempt[start:]
    failures = [step for step in steps if step.kind == "failure"]
    stage = failures.pop() if failures and _FAILED_STAGE.match(failures[-1].text) else None
    if not failures:
        return reason_of(stage.text, None) if stage else None
    problem = failures[-1]
    stated = reason_of(problem.text, problem.location) if problem.text else None
    if stated and not _VAGUE.fullmatch(stated.text):
        return stated
    position = max(i for i, step in enumerate(steps) if step is problem)
    before = steps[position - 1]
    text = _implied_by(phase, before.text)
    if text is None and _is_reason(before) and not _ASIDES.search(before.text):
        text = before.text
    text = text or problem.text or (stage.text if stage else None)
    return reason_of(text, problem.location) if text else None


def _implied_by(phase: str, before: str) -> str | None:
    """The words that gcc held back, where only one failure can follow that message."""
    if "data_ref_dependences" in phase and (distance := _DISTANCE.search(before)):
        return f"possible dependence: dependence distance = {distance[1]}"
    if "prune_runtime_alias_test_list" not in phase:
        return None
    if "at compile time" in before and "do not alias" not in before:
        return "compilation time alias"
    if "improved number of alias checks" in before:
        return "number of versioning for alias run-time tests exceeds the limit"
    return "would need a runtime alias check"


def _tests_an_array_against_itself(attempt: list[Message]) -> bool:
    """`restrict` can't settle that, and the dependence may well be real."""
    pairs = (_ALIAS_PAIR.search(_CAST.sub("", step.text)) for step in attempt)
    return any(pair and pair[1] == pair[2] for pair in pairs)
