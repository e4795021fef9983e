"""How far a model's figures are from the hardware's.

The arithmetic is decimal, so that 0.9 against 1 is an error of exactly 10%, and kernels of 0.1
and 0.2 are neither over nor under 0.3.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from profile_codelet.profiler.model.correlation import App, Build, Observation


class _Pair(NamedTuple):
    hardware: Decimal
    model: Decimal

    @property
    def difference(self) -> Decimal:
        return abs(self.model - self.hardware)

    @property
    def error_pct(self) -> Decimal | None:
        return _ratio(100 * self.difference, self.hardware)


def correlate(observations: Iterable[Observation]) -> tuple[Build, ...]:
    """Builds, and the apps within them, keep the order in which they first appear."""
    builds: dict[str, dict[str, list[_Pair]]] = {}
    for each in observations:
        pair = _Pair(Decimal(str(each.hardware)), Decimal(str(each.model)))
        builds.setdefault(each.build, {}).setdefault(each.name, []).append(pair)
    return tuple(_build(name, apps) for name, apps in builds.items())


def _build(name: str, apps: dict[str, list[_Pair]]) -> Build:
    pairs = [_total(kernels) for kernels in apps.values()]
    errors = [error for pair in pairs if (error := pair.error_pct) is not None]
    mean_hardware = _mean([pair.hardware for pair in pairs])
    relative = [_ratio(200 * pair.difference, pair.model + pair.hardware) for pair in pairs]
    return Build(
        name=name,
        apps=tuple(_app(app, kernels) for app, kernels in apps.items()),
        correl=_pearson(pairs),
        err_pct=float(_mean(errors)) if errors else None,
        agg_err_pct=_float(_ratio(100 * _mean([p.difference for p in pairs]), mean_hardware)),
        rpd_pct=float(_mean([each or Decimal(0) for each in relative])),
        nmse=_float(_ratio(_mean([p.difference**2 for p in pairs]).sqrt(), mean_hardware)),
        within_1_pct=sum(error < 1 for error in errors),
        within_10_pct=sum(error < 10 for error in errors),
        under=sum(pair.model < pair.hardware for pair in pairs),
        over=sum(pair.model > pair.hardware for pair in pairs),
    )


def _app(name: str, kernels: Sequence[_Pair]) -> App:
    total = _total(kernels)
    errors = [error for kernel in kernels if (error := kernel.error_pct) is not None]
    return App(
        name=name,
        kernels=len(kernels),
        hardware=float(total.hardware),
        model=float(total.model),
        error_pct=_float(total.error_pct),
        mean_kernel_error_pct=float(_mean(errors)) if len(errors) == len(kernels) else None,
    )


def _pearson(pairs: Sequence[_Pair]) -> float | None:
    hardware, model = zip(*pairs, strict=True)
    if len(set(hardware)) == 1 or len(set(model)) == 1:
        return None
    xs, ys = _centred(hardware), _centred(model)
    spread = (_mean([x * x for x in xs]) * _mean([y * y for y in ys])).sqrt()
    return float(_mean([x * y for x, y in zip(xs, ys, strict=True)]) / spread)


def _centred(values: Sequence[Decimal]) -> list[Decimal]:
    mean = _mean(values)
    return [value - mean for value in values]


def _total(pairs: Sequence[_Pair]) -> _Pair:
    return _Pair(*(sum(side, Decimal(0)) for side in zip(*pairs, strict=True)))


def _mean(values: Sequence[Decimal]) -> Decimal:
    return sum(values, Decimal(0)) / len(values)


def _ratio(error: Decimal, base: Decimal) -> Decimal | None:
    """No error is no error even against zero; any other error against zero has no bound."""
    if not error:
        return Decimal(0)
    return error / base if base else None


def _float(value: Decimal | None) -> float | None:
    return None if value is None else float(value)
