"""Runs the command as users do, in a process of its own."""

import json
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "profile_codelet"]
# The kernel grants sampling by capability. Keeping the user id keeps the checkout readable.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def run_cli(*args, unprivileged=False, **options):
    prefix = UNPRIVILEGED if unprivileged else []
    command = [*prefix, *COMMAND, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def record_json(tmp_path, *command, options=(), **run_options):
    """The JSON export of `record`, with the finished process under the key "process"."""
    export = tmp_path / "record.json"
    done = run_cli("record", *options, "-o", export, "--", *command, **run_options)
    assert export.exists(), done.stderr
    return {**json.loads(export.read_text()), "process": done}
