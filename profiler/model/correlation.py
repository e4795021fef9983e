"""A model's figures held against the hardware's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Observation:
    """One kernel of the app `name`, measured and predicted in the same unit; neither negative."""

    build: str
    name: str
    hardware: float
    model: float
    kernel: str = ""


@dataclass(frozen=True)
class App:
    """`hardware` and `model` are sums over the kernels, and `error_pct` is that of the sums.

    An error is None where it has no bound: the hardware has 0 and the model does not.
    """

    name: str
    kernels: int
    hardware: float
    model: float
    error_pct: float | None
    mean_kernel_error_pct: float | None


@dataclass(frozen=True)
class Build:
    """One model's statistics. What the data leave undefined is None.

    `err_pct` is the mean over the apps whose error has a bound.
    """

    name: str
    apps: tuple[App, ...]
    correl: float | None
    err_pct: float | None
    agg_err_pct: float | None
    rpd_pct: float
    nmse: float | None
    within_1_pct: int
    within_10_pct: int
    under: int
    over: int
