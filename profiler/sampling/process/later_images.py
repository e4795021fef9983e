"""Finds the binaries of a recording that was saved without their analysis."""

import os
from dataclasses import replace

from profile_codelet.profiler.model.recording import Capture, Module, ModuleImage, Recording
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.errors import DAMAGE


def find_images_later(recording: Recording) -> Capture:
    files = {index: it for index, it in enumerate(recording.modules) if it.kind == "file"}
    images = {
        index: ModuleImage(module.path, module.path)
        for index, module in files.items()
        if _is_unchanged(module, recording.started_unix_s + recording.wall_s)
    }
    warnings = (
        f"{module.path} can't be found as it ran, so its time has no functions or loops: this "
        "checkpoint was saved before the machine had time to read it."
        for index, module in files.items()
        if index not in images
    )
    return Capture(replace(recording, warnings=(*recording.warnings, *warnings)), images)


def _is_unchanged(module: Module, since_unix_s: float) -> bool:
    try:
        if not os.path.isfile(module.path):
            return False
        if module.build_id is None:
            return os.stat(module.path).st_ctime < since_unix_s
        return ElfFile(module.path, module.path).build_id == module.build_id
    except DAMAGE:
        return False
