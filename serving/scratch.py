"""Finds room for temporary files, so that the service can start on a full disk."""

import os
import shutil
import tempfile
from contextlib import suppress

IN_MEMORY = "/dev/shm"
# For the request counters, and for a model on its way from the registry.
LEAST_FREE_BYTES = 64 * 2**20


def choose_temporary_folder() -> None:
    """The counters are a file mapped into memory. Writing to one on a full disk would kill the process."""
    free_bytes = 0
    with suppress(OSError):
        free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
    if free_bytes < LEAST_FREE_BYTES and os.access(IN_MEMORY, os.W_OK):
        tempfile.tempdir = IN_MEMORY if shutil.disk_usage(IN_MEMORY).free > free_bytes else tempfile.tempdir
