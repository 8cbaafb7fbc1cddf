"""A whole job's request, and the reading of the values that it is worked out from."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from jobcast.ingest.parsing.sizes import size

_LARGEST = 1e18


@dataclass(frozen=True)
class Request:
    """Totals for the job; None where the list does not say.

    `unreadable` names the resources whose values could not be read. What depends on them is None.
    """

    nodes: float | None = None
    cpus: float | None = None
    gpus: float | None = None
    memory_bytes: float | None = None
    unreadable: tuple[str, ...] = ()
    gpu_type: str | None = None

    def columns(self) -> dict[str, float | str | None]:
        """Under the job table's names."""
        counts = {"nodes": self.nodes, "cpus": self.cpus, "gpus": self.gpus}
        return {**counts, "requested_memory_bytes": self.memory_bytes, "gpu_type": self.gpu_type}


class Resources:
    """Reads values by name: None for one that is not given, and NaN for one that cannot be read.

    NaN is true and spreads through arithmetic, so `a or b * c` is unknown if the value that it takes is.
    """

    def __init__(self, given: Mapping[str, str]) -> None:
        self.given = given
        self._unreadable: dict[str, None] = {}

    def read(self, name: str, parse: Callable[[str], float | None] = int) -> float | None:
        if name not in self.given:
            return None
        try:
            amount = parse(self.given[name])
            if amount is None or 0 <= amount < _LARGEST:
                return amount
        except (ValueError, OverflowError):
            pass
        self._unreadable[name] = None
        return math.nan

    def size(self, name: str, bare_unit: float = 1) -> float | None:
        return self.read(name, lambda text: memory_size(text, bare_unit))

    def request(
        self,
        nodes: float | None,
        cpus: float | None,
        gpus: float | None,
        memory_bytes: float | None,
        gpu_types: Iterable[str] = (),
    ) -> Request:
        return Request(
            _known(nodes or None),
            _known(cpus or None),
            _known(gpus),
            _known(memory_bytes or None),
            tuple(self._unreadable),
            only_type(gpu_types) if _known(gpus) else None,
        )


def memory_size(text: str, bare_unit: float = 1) -> float | None:
    """A request for 0, or for `unlimited`, sets no limit."""
    amount = size(text, bare_unit)
    return amount if amount > 0 else None


def only_type(gpu_types: Iterable[str]) -> str | None:
    """None unless all are the same. It is in lower case, as Slurm's accounting writes it.

    A pattern or a choice, such as `a100|h100`, is not a type. Nor is a shell's variable, which no scheduler expands.
    """
    name, *others = {name.strip().lower() for name in gpu_types} or {""}
    return None if others or name in ("", "any") or set(name) & set("$|*?!,") else name


def times(amount: float | None, count: float | None) -> float | None:
    return None if amount is None or count is None else amount * count


def groups_of(count: float | None, each: float | None) -> float | None:
    """How many nodes hold `count` tasks, at `each` to a node."""
    return -(-count // each) if count and each else None


def _known(amount: float | None) -> float | None:
    return None if amount is None or math.isnan(amount) else amount
