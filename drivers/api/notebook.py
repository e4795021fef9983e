"""`%load_ext profile_codelet` and the magics `%%profile_codelet` and `%profile_codelet`."""

import argparse
import ast
import linecache
import re
import shlex
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from profile_codelet.drivers import arguments, output
from profile_codelet.drivers.api.block import ProfiledBlock, profile
from profile_codelet.drivers.api.result import Result
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.sources import cell_name

MAGIC = "profile_codelet"
_WORD = re.compile(r"""\s*((?:[^\s"']|"[^"]*"|'[^']*')+)""")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see %%{MAGIC}?")


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext profile_codelet`."""
    from IPython.core.magic import no_var_expand, output_can_be_silenced

    @no_var_expand  # A statement's braces are Python's.
    def profile_codelet(line: str, cell: str | None = None) -> object:
        return _run(shell, line, cell)

    profile_codelet.__doc__ = _parser().format_help()
    # The last expression is the output, unless a semicolon hides it.
    shell.register_magic_function(output_can_be_silenced(profile_codelet), "line_cell", MAGIC)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=f"%%{MAGIC}",
        description=f"Run the cell and show its profile. %{MAGIC} runs the rest of its line.",
        add_help=False,
        conflict_handler="resolve",
    )
    parser.add_argument("--result", metavar="NAME", help="keep the result in this variable")
    parser.add_argument(
        "--no-recompile",
        action="store_true",
        help="don't compile earlier cells' functions again to get their lines",
    )
    arguments.add_sampling_options(parser)
    parser.add_argument("--repeat", help=argparse.SUPPRESS)  # Replaces the command's; refused.
    arguments.add_python_options(parser)
    output.add_view_options(parser)
    return parser


def _parse(line: str) -> argparse.Namespace:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise UserError(f"cannot read the options: {error}") from error
    options = _parser().parse_args(words)
    if options.result is not None and not options.result.isidentifier():
        raise UserError(f"--result is {options.result!r}; it must be the name of a variable")
    if options.repeat is not None:
        raise UserError("a cell runs once; instead of --repeat, write a loop in it")
    output.check_profile_outputs(options.output)
    return options


def _split_statement(line: str) -> tuple[str, str]:
    """The options, and the Python that follows them or a `--`."""
    takes_value = {
        name: action.nargs != 0 for action in _parser()._actions for name in action.option_strings
    }
    end, wants_value = 0, False
    while word := _WORD.match(line, end):
        if word[1] == "--" and not wants_value:
            return line[:end], line[word.end() :].strip()
        if not (wants_value or word[1].startswith("--") or word[1][:2] in takes_value):
            break
        end, wants_value = word.end(), not wants_value and takes_value.get(word[1], False)
    return line[:end], line[end:].strip()


def _run(shell: Any, line: str, cell: str | None) -> object:
    from IPython.core.error import UsageError

    words, code = _split_statement(line) if cell is None else (line, cell)
    try:
        options = _parse(shell.var_expand(words))
        if cell is None and not code:
            raise UserError(f"there is nothing to run; write %{MAGIC} f(x)")
    except UserError as error:
        raise UsageError(str(error)) from None
    source = shell.transform_cell(code)
    placed = (
        _line_in_cell(shell, source) if cell is None else _whole_cell(shell, line, cell, source)
    )
    name, execute = _compile(shell, placed)
    run = profile(
        calls=options.calls,
        frequency=options.frequency,
        sampler=options.sampler,
        source=not options.no_source,
        recompile=not options.no_recompile,
        title=name,
        work=not options.no_work,
        events=options.event,
        python=not options.no_python,
        own=options.own,
        steady=options.steady,
    )
    try:
        with run:
            return execute()
    finally:
        _present(shell, run, options)


class _Placed(NamedTuple):
    """Code whose lines count as in the editor, and the text and number of its cell."""

    code: str
    text: str
    number: int


def _whole_cell(shell: Any, line: str, cell: str, source: str) -> _Placed:
    # IPython has dropped the leading blank lines.
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    text = f"# %%{MAGIC} {line}\n" + "\n" * blank_lines + source
    return _Placed(text, text, _cell_number(shell))


def _line_in_cell(shell: Any, source: str) -> _Placed:
    for frame, line in traceback.walk_stack(None):
        name, lines = (
            cell_name(frame.f_code.co_filename),
            linecache.getlines(frame.f_code.co_filename),
        )
        if name and line <= len(lines):
            indentation = lines[line - 1].removesuffix(lines[line - 1].lstrip())
            text = "".join([*lines[: line - 1], indentation, source, *lines[line:]])
            return _Placed("\n" * (line - 1) + source, text, int(re.sub(r"\D", "", name) or 0))
    return _Placed(source, source, _cell_number(shell))


def _compile(shell: Any, placed: _Placed) -> tuple[str, Callable[[], object]]:
    """The cell's name, and a function that runs it and returns its last expression's value."""
    filename = shell.compile.cache(placed.text, placed.number)
    tree = shell.transform_ast(shell.compile.ast_parse(placed.code, filename))
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    body = shell.compile(tree, filename, "exec")
    value = shell.compile(ast.Expression(last), filename, "eval") if last else None

    def execute() -> object:
        exec(body, shell.user_global_ns, shell.user_ns)
        return value and eval(value, shell.user_global_ns, shell.user_ns)

    return " ".join(shell.compile.format_code_name(filename)), execute


def _cell_number(shell: Any) -> int:
    """That of the running cell; IPython 9 has moved its own counter on by now."""
    running = shell.display_trap.hook.exec_result
    return int(
        running.execution_count if running and running.execution_count else shell.execution_count
    )


def _present(shell: Any, run: ProfiledBlock, options: argparse.Namespace) -> None:
    from IPython.display import display

    try:
        result = run.result
    except UserError:
        return  # The cause has been raised or warned of.
    result = Result(result.profile, output.view_of(options))
    if options.result:
        shell.user_ns[options.result] = result
    display(result)
    result.save(*options.output)
