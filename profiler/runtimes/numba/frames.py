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
    used = {sample.frame for sample in recording.samples}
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
    merged: dict[tuple[int, int, int], tuple[int, float, float]] = {}
    for sample in recording.samples:
        key = sample.thread, sample.slice, new_index[sample.frame]
        hits, cpu_s, elapsed_s = merged.get(key, (0, 0.0, 0.0))
        merged[key] = hits + sample.hits, cpu_s + sample.cpu_s, elapsed_s + sample.elapsed_s
    return replace(
        recording,
        frames=tuple(frames),
        samples=tuple(SampleGroup(*key, *totals) for key, totals in merged.items()),
    )
