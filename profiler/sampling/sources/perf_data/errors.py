"""Why a perf.data file is refused."""


class UnreadableError(Exception):
    """The message completes "cannot read FILE: "."""
