"""Finds codelets by name."""

import difflib

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Codelet


def all_codelets() -> tuple[Codelet, ...]:
    # Imported here, as they load NumPy.
    from profile_codelet.codelets import direct, winograd

    return *direct.CODELETS, *winograd.CODELETS


def names_user_kernel(name: str) -> bool:
    return ".py:" in name or name.endswith(".py")


def find_codelet(name: str) -> Codelet:
    """A built-in codelet, or the user's own when the name reads `file.py:function`."""
    if names_user_kernel(name):
        from profile_codelet.codelets.user_kernel import load_user_codelet

        return load_user_codelet(name)
    by_name = {codelet.name: codelet for codelet in all_codelets()}
    if name in by_name:
        return by_name[name]
    nearest = difflib.get_close_matches(name.lower(), by_name, n=1, cutoff=0.4)
    hint = f"did you mean {nearest[0]}? " if nearest else ""
    raise CodeletError(f"unknown codelet {name!r}; {hint}`profile-codelet list` shows them all")
