"""Seeded random shapes and parameters, and the run that checks one of them."""

import random

from profile_codelet.codelets.direct.blocked import BLOCKED
from profile_codelet.codelets.direct.naive import NaiveCodelet
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.team import Team

DIRECT_CODELETS = (*BLOCKED.values(), NaiveCodelet())
AWKWARD_SHAPES = (
    ConvShape(1, 1, 1, 1, 1, 1, 1),
    ConvShape(2, 3, 21, 19, 17, 7, 7, stride=2, pad=3),
    ConvShape(2, 67, 35, 5, 9, 1, 1),
    ConvShape(1, 5, 7, 11, 8, 2, 1, stride=3),  # stride beyond the filter
    ConvShape(1, 4, 9, 3, 2, 2, 3, pad=4),  # outputs that see only padding
    ConvShape(2, 2, 2, 1, 1, 1, 1, stride=3, pad=1),  # all of them do
    ConvShape(1, 9, 4, 2, 3, 7, 7, pad=3),  # taps that never meet the image
    ConvShape(3, 33, 70, 7, 7, 3, 3, pad=1),
)


def random_shape(rng, taps=None, stride=None):
    while True:
        channels = [rng.choice([rng.randint(1, 5), rng.randint(6, 80)]) for _ in "CK"]
        image = [rng.randint(1, 15) for _ in "HW"]
        kernel = [taps or rng.choice([1, 2, 3, 3, 5, 7]) for _ in "RS"]
        try:
            step, pad = stride or rng.randint(1, 4), rng.randint(0, 3)
            return ConvShape(rng.randint(1, 3), *channels, *image, *kernel, step, pad)
        except CodeletError:
            continue


def shapes_for(codelet, seed, count):
    rng = random.Random(seed)
    if codelet.name.startswith("winograd"):
        return [random_shape(rng, taps=3, stride=1) for _ in range(count)]
    return [*AWKWARD_SHAPES, *(random_shape(rng) for _ in range(count))]


def random_sizes(codelet, request, rng):
    """Small blocks, so that even small shapes span several; now and then the defaults."""
    names = [
        parameter.name for parameter in codelet.parameters(request) if parameter.name != "tile"
    ]
    return {name: rng.randint(1, 50) for name in names if rng.random() < 0.7}


def run_and_check(codelet, impl, isa, shape, threads=1, **params):
    """Runs twice, for a second run must not add to the first. Gives the relative error."""
    plan = codelet.plan(Request(impl, isa, shape, threads, params))
    workload = codelet.prepare(plan)
    with Team(threads) as team:
        team.run(workload.run)
        team.run(workload.run)
    try:
        return workload.check()
    except CodeletError as error:
        raise AssertionError(f"{plan.request}: {error}") from error
