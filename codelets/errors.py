"""The error of the codelets."""


class CodeletError(ValueError):
    """A request that cannot be met, or a wrong output. The message names cause and remedy."""
