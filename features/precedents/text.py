"""Texts as sets of character 4-grams, hashed into bits, so that two compare in a few nanoseconds."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from jobcast.features.splicing import Splice
from jobcast.jobs import Rows, Texts
from jobcast.simulation.compiled import compiled, inlined, popcount

Hashes = npt.NDArray[np.uint64]

NAME_WORDS, SCRIPT_WORDS = 8, 32
# A shorter text, such as a bare number, says too little to search by.
SEARCHABLE_GRAMS = 12
# Of a longer text the two ends are read: directives open a script, and the command closes it.
READ_CHARACTERS = 2_048
_MIXER = np.uint64(0x2545F4914F6CDD1D)


class Sketches(NamedTuple):
    """`bits` has a row for each text, which jobs may share, and `text` says which is each job's."""

    text: Rows
    bits: Hashes


def sketched(texts: Texts, words: int) -> tuple[Sketches, Texts]:
    """Also returns the distinct texts."""
    codes, distinct = pd.factorize(texts)
    bits, half = np.zeros((len(distinct), words), np.uint64), READ_CHARACTERS // 2
    for text, own in zip(distinct, bits, strict=True):
        kept = text if len(text) <= READ_CHARACTERS else text[:half] + text[-half:]
        _sketch(kept.encode(errors="replace"), own)
    return Sketches(codes, bits), distinct


def spliced_sketches(old: Sketches, added: Sketches, splice: Splice) -> Sketches:
    """The sketches that no job uses any more are dropped."""
    used = np.full(len(old.bits), False)
    used[old.text[splice.moved >= 0]] = True
    kept = np.flatnonzero(used)
    bits = np.empty((len(kept) + len(added.bits), old.bits.shape[1]), np.uint64)
    # In its default mode, `take` would copy everything twice.
    old.bits.take(kept, axis=0, out=bits[: len(kept)], mode="clip")
    bits[len(kept) :] = added.bits
    return Sketches(splice((np.cumsum(used) - 1)[old.text], added.text + len(kept)), bits)


@inlined
def similarity(ours: Hashes, theirs: Hashes) -> float:
    """The share of their 4-grams that two texts have in common."""
    shared = either = 0
    for word in range(len(ours)):
        shared += popcount(ours[word] & theirs[word])
        either += popcount(ours[word] | theirs[word])
    return shared / max(either, 1)


@inlined
def overlap(ours: Hashes, theirs: Hashes) -> int:
    shared = 0
    for word in range(len(ours)):
        shared += popcount(ours[word] & theirs[word])
    return shared


@inlined
def joined(labels: tuple[np.uint64, ...]) -> np.uint64:
    """One hash of several."""
    mixed = _MIXER
    for label in labels:
        mixed = (mixed ^ label) * _MIXER
        mixed = (mixed ^ (mixed >> np.uint64(32))) * _MIXER
        mixed ^= mixed >> np.uint64(29)
    return mixed


@compiled
def _sketch(text: bytes, bits: Hashes) -> None:
    gram = 0
    for byte in text:
        gram = (gram << 8 | byte) & 0xFFFFFFFF
        bit = np.int64(joined((np.uint64(gram),)) & np.uint64(64 * len(bits) - 1))
        bits[bit >> 6] |= np.uint64(1) << np.uint64(bit & 63)
