"""Weighs and rewrites the frames of a recording."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from profile_codelet.profiler.model.recording import Frame, Recording, SampleGroup

Label = TypeVar("Label")


def shares_by_label(recording: Recording, labels: Mapping[int, Label]) -> dict[Label, float]:
    """For each label of frames, the fraction of CPU time with such a frame on the stack."""
    on_stack: list[frozenset[Label]] = []
    for index, frame in enumerate(recording.frames):
        above = on_stack[frame.caller] if frame.caller >= 0 else frozenset()
        on_stack.append(above | {labels[index]} if index in labels else above)
    total_s = sum(sample.cpu_s for sample in recording.samples) or 1.0
    shares = dict.fromkeys(labels.values(), 0.0)
    for sample in recording.samples:
        for label in on_stack[sample.frame]:
            shares[label] += sample.cpu_s / total_s
    return shares


def move_frames(recording: Recording, moves: Mapping[int, tuple[int, int]]) -> Recording:
    """Give frames another module and offset. Equal frames merge, and those out of use go."""
    used = {it.frame for it in recording.samples}
    used.update(it.frame for amounts in recording.amounts.values() for it in amounts)
    for index in reversed(range(len(recording.frames))):
        if index in used:
            used.add(recording.frames[index].caller)
    frames: dict[Frame, int] = {}
    new_index: dict[int, int] = {}
    for index, old in enumerate(recording.frames):
        if index in used:
            module, offset = moves.get(index, (old.module, old.offset))
            frame = Frame(module, offset, new_index.get(old.caller, old.caller))
            new_index[index] = frames.setdefault(frame, len(frames))
    recording = recording.renumbered(lambda thread, part, frame: (thread, part, new_index[frame]))
    merged: dict[tuple[int, ...], SampleGroup] = {}
    for new in recording.samples:
        key = new.thread, new.slice, new.frame
        known = merged.get(key) or SampleGroup(*key, 0, 0.0, 0.0)
        merged[key] = SampleGroup(
            *key, known.hits + new.hits, known.cpu_s + new.cpu_s, known.elapsed_s + new.elapsed_s
        )
    return replace(recording, frames=tuple(frames), samples=tuple(merged.values()))
