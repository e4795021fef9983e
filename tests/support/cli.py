"""Runs the command as users do, in a process of its own."""

import json
import os
import subprocess
import sys

from tests.support import warm_command

COMMAND = [sys.executable, "-m", "profile_codelet"]
# The kernel grants sampling by capability. Keeping the user id keeps the checkout readable.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def run_cli(*args, unprivileged=False, prefix=(), check=False, cwd=".", env=None, **options):
    """With a prefix, or a further option of `subprocess.run`, it starts a new interpreter."""
    is_special, arguments = prefix or options, list(map(str, args))
    prefix = [*prefix, *(UNPRIVILEGED if unprivileged else [])]
    env = os.environ if env is None else env
    if is_special or not warm_command.can_take(env):
        command = [*prefix, *COMMAND, *arguments]
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, **options)
    else:
        done = warm_command.run(prefix, arguments, cwd, env)
    assert not (check and done.returncode), done.stderr
    return done


def record_json(tmp_path, *command, options=(), **run_options):
    """The JSON export of `record`, with the finished process under the key "process"."""
    export = tmp_path / "record.json"
    done = run_cli("record", *options, "-o", export, "--", *command, **run_options)
    assert export.exists(), done.stderr
    return {**json.loads(export.read_text()), "process": done}
