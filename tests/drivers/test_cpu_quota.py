"""A cgroup's CPU quota counts wherever cores do."""

import json
import subprocess
import sys

import pytest

from profile_codelet.drivers.harness import resources
from profile_codelet.profiler.system.cpu import cpu_quota, describe_cpu
from tests.support.cgroups import limited_group
from tests.support.cli import COMMAND
from tests.support.sampled import program, running
from tests.support.trees import write_tree


def v1(folder, quota_us, period_us=100_000):
    return {f"{folder}/cpu.cfs_quota_us": quota_us, f"{folder}/cpu.cfs_period_us": period_us}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "300000 100000", "a/cpu.max": "30000 20000"}, 1.5),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "other/cpu.max": "1000 100000"}, None),
        ("0::/", {"cpu.max": "50000 100000"}, 0.5),
        ("3:cpuset:/c\n2:cpu:/a/b\n0::/", v1("cpu/a/b", -1) | v1("cpu/a", 100_000, 50_000), 2),
        ("2:cpu,cpuacct:/a", v1("cpu,cpuacct/a", 250_000) | v1("cpu,cpuacct", -1), 2.5),
        ("2:cpu,cpuacct:/docker/unmounted", v1("cpu", 400_000), 4),
        ("3:cpuset:/c\n2:cpu:/", v1("cpu", -1) | v1("cpu/c", 1000), None),
    ],
)
def test_the_tightest_enclosing_quota_binds(tmp_path, groups, files, expected):
    tree = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    write_tree(tmp_path, tree | {"proc/self/cgroup": groups})
    assert cpu_quota(root=tmp_path) == expected


def test_the_quota_of_another_process():
    with limited_group(cpus=0.2) as inside, running(*inside, program("phases"), 100, 0) as process:
        assert cpu_quota(process.pid) == 0.2


def test_a_run_that_its_quota_holds_back_says_so(tmp_path):
    with limited_group(cpus=0.5) as inside:
        record = ["record", "-o", tmp_path / "r.json", "--", program("many_threads"), "8", "0.08"]
        done = subprocess.run([*inside, *COMMAND, *record], capture_output=True, text=True)
    (run,) = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert run["cpu_quota"] == 0.5
    assert "a CPU quota of 0.5" in " ".join(done.stderr.split())
    if run["cpu_s"] < 0.35 * run["wall_s"] or run["idle_s"] < 0.1 * run["wall_s"]:
        pytest.skip("the machine was too busy for the quota to matter")
    assert any("CPU quota of 0.5" in warning for warning in run["warnings"])


def test_codelets_doctor_and_the_probe_count_the_quota():
    code = f"""
from profile_codelet.drivers import checkup
from profile_codelet.profiler.machine import probe
from {resources.__name__} import crowding_notes
print(checkup._cpu().detail, *crowding_notes(1))
print(*probe._warnings(probe.describe_cpu(), 1 << 40, 0.1))"""
    with limited_group(cpus=0.9) as inside:
        output = subprocess.check_output([*inside, sys.executable, "-c", code], text=True)
    assert "with a CPU quota of 0.9;" in output
    assert "A CPU quota of 0.9 is too little for 1 thread." in output
    assert "Probe again without the CPU quota of 0.9." in output


@pytest.mark.parametrize(("quota", "more_threads", "words"), [(1e3, 0, ""), (None, 1, "share")])
def test_an_ample_quota_leaves_the_count_of_cpus(quota, more_threads, words, monkeypatch):
    monkeypatch.setattr(resources, "cpu_quota", lambda: quota)
    notes = resources.crowding_notes(describe_cpu().cores + more_threads)
    assert [words in note for note in notes] == [True] * more_threads
