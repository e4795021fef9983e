"""Finds what tests need from outside, or skips them with the reason."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"


def missing(reason):
    """For what can be installed: a skip for users, a failure in CI."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}; .ci/run must install it")
    pytest.skip(reason)


def require(program):
    return shutil.which(program) or missing(f"{program} is not installed")


def require_decoder(architecture):
    if architecture == "x86_64":
        pytest.importorskip("iced_x86", reason="iced-x86 is installed on x86-64 only")


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is other people's data and ../shared/data/ does not have it")
    return path
