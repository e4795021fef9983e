"""Draws tree.svg, the picture in codelets.md: run it after the profile to be shown."""

import io
import re
from pathlib import Path

from rich.console import Console

from profile_codelet.drivers.profiles import open_profile
from profile_codelet.reports.terminal.profile import print_profile
from profile_codelet.reports.view import View

console = Console(file=io.StringIO(), width=110, record=True, markup=False, highlight=False)
profile = open_profile(None)
print_profile(console, profile, View())
picture = console.export_svg(title=f"profile-codelet {profile.runs[0].trace.subject.title}")
# The template fetches its font, which a picture may not.
Path(__file__).with_name("tree.svg").write_text(
    re.sub(r"@font-face \{.*?\}", "", picture, flags=re.S)
)
