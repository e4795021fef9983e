"""Commands on stored files, whose exports are the same on every machine.

`frozen/NAME.json.gz` is what the release that wrote the file exported. To add a case, run
`python -m tests.promises.replays` with that release installed: it replaces nothing.
"""

import gzip
import json
import shutil
import tempfile
from pathlib import Path

from tests.promises.support import FROZEN, STORED, exports

_KINDS = ("calls", "codelet", "comparison", "loops", "merged", "numba", "rank-0", "scaling")
SHOWN = {
    "report": "report version-1.profile",
    **{f"report-{kind}": f"report version-1-{kind}.profile" for kind in _KINDS},
    "annotate": "annotate version-1.profile",
    "annotate-function": "annotate version-1-calls.profile --function columns --module solver",
    "annotate-loop": "annotate version-1-numba.profile --loop 0 --module harmonic",
    "tune-json": "tune --from version-1-points.json",
    "tune-csv": "tune --from version-1-points.csv",
    "tune-ck": "tune --from version-1-points.ck.json",
}
COMPUTED = {
    "merge": "report --merge version-1-rank-0.profile version-1-rank-1.profile",
    "window": "report version-1-rank-1.profile --between 0.05,0.15",
    "compare": "report version-1-rank-0.profile version-1-rank-1.profile",
    "sweep": "probe --from version-1-sweep.csv --clock 3",
    "trace": "probe --from version-1-trace.csv --clock 3",
    "correlate": "correlate version-1-correlation.csv",
}


def replay(line, folder):
    for word in line.split():
        if word.startswith("version-"):
            shutil.copy(STORED / word, folder)
    return exports(line, folder)


if __name__ == "__main__":
    for name, line in (SHOWN | COMPUTED).items():
        if not (path := FROZEN / f"{name}.json.gz").exists():
            with tempfile.TemporaryDirectory() as folder:
                text = json.dumps(replay(line, Path(folder)))
            path.write_bytes(gzip.compress(text.encode(), mtime=0))
