"""Runs the lineups: sets everyone up, checks their output, and times them in turns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from profile_codelet.codelets.protocol import Codelet, Plan
from profile_codelet.codelets.team import Team
from profile_codelet.drivers.bench.errors import PeerError
from profile_codelet.drivers.bench.lineups import Lineup
from profile_codelet.drivers.bench.peer import Peer, Problem
from profile_codelet.drivers.bench.placement import Placement
from profile_codelet.drivers.bench.ratios import (
    peak_share,
    ratios_of,
    scaling_share,
    spread_of,
    summarise,
)
from profile_codelet.drivers.harness.resources import crowding_notes
from profile_codelet.drivers.harness.timing import Contender, Gauge, time_interleaved
from profile_codelet.profiler.machine.peak import measure_peak, run_multiply_adds
from profile_codelet.profiler.model.bench import (
    AGAINST_FMA_SCALING,
    AGAINST_PEAK,
    Benchmark,
    BenchResult,
    Entrant,
)
from profile_codelet.profiler.system.cpu import describe_cpu

PEAK = Entrant(AGAINST_PEAK, None, 1)
PEAK_TURN_S = 0.002
FMA_LOOP_BURSTS = 16
UNSTEADY_PCT = 5.0


@dataclass(frozen=True)
class _Prepared:
    """`executed_share` is the FLOPs executed over those counted, which peers do not tell."""

    contender: Contender
    kernel: str | None
    tuned: bool = False
    executed_share: float | None = None


@dataclass
class _Log:
    notes: list[str]
    results: list[BenchResult] = field(default_factory=list)
    peak_gflops: list[float] = field(default_factory=list)


def run_lineups(
    lineups: Sequence[Lineup],
    peers: Sequence[Peer],
    seconds: float,
    notes: Sequence[str] = (),
    advance: Callable[[float], None] = lambda amount: None,
) -> Benchmark:
    """`seconds` is each entrant's time on each lineup."""
    log, placement = _Log(list(notes)), Placement()
    for lineup in lineups:
        with ExitStack() as owner:
            prepared = {}
            for entrant, each in _set_up(owner, lineup, peers, log):
                prepared[entrant] = each
                (placement.leave_new_threads if entrant.impl else placement.pin_new_threads)()
            _time(lineup, prepared, _fma_loops(owner, lineup), seconds, log)
        advance(1)
    _, first_plan = next(iter(lineups[0].plans.values()))
    return Benchmark(
        cpu=describe_cpu().name,
        isa=first_plan.request.isa,
        peers={peer.name: peer.version for peer in peers},
        peak_gflops=spread_of(log.peak_gflops),
        results=tuple(log.results),
        summaries=summarise(log.results),
        notes=(*log.notes, *_cautions(log.results)),
    )


def _set_up(
    owner: ExitStack, lineup: Lineup, peers: Sequence[Peer], log: _Log
) -> Iterator[tuple[Entrant, _Prepared]]:
    for entrant, (codelet, plan) in lineup.plans.items():
        yield entrant, _prepare_codelet(owner, codelet, plan)
    problem = Problem(lineup.shape, lineup.pass_name)
    for peer in (peer for peer in peers if lineup.pass_name in peer.passes):
        for threads in sorted({entrant.threads for entrant in lineup.plans}):
            try:
                ready = peer.prepare(owner, problem, threads)
            except PeerError as error:
                log.notes.append(f"{peer.name} sat out {lineup.layer} {lineup.pass_name}: {error}")
            else:
                yield Entrant(peer.name, None, threads), _Prepared(ready.contender, ready.kernel)


def _prepare_codelet(owner: ExitStack, codelet: Codelet, plan: Plan) -> _Prepared:
    assert plan.flops is not None
    workload = codelet.prepare(plan)
    run = partial(workload.run, 0)
    if plan.parts > 1:
        run = partial(owner.enter_context(Team(plan.parts)).run, workload.run)
    run()
    workload.check()
    parameters = " ".join(f"{name}={value}" for name, value in plan.request.params.items())
    share = None if plan.executed_flops is None else plan.executed_flops / plan.flops
    return _Prepared(Contender(run, plan.flops), parameters or None, plan.tuned, share)


def _fma_loops(owner: ExitStack, lineup: Lineup) -> dict[Entrant, Contender]:
    """For each thread count, if there are several. Only their ratios count, so any unit will do."""
    counts = {entrant.threads for entrant in lineup.plans}
    teams = {count: owner.enter_context(Team(count)) for count in counts if len(counts) > 1}
    return {
        _fma_loop(count): Contender(
            partial(team.run, lambda _: run_multiply_adds(FMA_LOOP_BURSTS)), flops=count
        )
        for count, team in teams.items()
    }


def _fma_loop(threads: int) -> Entrant:
    return Entrant(AGAINST_FMA_SCALING, None, threads)


def _time(
    lineup: Lineup,
    prepared: dict[Entrant, _Prepared],
    fma_loops: dict[Entrant, Contender],
    seconds: float,
    log: _Log,
) -> None:
    contenders: dict[Entrant, Contender | Gauge] = {
        entrant: each.contender for entrant, each in prepared.items()
    }
    contenders.update(fma_loops)
    contenders[PEAK] = lambda: measure_peak(seconds=PEAK_TURN_S).gflops
    rates = time_interleaved(contenders, seconds * len(prepared))
    peak = rates.pop(PEAK)
    fma = {loop: rates.pop(loop) for loop in fma_loops}
    log.peak_gflops += peak
    for entrant, each in prepared.items():
        own, ratios = rates[entrant], ratios_of(entrant, rates)
        if each.executed_share is not None:
            ratios[AGAINST_PEAK] = peak_share(own, each.executed_share, peak, entrant.threads)
        if entrant.threads > 1 and (alone := rates.get(replace(entrant, threads=1))):
            scaled = fma[_fma_loop(entrant.threads)], fma[_fma_loop(1)]
            ratios[AGAINST_FMA_SCALING] = scaling_share(own, alone, *scaled)
        place = (lineup.layer, vars(lineup.shape), lineup.pass_name, entrant)
        gflops = spread_of(own)
        seconds = lineup.shape.flops / gflops.median / 1e9
        log.results.append(
            BenchResult(*place, len(own), gflops, each.kernel, each.tuned, ratios, seconds)
        )


def _cautions(results: Sequence[BenchResult]) -> list[str]:
    cautions = []
    if tuned := sum(result.tuned for result in results):
        cautions.append(f"{tuned} of the results used parameters stored by `tune`.")
    cautions += crowding_notes(max(result.entrant.threads for result in results))
    unsteady = sum(result.gflops.half_width_pct > UNSTEADY_PCT for result in results)
    if unsteady > len(results) / 4:
        cautions.append(
            f"{unsteady} of {len(results)} rates spread by more than {UNSTEADY_PCT:g}%; "
            "stop other work on this machine, or raise --seconds."
        )
    return cautions
