"""When a job is warned. Only jobs that ended before it is asked about count.

A job is at risk if one of the last few jobs like it had the waste. Its chance then comes from four things: the
jobs like it, the latest of them, and how often such a risk came true for this user and at this site. The last two
keep the warnings quiet for users who mend their jobs, and at sites where waste seldom repeats.
"""

from dataclasses import dataclass

import numpy as np

from jobcast.features.history import History, Queries, derived
from jobcast.jobs import Floats, Mask, Rows
from jobcast.models.waste.kinds import Kind
from jobcast.models.waste.series import Series, Span
from jobcast.models.waste.similar import (
    UNKNOWN,
    Requests,
    may_be_alike,
    requests_in,
    requests_of,
    took_the_default,
    was_moved,
)

SIMILAR_JOBS, RISK_JOBS = 10, 3
USER_RISKS, SITE_RISKS = 1_000, 2_000
# How many of a user's wasteful jobs are searched for one that may be alike, if none is exactly so.
SEARCHED_JOBS = 50

# A logistic regression on log odds, fitted to time-outs. docs/warnings.md says on which logs.
_BASE, _SIMILAR, _LATEST, _USER, _SITE = -0.40, 0.43, 0.43, 0.55, 0.25


@dataclass(frozen=True)
class Evidence:
    """An entry for each job. Of `similar` jobs like it, `wasteful` had the waste. `chance` is 0 with no risk.

    `rows` are the latest of those jobs, the latest first and padded with -1. `wasted` says which had the waste.
    """

    chance: Floats
    similar: Rows
    wasteful: Rows
    rows: Rows
    wasted: Mask


def evidence(kind: Kind, queries: Queries, history: History) -> Evidence | None:
    """None if no job of the history had this waste."""
    if (past := _past(history, kind)) is None:
        return None
    asked, moments = queries.cached("waste", lambda: requests_of(queries.jobs)), queries.as_of
    groups, finished = _similar_jobs(kind, asked, moments, history, past)
    rows = past.similar.latest(finished, SIMILAR_JOBS)
    wasted = past.wasted[rows] & (rows >= 0)
    at_risk = wasted[:, :RISK_JOBS].any(axis=1) & (queries.elapsed_seconds == 0)
    if not at_risk.any():
        return Evidence(np.zeros(len(queries)), (rows >= 0).sum(axis=1), wasted.sum(axis=1), rows, wasted)
    at_risk &= ~was_moved(kind, queries.jobs, history, rows[:, 0])

    # The jobs of a sweep that time out are the last to end, so those that ran beside the latest one count too.
    beside = past.similar.before(groups, history.jobs.submit[rows[:, 0]]).stop
    counted = Span(np.minimum(beside, finished.last(SIMILAR_JOBS).first), finished.stop)
    similar, wasteful = counted.size, past.similar.marked(counted)
    # However large it is, a sweep weighs no more than `SIMILAR_JOBS` jobs.
    weight = SIMILAR_JOBS / np.maximum(similar, SIMILAR_JOBS)
    of_user = past.user_risks.before(asked.user, moments).last(USER_RISKS)
    of_site = past.site_risks.before(np.zeros_like(asked.user), moments).last(SITE_RISKS)
    log_odds = (
        _BASE
        + _SIMILAR * _log_odds(weight * wasteful, weight * similar, prior=0.5)
        + _LATEST * wasted[:, 0]
        + _USER * _log_odds(past.user_risks.marked(of_user), of_user.size, prior=2)
        + _SITE * _log_odds(past.site_risks.marked(of_site), of_site.size, prior=2)
    )
    return Evidence(np.where(at_risk, 1 / (1 + np.exp(-log_odds)), 0), similar, wasteful, rows, wasted)


def _log_odds(wasteful: Floats | Rows, total: Floats | Rows, prior: float) -> Floats:
    """`prior` jobs are added to both sides, so that a few jobs say little."""
    odds: Floats = np.log((wasteful + prior) / (total - wasteful + prior))
    return odds


class _Past:
    def __init__(self, history: History, kind: Kind, judged: Mask, wasted: Mask) -> None:
        requests, ends = requests_in(history), history.end
        rows = history.by_end()[judged[history.by_end()]]
        self.wasted, self.groups = wasted, requests.groups(kind)
        self.of_user = Series(rows[wasted[rows]], requests.user, ends, wasted)
        self.similar = Series(rows, self.groups, ends, wasted)
        rows = rows[np.isin(self.groups[rows], self.groups[wasted])]
        before = self.similar.before(self.groups[rows], np.minimum(history.jobs.submit, ends)[rows])
        risks = rows[self.similar.marked(before.last(RISK_JOBS)) > 0]
        self.user_risks = Series(risks, requests.user, ends, wasted)
        self.site_risks = Series(risks, np.zeros_like(requests.user), ends, wasted)


@derived
def _past(history: History, kind: Kind) -> _Past | None:
    judged, wasted = kind.verdicts(history)
    return _Past(history, kind, judged, wasted) if (judged & wasted).any() else None


def _similar_jobs(
    kind: Kind, asked: Requests, moments: Floats, history: History, past: _Past
) -> tuple[Rows, Span]:
    """Each job's group and its finished jobs. With none, it is the group of a wasteful job that may be alike."""
    groups = asked.groups(kind)
    own = past.similar.before(groups, moments)
    wasteful = past.of_user.before(asked.user, moments)
    jobs = np.flatnonzero((own.size == 0) & (wasteful.size > 0))
    if not len(jobs):
        return groups, own
    rows = past.of_user.latest(Span(wasteful.first[jobs], wasteful.stop[jobs]), SEARCHED_JOBS)
    requests = requests_in(history)
    alike = may_be_alike(asked.take(jobs), requests.take(rows), kind) & (rows >= 0)
    for place in np.flatnonzero(alike.any(axis=1)):
        job, row = jobs[place], rows[place, alike[place].argmax()]
        is_stated = getattr(asked, kind.cause)[job] != UNKNOWN
        if is_stated or getattr(requests, kind.cause)[row] == UNKNOWN or took_the_default(history, row, kind):
            groups[job] = past.groups[row]
    return groups, past.similar.before(groups, moments)
