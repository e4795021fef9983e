"""What can go wrong with a binary."""

import struct
import zlib

from profile_codelet.profiler.model.errors import UserError


class BinaryError(UserError):
    """A file that is not a binary we can read. The message names the file and the cause."""


DAMAGE = (BinaryError, ValueError, LookupError, OverflowError, struct.error, zlib.error)
"""What reading a table raises when the file's offsets, sizes or codes make no sense."""
