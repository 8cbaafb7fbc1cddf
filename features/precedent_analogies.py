"""Analogies: two recent jobs whose texts differ as a job's differs from a precedent's.

If `sort b` took four times what `sort a` did, then `index b` may take four times what `index a` did.
"""

import numpy as np

from jobcast.features.similar import PRECEDENTS, unpadded
from jobcast.features.similar_compiled import compiled, inlined
from jobcast.features.similar_index import Places
from jobcast.features.similar_text import Hashes, Sketches, likeness, ones, overlap
from jobcast.features.similar_traits import Singles, Traits, telling_text

EXTENDED = 8
PAIRS = 3
LEAST_FIT = 0.3
NEARLY_AS_FIT = 0.8


@compiled
def analogies(asked: Traits, jobs: Traits, rows: Places, recent: Places) -> tuple[Places, Singles]:
    """For the precedents likest in script, or else in name: pairs of `recent` rows, and their fits, best first.

    The first of a pair stands to the second as the job does to the precedent. A fit of 0 means no pair.
    """
    pairs = np.zeros((len(rows), PRECEDENTS, PAIRS, 2), dtype=np.int32)
    fits = np.zeros((len(rows), PRECEDENTS, PAIRS), dtype=np.float32)
    alike = np.empty(PRECEDENTS)
    for job in range(len(rows)):
        ours, texts, telling = telling_text(asked, job, jobs)
        if telling:
            found, others = unpadded(rows[job]), unpadded(recent[job])
            for place, row in enumerate(found):
                alike[place] = likeness(ours, texts.bits[texts.text[row]])
            for place, row in enumerate(found):
                ahead = 0
                for other in range(len(found)):
                    ahead += alike[other] > alike[place] or (alike[other] == alike[place] and other < place)
                if ahead < EXTENDED:
                    _find_pairs(ours, row, texts, others, pairs[job, place], fits[job, place])
    return pairs, fits


@inlined
def _find_pairs(
    ours: Hashes, precedent: int, texts: Sketches, others: Places, pairs: Places, fits: Singles
) -> None:
    """A fit is the cosine between the two differences of 4-grams."""
    theirs = texts.bits[texts.text[precedent]]
    common = overlap(ours, theirs)
    changed = overlap(ours, ours) + overlap(theirs, theirs) - 2 * common
    if not changed:
        return
    leanings, lowest = np.empty(len(others), dtype=np.int64), changed
    for place, row in enumerate(others):
        text = texts.bits[texts.text[row]]
        leanings[place] = overlap(ours, text) - overlap(theirs, text)
        lowest = min(lowest, leanings[place])
    for first, toward in enumerate(leanings):
        # A pair's fit is at most the root of the share of the change that it spans.
        least_span = changed * max(LEAST_FIT, NEARLY_AS_FIT * fits[0], fits[-1]) ** 2
        for second in range(len(others) if toward - lowest > least_span else 0):
            if toward - leanings[second] > least_span and others[second] != precedent:
                one, other = texts.bits[texts.text[others[first]]], texts.bits[texts.text[others[second]]]
                apart = 0
                for word in range(len(one)):
                    apart += ones(one[word] ^ other[word])
                fit = (toward - leanings[second]) / np.sqrt((changed + 1) * (apart + 1))
                if fit > max(LEAST_FIT, fits[-1]):
                    rank = PAIRS - 1
                    while rank > 0 and fit > fits[rank - 1]:
                        fits[rank], pairs[rank, 0], pairs[rank, 1] = (
                            fits[rank - 1],
                            pairs[rank - 1, 0],
                            pairs[rank - 1, 1],
                        )
                        rank -= 1
                    fits[rank], pairs[rank, 0], pairs[rank, 1] = fit, others[first], others[second]
