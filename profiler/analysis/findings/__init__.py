"""Says why a program is slow. docs/findings.md describes each kind, and how to add one."""

from profile_codelet.profiler.analysis.findings.diagnosis import diagnose

__all__ = ["diagnose"]
