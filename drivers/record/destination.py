"""Where a recording's results go, which depends on whether it is one rank of many."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from profile_codelet.drivers.output import check_profile_outputs, deliver_profile
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.sampling.process.ranks import RANK_VARIABLES, find_rank
from profile_codelet.reports.view import View

_PLACEHOLDER = "{rank}"


@dataclass(frozen=True)
class Destination:
    """One rank of many prints no tree and leaves the last run alone: there may be thousands."""

    paths: tuple[Path, ...]
    view: View
    rank: int | None
    is_one_of_many: bool = False

    def label(self, capture: Capture) -> Capture:
        if self.rank is None:
            return capture
        threads = tuple(replace(thread, rank=self.rank) for thread in capture.recording.threads)
        return replace(capture, recording=replace(capture.recording, threads=threads))

    def save_partial(self, profile: Profile) -> None:
        """A pipe or a device gets the final result only."""
        files = [path for path in self.paths if path.is_file() or not path.exists()]
        self._remember(profile)
        deliver_profile(profile, files, self.view, None)

    def deliver(self, profile: Profile) -> None:
        self._remember(profile)
        deliver_profile(profile, self.paths, self.view, None if self.is_one_of_many else sys.stderr)

    def _remember(self, profile: Profile) -> None:
        from profile_codelet.drivers.profiles import remember

        if not self.is_one_of_many:
            remember(profile)


def choose_destination(paths: Sequence[Path], view: View, env: Mapping[str, str]) -> Destination:
    """Checks, before anything runs, that the files can be written and no two ranks share one."""
    rank = find_rank(env)
    per_rank = [_PLACEHOLDER in str(path) for path in paths]
    if rank is None and any(per_rank):
        raise UserError(
            f"an output has {_PLACEHOLDER} in its name, but none of {', '.join(RANK_VARIABLES)} "
            "is set; start profile-codelet with mpirun or srun"
        )
    if rank is None or (rank.alone and not any(per_rank)):
        check_profile_outputs(paths)
        return Destination(tuple(paths), view, None)
    if not (rank.alone or (paths and all(per_rank))):
        raise UserError(
            f"this is rank {rank.number} of a parallel job, and each rank needs files of its own; "
            f"put {_PLACEHOLDER} in every output's name, as in -o 'r{_PLACEHOLDER}.profile'"
        )
    named = tuple(Path(str(path).replace(_PLACEHOLDER, str(rank.number))) for path in paths)
    check_profile_outputs(named)
    return Destination(named, view, rank.number, is_one_of_many=not rank.alone)
