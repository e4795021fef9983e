"""Finds codelets by name."""

from profile_codelet.codelets.errors import CodeletError, suggestion
from profile_codelet.codelets.protocol import Codelet


def all_codelets() -> tuple[Codelet, ...]:
    # Imported here, as they load NumPy.
    from profile_codelet.codelets.direct.blocked import BLOCKED
    from profile_codelet.codelets.direct.naive import NaiveCodelet
    from profile_codelet.codelets.winograd.codelet import WINOGRAD

    return *BLOCKED.values(), NaiveCodelet(), *WINOGRAD.values()


def names_user_kernel(name: str) -> bool:
    return ".py:" in name or name.endswith(".py")


def find_codelet(name: str) -> Codelet:
    """A built-in codelet, or the user's own when the name reads `file.py:function`."""
    if names_user_kernel(name):
        from profile_codelet.codelets.user_kernel.loading import load_user_codelet

        return load_user_codelet(name)
    by_name = {codelet.name: codelet for codelet in all_codelets()}
    if name in by_name:
        return by_name[name]
    hint = suggestion(name.lower(), by_name)
    raise CodeletError(f"unknown codelet {name!r}; {hint}`profile-codelet list` shows them all")
