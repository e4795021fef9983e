"""One seeded trial: a program runs alone, and under `record` while that is killed or stopped."""

import functools
import os
import random
import select
import signal
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

from profile_codelet.profiler.system import procfs
from tests.support.cli import COMMAND, UNPRIVILEGED
from tests.support.sampled import program

TRANSFERS = [
    *((channel, call) for channel in ("pipe", "socket", "file") for call in ("write", "writev")),
    *((channel, "sendfile") for channel in ("pipe", "socket", "file")),
    ("socket", "send"),
    ("terminal", "write"),
    ("terminal", "writev"),
]
WAITS = ["epoll", "poll", "sleep", "sigwait", "socket"]
KILL, STOP, CONTINUE = signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT
FATES = [(), (KILL,), (KILL,), (STOP,), (STOP, KILL), (STOP, CONTINUE)]
PATIENCE_S = 60


class Trial(NamedTuple):
    description: str
    channel: str
    expected: list[str]
    printed: list[str]
    status: int | None  # Of `record`, unless it was killed.
    short_transfers: int
    interruptions: int
    helper_was_killed: bool
    strikes: int  # Signals that we sent before the program had ended.

    @property
    def agrees(self):
        return self.printed == self.expected and self.status in (7, None)


def run_trial(seed, sampler):
    dice = random.Random(seed)
    scenario = (*TRANSFERS[seed % len(TRANSFERS)], WAITS[seed % len(WAITS)])
    expected, lasts_s = _alone(scenario)
    options = ["--sampler", sampler, "--frequency", dice.choice(["997", "5000"])]
    options += dice.choice([[], [], ["--calls"]])
    command = [*UNPRIVILEGED, *COMMAND, "record", *options, "--", *_command(scenario)]
    # As a shell starts a job: the kernel hangs up on one that loses its leader while stopped.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 0}
    with subprocess.Popen(command, process_group=0, **pipes) as recorder:
        assert recorder.stdout.readline() == b"ready\n"
        ours = {recorder.pid: "record", **_helpers(recorder.pid)}
        victims = {pid: os.pidfd_open(pid) for pid in ours if dice.random() < 0.65}
        fates = {pid: dice.choice(FATES) for pid in victims}
        if dice.random() < 0.3:
            fates = dict.fromkeys(victims, dice.choice(FATES))
        plan = [
            (moment_s, pid, number)
            for pid, fate in fates.items()
            for moment_s, number in zip(_moments(dice, lasts_s), fate, strict=False)
        ]
        try:
            printed, strikes = _watch(recorder.stdout, sorted(plan), victims)
            for handle in victims.values():
                _send(handle, CONTINUE)
            status = recorder.wait(PATIENCE_S) if printed[-1] != "hung" else None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(recorder.pid, KILL)
            for handle in victims.values():
                os.close(handle)
    counts = printed.pop().split() if printed[-1][:1].isdigit() else [0, 0]
    killed = {pid for _, pid, number in strikes if number == KILL}
    told = ", ".join(f"{number.name} to {ours[pid]} at {at:.3f} s" for at, pid, number in strikes)
    return Trial(
        f"seed {seed}: {' '.join([*options, *scenario])}; {told}",
        scenario[0],
        expected,
        printed,
        None if recorder.pid in killed else status,
        *map(int, counts),
        helper_was_killed=bool(killed - {recorder.pid}),
        strikes=len(strikes),
    )


def _command(scenario):
    return [str(program("traffic")), *scenario, "2000"]


@functools.cache
def _alone(scenario):
    command, began_s = _command(scenario), time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True)
    _, *lines, surprises = done.stdout.splitlines()
    assert (done.returncode, lines[-1], surprises) == (7, "status 0x500", "0 0"), done.stdout
    return lines, time.monotonic() - began_s


def _helpers(recorder):
    names = {pid: procfs.stat(pid).name for pid in sorted(procfs.child_ids(recorder))}
    return {pid: name for pid, name in names.items() if name != "traffic"}


def _moments(dice, lasts_s):
    first_s = dice.random() * lasts_s
    return first_s, first_s + dice.choice([0.0001, 0.005, 0.05])


def _watch(output, plan, victims):
    """What is stopped stays so until the program's last line: it must get there without us."""
    began_s, text, strikes = time.monotonic(), b"", []
    while not (b"\nstatus" in text and text.partition(b"\nstatus")[2].count(b"\n") == 2):
        due_s = plan[0][0] if plan else PATIENCE_S
        if select.select([output], [], [], max(0, began_s + due_s - time.monotonic()))[0]:
            if not (more := output.read(4096)):
                return [*text.decode().splitlines(), "ended early"], strikes
            text += more
        elif plan:
            strikes.append(plan.pop(0))
            _send(victims[strikes[-1][1]], strikes[-1][2])
        else:
            return [*text.decode().splitlines(), "hung"], strikes
    return text.decode().splitlines(), strikes


def _send(handle, number):
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(handle, number)
