"""What a flow run shows in Prefect: a task for each step, a log, and a short artifact that repeats the log."""

import re
import textwrap
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from logging import ERROR, INFO, WARNING
from typing import TypeVar

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

T = TypeVar("T")

# A run must stay small whatever it finds, since a site makes one every minute.
MOST_LINES = 30
MOST_CHARACTERS = 600

_LABELS = {INFO: "", WARNING: "Warning: ", ERROR: "Failed: "}
_COLUMNS = 90


def step(name: str, work: Callable[[], T]) -> T:
    """Runs `work` as a task. Prefect would walk through arguments and results, so the task has neither."""
    results: list[T] = []

    @task(name=name, cache_policy=NO_CACHE)
    def run() -> None:
        results.append(work())

    run()
    return results[0]


class RunLog:
    def __init__(self) -> None:
        self.lines: list[tuple[int, str]] = []
        self._left_out = 0

    def info(self, *texts: str) -> None:
        self._add(INFO, texts)

    def warning(self, *texts: str) -> None:
        self._add(WARNING, texts)

    def error(self, *texts: str) -> None:
        self._add(ERROR, texts)

    def _add(self, level: int, texts: Iterable[str]) -> None:
        """Each level has its own limit, so that news cannot push out a warning."""
        for text in texts:
            if sum(own == level for own, _ in self.lines) == MOST_LINES:
                self._left_out += 1
                continue
            line = " ".join(text[:MOST_CHARACTERS].split())
            self.lines.append((level, line if len(text) <= MOST_CHARACTERS else f"{line} ..."))
            get_run_logger().log(level, "%s", self.lines[-1][1])

    def markdown(self) -> str:
        """The gravest lines first. In a code block names stay text, and no line begins so that it could end it."""
        ordered = [_LABELS[level] + text for level, text in sorted(self.lines, key=lambda line: -line[0])]
        if self._left_out:
            ordered.append(f"{self._left_out:,} more lines are left out.")
        wrapper = textwrap.TextWrapper(_COLUMNS, "- ", "    ", break_on_hyphens=False)
        return "\n".join(["```", *map(wrapper.fill, ordered), "```"])


@contextmanager
def run_log(kind: str, site: str) -> Iterator[RunLog]:
    """The artifact is written when the block ends, and also if it fails. Its key is the same in every run."""
    log = RunLog()
    try:
        yield log
    except Exception as error:
        log.error(str(error) or repr(error))
        raise
    finally:
        try:
            create_markdown_artifact(log.markdown(), artifact_key(kind, site), f"The {kind} of {site}")
        except Exception as error:  # The work is done, and must not be done again for want of its summary.
            get_run_logger().warning("The summary could not be saved: %s", error)


def artifact_key(kind: str, site: str) -> str:
    """Prefect allows only small letters, digits and dashes, so other names get a checksum that keeps them apart."""
    plain = re.sub("[^a-z0-9]", "-", site.lower())
    return f"{kind}-{plain}" if plain == site else f"{kind}-{plain}-{zlib.crc32(site.encode()):08x}"
