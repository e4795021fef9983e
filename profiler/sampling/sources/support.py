"""Finds out, by trying, what this machine lets this user sample."""

import sys
from contextlib import closing
from dataclasses import replace

from profile_codelet.profiler.model.check import Check
from profile_codelet.profiler.model.recording import PAGE_FAULTS
from profile_codelet.profiler.sampling.process.child import HeldChild
from profile_codelet.profiler.sampling.settings import Method, Settings
from profile_codelet.profiler.sampling.sources.choice import Fallback, OpenSampler
from profile_codelet.profiler.sampling.sources.perf.sampler import PerfSampler
from profile_codelet.profiler.sampling.sources.protocol import SamplerDeniedError
from profile_codelet.profiler.system import procfs


def check_samplers() -> list[Check]:
    perf, perf_method = _try("perf sampler", PerfSampler)
    fallback, fallback_method = _try("fallback sampler", Fallback(b"").open)
    return [
        perf,
        fallback,
        _counters(perf, perf_method),
        _attaching(perf, fallback),
        _work(perf, perf_method or fallback_method),
        _page_faults(perf, perf_method),
    ]


def _try(name: str, open_one: OpenSampler) -> tuple[Check, Method | None]:
    """Also returns the method that the sampler chose. The trial program is never released."""
    with closing(HeldChild([sys.executable], {})) as child:
        try:
            sampler = open_one(child.pid, Settings(), True)
        except SamplerDeniedError as denial:
            return Check(name, False, str(denial), denial.remedy), None
        sampler.stop()
    method = sampler.method
    return Check(name, True, f"{method.event} at {method.frequency_hz:g} Hz"), method


def _counters(perf: Check, method: Method | None) -> Check:
    name = "hardware counters"
    if method is None:
        return replace(perf, name=name)
    if method.event == "cycles":
        return Check(name, True, "cycles and instructions")
    remedy = "in a virtual machine, enable its virtual PMU; sampling works without"
    return Check(name, False, "this CPU or hypervisor offers none", remedy)


def _work(perf: Check, method: Method | None) -> Check:
    name = "work of loops"
    if method and method.work:
        return Check(name, True, f"from the registers in the {method.sampler} sampler's samples")
    return Check(name, False, "no sampler gives registers", perf.remedy)


def _page_faults(perf: Check, method: Method | None) -> Check:
    name = "page faults"
    if method is None:
        return Check(name, False, "only the perf sampler counts them", perf.remedy)
    if PAGE_FAULTS in method.amounts:
        return Check(name, True, "counted for each row")
    return Check(name, False, "too few descriptors are left for them", "raise `ulimit -n`")


def _attaching(perf: Check, fallback: Check) -> Check:
    name = "record --pid"
    scope = procfs.yama_scope()
    if perf.works or (fallback.works and not scope):
        return Check(name, True, "your own processes")
    if not fallback.works:
        return Check(name, False, "no sampler works", perf.remedy)
    remedy = f"{perf.remedy}, or run `sudo sysctl kernel.yama.ptrace_scope=0`"
    return Check(name, False, f"kernel.yama.ptrace_scope={scope} denies attaching", remedy)
