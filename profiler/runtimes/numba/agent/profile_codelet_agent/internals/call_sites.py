"""Keeps the line of a call that Numba replaces with statements from elsewhere.

`np.dot` under `parallel=True` and a function with `inline="always"` leave no statement of their
own behind, and a parallel stencil is put where its input was defined.
"""

from __future__ import annotations

import copy
import inspect
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, ContextManager, Iterator

from . import replaced

_CALL_SITE = "profile_codelet_call_site"


def call_site(loc: Any) -> Any:
    """The place of the call that this one was pasted in for, or None."""
    return getattr(loc, _CALL_SITE, None)


@contextmanager
def keeping_call_sites(guard: Callable[[], ContextManager[None]]) -> Iterator[None]:
    from numba.core import inline_closurecall
    from numba.stencils.stencilparfor import StencilPass

    def paste(original: Any, *args: Any, **kwargs: Any) -> Any:
        site = None
        with guard():
            call = inspect.signature(original).bind(*args, **kwargs).arguments
            site = call["block"].body[call["i"]].loc
        result = original(*args, **kwargs)
        with guard():
            _mark(next(part for part in result if isinstance(part, dict)), site)
        return result

    def place_stencil(original: Any, *args: Any, **kwargs: Any) -> Any:
        with guard():
            call = inspect.signature(original).bind(*args, **kwargs)
            first, *others = call.arguments["in_args"]
            moved = copy.copy(first)
            moved.loc = call.arguments["target"].loc
            call.arguments["in_args"] = [moved, *others]
            args, kwargs = call.args, call.kwargs
        return original(*args, **kwargs)

    with ExitStack() as stack:
        stack.enter_context(replaced(inline_closurecall, "inline_closure_call", paste))
        stack.enter_context(replaced(inline_closurecall.InlineWorker, "inline_ir", paste))
        stack.enter_context(replaced(StencilPass, "_mk_stencil_parfor", place_stencil))
        yield


def _mark(blocks: dict[int, Any], site: Any) -> None:
    for block in blocks.values():
        for loc in (block.loc, *(statement.loc for statement in block.body)):
            # Places without a line may be shared by all functions.
            if loc is not site and loc.line and call_site(loc) is None:
                setattr(loc, _CALL_SITE, site)
