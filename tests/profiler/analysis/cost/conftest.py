import pytest

from profile_codelet.profiler.analysis.cost.mca import PROGRAM_VARIABLE


@pytest.fixture
def without_mca(monkeypatch):
    monkeypatch.setenv(PROGRAM_VARIABLE, "")
