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
USER_RISKS, SITE_RISKS = 100, 2_000
# How many of a user's wasteful jobs are searched for one that may be alike, if none is exactly so.
SEARCHED_JOBS = 50

# A logistic regression on log odds, fitted to time-outs. docs/warnings.md says on which logs.
_BASE, _SIMILAR, _LATEST, _USER, _SITE = -0.43, 0.40, 0.42, 0.54, 0.29


@dataclass(frozen=True)
class Evidence:
    """An entry for each job. `chance` is 0 for one that is not at risk.

    `rows` are the jobs like it, the latest first and padded with -1. `wasted` says which of them had the waste.
    """

    chance: Floats
    rows: Rows
    wasted: Mask


def evidence(kind: Kind, queries: Queries, history: History) -> Evidence | None:
    """None if no job of the history had this waste."""
    if (past := _past(history, kind)) is None:
        return None
    asked, moments = queries.cached("waste", lambda: requests_of(queries.jobs)), queries.as_of
    similar = _similar_jobs(kind, asked, moments, history, past)
    rows = past.similar.latest(similar, SIMILAR_JOBS)
    wasted = past.wasted[rows] & (rows >= 0)
    at_risk = wasted[:, :RISK_JOBS].any(axis=1) & (queries.elapsed_seconds == 0)
    if not at_risk.any():
        return Evidence(np.zeros(len(queries)), rows, wasted)
    at_risk &= ~was_moved(kind, queries.jobs, history, rows[:, 0])
    of_user = past.user_risks.before(asked.user, moments).last(USER_RISKS)
    of_site = past.site_risks.before(np.zeros_like(asked.user), moments).last(SITE_RISKS)
    log_odds = (
        _BASE
        + _SIMILAR * _log_odds(past.similar, similar.last(SIMILAR_JOBS), prior=0.5)
        + _LATEST * wasted[:, 0]
        + _USER * _log_odds(past.user_risks, of_user, prior=2)
        + _SITE * _log_odds(past.site_risks, of_site, prior=2)
    )
    return Evidence(np.where(at_risk, 1 / (1 + np.exp(-log_odds)), 0), rows, wasted)


def _log_odds(series: Series, span: Span, prior: float) -> Floats:
    """`prior` jobs are added to both sides, so that a few jobs say little."""
    marked = series.marked(span)
    odds: Floats = np.log((marked + prior) / (span.size - marked + prior))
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


def _similar_jobs(kind: Kind, asked: Requests, moments: Floats, history: History, past: _Past) -> Span:
    """The job's own group. If that has no finished job, the group of the latest wasteful job that may be alike."""
    groups = asked.groups(kind)
    own = past.similar.before(groups, moments)
    wasteful = past.of_user.before(asked.user, moments)
    jobs = np.flatnonzero((own.size == 0) & (wasteful.size > 0))
    if not len(jobs):
        return own
    rows = past.of_user.latest(Span(wasteful.first[jobs], wasteful.stop[jobs]), SEARCHED_JOBS)
    requests = requests_in(history)
    alike = may_be_alike(asked.take(jobs), requests.take(rows), kind) & (rows >= 0)
    for place in np.flatnonzero(alike.any(axis=1)):
        job, row = jobs[place], rows[place, alike[place].argmax()]
        is_stated = getattr(asked, kind.cause)[job] != UNKNOWN
        if is_stated or getattr(requests, kind.cause)[row] == UNKNOWN or took_the_default(history, row, kind):
            groups[job] = past.groups[row]
    return past.similar.before(groups, moments)
