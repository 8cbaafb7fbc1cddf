"""Numba's decorators, as the search for precedents uses them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """For what Python calls. The machine code is kept on disk until the function's own file changes."""
    return cast(F, njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: F) -> F:
    """For what only compiled code calls. It needs no wrapper for Python, which is slow to compile."""
    return cast(F, cast(Any, register_jitable)(error_model="numpy")(function))
