"""How a function was compiled, as far as its debug information records that."""

import re
from dataclasses import dataclass

_FAST_MATH = ("-Ofast", "-ffast-math", "-ffp-model=fast", "-funsafe-math-optimizations")
_STRICT_MATH = ("-fno-fast-math", "-fno-unsafe-math-optimizations", "-ffp-model=precise")
_VECTORISERS = ("-ftree-vectorize", "-ftree-loop-vectorize", "-fvectorize")
_NO_VECTORISERS = ("-fno-tree-vectorize", "-fno-tree-loop-vectorize", "-fno-vectorize")
_BASELINES = ("x86-64", "x86-64-v2", "nocona", "core2", "k8")


@dataclass(frozen=True)
class BuildOptions:
    """gcc records its options by default, and clang with `-grecord-command-line`."""

    is_gcc: bool
    words: tuple[str, ...]

    @classmethod
    def of(cls, producer: str | None) -> "BuildOptions":
        words = (word for word in (producer or "").split() if word.startswith("-"))
        return cls((producer or "").startswith("GNU "), tuple(words))

    @property
    def are_recorded(self) -> bool:
        return bool(self.words)

    @property
    def level(self) -> str | None:
        """What follows the last `-O`."""
        levels = [word[2:] or "1" for word in self.words if re.fullmatch(r"-O\w*", word)]
        return levels[-1] if levels else "0" if self.words else None

    @property
    def has_fast_math(self) -> bool:
        return self._last_of(_FAST_MATH + _STRICT_MATH) in _FAST_MATH

    @property
    def may_reorder(self) -> bool:
        return self.has_fast_math or "-fassociative-math" in self.words

    @property
    def vectoriser_switch(self) -> str | None:
        """The option that turned the vectoriser off."""
        last = self._last_of(_VECTORISERS + _NO_VECTORISERS)
        return last if last in _NO_VECTORISERS else None

    @property
    def lacks_o3(self) -> bool:
        """At `-O2`, gcc vectorises only what needs no remainder and no test at run time."""
        if not self.is_gcc:
            return self.level in ("0", "1", "g")
        asked = self._last_of(_VECTORISERS + _NO_VECTORISERS) in _VECTORISERS
        return self.level not in (None, "3", "fast") and not asked

    @property
    def is_for_a_wide_cpu(self) -> bool:
        machines = [word.partition("=")[2] for word in self.words if word.startswith("-march=")]
        is_named = bool(machines) and machines[-1] not in _BASELINES
        return is_named or any(
            word.startswith(("-mavx", "-xHost", "-xCORE")) for word in self.words
        )

    @property
    def obeys_simd_directives(self) -> bool:
        return any(word.startswith(("-fopenmp", "-qopenmp")) for word in self.words)

    def _last_of(self, choices: tuple[str, ...]) -> str | None:
        return next((word for word in reversed(self.words) if word in choices), None)
