"""Seeded random plans for every task of a whole call, and the run that checks one."""

import random
from collections import defaultdict
from dataclasses import replace
from unittest import mock

import numpy as np

from profile_codelet.codelets import host, reference
from profile_codelet.codelets.calls.direct_plans import direct_plans
from profile_codelet.codelets.calls.tasks import task_of
from profile_codelet.codelets.calls.winograd_plans import winograd_plans
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.requests import random_operands
from profile_codelet.codelets.shapes import ConvShape
from tests.codelets.sweep import AWKWARD_SHAPES, random_shape

DIRECT_KINDS = {
    *((task, variant) for task in ("forward", "backward") for variant in (False, True)),
    *((task, False) for task in ("forward_few", "backward_few", "weights", "weights_dots")),
}
WINOGRAD_KINDS = {("images", False), ("images", True), ("gradient", False)}
DIRECT_SHAPES = (
    *AWKWARD_SHAPES,
    ConvShape(2, 37, 3, 9, 31, 1, 1),  # few outputs, so the input is read where it lies
    ConvShape(3, 21, 19, 1, 1, 1, 1),
    ConvShape(1, 1100, 50, 7, 7, 1, 1),  # a pixel past the last vector, and several slabs
    ConvShape(1, 290, 200, 4, 13, 1, 1),
    ConvShape(1, 33, 30, 10, 21, 1, 1),  # in the weights pass, a channel past it
    ConvShape(1, 3, 7, 2, 700, 2, 9, pad=1),  # rows that are cut
    ConvShape(2, 3, 7, 300, 1, 5, 1),
    ConvShape(1, 2, 7, 23, 150, 11, 11, stride=4, pad=2),
    ConvShape(2, 2, 7, 9, 130, 3, 19, stride=7, pad=8),  # more taps across than lanes
    ConvShape(1, 2, 3, 4, 3, 2, 2, stride=2, pad=70),  # regions that hold only padding
)
WINOGRAD_SHAPES = (
    ConvShape(1, 1, 1, 1, 1, 3, 3, pad=1),
    ConvShape(1, 3, 5, 5, 290, 3, 3),  # rows that are cut
    ConvShape(2, 70, 67, 9, 30, 3, 3, pad=3),  # the backward pass crops
)
SMALL_CACHES = host.Caches(4 << 10, 64 << 10)


def direct_cases(isa, count):
    rng = random.Random(isa)
    shapes = [random_shape(rng) for _ in range(count)]
    wide = [replace(shape, width=7 * shape.width, in_channels=3) for shape in shapes[::3]]
    return _cases(direct_plans, isa, [*DIRECT_SHAPES, *shapes, *wide], rng)


def winograd_cases(isa, count):
    rng = random.Random(isa)
    shapes = [random_shape(rng, taps=3, stride=1) for _ in range(count)]
    return _cases(winograd_plans, isa, [*WINOGRAD_SHAPES, *shapes], rng)


def _cases(plans_of, isa, shapes, rng):
    """Two plans of each kind that a shape has. Small caches cut even small shapes into blocks."""
    for shape in shapes:
        for conv_pass in Pass:
            chosen = []
            for caches in host.Caches(), SMALL_CACHES:
                by_kind = defaultdict(list)
                with mock.patch.object(host, "caches", return_value=caches):
                    for plan in plans_of(conv_pass, shape, isa, rng.randint(1, 3)):
                        by_kind[plan.task, plan.variant].append(plan)
                chosen += map(rng.choice, by_kind.values())
            yield conv_pass, shape, chosen


def check_cases(isa, cases, placed=np.copy):
    """Returns the kinds of plan that ran. `placed` gives each array its memory."""
    kinds = set()
    for conv_pass, shape, plans in cases:
        operands = [placed(operand) for operand in random_operands(conv_pass, shape)]
        expected = conv_pass.expected(*operands, shape)
        for plan in plans:
            result = placed(np.full(expected.shape, np.nan, np.float32))
            task_of(isa, plan, threads=3).compute(*operands, result)
            reference.check_output(str(plan), result, expected, tolerance=1e-5)
            kinds.add((plan.task, plan.variant))
    return kinds
