"""Builds the command, and the extensions that each folder's `extensions.toml` declares."""

import copy
import os
import platform
import shlex
import subprocess
import sysconfig
import tomllib
from pathlib import Path

from setuptools import Command, Extension, setup
from setuptools.command.build_ext import build_ext

COMMAND_SOURCE = "drivers/command.c"
LAYERS = ("codelets", "profiler", "drivers")
# Our own loops must be traceable to their lines, whatever flags Python was built with.
COMMON_FLAGS = ["-O3", "-g", "-grecord-gcc-switches", "-fno-wrapv", "-std=gnu11", "-Wall"]
if platform.machine() == "x86_64":
    # A sample holds nothing below the stack pointer, so counters spilled there could not be read.
    COMMON_FLAGS.append("-mno-red-zone")


def declared_extensions(manifest: Path) -> list[Extension]:
    folder = manifest.parent
    headers = sorted(str(header) for header in Path(folder.parts[0]).rglob("*.h"))
    return [
        Extension(
            ".".join(["profile_codelet", *folder.parts, entry["name"]]),
            sources=[str(path) for name in entry["sources"] for path in sorted(folder.glob(name))],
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


class BuildCommand(Command):
    """Takes the place of copying scripts."""

    def initialize_options(self) -> None:
        self.build_dir: str | None = None
        self.force = self.executable = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build", ("build_scripts", "build_dir"))

    def get_source_files(self) -> list[str]:
        return [COMMAND_SOURCE]

    def run(self) -> None:
        folder = Path(str(self.build_dir))
        folder.mkdir(parents=True, exist_ok=True)
        compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
        output = str(folder / "profile-codelet")
        subprocess.run([*compiler, *COMMON_FLAGS, COMMAND_SOURCE, "-o", output], check=True)


if __name__ == "__main__":
    manifests = sorted(path for layer in LAYERS for path in Path(layer).rglob("extensions.toml"))
    extensions = [found for path in manifests for found in declared_extensions(path)]
    commands = {"build_ext": ParallelBuild, "build_scripts": BuildCommand}
    setup(ext_modules=extensions, scripts=[COMMAND_SOURCE], cmdclass=commands)
