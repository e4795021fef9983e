"""Finds the very binaries that a perf.data file sampled, by their build ids."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from profile_codelet.profiler.model.recording import Capture, Module, ModuleImage
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.errors import DAMAGE


def find_images(
    capture: Capture, build_ids: Mapping[str, str], folders: Sequence[Path]
) -> tuple[dict[int, ModuleImage], list[str]]:
    """Returns the images by module, and a warning for each module that is in doubt."""
    images: dict[int, ModuleImage] = {}
    warnings = []
    for index, module in enumerate(capture.recording.modules):
        if module.kind not in ("file", "vdso"):
            continue
        # The pipeline lends this kernel's vDSO, which need not be the recording one's.
        wanted = build_ids.get(module.path)
        image = capture.images.get(index)
        if wanted and (image is None or module.build_id != wanted):
            image = _search(module, wanted, folders)
        if image:
            images[index] = image
        if image is None and module.kind == "file":
            warnings.append(_absence(module, wanted))
        elif wanted is None and module.kind == "file":
            warnings.append(f"The recording has no build id for {module.name} to check it by.")
    return images, warnings


def _search(module: Module, build_id: str, folders: Sequence[Path]) -> ModuleImage | None:
    cache = Path(os.environ.get("PERF_BUILDID_DIR") or os.path.expanduser("~/.debug"))
    cached = cache / ".build-id" / build_id[:2] / build_id[2:]
    candidates = [*(folder / module.name for folder in folders), cached / "elf", cached / "vdso"]
    for path in candidates:
        if _build_id_of(path) == build_id:
            return ModuleImage(str(path), module.path if cached in path.parents else str(path))
    return None


def _build_id_of(path: Path) -> str | None:
    try:
        return ElfFile(str(path), str(path)).build_id
    except DAMAGE:
        return None


def _absence(module: Module, wanted: str | None) -> str:
    found = _build_id_of(Path(module.path))
    if not os.path.exists(module.path):
        cause = "is not here"
    elif wanted:
        cause = f"is another build than the one recorded (build id {found or 'none'}, not {wanted})"
    else:
        cause = "is not the file that was recorded, as far as can be told without a build id"
    return (
        f"{module.path} {cause}, so its time has no functions or loops. Put the recorded binary "
        "beside the recording, or unpack the output of `perf archive` in ~/.debug."
    )
