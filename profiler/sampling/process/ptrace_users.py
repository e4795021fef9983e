"""Recognises programs that trace themselves or others: a thread can have only one tracer."""

import mmap
import re
from collections.abc import Iterable
from contextlib import suppress

from profile_codelet.profiler.sampling.process.code_files import CodeFile

# In a table of symbols or of messages. The C library defines ptrace, so libraries don't count.
_SIGNS = {b"LeakSanitizer": True, b"__lsan_": True, b"__asan_init": True, b"\0ptrace\0": False}
_OTHER_LIBRARY = re.compile(r"(?!lib[al]san).*\.so(\.|$)")


def explain_failure(files: Iterable[CodeFile]) -> tuple[str, ...]:
    """For a program that has failed under the fallback."""
    for file in files:
        if _OTHER_LIBRARY.match(file.module.name) or not (image := file.image()):
            continue
        if found := _sign_in(image.content):
            has_sanitizer = _SIGNS[found]
            how = "through LeakSanitizer" if has_sanitizer else "itself"
            other = ", or set LSAN_OPTIONS=detect_leaks=0" if has_sanitizer else ""
            return (
                f"The program failed, and {file.module.name} uses ptrace {how}. That fails at the "
                f"moments when the fallback sampler does so too; allow perf events{other}.",
            )
    return ()


def _sign_in(content: str | bytes) -> bytes | None:
    if isinstance(content, bytes):
        return next((sign for sign in _SIGNS if sign in content), None)
    with (
        suppress(OSError, ValueError),
        open(content, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
    ):
        return next((sign for sign in _SIGNS if mapped.find(sign) >= 0), None)
    return None
