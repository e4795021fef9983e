"""Finds out, by trying, what this machine lets this user sample."""

import sys
from contextlib import closing
from dataclasses import replace

from profile_codelet.profiler.model.check import Check
from profile_codelet.profiler.sampling.process.child import HeldChild
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.sampling.sources.choice import Fallback, OpenSampler
from profile_codelet.profiler.sampling.sources.perf.sampler import PerfSampler
from profile_codelet.profiler.sampling.sources.protocol import SamplerDeniedError
from profile_codelet.profiler.system import procfs


def check_samplers() -> list[Check]:
    perf, event = _try("perf sampler", PerfSampler)
    fallback, _ = _try("fallback sampler", Fallback(b"").open)
    return [perf, fallback, _counters(perf, event), _attaching(perf, fallback)]


def _try(name: str, open_one: OpenSampler) -> tuple[Check, str]:
    """Also returns the event that the sampler chose. The trial program is never released."""
    with closing(HeldChild([sys.executable], {})) as child:
        try:
            sampler = open_one(child.pid, Settings(), True)
        except SamplerDeniedError as denial:
            return Check(name, False, str(denial), denial.remedy), ""
        sampler.stop()
    method = sampler.method
    return Check(name, True, f"{method.event} at {method.frequency_hz:g} Hz"), method.event


def _counters(perf: Check, event: str) -> Check:
    name = "hardware counters"
    if not perf.works:
        return replace(perf, name=name)
    if event == "cycles":
        return Check(name, True, "cycles and instructions")
    remedy = "in a virtual machine, enable its virtual PMU; sampling works without"
    return Check(name, False, "this CPU or hypervisor offers none", remedy)


def _attaching(perf: Check, fallback: Check) -> Check:
    name = "record --pid"
    scope = procfs.yama_scope()
    if perf.works or (fallback.works and not scope):
        return Check(name, True, "your own processes")
    if not fallback.works:
        return Check(name, False, "no sampler works", perf.remedy)
    remedy = f"{perf.remedy}, or run `sudo sysctl kernel.yama.ptrace_scope=0`"
    return Check(name, False, f"kernel.yama.ptrace_scope={scope} denies attaching", remedy)
