"""Adds the jobs that changed to a bounded history, which then is the one that the store would give afresh."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.features.history import History
from jobcast.jobs import SCRIPT_DTYPE, Floats, Mask, Rows, Texts, column_array, is_queued, last_moments
from jobcast.recent import kept_rows
from jobcast.store.history import Update


@dataclass(frozen=True)
class Pickup:
    """`history` is the result. It came from that of revision `since`, less the ids `removed`, plus `added`."""

    history: History
    since: int
    removed: Rows
    added: History


def bounded_history(jobs: pd.DataFrame, most: int, until: float = np.inf) -> History:
    """Of jobs that `kept_rows` has chosen at `until`. It leaves none out before `most` have left the queue."""
    last = last_moments(jobs)
    return History(jobs, is_whole=bool((~is_queued(jobs) & (last < until)).sum() < most))


def pick_up(history: History, since: int, update: Update, most: int) -> Pickup | None:
    """None says to load anew: a job that the history had dropped is in the queue again."""
    ids, changed = history.column("id"), sharing_scripts(update.jobs, history)
    stays = ~_among(ids, changed["id"].to_numpy())
    queued = _among(ids, update.queued_ids)
    if not _among(update.queued_ids, np.append(ids[queued], changed["id"])).all():
        return None
    if len(rows := np.flatnonzero(stays & (queued != history.queued()))):
        changed = pd.concat([changed, _relisted(history.table_of(rows), queued[rows])], ignore_index=True)
        stays[rows] = False
    added = History(changed)
    if not len(added) and not _listed_anew(history, update):
        return Pickup(history, since, ids[:0], added)
    rows = np.flatnonzero(stays)
    kept, is_whole = _kept(history, rows, added, most)
    stays[rows] = kept[: len(rows)]
    if not kept[len(rows) :].all():
        added = History(added.table[kept[len(rows) :]])
    new = history.updated(stays, added, is_whole)
    # These change at every poll for most of the queue, and no index reads them. So their jobs are not spliced in.
    for name, (places, values) in _listed_anew(new, update).items():
        new.column(name)[places] = values
    return Pickup(new, since, ids[~stays], added)


def sharing_scripts(jobs: pd.DataFrame, history: History) -> pd.DataFrame:
    """The same jobs, with the very objects of `history` for the scripts that it holds already."""
    scripts = column_array(jobs, "script")
    # In a loop of Python's, which lets other threads run. A text remembers its hash.
    hashes = np.array([hash(text) for text in scripts if text], dtype=np.int64)
    held = {text: text for text in history.jobs.script[_among(history.hashes("script"), hashes)]}
    return jobs.assign(script=pd.array([held.get(text, text or None) for text in scripts], SCRIPT_DTYPE))


def _listed_anew(history: History, update: Update) -> dict[str, tuple[Rows, Floats | Texts]]:
    """For each column in which the latest listing differs from `history`, the rows and their new values."""
    if update.listed is None:
        return {}
    rows = np.flatnonzero(history.queued())
    places = update.listed.index.get_indexer(pd.Index(history.column("id")[rows]))
    rows, listed, found = rows[places >= 0], update.listed.take(places[places >= 0]), {}
    for name in listed.columns:
        values = column_array(listed, name)
        if (differs := pd.notna(values) & (values != history.column(name)[rows])).any():
            found[name] = rows[differs], values[differs]
    return found


def _relisted(jobs: pd.DataFrame, queued: Mask) -> pd.DataFrame:
    """A listing can take a job out of the queue, or put it back, with no change to its record."""
    states = pd.Series(np.where(jobs["start"].isna(), "pending", "running"), dtype="str")
    return jobs.assign(state=states.where(queued))


def _kept(history: History, rows: Rows, added: History, most: int) -> tuple[Mask, bool]:
    """Which of `rows`, and then of `added`, are within the bound; and whether the site has no other jobs."""
    ids = np.append(history.column("id")[rows], added.column("id"))
    users = np.append(history.hashes("user")[rows], added.hashes("user"))
    left = np.append(history.last_moments()[rows], added.last_moments())
    left[np.append(history.queued()[rows], added.queued())] = np.inf
    # The store breaks ties in the order of its ids.
    order, kept = np.argsort(ids, kind="stable"), np.empty(len(ids), dtype=bool)
    kept[order] = kept_rows(pd.factorize(users[order])[0], left[order], most)
    return kept, history.is_whole and bool(np.isfinite(left).sum() < most)


def _among(values: Rows, wanted: Rows) -> Mask:
    """By hashing. NumPy's `isin` would sort all the values."""
    return np.array(pd.Series(values, copy=False).isin(wanted))
