"""The magics, in a real Jupyter kernel."""

import json
import sys

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

from tests.support.numba_programs import environment, jit_warnings

EARLIER_CELL = """\
from numba import njit

@njit
def earlier(count):
    total = 1.0
    for index in range(count):
        total += 1.0 / (index + total)
    return total

earlier(1)
"""
PROFILED_CELL = """\
%%profile_codelet --result kept -o cell.json

@njit
def here(count):
    total = 1.0
    for index in range(count):
        total += 2.0 / (index + total)
    return total

earlier(30_000_000) + here(30_000_000) > 0
"""
SENT_TO_WORKERS = """\
from joblib import Parallel, delayed
def squares():
    return sum(i * i for i in range(15_000_000))
"""


class ThisPython(KernelManager):
    kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel", "-f", "{connection_file}"])


@pytest.fixture
def execute(tmp_path):
    manager = ThisPython(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel(cwd=tmp_path, env=environment(IPYTHONDIR=str(tmp_path / "ipython")))
    client = manager.client()
    client.start_channels()

    def run(code):
        outputs = {}

        def keep(message):
            outputs.setdefault(message["msg_type"], []).append(message["content"])

        reply = client.execute_interactive(code, output_hook=keep, timeout=200)
        return reply["content"], outputs

    try:
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_cells_show_their_trees_with_cell_lines(execute, tmp_path):
    assert execute("%load_ext profile_codelet")[0]["status"] == "ok"
    assert execute(EARLIER_CELL)[0]["status"] == "ok"
    reply, outputs = execute(PROFILED_CELL)
    assert reply["status"] == "ok", reply
    assert "stream" not in outputs
    assert outputs["execute_result"][0]["data"]["text/plain"] == "True"
    for shown in outputs["display_data"][0]["data"].values():
        assert "In[2]:6-7" in shown
        assert "In[3]:6-7" in shown
    export = json.loads((tmp_path / "cell.json").read_text())
    assert jit_warnings(export) == []
    loops = {(r["function"], r["file"], r["line"]) for r in export["rows"] if r["kind"] == "loop"}
    assert {("earlier", "In[2]", 6), ("here", "In[3]", 6)} <= loops
    _, outputs = execute("kept.profile.runs[0].trace.code.sources['In[2]'].lines[6]")
    assert "for index in range(count)" in outputs["execute_result"][0]["data"]["text/plain"]

    _, outputs = execute("it = kept.python_lines[0]; it.file, it.line, it.text[:7]")
    assert outputs["execute_result"][0]["data"]["text/plain"] == "('In[3]', 10, 'earlier')"

    statement = "sum({'a': i}['a'] for i in range(2_000_000)) > 0"
    reply, outputs = execute(f"import os\n%profile_codelet --result short --no-work {statement}")
    assert outputs["execute_result"][0]["data"]["text/plain"] == "True"
    number = reply["execution_count"]
    assert f"In[{number}]:2 <module>" in outputs["display_data"][0]["data"]["text/plain"]
    _, outputs = execute("short.python_lines[0].text")
    assert outputs["execute_result"][0]["data"]["text/plain"] == repr(statement)

    defined = execute(SENT_TO_WORKERS)[0]["execution_count"]
    execute("%profile_codelet --result sent --no-work Parallel(2)([delayed(squares)()] * 2)")
    _, outputs = execute("it = sent.python_lines[0]; it.file, it.line, it.function")
    assert outputs["execute_result"][0]["data"]["text/plain"] == f"('In[{defined}]', 3, 'squares')"
    assert execute("%profile_codelet --calls")[0]["ename"] == "UsageError"

    reply, outputs = execute("%%profile_codelet\nearlier(30_000_000)\n1 / 0")
    assert reply["ename"] == "ZeroDivisionError"
    assert "In[2]:6-7" in outputs["display_data"][0]["data"]["text/plain"]

    reply, _ = execute("%%profile_codelet -o nowhere/cell.json\nran = True")
    assert reply["ename"] == "UsageError"
    assert execute("ran")[0]["ename"] == "NameError"
