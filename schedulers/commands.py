"""Runs another program: never through a shell, and never for longer than it is given."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

from jobcast.errors import InputError


@contextmanager
def output_of(
    words: Sequence[str],
    timeout_seconds: float,
    partly: bool = False,
    environment: Mapping[str, str] | None = None,
) -> Iterator[IO[bytes]]:
    """The output, in a file since it may be large. With `partly`, a failed command's output is used if it has any."""
    name = shlex.join(words)[:200]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            done = subprocess.run(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                timeout=timeout_seconds,
                env=environment,
            )
        except OSError as error:
            raise InputError(name, f"the command cannot be run: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise InputError(name, f"the command did not finish within {timeout_seconds:g} s") from None
        if done.returncode and not (partly and os.fstat(output.fileno()).st_size):
            errors.seek(0)
            said = errors.read(500).decode(errors="replace").strip()
            raise InputError(name, f"the command failed with status {done.returncode}. {said}".strip())
        output.seek(0)
        yield output
