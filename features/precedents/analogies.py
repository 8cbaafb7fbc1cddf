"""Analogies: two recent jobs whose texts differ as a job's differs from a precedent's.

If `sort b` took four times what `sort a` did, then `index b` may take four times what `index a` did.
"""

import numpy as np

from jobcast.features.precedents.index import Int32s
from jobcast.features.precedents.search import PRECEDENTS, unpadded
from jobcast.features.precedents.text import Hashes, Sketches, similarity
from jobcast.features.precedents.traits import Float32s, Traits, searchable_text
from jobcast.simulation.compiled import compiled, inlined, popcount

EXTENDED = 8
PAIRS = 3
MOST_TRIES = 800
LEAST_FIT = 0.3
NEARLY_AS_FIT = 0.8


@compiled
def analogies(asked: Traits, jobs: Traits, rows: Int32s, recent: Int32s) -> tuple[Int32s, Float32s]:
    """For the precedents most similar in script, or else in name: pairs of `recent` rows, and their fits, best first.

    The first of a pair stands to the second as the job does to the precedent. A fit of 0 means no pair.
    """
    pairs = np.zeros((len(rows), PRECEDENTS, PAIRS, 2), dtype=np.int32)
    fits = np.zeros((len(rows), PRECEDENTS, PAIRS), dtype=np.float32)
    similarities = np.empty(PRECEDENTS)
    for job in range(len(rows)):
        ours, texts, searchable = searchable_text(asked, job, jobs)
        if searchable:
            found, others = unpadded(rows[job]), unpadded(recent[job])
            for place, row in enumerate(found):
                similarities[place] = similarity(ours, texts.bits[texts.text[row]])
            for place, row in enumerate(found):
                ahead = 0
                for other in range(len(found)):
                    ahead += similarities[other] > similarities[place] or (
                        similarities[other] == similarities[place] and other < place
                    )
                if ahead < EXTENDED:
                    _find_pairs(ours, row, texts, others, pairs[job, place], fits[job, place])
    return pairs, fits


@inlined
def _find_pairs(
    ours: Hashes, precedent: int, texts: Sketches, others: Int32s, pairs: Int32s, fits: Float32s
) -> None:
    """A fit is the cosine between the two differences of 4-grams."""
    bits, changed = texts.bits, 0
    theirs, projections = texts.text[precedent], np.zeros(len(others), dtype=np.int64)
    for word in range(len(ours)):
        gained, lost = ours[word] & ~bits[theirs, word], bits[theirs, word] & ~ours[word]
        changed += popcount(gained | lost)
        for place in range(len(others) if gained | lost else 0):
            found = bits[texts.text[others[place]], word]
            projections[place] += popcount(found & gained) - popcount(found & lost)
    lowest, tries = changed, MOST_TRIES
    for projection in projections:
        lowest = min(lowest, int(projection))
    for first, toward in enumerate(projections):
        # A pair's fit is at most the root of the share of the change that it spans.
        least_span = changed * max(LEAST_FIT, NEARLY_AS_FIT * fits[0], fits[-1]) ** 2
        for second in range(len(others) if toward - lowest > least_span and tries > 0 else 0):
            if toward - projections[second] > least_span and others[second] != precedent:
                one, other, apart = texts.text[others[first]], texts.text[others[second]], 0
                for word in range(len(ours)):
                    apart += popcount(bits[one, word] ^ bits[other, word])
                fit, tries = (toward - projections[second]) / np.sqrt((changed + 1) * (apart + 1)), tries - 1
                if fit > max(LEAST_FIT, fits[-1]):
                    rank = PAIRS - 1
                    while rank > 0 and fit > fits[rank - 1]:
                        fits[rank] = fits[rank - 1]
                        pairs[rank, 0], pairs[rank, 1] = pairs[rank - 1, 0], pairs[rank - 1, 1]
                        rank -= 1
                    fits[rank], pairs[rank, 0], pairs[rank, 1] = fit, others[first], others[second]
