"""Finds each job's precedents: the finished jobs most likely to have turned out as it will.

Only jobs that ended before the query's moment are returned, and the work for a job does not grow with the
history.
"""

import numpy as np

from jobcast.features.precedents import index, traits
from jobcast.features.precedents.index import Index, Int32s, Past, span
from jobcast.features.precedents.text import overlap, similarity
from jobcast.features.precedents.traits import Traits, searchable_text
from jobcast.features.sweeps import GAP_SECONDS
from jobcast.jobs import Floats, Rows
from jobcast.simulation.compiled import compiled, inlined

PRECEDENTS = 30
# The first keys of the index also give a pool of their latest jobs, among which the precedents are placed.
POOLS, POOL = 6, 96
LOOKED_BACK = 192
COMPARED, SEARCHED = 96, 2_048
NEAR_DUPLICATE = 0.8

# Where precedents come from: the keys of the index, then these.
SUBMITTED_LAST, SAME_PLACE, NEAREST, OLDER = range(len(index.KEYS), len(index.KEYS) + 4)
SOURCE_NAMES = (
    *(traits.LABEL_NAMES[key] for key in index.KEYS),
    *("submitted_last", "same_place", "nearest", "older"),
)
SOURCES = len(SOURCE_NAMES)
OFFERED = 24
# How many new precedents each source adds in a round, until there are enough.
_QUOTAS = (4, 3, 2, 2, 1, 3, 0, 1, 3, 3, 4, 4)


@compiled
def find(
    asked: Traits, as_of: Floats, jobs: Traits, past: Past, finished: Index
) -> tuple[Int32s, Int32s, Int32s]:
    """Each job's precedents; their ranks in each source; and its pools.

    All three are padded with -1.
    """
    rows = np.full((len(as_of), PRECEDENTS), -1, dtype=np.int32)
    ranks = np.full((len(as_of), PRECEDENTS, SOURCES), -1, dtype=np.int32)
    pools = np.full((len(as_of), POOLS, POOL), -1, dtype=np.int32)
    offers = np.empty((SOURCES, OFFERED), dtype=np.int32)
    spans = np.empty((len(index.KEYS), 2), dtype=np.int64)
    for job, moment in enumerate(as_of):
        offers.fill(-1)
        for key in range(len(spans)):
            first, stop = span(finished, key, asked.labels[job], moment)
            spans[key, 0], spans[key, 1] = first, stop
            _copy_latest(finished.rows[key, first:stop], offers[key])
            if key < POOLS:
                _copy_latest(finished.rows[key, first:stop], pools[job, key])
        _offer_older(finished, spans, offers[OLDER])
        _offer_nearest(asked, job, jobs, finished, spans, offers[NEAREST])
        _offer_submitted_last(asked, job, moment, past, finished, offers[SUBMITTED_LAST])
        _offer_same_place(asked, job, moment, past, finished, offers[SAME_PLACE])
        _choose(offers, rows[job], ranks[job])
    return rows, ranks, pools


@inlined
def sweep_place(asked: Traits, job: int, moment: float, past: Past, key: int) -> tuple[int, int, int]:
    """The span of the peers submitted before this one, and how many of them are of its sweep."""
    first, stop = span(past.submitted, key, asked.labels[job], min(moment, asked.submit[job]))
    if stop == first:
        return first, stop, 0
    last = past.submitted.rows[key, stop - 1]
    goes_on = min(moment, asked.submit[job]) - past.submitted.times[last] <= GAP_SECONDS
    return first, stop, past.sweep_place[key, last] + 1 if goes_on else 0


@inlined
def unpadded(rows: Int32s) -> Int32s:
    count = 0
    while count < len(rows) and rows[count] >= 0:
        count += 1
    return rows[:count]


@inlined
def _copy_latest(rows: Int32s, latest: Int32s) -> None:
    for place in range(min(len(rows), len(latest))):
        latest[place] = rows[len(rows) - 1 - place]


@inlined
def _offer_older(finished: Index, spans: Rows, offers: Int32s) -> None:
    """Ever longer steps back, since the latest jobs may all be of one sweep."""
    count, back = 0, 8
    while count < OFFERED - 1 and back < 5_000:
        for key in range(2):
            place = spans[key, 1] - back * (2 + key) // 2
            if place >= spans[key, 0] and (key == 0 or spans[0, 1] - back < spans[0, 0]):
                offers[count] = finished.rows[key, place]
                count += 1
        back = back * 5 // 2


