"""One libsvm classifier over Evalix's inputs, fitted in bounded time however many jobs there are.

libsvm's time grows faster than the square of its rows, and it has no weights. But jobs repeat, so each
distinct input is given to it a number of times that rises, more slowly, with how often it occurred.
"""

import atexit
import ctypes
import math
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from libsvm import svm, svmutil

from jobcast.features.fields import job_classes
from jobcast.jobs import Floats, Submissions
from jobcast.targets import CLASSES

GRID_ROWS = 600
GRID_FOLDS = 3


class Inputs(NamedTuple):
    """What the paper gives its SVM. Unknown numbers are 0."""

    user: str
    queue: str
    cpus: float
    requested_seconds: float
    interactive: bool
    reserved: bool
    job_class: str

    @property
    def traits(self) -> list[str]:
        return [f"{name}={value}" for name, value in zip(self._fields, self, strict=True) if value]


Pair = tuple[Inputs, int]


def inputs_of(jobs: Submissions) -> list[Inputs]:
    numbers = np.nan_to_num([jobs.cpus, jobs.requested_seconds])
    columns = (
        jobs.user,
        jobs.queue,
        *numbers,
        jobs.interactive == 1,
        jobs.reservation != "",
        job_classes(jobs),
    )
    return [Inputs(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


@dataclass(frozen=True)
class Kernel:
    kind: str
    degree: int
    gamma: float
    cost: float

    @property
    def arguments(self) -> str:
        kind = {"polynomial": 1, "rbf": 2}[self.kind]
        # Rows that differ only in class leave a flat optimum, which libsvm would spend a minute settling.
        return f"-q -e 0.1 -h 0 -t {kind} -d {self.degree} -g {self.gamma} -c {self.cost}"


class Level:
    def __init__(self, traits: dict[str, int], kernel: Kernel, machine: Any) -> None:
        self.traits, self.kernel, self.machine = traits, kernel, machine
        _living.add(self)

    @classmethod
    def fit(cls, pairs: Sequence[Pair], kernel: Kernel, max_rows: int, seed: int) -> Self:
        rows = bounded_rows(pairs, max_rows)
        traits = _traits_of(rows)
        # libsvm shuffles with the C library's generator when it fits probabilities.
        ctypes.CDLL(None).srand(seed)
        return cls(traits, kernel, _train(rows, traits, kernel.arguments + " -b 1"))

    def probabilities(self, inputs: Inputs) -> Floats:
        labels = self.machine.get_labels()
        found = (ctypes.c_double * len(labels))(1.0)
        if len(labels) > 1:
            nodes, _ = svm.gen_svm_nodearray(_vector(inputs, self.traits))
            svm.libsvm.svm_predict_probability(self.machine, nodes, found)
        probabilities = np.zeros(len(CLASSES))
        probabilities[np.array(labels) - 1] = list(found)
        return probabilities

    def save(self, path: Path) -> dict[str, Any]:
        svmutil.svm_save_model(str(path), self.machine)
        return {"traits": self.traits, "kernel": asdict(self.kernel)}

    @classmethod
    def load(cls, path: Path, state: dict[str, Any]) -> Self:
        machine = svmutil.svm_load_model(str(path))
        if machine is None:
            raise ValueError(f"{path} is not a libsvm model")
        return cls(state["traits"], Kernel(**state["kernel"]), machine)


_living: "weakref.WeakSet[Level]" = weakref.WeakSet()


@atexit.register
def _leave_to_the_system() -> None:
    """libsvm's destructor prints a traceback if it runs once Python has torn the library down."""
    for level in _living:
        level.machine.__createfrom__ = "python"


def bounded_rows(pairs: Sequence[Pair], max_rows: int) -> list[Pair]:
    """At most `max_rows` rows, in which inputs that occurred n times stand n ** power times.

    Their classes keep their shares, as far as whole rows allow. The power is the highest that fits, so few jobs
    are left as they are. Of more distinct inputs than two thirds of the rows, the latest are kept.
    """
    if len(pairs) <= max_rows:
        return list(pairs)
    classes: dict[Inputs, list[int]] = {}
    for inputs, label in reversed(pairs):
        classes.setdefault(inputs, []).append(label)
    kept = list(classes)[: max(1, 2 * max_rows // 3)]
    occurred = np.array([len(classes[inputs]) for inputs in kept])
    for power in np.linspace(1, 0, 51):
        copies = np.rint(occurred**power).astype(int)
        if copies.sum() <= max_rows:
            break
    rows = []
    for inputs, count in zip(kept, copies, strict=True):
        tally = Counter(classes[inputs])
        by_frequency = [label for label, times in tally.most_common() for _ in range(times)]
        rows += [
            (inputs, by_frequency[(4 * row + 1) * len(by_frequency) // (4 * count)]) for row in range(count)
        ]
    return rows


def best_kernel(pairs: Sequence[Pair], seed: int) -> Kernel:
    """The paper's grid search, cross-validated on a sample. Of equally good kernels the mildest wins."""
    rows = bounded_rows(pairs, GRID_ROWS)
    traits = _traits_of(rows)
    shuffled = [rows[place] for place in np.random.default_rng(seed).permutation(len(rows))]

    def hits(kernel: Kernel) -> int:
        count = 0
        for fold in range(min(GRID_FOLDS, len(rows) - 1)):
            others = [row for place, row in enumerate(shuffled) if place % GRID_FOLDS != fold]
            machine = _train(others, traits, kernel.arguments)
            for inputs, label in shuffled[fold::GRID_FOLDS]:
                nodes, _ = svm.gen_svm_nodearray(_vector(inputs, traits))
                count += svm.libsvm.svm_predict(machine, nodes) == label
        return count

    def tried() -> Iterator[tuple[int, Kernel]]:
        for kind, degree in ("polynomial", 1), ("polynomial", 2), ("polynomial", 3), ("rbf", 3):
            for cost in range(1, 6):
                last = -1
                for gamma in (10.0**power for power in range(-3, 4)):
                    kernel = Kernel(kind, degree, gamma, cost)
                    count = hits(kernel)
                    yield count, kernel
                    # Raising a polynomial's gamma only hardens its margin, and libsvm then takes minutes.
                    if kind == "polynomial" and gamma >= 1 and count <= last:
                        break
                    last = count

    return max(tried(), key=lambda trial: trial[0])[1]


def _traits_of(rows: Sequence[Pair]) -> dict[str, int]:
    traits = sorted({trait for inputs, _ in rows for trait in inputs.traits})
    return {trait: number for number, trait in enumerate(traits)}


def _vector(inputs: Inputs, traits: dict[str, int]) -> dict[int, float]:
    """Sizes as logarithms near 0 to 1, then every input as a category, since users repeat exact requests.

    The numbers are rounded so that libsvm's saved model, which keeps eight digits, is the same model.
    """
    sizes = {1: math.log1p(inputs.cpus) / 8, 2: math.log1p(inputs.requested_seconds) / 14}
    categories = {traits[trait] + 3: 0.5 for trait in inputs.traits if trait in traits}
    return {index: round(value, 4) for index, value in sizes.items()} | categories


def _train(rows: Sequence[Pair], traits: dict[str, int], arguments: str) -> Any:
    return svmutil.svm_train(
        [label for _, label in rows], [_vector(inputs, traits) for inputs, _ in rows], arguments
    )
