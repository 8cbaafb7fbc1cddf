"""Numba, as the search for precedents uses it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """For what Python calls. The machine code is kept on disk until the function's own file changes."""
    return cast(F, njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: F) -> F:
    """For what only compiled code calls. It needs no wrapper for Python, which is slow to compile."""
    return cast(F, cast(Any, register_jitable)(error_model="numpy")(function))


def vectorised(function: F) -> F:
    """Like `inlined`, but free to add in any order, which is still the same order every time."""
    return cast(F, cast(Any, register_jitable)(error_model="numpy", fastmath={"reassoc", "nsz"})(function))


def _count_ones(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(
        arguments[0]
    )


# The set bits of a word, in one instruction. For compiled code only.
ones: Callable[[Any], int] = cast(Any, intrinsic)(_count_ones)
