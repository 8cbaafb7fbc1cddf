"""Submissions in the form in which they are compared: labels, sizes, and sketches of their text."""

import re
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd
from numba import njit

from jobcast.jobs import Floats, Rows, Submissions, Texts

Singles = npt.NDArray[np.float32]
Bytes = npt.NDArray[np.uint8]

# Columns of `Traits.labels`. Twins differ at most in their place in an array; siblings share the user, the
# request and the stem of the name.
USER, ACCOUNT, QUEUE, NAME, STEM, WORKDIR, SCRIPT, ARRAY, MEMORY = range(9)
TWIN, SIBLING, USER_NAME, USER_LIMIT, USER_SIZE, REQUEST, SITE = range(9, 16)
# Columns of `Traits.sizes`: logarithms of one more than each, and 0 where unknown.
CPUS, NODES, GPUS, SECONDS, BYTES = range(5)

SKETCH_BINS = 128
SKETCHED_CHARACTERS = 2_048
_NUMBERED = re.compile(r"\(.*\)|[0-9a-f]{8,}|\d+")
_DIGITS = re.compile(r"[0-9]{1,12}")
_MIXER = 0x2545F4914F6CDD1D


class Traits(NamedTuple):
    """A row a job. Labels are hashes that are good only for telling equal from unequal, in this process."""

    submit: Floats
    labels: Rows
    sizes: Singles
    serial: Floats
    name: Rows
    name_sketches: Bytes
    script: Rows
    script_sketches: Bytes


def traits_of(jobs: Submissions) -> Traits:
    (name, names), (script, scripts) = pd.factorize(jobs.name), pd.factorize(jobs.script)
    numbers = (jobs.cpus, jobs.nodes, jobs.gpus, jobs.requested_seconds, jobs.requested_memory_bytes)
    cpus, nodes, gpus, seconds, memory = (_number_labels(column) for column in numbers)
    flags = (
        _number_labels(jobs.interactive),
        _number_labels(jobs.besteffort),
        _number_labels(jobs.dependency != ""),
    )
    user, workdir = _text_labels(jobs.user), _text_labels(jobs.workdir)
    queue = _joined(_text_labels(jobs.queue), _text_labels(jobs.qos), _text_labels(jobs.reservation), *flags)
    stem = np.array([hash(_NUMBERED.sub("", text)) for text in names], dtype=np.int64)[name]
    name_label, script_label = _text_labels(names)[name], _text_labels(scripts)[script]
    size = _joined(cpus, nodes, gpus)
    request = _joined(queue, size, seconds, memory)
    labels = (
        *(user, _text_labels(jobs.account), queue, name_label, stem, workdir, script_label),
        *(_text_labels(jobs.array_id), memory, _joined(user, request, name_label, script_label, workdir)),
        *(
            _joined(user, stem, request),
            _joined(user, name_label),
            _joined(user, seconds),
            _joined(user, size),
        ),
        *(_joined(request, stem), np.zeros(len(jobs), dtype=np.int64)),
    )
    sizes = np.log1p(np.fmax(np.column_stack(numbers), 0)).astype(np.float32)
    in_name = np.array([_last_number(text) for text in names], dtype=np.float64)[name]
    serial = np.where(np.isfinite(jobs.array_index), jobs.array_index, in_name)
    return Traits(
        np.array(jobs.submit),
        np.column_stack(labels),
        sizes,
        serial,
        name,
        _sketches(names),
        script,
        _sketches(scripts),
    )


def _last_number(name: str) -> float:
    numbers = _DIGITS.findall(name)
    return float(numbers[-1]) if numbers else np.nan


@njit(cache=True, nogil=True)
def likeness(ours: Bytes, theirs: Bytes) -> float:
    """Estimates from two sketches the share of character 4-grams that their texts have in common."""
    shared = used = np.uint8(0)
    for place in range(SKETCH_BINS):
        filled = (ours[place] | theirs[place]) != 0
        used = np.uint8(used + filled)
        shared = np.uint8(shared + (filled & (ours[place] == theirs[place])))
    return float(shared / used) if used else 0.0


def _text_labels(texts: Texts) -> Rows:
    return np.fromiter(map(hash, texts), dtype=np.int64, count=len(texts))


def _number_labels(numbers: Floats) -> Rows:
    return np.where(numbers > 0, numbers, 0.0).view(np.int64)


def _joined(first: Rows, *others: Rows) -> Rows:
    for labels in others:
        first = (first ^ (first >> 29)) * _MIXER
        first = (first ^ (first >> 32)) * _MIXER + labels
    return first


def _sketches(texts: Texts) -> Bytes:
    sketches = np.zeros((len(texts), SKETCH_BINS), dtype=np.uint8)
    half = SKETCHED_CHARACTERS // 2
    for text, sketch in zip(texts, sketches, strict=True):
        kept = text if len(text) <= SKETCHED_CHARACTERS else text[:half] + text[-half:]
        _sketch(kept.encode(errors="replace"), sketch)
    return sketches


@njit(cache=True, nogil=True)
def _sketch(text: bytes, sketch: Bytes) -> None:
    """One-permutation MinHash: each 4-gram falls into a bin, which keeps a byte of its least hash."""
    least = np.full(SKETCH_BINS, 1 << 32)
    gram = 0
    for byte in text:
        gram = (gram << 8 | byte) & 0xFFFFFFFF
        mixed = np.uint64(gram) * np.uint64(_MIXER)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(_MIXER)
        place, rank = divmod(np.int64(mixed >> np.uint64(25)), 1 << 32)
        if rank < least[place]:
            least[place], sketch[place] = rank, 1 + rank % 255
