"""Runs the main job from an installed wheel, and holds its tree to what the README promises."""

import json
import subprocess
from pathlib import Path

CODELET = "cache_block_conv_bp"

for impl, source in (("c", "conv.c"), ("numba", "conv.py")):
    subprocess.run(
        ["profile-codelet", CODELET, "--impl", impl, "-o", "t.md", "-o", "t.json"], check=True
    )
    rows = json.loads(Path("t.json").read_text())["rows"]
    loops = [row for row in rows if row["kind"] == "loop" and row["function"] == CODELET]
    parents = {row["parent"] for row in rows}
    assert rows[0]["name"] == CODELET
    assert rows[0]["runs"][0]["coverage_pct"] >= 98
    assert max(row["depth"] for row in loops) >= 4
    assert sum(row["runs"][0]["coverage_pct"] for row in loops if row["id"] not in parents) >= 70
    assert f"- {source}:" in Path("t.md").read_text()
    annotated = subprocess.run(["profile-codelet", "annotate"], check=True, capture_output=True)
    assert b" - 3 * step" in annotated.stdout, "the wheel's sources were not found"
