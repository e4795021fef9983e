"""Profiles as text, and names that could be taken for markup."""

import io

from rich.console import Console

from profile_codelet.drivers.formats import PROFILE_FORMATS
from profile_codelet.reports.terminal.profile import print_profile
from profile_codelet.reports.view import View

HEADER = (
    "| Name | Module | Coverage run_0 (%) | Max Time Over Threads run_0 (s) "
    "| Time w.r.t. Wall Time run_0 (s) | Nb Threads run_0 | Deviation (coverage) run_0 "
    "| Categories run_0 | Compilation Options |"
)
FULL = View(lifts_budget=True)
AWKWARD_NAMES = [
    "operator|",
    "std::vector<T>::operator[]",
    "[bold red]x[/]",
    "__libc_start_main__",
    "a*b*c `d` ~~e~~ &amp; \\| $x$",
    "[click](http://example.org) <img src=x>",
    "=cmd(1)",
    "計算",
]


def export(profile, extension, view=None):
    return PROFILE_FORMATS[extension](profile, view or View()).decode()


def terminal(profile, width=80, view=None, colour=False):
    stream = io.StringIO()
    console = Console(
        file=stream, width=width, force_terminal=True, color_system="standard" if colour else None
    )
    print_profile(console, profile, view or View())
    return stream.getvalue()
