"""A command with {NAME} where values go. It is split into words before any value is put in."""

import itertools
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import Choices
from profile_codelet.profiler.tuning.space import NAME, Space

_PLACEHOLDER = re.compile(rf"\{{(?P<escaped>\{{{NAME}\}})\}}|(?<!\$)\{{(?P<name>{NAME})\}}")
_ASSIGNMENT = re.compile(rf"{NAME}=")
_SHELL_OPERATOR = re.compile(r"\|\|?|;|&|\d?>.*|<.*")
_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "zsh", "fish", "csh", "tcsh"}
_INERT_IN_A_SCRIPT = re.compile(r"[\w\udc80-\udcff.+=:,/@%-]*")


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    variables: dict[str, str]


@dataclass(frozen=True)
class Template:
    """Leading words of the form NAME=VALUE set environment variables."""

    words: Sequence[str]

    def fill(self, choices: Choices) -> Command:
        """A value never becomes two arguments. An empty one that stands alone becomes none."""
        assignments = [_fill(word, choices).partition("=") for word in self._assignments]
        argv = [filled for word in self._argv if (filled := _fill(word, choices)) or not word]
        return Command(argv or [""], {name: value for name, _, value in assignments})

    @property
    def names(self) -> set[str]:
        return {name for word in self.words for name in _names_in(word)}

    @property
    def program(self) -> str:
        return self._argv[0]

    def check(self, space: Space) -> None:
        if not self._argv:
            raise UserError(f"{str(self)!r} names no program; put one after the variables")
        known = {name.upper() for name in space.values}
        for name in sorted(self.names - space.values.keys()):
            if name.isupper() or name.upper() in known:
                raise UserError(
                    f"{{{name}}} is not a parameter; add --param {name}=..., or write "
                    f"{{{{{name}}}}} to pass the braces on"
                )
        for script in self._shell_scripts():
            _refuse_shell_syntax(script, space)

    def require_program(self) -> None:
        """For a program that no build is going to make."""
        if _names_in(self.program) or any(word.startswith("PATH=") for word in self._assignments):
            return
        if not shutil.which(self.program):
            here = os.path.isfile(self.program) and os.sep not in self.program
            remedy = f"write ./{self.program}" if here else "check its path and its permissions"
            raise UserError(f"cannot find a program {self.program!r} to run; {remedy}")

    def __str__(self) -> str:
        braces_hidden = (re.sub("[{}]", "_", word) for word in self.words)
        return " ".join(
            word if shlex.quote(plain) == plain else shlex.quote(word)
            for word, plain in zip(self.words, braces_hidden, strict=True)
        )

    @property
    def _assignments(self) -> list[str]:
        return list(itertools.takewhile(_ASSIGNMENT.match, self.words))

    @property
    def _argv(self) -> Sequence[str]:
        return self.words[len(self._assignments) :]

    def _shell_scripts(self) -> list[str]:
        """The scripts of any `sh -c` that the user has put into the command."""
        scripts, in_shell, awaiting = [], False, False
        for word in self._argv:
            if in_shell and re.fullmatch(r"-[a-z]*c[a-z]*", word):
                awaiting = True
            elif awaiting and not word.startswith("-"):
                scripts.append(word)
                in_shell = awaiting = False
            elif os.path.basename(word) in _SHELLS:
                in_shell = True
        return scripts


def parse_build(text: str) -> list[Template]:
    """Words are split and unquoted as a shell would; && parts the steps."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UserError(f"cannot split --build {text!r}: {error}; check its quotes") from error
    for word in words:
        if _SHELL_OPERATOR.fullmatch(word):
            raise UserError(
                f"--build is not run by a shell, so {word!r} would be an argument; "
                "join steps with &&, or put them into a script"
            )
    steps = itertools.groupby(words, lambda word: word == "&&")
    return [Template(tuple(step)) for is_joint, step in steps if not is_joint]


def _names_in(word: str) -> list[str]:
    return [match["name"] for match in _PLACEHOLDER.finditer(word) if match["name"]]


def _fill(word: str, choices: Choices) -> str:
    return _PLACEHOLDER.sub(lambda m: m["escaped"] or str(choices.get(m["name"], m[0])), word)


def _refuse_shell_syntax(script: str, space: Space) -> None:
    for name in space.values.keys() & _names_in(script):
        for value in map(str, (*space.values[name], space.default[name])):
            if not _INERT_IN_A_SCRIPT.fullmatch(value):
                raise UserError(
                    f"a shell would read the value {value!r} of {name} as part of its script; "
                    f"pass it as an argument: sh -c '... \"$1\"' sh {{{name}}}"
                )
