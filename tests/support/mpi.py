"""The two MPI implementations. With both installed, plain `mpirun` may be either."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.tools import missing


class Mpi(NamedTuple):
    suffix: str  # Of Debian's names for its programs.
    mark: str  # In the launcher's version.
    options: tuple[str, ...]

    def launcher(self, ranks):
        return [self._program("mpiexec"), *self.options, "-n", str(ranks)]

    def compiler(self):
        return Path(self._program("mpicc")).name

    def _program(self, name):
        if found := shutil.which(f"{name}.{self.suffix}"):
            return found
        if shutil.which("mpiexec") and shutil.which(name):
            version = subprocess.run(["mpiexec", "--version"], capture_output=True, text=True)
            if self.mark in version.stdout:
                return shutil.which(name)
        return missing(f"{name} of {self.suffix} is not installed")


# Both stay on this host, even inside a Slurm job.
MPICH = Mpi("mpich", "HYDRA", ("-launcher", "fork", "-hosts", "localhost"))
# Open MPI refuses root, and more ranks than cores. Shared memory alone spares it the search for
# networks, and ranks that are not bound don't crowd onto the first cores of a busy machine.
OPEN_MPI = Mpi(
    "openmpi",
    "open-mpi.org",
    (
        *("--allow-run-as-root", "--oversubscribe", "--host", "localhost", "--bind-to", "none"),
        *("--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
        *("--mca", "btl_vader_single_copy_mechanism", "none"),
    ),
)
BOTH_MPIS = pytest.mark.parametrize("mpi", [MPICH, OPEN_MPI], ids=lambda mpi: mpi.suffix)