@inlined
def _offer_nearest(
    asked: Traits, job: int, jobs: Traits, finished: Index, spans: Rows, offers: Int32s
) -> None:
    """The most similar in text and size among the user's latest jobs, and for a newcomer among the site's.

    Until a near-duplicate of the text turns up, the search goes much further back.
    """
    best, best_similarity = np.full(10, -np.inf), 0.0
    name, script = asked.names.bits[asked.names.text[job]], asked.scripts.bits[asked.scripts.text[job]]
    named, scripted = overlap(name, name) > 0, overlap(script, script) > 0
    ours, texts, searchable = searchable_text(asked, job, jobs)
    for key in (index.BY_USER, index.BY_SITE):
        first, stop = spans[key, 0], spans[key, 1]
        for back in range(min(stop - first, SEARCHED if searchable else COMPARED)):
            if back >= COMPARED and best_similarity >= NEAR_DUPLICATE:
                break
            row = finished.rows[key, stop - 1 - back]
            text_similarity = similarity(ours, texts.bits[texts.text[row]])
            if back >= COMPARED and text_similarity < best_similarity - 0.05:
                continue
            best_similarity = max(best_similarity, text_similarity)
            score = 0.5 * (jobs.labels[row, traits.USER] == asked.labels[job, traits.USER])
            for label in (traits.ACCOUNT, traits.QUEUE, traits.STEM, traits.WORKDIR):
                score += 0.25 * (jobs.labels[row, label] == asked.labels[job, label])
            for size in range(jobs.sizes.shape[1]):
                score -= 0.15 * min(abs(jobs.sizes[row, size] - asked.sizes[job, size]), 3.0)
            if scripted:
                score += 4 * text_similarity + (
                    similarity(name, jobs.names.bits[jobs.names.text[row]]) if named else 0
                )
            else:
                score += text_similarity
            if score > best[-1] and _place_of(row, offers) < 0:
                rank = len(best) - 1
                while rank > 0 and score > best[rank - 1]:
                    best[rank], offers[rank] = best[rank - 1], offers[rank - 1]
                    rank -= 1
                best[rank], offers[rank] = score, row
        if stop - first >= COMPARED:
            break


@inlined
def _offer_submitted_last(
    asked: Traits, job: int, moment: float, past: Past, finished: Index, offers: Int32s
) -> None:
    first, stop = span(past.submitted, index.BY_USER, asked.labels[job], moment)
    count = 0
    for place in range(stop - 1, max(first, stop - LOOKED_BACK) - 1, -1):
        row = past.submitted.rows[index.BY_USER, place]
        if finished.times[row] < moment:
            offers[count] = row
            count += 1
            if count == OFFERED:
                break


@inlined
def _offer_same_place(
    asked: Traits, job: int, moment: float, past: Past, finished: Index, offers: Int32s
) -> None:
    """The jobs that had this one's place in the sweeps before."""
    for key in range(2):
        first, stop, own_place = sweep_place(asked, job, moment, past, key)
        stop, count = stop - own_place, 0
        for _ in range(24):
            if stop <= first or 2 * count == OFFERED:
                break
            length = past.sweep_place[key, past.submitted.rows[key, stop - 1]] + 1
            stop -= length
            if own_place < length and finished.times[past.submitted.rows[key, stop + own_place]] < moment:
                offers[2 * count + key] = past.submitted.rows[key, stop + own_place]
                count += 1


@inlined
def _choose(offers: Int32s, rows: Int32s, ranks: Int32s) -> None:
    count, read = 0, np.zeros(SOURCES, dtype=np.int64)
    for turn in range(OFFERED):
        for source in range(SOURCES):
            wanted = _QUOTAS[source] if turn < 3 else 1
            while wanted and count < PRECEDENTS and read[source] < OFFERED:
                row = offers[source, read[source]]
                read[source] += 1
                if row >= 0 and _place_of(row, rows) < 0:
                    rows[count] = row
                    count, wanted = count + 1, wanted - 1
    for source in range(SOURCES):
        for rank in range(OFFERED - 1, -1, -1):
            place = _place_of(offers[source, rank], rows) if offers[source, rank] >= 0 else -1
            if place >= 0:
                ranks[place, source] = rank


@inlined
def _place_of(row: int, rows: Int32s) -> int:
    found = -1
    for place in range(len(rows)):
        found = max(found, place if rows[place] == row else -1)
    return found
