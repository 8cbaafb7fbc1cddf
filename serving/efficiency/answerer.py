"""Reads the jobs that a question is about, and the similar jobs of their user, and answers it."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.efficiency import Efficiency, Sweep, Totals
from jobcast.errors import InputError
from jobcast.features.history import History
from jobcast.features.sweeps import GAP_SECONDS
from jobcast.fitting import Size
from jobcast.home import Home
from jobcast.ingest.scripts.directives import ScriptRequest, script_request
from jobcast.jobs import COLUMNS, Rows, is_queued
from jobcast.serving.access import Viewer
from jobcast.serving.champions import NotFoundError
from jobcast.serving.directives import MARKERS, SLURM
from jobcast.serving.efficiency import words
from jobcast.serving.efficiency.grouping import UserJobs
from jobcast.serving.efficiency.next_time import Case, NextTime, next_time, shows_whole_runs
from jobcast.serving.efficiency.use import Finished, highest
from jobcast.serving.partitions import Partitions, queue_names, site_partitions
from jobcast.serving.when import finding
from jobcast.store.database import open_database
from jobcast.store.jobs import jobs_by_id
from jobcast.store.named import jobs_named
from jobcast.store.of_user import ended_around, latest_format, unfinished_kinds
from jobcast.store.sites import find_site

SWEEPS, MOST_SWEEPS = 10, 100
# So many of a user's jobs are read, and the second number if a sweep reaches further back.
RECENT_JOBS, MOST_JOBS = 2_000, 20_000

# Scripts can be large, and only one of each sweep is needed.
_COLUMNS = tuple(name for name in COLUMNS if name != "script")
_UNFINISHED = "Nothing is lowered until its other jobs have ended, since they may need more."
_UNREAD = "Nothing is lowered, since earlier jobs of this sweep may be missing here. Ask about it by its id."


@dataclass(frozen=True)
class Bounds:
    """How many jobs are read at most, and how many of each sweep are listed one by one."""

    read: int = MOST_JOBS
    listed: int | None = None


class EfficiencyAnswerer:
    """For one site and one viewer. It reads only the store, so it needs no model."""

    def __init__(self, home: Home, site: str, viewer: Viewer, bounds: Bounds | None = None) -> None:
        self._home, self._site, self._viewer, self._bounds = home, site, viewer, bounds or Bounds()
        self._engine, self._settings = open_database(home), home.settings.site(site)
        with self._engine.connect() as connection:
            info = find_site(connection, site)
        if info is None:
            raise NotFoundError(f"There is no site {site!r}.")
        self._info = info

    def of_job(self, job_id: str, user: str | None = None) -> Efficiency:
        """Of a job, or of an array's tasks. Ids recur: with `user`, only that user's jobs count."""
        job_id = finding.plain_id(job_id)
        attempts = jobs_named(self._engine, self._site, job_id, _COLUMNS)
        for only in filter(None, (user, self._viewer.user)):
            attempts = attempts[attempts["user"] == only]
        named = finding.named(attempts, job_id) if len(attempts) else attempts
        if named.empty:
            whose = f" of {user}" if user else ""
            raise NotFoundError(f"The log of {self._site} has no job {job_id}{whose}.")
        ended = named[named["end"].notna()]
        if ended.empty:
            why = "has not ended yet" if is_queued(named).any() else "has no end in the log"
            return self._nothing(f"Job {job_id} {why}, so its use is not known.")
        last = ended.iloc[-1]
        owner = last["user"] if pd.notna(last["user"]) else None
        tables = [
            named.assign(is_asked=1.0),
            ended_around(self._engine, self._site, owner, RECENT_JOBS // 2, _COLUMNS, last["end"]),
        ]
        if pd.notna(last["array_id"]) and last["array_id"] != job_id:
            array = jobs_named(self._engine, self._site, last["array_id"], _COLUMNS)
            tables.append(array[array["user"].fillna("") == (owner or "")])
        jobs = UserJobs(*tables, self._unfinished(owner, last["submit"]))
        notes = []
        if unfinished := len(named) - len(ended):
            notes.append(f"{unfinished:,} of its {len(named):,} tasks have not ended, and are left out.")
        subject = f"Job {job_id}" if len(ended) == 1 else f"The {len(ended):,} tasks of job {job_id}"
        rows = np.flatnonzero((jobs.history.column("is_asked") == 1) & jobs.ended)
        return self._answer(jobs, jobs.latest_sweeps(rows, MOST_SWEEPS), subject, notes)

    def of_user(self, user: str, count: int = SWEEPS) -> Efficiency:
        """Of the user's `count` latest sweeps."""
        for most in sorted({min(RECENT_JOBS, self._bounds.read), self._bounds.read}):
            ended = ended_around(self._engine, self._site, user, most, _COLUMNS)
            if ended.empty:
                return self._nothing(f"The log of {self._site} has no finished job of {user}.")
            jobs = UserJobs(ended, self._unfinished(user, ended["submit"].max()))
            sweeps = jobs.latest_sweeps(np.flatnonzero(jobs.ended), count)
            # A job that was not read ended by then, so it was submitted by then.
            unread_until = ended["end"].min() if len(ended) == most else -math.inf
            if all(jobs.history.jobs.submit[rows[0]] > unread_until + GAP_SECONDS for rows in sweeps):
                break
        shown = sum(map(len, sweeps))
        last = "last job" if shown == 1 else f"last {shown:,} jobs"
        subject = f"Your {last}" if user == self._viewer.user else f"The {last} of {user}"
        return self._answer(jobs, sweeps, subject, [], unread_until)

    def _unfinished(self, user: str | None, submit: float) -> pd.DataFrame:
        until = submit + GAP_SECONDS
        found = unfinished_kinds(self._engine, self._site, user, until, RECENT_JOBS // 4, _COLUMNS)
        return found[is_queued(found)]

    def _nothing(self, why: str) -> Efficiency:
        return Efficiency(summary=why, timezone=self._timezone, totals=Totals(jobs=0), sweeps=[], notes=[])

    @property
    def _timezone(self) -> str | None:
        return self._settings.timezone or self._info.timezone

    def _answer(
        self,
        jobs: UserJobs,
        groups: list[Rows],
        subject: str,
        notes: list[str],
        unread_until: float = -math.inf,
    ) -> Efficiency:
        history, sweeps = jobs.history, []
        scripts = self._scripts(history, [rows[-1] for rows in groups])
        logged = MARKERS.get(latest_format(self._engine, self._site, list(MARKERS)) or "")
        partitions = site_partitions(self._home, self._site, history, self._info)
        for rows, text in zip(groups, scripts, strict=True):
            job, script = jobs.submission(rows[-1]) | {"script": text}, self._request(text)
            unseen = _UNREAD if history.jobs.submit[rows[0]] <= unread_until + GAP_SECONDS else None
            if ((related := jobs.related(rows)) & history.queued()).any():
                unseen = _UNFINISHED
            marker = script.marker if script else logged
            room = _room(partitions, history.column("allocated_queue")[rows[-1]] or job["queue"], job["qos"])
            own, similar = jobs.all.take(rows), jobs.all.take(jobs.similar(rows))
            # One task's script is that of its whole array.
            whole = jobs.all.take(related & jobs.ended) if shows_whole_runs(own) else own
            latest = jobs.all.take(jobs.latest(rows))
            case = Case(whole, similar, latest, job, script, marker or SLURM, room, unseen)
            advice = next_time(case)
            sweeps.append(self._sweep(own, case, advice))
            notes += advice.notes
            if any(each.change == "lower" for each in sweeps[-1].next_time):
                notes.append("Lower requests fit the same work again. Keep yours if the next jobs do more.")
            if marker is None and any(each.directive for each in sweeps[-1].next_time):
                notes.append(
                    "The log does not say which scheduler the site has. The lines are written for Slurm."
                )
        totals = jobs.all.take(np.concatenate(groups)).totals()
        return Efficiency(
            summary=words.summary(totals, sweeps, subject),
            timezone=self._timezone,
            totals=totals,
            sweeps=sweeps,
            notes=list(dict.fromkeys(notes)),
        )

    def _sweep(self, own: Finished, case: Case, advice: NextTime) -> Sweep:
        totals, (job_id, title), is_named = (
            own.totals(),
            words.title(own),
            self._viewer.may_see(case.job["user"]),
        )
        return Sweep(
            job_id=job_id,
            user=case.job["user"] if is_named else None,
            name=case.job["name"] if is_named else None,
            title=title,
            end=highest(own.end),
            states={state or "unknown": count for state, count in Counter(own.state).items()},
            totals=totals,
            lines=list(words.lines(own, totals)),
            findings=[*words.findings(own), *advice.remarks],
            next_time=advice.suggestions,
            jobs=own.take(slice(self._bounds.listed)).uses(),
        )

    def _scripts(self, history: History, rows: list[int]) -> list[str | None]:
        keys = list(zip(history.jobs.job_id[rows], history.jobs.submit[rows], strict=True))
        found = jobs_by_id(
            self._engine, self._site, history.jobs.job_id[rows], ["job_id", "submit", "script"]
        )
        texts = {(job_id, submit): text for job_id, submit, text in found.dropna().to_numpy()}
        return [texts.get(key) for key in keys]

    def _request(self, text: str | None) -> ScriptRequest | None:
        """None for a script that has no directives, or too many to read."""
        try:
            request = script_request(text or "", "script", self._settings.ingest.lsf_memory_unit)
        except InputError:
            return None
        return request if request.marker else None


def _room(partitions: Partitions, queues: str | None, qos: str | None) -> Size:
    names = queue_names(queues)
    size = dict(partitions.described.get(names[0], {})) if len(names) == 1 else {}
    if qos in partitions.cluster.qos_over_max_seconds:
        size.pop("max_seconds", None)
    return size
