"""`python -m profile_codelet` is the `profile-codelet` command."""

import sys

from profile_codelet.drivers.cli import main

sys.exit(main())
