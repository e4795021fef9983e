"""Finds the very binaries that a perf.data file sampled, by their build ids."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from profile_codelet.profiler.model.recording import Capture, Module, ModuleImage
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.errors import DAMAGE

_INJECTED = re.compile(r"jitted-\d+-\d+\.so")  # What `perf inject --jit` makes of each function.


def with_images(capture: Capture, build_ids: Mapping[str, str], folders: Sequence[Path]) -> Capture:
    """Its warnings are replaced by one for each module that is in doubt."""
    images: dict[int, ModuleImage] = {}
    modules, warnings = list(capture.recording.modules), []
    for index, module in enumerate(modules):
        if module.kind not in ("file", "vdso"):
            continue
        # The pipeline lends this kernel's vDSO, which need not be the recording one's.
        wanted = build_ids.get(module.path)
        image = capture.images.get(index)
        if wanted and (image is None or module.build_id != wanted):
            image = _search(module, wanted, folders)
        if is_injected := bool(_INJECTED.fullmatch(module.name)):
            modules[index] = replace(module, kind="anonymous")
            if wanted is None:  # Its mapping has no inode either, and its name is the run's own.
                places = (Path(module.path), *(folder / module.name for folder in folders))
                image = next((ModuleImage(str(it), str(it)) for it in places if it.is_file()), None)
        if image:
            images[index] = replace(image, is_generated=is_injected)
        if image is None and module.kind == "file":
            warnings.append(_absence(module, wanted, is_injected))
        elif wanted is None and module.kind == "file" and not is_injected:
            warnings.append(f"The recording has no build id for {module.name} to check it by.")
    recording = replace(
        capture.recording, modules=tuple(modules), warnings=tuple(dict.fromkeys(warnings))
    )
    capture = replace(capture, recording=recording, images=images)
    if any(image.is_generated for image in images.values()):
        from profile_codelet.profiler.runtimes.jit.injected import with_injected_lines

        return with_injected_lines(capture)
    return capture


def _search(module: Module, build_id: str, folders: Sequence[Path]) -> ModuleImage | None:
    cache = Path(os.environ.get("PERF_BUILDID_DIR") or os.path.expanduser("~/.debug"))
    cached = cache / ".build-id" / build_id[:2] / build_id[2:]
    named = (folder if folder.is_file() else folder / module.name for folder in folders)
    candidates = [*named, cached / "elf", cached / "vdso"]
    for path in candidates:
        if _build_id_of(path) == build_id:
            return ModuleImage(str(path), module.path if cached in path.parents else str(path))
    return None


def _build_id_of(path: Path) -> str | None:
    try:
        return ElfFile(str(path), str(path)).build_id
    except DAMAGE:
        return None


def _absence(module: Module, wanted: str | None, is_injected: bool) -> str:
    if is_injected:
        return (
            "Files that `perf inject --jit` wrote, jitted-*.so, are missing or of another run, so "
            "their time has no functions or loops. Put them beside the recording."
        )
    try:
        found = ElfFile(module.path, "it").build_id
    except DAMAGE as error:
        cause = f"is not usable ({error})" if os.path.lexists(module.path) else "is not here"
    else:
        cause = (
            f"is another build than the one recorded (build id {found or 'none'}, not {wanted})"
            if wanted
            else "is not the file that was recorded, as far as can be told without a build id"
        )
    return (
        f"{module.path} {cause}, so its time has no functions or loops. Put the recorded binary "
        "beside the recording or in --debug-path, or unpack the output of `perf archive` in "
        "~/.debug."
    )
