import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.permissions import require_perf_events

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Pools take a thread for every CPU, whose spinning and memory would grow with the machine.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", NUMBA_NUM_THREADS="2")

# Each test has an empty cache, and would probe the machine. Those of the probe switch it on again.
os.environ["PROFILE_CODELET_QUICK_PROBE"] = "0"

# pytest loads readline, which sets this behind the back of os.environ.
os.unsetenv("COLUMNS")
os.environ.pop("COLUMNS", None)

# A background job or nohup ignores these, and so would every program that a test signals.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)

# A virtual machine's host may pause a CPU for 0.1 s and leave that on the running thread's clock.
# No sampler can see that time. The programs of burn.h leave this mark when it happens to them.
PAUSE_MARK = Path(tempfile.gettempdir(), f"paused-{os.getpid()}")
os.environ["PAUSE_MARK"] = str(PAUSE_MARK)


# Each file runs on one worker. These are slow, and by their names would come last.
FIRST_FILES = ("test_html.py", "test_commands.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in FIRST_FILES)
    for item in items:
        item.add_marker(pytest.mark.flaky(reruns=2, condition=lambda _: PAUSE_MARK.exists()))


def pytest_unconfigure():
    PAUSE_MARK.unlink(missing_ok=True)


def pytest_runtest_setup(item):
    PAUSE_MARK.unlink(missing_ok=True)
    if item.get_closest_marker("perf_events"):
        require_perf_events()


@pytest.fixture(autouse=True, scope="session")
def session_cache(tmp_path_factory):
    """Keeps fixtures of a wider scope, too, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
