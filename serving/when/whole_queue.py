"""What `when` says of one job, for all the queued jobs of a poll at once."""

from typing import Any

import numpy as np
import pandas as pd

from jobcast.home import Home
from jobcast.job_limits import LAST_MOMENT
from jobcast.jobs import column_array, is_running
from jobcast.main_unit import UNIT_COLUMNS, MainUnit
from jobcast.reports.queue import Queue, QueuedJob, in_order
from jobcast.serving.champions import SiteState
from jobcast.serving.when.outlook import PREDICTED_A_POLL, Outlook
from jobcast.serving.when.poll import Clock, doubts, known_cluster
from jobcast.serving.when.reasons import Explainer
from jobcast.serving.when.statuses import NOT_SIMULATED, running_ends

_COLUMNS = ("job_id", "submit", "user", "name", "queue", "allocated_queue", "array_id", "raw_id")
_LONGEST_TEXT = 200
_NO_TIMES: list[Any] = [None] * 6

# A job's status, its reason, and the ranges of its start and end. They are kept by its id and submission.
_Answer = tuple[str, str | None, list[float]]
_Answers = dict[tuple[str, float], _Answer]


def whole_queue(
    home: Home, site: str, state: SiteState, now: Clock, unit: MainUnit, timezone: str | None
) -> Queue:
    table = state.history.table_of(np.flatnonzero(state.history.queued()))
    running, notes = is_running(table), []
    answers = _of_running_jobs(state, table[running], now.moment) if running.any() else {}
    if not running.all():
        cluster, known = known_cluster(home, site, state)
        outlook = Outlook(state, cluster, now.moment, home.settings.site(site).forecast)
        answers |= _of_waiting_jobs(state, outlook, Explainer(outlook, timezone, known))
        notes = doubts(state, known)
    jobs = _listed(_queued(state), unit, answers, ("blocked", NOT_SIMULATED, []))
    return Queue(jobs, unit.name, now.moment, now.is_live, notes)


def bare_queue(state: SiteState, now: Clock, unit: MainUnit) -> Queue:
    """With no times and no reasons, which is quick."""
    table = _queued(state)
    running = table[np.isfinite(table["start"])]
    answers: _Answers = {
        key: ("running", None, []) for key in zip(running["job_id"], running["submit"], strict=True)
    }
    return Queue(_listed(table, unit, answers, ("waiting", None, [])), unit.name, now.moment, now.is_live)


def _queued(state: SiteState) -> pd.DataFrame:
    rows = np.flatnonzero(state.history.queued())
    columns = {name: state.history.column(name)[rows] for name in (*_COLUMNS, *UNIT_COLUMNS)}
    return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()})


def _listed(table: pd.DataFrame, unit: MainUnit, answers: _Answers, otherwise: _Answer) -> list[QueuedJob]:
    sizes = np.nan_to_num(unit.held(table), nan=unit.name != "gpu").tolist()
    jobs = []
    for job_id, submit, user, name, asked, allocated, *ids, size in zip(
        *(table[name].tolist() for name in _COLUMNS), sizes, strict=True
    ):
        status, reason, times = answers.get((job_id, submit), otherwise)
        texts = (text[:_LONGEST_TEXT] or None for text in (user, name, allocated or asked))
        other_ids = tuple(each for each in ids if each and each != job_id)
        fields: list[Any] = [job_id, status, *texts, size, reason, *(times or _NO_TIMES), other_ids]
        jobs.append(QueuedJob(*fields))
    return in_order(jobs)


def _of_running_jobs(state: SiteState, jobs: pd.DataFrame, moment: float) -> _Answers:
    ends = np.minimum(running_ends(state, jobs, moment, PREDICTED_A_POLL), LAST_MOMENT).tolist()
    columns = (column_array(jobs, name).tolist() for name in ("job_id", "submit", "start"))
    return {
        (job_id, submit): ("running", None, [start] * 3 + end if np.isfinite(start + end[2]) else [])
        for job_id, submit, start, end in zip(*columns, ends, strict=True)
    }


def _of_waiting_jobs(state: SiteState, outlook: Outlook, explainer: Explainer) -> _Answers:
    rows = np.flatnonzero(~is_running(outlook.now.queue))
    times = np.hstack(outlook.times(state, rows))
    keys = zip(outlook.jobs.job_id[rows].tolist(), outlook.jobs.submit[rows].tolist(), strict=True)
    timed = np.isfinite(times.sum(axis=1)).tolist()
    return {
        key: (said["status"], said["reason"], own if is_timed and said["status"] == "waiting" else [])
        for key, said, own, is_timed in zip(keys, explainer.fields(rows), times.tolist(), timed, strict=True)
    }
