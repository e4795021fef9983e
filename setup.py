"""Builds the C extensions that the `extensions.toml` beside each set of C sources declares."""

import platform
import tomllib
from pathlib import Path

from setuptools import Extension, setup

LAYERS = ("codelets", "profiler", "drivers")
# Our own loops must be traceable to their lines, whatever flags Python was built with.
COMMON_FLAGS = ["-O3", "-g", "-grecord-gcc-switches", "-fno-wrapv", "-std=gnu11", "-Wall"]


def declared_extensions(manifest: Path) -> list[Extension]:
    folder = manifest.parent
    return [
        Extension(
            ".".join(["profile_codelet", *folder.parts, entry["name"]]),
            sources=[str(folder / source) for source in entry["sources"]],
            depends=sorted(str(header) for header in folder.glob("*.h")),
            extra_compile_args=COMMON_FLAGS + entry.get("flags", []),
            libraries=entry.get("libraries", []),
        )
        for entry in tomllib.loads(manifest.read_text())["extension"]
        if entry.get("machine", platform.machine()) == platform.machine()
    ]


if __name__ == "__main__":
    manifests = sorted(path for layer in LAYERS for path in Path(layer).rglob("extensions.toml"))
    setup(ext_modules=[found for path in manifests for found in declared_extensions(path)])
