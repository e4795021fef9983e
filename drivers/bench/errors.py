"""The error of the peers."""

from profile_codelet.profiler.model.errors import UserError


class PeerError(UserError):
    """A peer that cannot be loaded, or cannot run a layer."""
