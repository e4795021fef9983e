"""Weighs the frames of a recording."""

from collections.abc import Mapping
from typing import TypeVar

from profile_codelet.profiler.model.recording import Recording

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
