"""Builds the C extensions that the `extensions.toml` beside each set of C sources declares."""

import copy
import platform
import tomllib
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

LAYERS = ("codelets", "profiler", "drivers")
# Our own loops must be traceable to their lines, whatever flags Python was built with.
COMMON_FLAGS = ["-O3", "-g", "-grecord-gcc-switches", "-fno-wrapv", "-std=gnu11", "-Wall"]


def declared_extensions(manifest: Path) -> list[Extension]:
    folder = manifest.parent
    headers = sorted(str(header) for header in Path(folder.parts[0]).rglob("*.h"))
    return [
        Extension(
            ".".join(["profile_codelet", *folder.parts, entry["name"]]),
            sources=[str(folder / source) for source in entry["sources"]],
            depends=headers,
            extra_compile_args=COMMON_FLAGS + entry.get("flags", []),
            libraries=entry.get("libraries", []),
        )
        for entry in tomllib.loads(manifest.read_text())["extension"]
        if entry.get("machine", platform.machine()) == platform.machine()
    ]


class ParallelBuild(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or True

    def build_extension(self, ext: Extension) -> None:
        """Extensions share sources under different flags, so their objects are kept apart."""
        own = copy.copy(self)
        own.build_temp = str(Path(self.build_temp) / ext.name)
        build_ext.build_extension(own, ext)


if __name__ == "__main__":
    manifests = sorted(path for layer in LAYERS for path in Path(layer).rglob("extensions.toml"))
    extensions = [found for path in manifests for found in declared_extensions(path)]
    setup(ext_modules=extensions, cmdclass={"build_ext": ParallelBuild})
