"""Long steps say how far they are; whoever started them decides whether that is shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[str, float, float | None], None]

_listeners: list[Listener] = []


def report(stage: str, done: float = 0, total: float | None = None) -> None:
    """A stage is over once `done` reaches `total`."""
    for listener in _listeners:
        listener(stage, done, total)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """A stage whose length is not known."""
    report(name)
    yield
    report(name, 1, 1)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def silenced() -> Iterator[None]:
    """For the many small steps inside a stage that reports for them all."""
    listeners, _listeners[:] = list(_listeners), []
    try:
        yield
    finally:
        _listeners[:] = listeners
