"""Submissions in the form in which they are compared: labels, sizes, and sketches of their text."""

import re
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from jobcast.features.precedents.text import (
    NAME_WORDS,
    SCRIPT_WORDS,
    SEARCHABLE_GRAMS,
    Hashes,
    Sketches,
    joined,
    overlap,
    sketched,
    spliced_sketches,
)
from jobcast.features.splicing import Splice
from jobcast.jobs import Floats, Rows, Submissions, Texts
from jobcast.simulation.compiled import compiled, inlined

Float32s = npt.NDArray[np.float32]

# Columns of `Traits.labels`. Siblings share the user, the request and the stem of the name. Twins also
# share the name, the script and the directory.
USER, ACCOUNT, QUEUE, NAME, STEM, WORKDIR, SCRIPT, ARRAY, TWIN, SIBLING = range(10)
USER_NAME, USER_LIMIT, USER_SIZE, REQUEST, SITE = range(10, 15)
LABEL_NAMES = (
    *("user", "account", "queue", "name", "stem", "workdir", "script", "array", "twin", "sibling"),
    *("user_and_name", "user_and_limit", "user_and_size", "request", "site"),
)
# Columns of `Traits.sizes`: logarithms of one more than each, and 0 where unknown.
CPUS, NODES, GPUS, SECONDS, BYTES = range(5)

_NUMBERING = re.compile(r"\([^()]*\)|[0-9a-f]{8,}|\d+")
_DIGITS = re.compile(r"[0-9]{1,12}")


class Traits(NamedTuple):
    """A row a job. Labels are hashes that are good only for telling equal from unequal, in this process.

    `serial` is the index in an array, or else the last number in the name.
    """

    submit: Floats
    labels: Rows
    sizes: Float32s
    serial: Floats
    names: Sketches
    scripts: Sketches


def traits_of(jobs: Submissions) -> Traits:
    (names, distinct), (scripts, _) = sketched(jobs.name, NAME_WORDS), sketched(jobs.script, SCRIPT_WORDS)
    in_name = np.array([_last_number(name) for name in distinct], dtype=np.float64)[names.text]
    return Traits(
        submit=np.array(jobs.submit, dtype=np.float64),
        labels=labels_of(jobs),
        sizes=np.log1p(np.fmax(_sizes(jobs), 0)).astype(np.float32),
        serial=np.where(np.isfinite(jobs.array_index), jobs.array_index, in_name),
        names=names,
        scripts=scripts,
    )


def spliced_traits(old: Traits, added: Traits, splice: Splice) -> Traits:
    return Traits(
        submit=splice(old.submit, added.submit),
        labels=splice(old.labels, added.labels),
        sizes=splice(old.sizes, added.sizes),
        serial=splice(old.serial, added.serial),
        names=spliced_sketches(old.names, added.names, splice),
        scripts=spliced_sketches(old.scripts, added.scripts, splice),
    )


def labels_of(jobs: Submissions) -> Rows:
    stems = {name: _NUMBERING.sub("", name) for name in set(jobs.name)}
    flags = np.column_stack([jobs.interactive, jobs.besteffort, jobs.dependency != ""])
    texts = jobs.user, jobs.account, jobs.workdir, jobs.array_id, jobs.name, jobs.script
    parts = (
        *(_hashes(column) for column in (*texts, jobs.queue, jobs.qos, jobs.reservation)),
        _hashes([stems[name] for name in jobs.name]),
        *(np.where(numbers > 0, numbers, 0.0).view(np.uint64) for numbers in (_sizes(jobs), flags)),
    )
    return _labels(np.column_stack(parts)).view(np.int64)


def _sizes(jobs: Submissions) -> Floats:
    return np.column_stack(
        [jobs.cpus, jobs.nodes, jobs.gpus, jobs.requested_seconds, jobs.requested_memory_bytes]
    )


@inlined
def searchable_text(asked: Traits, job: int, jobs: Traits) -> tuple[Hashes, Sketches, bool]:
    """A job's script, or else its name; the same texts of `jobs`; and whether it says enough to search by."""
    ours, theirs = asked.scripts.bits[asked.scripts.text[job]], jobs.scripts
    if not overlap(ours, ours):
        ours, theirs = asked.names.bits[asked.names.text[job]], jobs.names
    return ours, theirs, overlap(ours, ours) >= SEARCHABLE_GRAMS


def _last_number(name: str) -> float:
    numbers = _DIGITS.findall(name)
    return float(numbers[-1]) if numbers else np.nan


def _hashes(texts: Texts | list[str]) -> Hashes:
    return np.fromiter(map(hash, texts), dtype=np.int64, count=len(texts)).view(np.uint64)


@compiled
def _labels(parts: Hashes) -> Hashes:
    labels = np.zeros((len(parts), SITE + 1), dtype=np.uint64)
    for job, own in enumerate(labels):
        user, own[ACCOUNT], own[WORKDIR], own[ARRAY], own[NAME], own[SCRIPT] = parts[job, :6]
        queue, qos, reservation, own[STEM] = parts[job, 6:10]
        cpus, nodes, gpus, seconds, memory, interactive, besteffort, dependent = parts[job, 10:18]
        own[USER], own[QUEUE] = user, joined((queue, qos, reservation, interactive, besteffort, dependent))
        own[REQUEST] = joined((own[QUEUE], cpus, nodes, gpus, seconds, memory, own[STEM]))
        own[SIBLING] = joined((user, own[REQUEST]))
        own[TWIN] = joined((own[SIBLING], own[NAME], own[SCRIPT], own[WORKDIR]))
        own[USER_NAME], own[USER_LIMIT] = joined((user, own[NAME])), joined((user, seconds))
        own[USER_SIZE] = joined((user, cpus, nodes, gpus))
    return labels
