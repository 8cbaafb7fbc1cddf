"""Sets up Python and its allocators for a process that runs for months and must answer within a deadline."""

import ctypes
import gc
import platform
import sys

import pyarrow as pa

_M_ARENA_MAX, _ARENAS = -8, 2
# Fewer new modules than this are not a library.
_LIBRARY_MODULES = 100

_frozen_modules = 0


def prepare_interpreter() -> None:
    """Call it after the imports, and before any site is loaded."""
    # A prediction lets go of the GIL hundreds of times, and each time a busy thread keeps it for this long.
    sys.setswitchinterval(0.0002)
    # By default, glibc and Arrow each keep a heap for every thread, and what one thread frees is of no use to the next.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _ARENAS)
    pa.set_memory_pool(pa.system_memory_pool())
    gc.collect()
    freeze_libraries()


def freeze_libraries() -> None:
    """A full garbage collection stops every thread. This keeps the libraries' own objects out of it.

    Models import their libraries when they are loaded, so call it again then. It acts only after such an import,
    because a frozen object that is part of a cycle is never freed.
    """
    global _frozen_modules
    if len(sys.modules) >= _frozen_modules + _LIBRARY_MODULES:
        _frozen_modules = len(sys.modules)
        gc.freeze()
