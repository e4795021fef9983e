Stop = tuple[int, bytes, bytes]
"""A thread, its `user_regs_struct` and its stack. No registers: job control stopped it."""

Evidence = tuple[int, int, int]
"""A thread's count of sleeps, our stops since, and its CPU time when it was first seen awake."""

def is_allowed() -> bool: ...
def prepare() -> None: ...
def set_stop_hook(capsule: object, /) -> None: ...
def feed_watchdog() -> None: ...
def visit(
    tid: int,
    status_and_schedstat: tuple[int, int],
    evidence: Evidence,
    is_waived: bool,
    cpu: int,
    may_wait: bool,
    may_take_cpu: bool,
    is_restless: bool,
    stack_bytes: int,
) -> tuple[Evidence, bool, list[Stop] | None]:
    """No stops if the thread was left alone. One that waits for a CPU is among later stops."""

def release_stopped(stack_bytes: int) -> list[Stop]: ...
