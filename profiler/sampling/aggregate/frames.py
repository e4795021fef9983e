"""Numbers the frames and the modules that hits fall in."""

from profile_codelet.profiler.model.recording import NO_STACK, Frame
from profile_codelet.profiler.sampling.process.address_space import AddressSpace
from profile_codelet.profiler.sampling.process.code_files import CodeFile, ModuleStore

_SYSTEM = ("libc.so", "libc-", "libpthread", "[vdso]")


class FrameTable:
    """`waits[i]`: a thread found in frame `i` is spinning in an OpenMP or MPI runtime."""

    def __init__(self, store: ModuleStore) -> None:
        self.files: list[CodeFile] = []
        self.frames: list[Frame] = []
        self.waits: list[bool] = []
        self._store = store
        self._module_numbers: dict[CodeFile, int] = {}
        self._frame_numbers: dict[tuple[int, int, int], int] = {}

    def module(self, file: CodeFile | None, space: AddressSpace) -> int:
        """No file stands for the process's anonymous memory."""
        file = file or self._store.anonymous(space.pid)
        if file not in self._module_numbers:
            self._store.secure(file)
            self._module_numbers[file] = len(self.files)
            self.files.append(file)
        return self._module_numbers[file]

    def frame(self, module: int, offset: int, caller: int = NO_STACK) -> int:
        number = self._frame_numbers.get((module, offset, caller))
        if number is None:
            frame = Frame(module, offset, caller)
            number = self._frame_numbers[frame] = len(self.frames)
            self.frames.append(frame)
            file = self.files[module]
            helps_to_wait = (
                caller >= 0 and self.waits[caller] and file.module.name.startswith(_SYSTEM)
            )
            self.waits.append(file.waits or helps_to_wait)
        return number
