def start_keeper(
    arguments: tuple[bytes, ...], environment: tuple[bytes, ...], channel: int, output: int, /
) -> tuple[int, object]:
    """The keeper's pid, and the memory that it runs in."""

def keeper_report(memory: object, /) -> tuple[int, int]:
    """The program's pid, and the errno that kept it from starting; 0 for none."""

def forget_keeper(memory: object, /) -> None:
    """Only once the keeper has ended."""

def fork_unseen() -> int:
    """As `os.fork`, but without C's fork handlers. The copy has all signals blocked."""
