"""Holds the cost model behind the findings against this machine."""

from profile_codelet.drivers.validation.run import validate_model

__all__ = ["validate_model"]
