"""Turns the user's choices into lineups, all planned before any runs."""

import fnmatch
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from profile_codelet.codelets.layers import LAYERS, RESNET50, VGG16, find_layer
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Codelet, Plan, Request
from profile_codelet.codelets.registry import all_codelets, find_codelet
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.winograd.codelet import WinogradCodelet
from profile_codelet.codelets.winograd.design import applies
from profile_codelet.drivers.bench.whole_calls import PREPARED_METHODS, WholeCall
from profile_codelet.drivers.harness.resources import check_memory
from profile_codelet.profiler.model.bench import PASSES, Entrant
from profile_codelet.profiler.model.errors import UserError

DEFAULT_FAMILIES = ("cache_block_conv", "winograd_conv")
LAYER_SETS = {
    "resnet50": list(RESNET50),
    "vgg16": list(VGG16),
    "others": [name for name in LAYERS if name not in RESNET50 | VGG16],
}


@dataclass(frozen=True)
class BenchOptions:
    """No `codelets` means the tuned ones. With `threads` above 1, one thread runs too.

    With `algorithms`, whole calls run in place of the codelets, and with `prepared` those too.
    """

    layers: Mapping[str, ConvShape]
    passes: Sequence[str] = PASSES
    codelets: Sequence[str] = ()
    impls: Sequence[str] = ("c",)
    isa: str = "auto"
    threads: int = 1
    algorithms: Sequence[str] = ()
    prepared: bool = False


@dataclass(frozen=True)
class Lineup:
    """The codelets that take turns on one pass of one layer."""

    layer: str
    shape: ConvShape
    pass_name: str
    plans: Mapping[Entrant, tuple[Codelet, Plan]]


def choose_layers(patterns: Sequence[str]) -> dict[str, ConvShape]:
    """Each pattern is a layer, a set of layers, or a name with wildcards."""
    layers: dict[str, ConvShape] = {}
    for pattern in patterns:
        names = LAYER_SETS.get(pattern) or fnmatch.filter(LAYERS, pattern) or [pattern]
        layers |= {name: find_layer(name) for name in names}
    return layers


def at_batches(layers: Mapping[str, ConvShape], batches: Sequence[int]) -> dict[str, ConvShape]:
    return {
        f"{name}, batch {batch}": replace(shape, batch=batch)
        for batch in batches
        for name, shape in layers.items()
    }


def plan_lineups(options: BenchOptions, peer_count: int = 0) -> list[Lineup]:
    codelets = _choose_codelets(options.codelets)
    lineups = []
    for (layer, shape), pass_name in itertools.product(options.layers.items(), PASSES):
        entered = [codelet for codelet in codelets if _can_run(codelet, pass_name, shape)]
        if options.algorithms:
            entered = list(_whole_calls(options, pass_name, shape))
        if pass_name in options.passes and (plans := dict(_plans(entered, shape, options))):
            lineups.append(Lineup(layer, shape, pass_name, plans))
    if not lineups:
        raise UserError(
            "none of these codelets runs these layers and passes (Winograd needs a 3×3 filter "
            "and stride 1); widen --codelet, --algorithm, --layer or --pass"
        )
    for lineup in lineups:
        _check_memory(lineup, peer_count * len({1, options.threads}))
    return lineups


def _check_memory(lineup: Lineup, peer_entrants: int) -> None:
    """All entrants hold their data at once. A peer needs about what a codelet does."""
    plans = [plan for _, plan in lineup.plans.values()]
    needs = [plan.memory_bytes or 0 for plan in plans]
    check_memory(replace(plans[0], memory_bytes=sum(needs) + peer_entrants * max(needs)))


def _choose_codelets(names: Sequence[str]) -> list[Codelet]:
    """A name without its pass, such as winograd_conv, stands for every pass."""
    chosen: dict[str, Codelet] = {}
    for name in names or DEFAULT_FAMILIES:
        family = [codelet for codelet in all_codelets() if codelet.name.rpartition("_")[0] == name]
        for codelet in family or [find_codelet(name)]:
            if not codelet.name.endswith(tuple(f"_conv_{ending}" for ending in PASSES)):
                raise UserError(f"{name} is not a built-in convolution; profile it on its own")
            chosen[codelet.name] = codelet
    return list(chosen.values())


def _whole_calls(options: BenchOptions, pass_name: str, shape: ConvShape) -> Iterator[Codelet]:
    for algorithm in options.algorithms:
        if algorithm != "winograd" or applies(shape):
            yield WholeCall(Pass(pass_name), algorithm)
            if options.prepared and pass_name in PREPARED_METHODS:
                yield WholeCall(Pass(pass_name), algorithm, prepared=True)


def _can_run(codelet: Codelet, pass_name: str, shape: ConvShape) -> bool:
    fits = not isinstance(codelet, WinogradCodelet) or applies(shape)
    return fits and codelet.name.endswith(pass_name)


def _plans(
    codelets: Sequence[Codelet], shape: ConvShape, options: BenchOptions
) -> Iterator[tuple[Entrant, tuple[Codelet, Plan]]]:
    thread_counts = sorted({1, options.threads})
    for codelet, impl, threads in itertools.product(codelets, options.impls, thread_counts):
        if impl in codelet.impls:
            request = Request(impl, options.isa, shape, threads)
            yield Entrant(codelet.name, impl, threads), (codelet, codelet.plan(request))
