"""How often the warnings would have been right on a site's own jobs, beside a simple rule."""

from dataclasses import dataclass

import numpy as np

from jobcast.features.history import History
from jobcast.jobs import Floats, Mask, Rows
from jobcast.models.replay import scored_rows
from jobcast.models.waste.kinds import KINDS, Kind
from jobcast.models.waste.series import Series
from jobcast.models.waste.similar import requests_in
from jobcast.models.waste.warning import evidence
from jobcast.settings.waste import WarningSettings
from jobcast.targets import RUNTIME

# A small batch keeps each step short, since the service replays beside its predictions.
_BATCH_JOBS = 2_000


@dataclass(frozen=True)
class Score:
    """`precision` is the share of warnings that were right, and `recall` the share of the waste that was warned of."""

    warned: int
    right: int
    precision: float | None
    recall: float | None

    @classmethod
    def of(cls, warned: Mask, wasted: Mask) -> "Score":
        count, right, total = int(warned.sum()), int((warned & wasted).sum()), int(wasted.sum())
        return cls(count, right, right / count if count else None, right / total if total else None)


@dataclass(frozen=True)
class Record:
    """Of `jobs` that can be judged, `wasted` had the waste. `unjudged` others were warned too.

    The baselines warn whenever the user's last job had the waste, and whenever the last job like this one had.
    """

    kind: str
    label: str
    is_on: bool
    jobs: int
    wasted: int
    unjudged: int
    warning: Score
    last_job: Score
    last_similar_job: Score


@dataclass(frozen=True)
class Replayed:
    """An entry for each of `rows`."""

    rows: Rows
    judged: Mask
    wasted: Mask
    chance: Floats
    last_similar_wasted: Mask


def replay(kind: Kind, history: History, rows: Rows, lag_seconds: float = 0) -> Replayed:
    """Asks about each job as it was submitted, as the service would with logs that are `lag_seconds` behind."""
    chance, last = np.zeros(len(rows)), np.full(len(rows), False)
    for first in range(0, len(rows), _BATCH_JOBS):
        part = slice(first, first + _BATCH_JOBS)
        if (found := evidence(kind, history.queries(rows[part], lag_seconds), history)) is None:
            break
        chance[part], last[part] = found.chance, found.wasted[:, 0]
    judged, wasted = kind.verdicts(history)
    return Replayed(rows, judged[rows], wasted[rows], chance, last)


def track_records(
    history: History, settings: WarningSettings, most: int | None = None, lag_seconds: float = 0
) -> list[Record]:
    """A record for each kind, on the jobs after the warm-up, or on the `most` latest of them."""
    rows = scored_rows(history, RUNTIME)[-(most or len(history)) :]
    return [_record(kind, history, rows, settings, lag_seconds) for kind in KINDS.values()]


def _record(
    kind: Kind, history: History, rows: Rows, settings: WarningSettings, lag_seconds: float
) -> Record:
    done = replay(kind, history, rows, lag_seconds)
    warned, judged, wasted = done.chance >= settings.least_chance, done.judged, done.wasted[done.judged]
    rules = warned, _last_job_wasted(kind, history, rows, lag_seconds), done.last_similar_wasted
    return Record(
        kind.name,
        kind.label,
        kind.name in settings.kinds,
        int(judged.sum()),
        int(wasted.sum()),
        int((warned & ~judged).sum()),
        *(Score.of(rule[judged], wasted) for rule in rules),
    )


def _last_job_wasted(kind: Kind, history: History, rows: Rows, lag_seconds: float) -> Mask:
    (judged, wasted), users = kind.verdicts(history), requests_in(history).user
    series = Series(history.by_end()[judged[history.by_end()]], users, history.end, wasted)
    return series.marked(series.before(users[rows], history.jobs.submit[rows] - lag_seconds).last(1)) > 0
