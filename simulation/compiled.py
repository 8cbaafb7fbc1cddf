"""Numba, as jobcast uses it. Cached machine code is never older than any source that went into it.

Numba checks only the file of the cached function itself, so it would miss an edit to a helper or a constant
that is compiled in from another file. Here the cache is also named by a digest of every jobcast module that
the function's module imports, directly or not.
"""

import ast
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """For what Python calls."""
    return _cached(function, error_model="numpy")


def allocation_free(function: F) -> F:
    """For functions that make no array. Counting references to their arguments would take most of the time."""
    return _cached(function, _nrt=False, forceinline=True)


def step(function: F) -> F:
    """Like `allocation_free`, with no wrapper for Python. A wrapper with many arrays is slow to compile."""
    return cast(F, cast(Any, register_jitable)(_nrt=False, forceinline=True, error_model="numpy")(function))


def inlined(function: F) -> F:
    """For what only compiled code calls. It needs no wrapper for Python, which is slow to compile."""
    return cast(F, cast(Any, register_jitable)(error_model="numpy")(function))


def vectorised(function: F) -> F:
    """Like `inlined`, but free to add in any order, which is still the same order every time."""
    return cast(F, cast(Any, register_jitable)(error_model="numpy", fastmath={"reassoc", "nsz"})(function))


def _cached(function: F, **options: Any) -> F:
    # Numba names a function's cache files after its qualified name.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    return cast(F, njit(cache=True, nogil=True, **options)(function))


@cache
def _source_digest(module: str) -> str:
    modules, unread = set(), {module}
    while unread:
        modules |= unread
        unread = {name for each in unread for name in _read_module(each)[1]} - modules
    return hashlib.sha256(b"".join(_read_module(name)[0] for name in sorted(modules))).hexdigest()[:12]


@cache
def _read_module(module: str) -> tuple[bytes, set[str]]:
    """A digest of its source, and the modules of its own package that it imports at its top."""
    source, names = Path(str(sys.modules[module].__file__)).read_bytes(), set()
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            names |= {alias.name for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            names |= {statement.module, *(f"{statement.module}.{alias.name}" for alias in statement.names)}
    package = module.partition(".")[0]
    imported = {name for name in names if name.partition(".")[0] == package and name in sys.modules}
    return hashlib.sha256(source).digest(), imported


def _count_ones(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


# The number of set bits in a word, in one instruction. For compiled code only.
popcount: Callable[[Any], int] = cast(Any, intrinsic)(_count_ones)
