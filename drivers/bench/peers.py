"""Finds the peers that are installed. Call it before NumPy is imported: `dnnl` says why."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from profile_codelet.drivers.bench import dnnl
from profile_codelet.drivers.bench.errors import PeerError

if TYPE_CHECKING:
    from profile_codelet.drivers.bench.peer import Peer

KERNEL_PEERS, WHOLE_CALL_PEERS = ("onednn", "ncnn"), ("pytorch",)
PEER_NAMES = (*KERNEL_PEERS, *WHOLE_CALL_PEERS)


def find_onednn(place: str | None = None) -> "Peer":
    library = dnnl.find_library(place)
    if library is None:
        raise PeerError(
            "oneDNN was not found; install conda-forge's onednn and activate its environment, "
            f"or name it with --onednn or {dnnl.PATH_VARIABLE}"
        )
    from profile_codelet.drivers.bench.onednn_peer import OneDnn

    return OneDnn(library)


def find_ncnn() -> "Peer":
    try:
        from profile_codelet.drivers.bench.ncnn_peer import Ncnn
    except ImportError as error:
        raise PeerError(f"ncnn cannot be imported ({error}); pip install ncnn") from None
    return Ncnn()


def find_pytorch() -> "Peer":
    try:
        from profile_codelet.drivers.bench.pytorch_peer import PyTorch
    except (ImportError, OSError) as error:
        raise PeerError(f"PyTorch cannot be imported ({error}); pip install torch") from None
    return PyTorch()


def find_peers(
    wanted: Collection[str] | None, onednn_place: str | None, whole_calls: bool = False
) -> tuple[list["Peer"], list[str]]:
    """The peers wanted (None: all), and why any is missing. One asked for by name must be there."""
    finders = {
        "onednn": lambda: find_onednn(onednn_place),
        "ncnn": find_ncnn,
        "pytorch": find_pytorch,
    }
    peers, absences = [], []
    for name in WHOLE_CALL_PEERS if whole_calls else KERNEL_PEERS:
        if wanted is not None and name not in wanted:
            continue
        try:
            peers.append(finders[name]())
        except PeerError as error:
            if wanted is not None or (name == "onednn" and onednn_place):
                raise
            absences.append(str(error))
    return peers, absences
