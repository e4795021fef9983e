"""`cache=True` under the profiler."""

import shutil
import subprocess
import sys

from tests.support.cli import record_json
from tests.support.numba_programs import (
    NUMBA_FIXTURES,
    cpu_seconds,
    environment,
    jit_warnings,
    tagged_loops,
)


def test_the_users_cache_is_never_touched_and_ours_lapses_with_it(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    for name in ("cached.py", "scale.py"):
        shutil.copy(NUMBA_FIXTURES / name, project)
    script, env = project / "cached.py", environment()
    env.pop("NUMBA_CACHE_DIR", None)

    def users_cache():
        return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in project.glob("__pycache__/*")}

    def record():
        export = record_json(tmp_path, sys.executable, script, env=env)
        assert cpu_seconds(export, tagged_loops(export, script, "cached")) > 0.02
        return export["process"].stdout.split(), jit_warnings(export)

    subprocess.run([sys.executable, script], env=env, check=True, capture_output=True)
    warm = users_cache()
    assert len(warm) == 2
    printed, (warning,) = record()
    assert printed == ["2", "0"]
    assert "1 cached function was compiled again" in warning
    assert record() == (["2", "1"], [])
    assert users_cache() == warm

    # Numba does not notice a change to a callee in another file: users clear the cache.
    scale = project / "scale.py"
    scale.write_text(scale.read_text().replace("* 2", "* 3"))
    shutil.rmtree(project / "__pycache__")
    assert record() == (["3", "0"], [])
    assert users_cache() == {}
