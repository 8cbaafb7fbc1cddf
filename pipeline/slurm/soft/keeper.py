"""Looks after a site's soft limits at each poll, as soon as the queue is read. It needs no prediction.

It rescues the jobs that the prolog missed, and gives its request back to each waiting job that may no longer be
lowered. Then it tells the editor which jobs may be.
"""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from jobcast.errors import InputError
from jobcast.home import Home
from jobcast.pipeline.slurm.memory import SoftState, off_switch
from jobcast.pipeline.slurm.soft.proof import PROLOG_SECONDS, follow_trial, obstacle, setup_digest
from jobcast.pipeline.slurm.soft.returns import OFF, Returns
from jobcast.pipeline.slurm.source import slurm_of
from jobcast.schedulers.slurm.changes import SOFT_LIMITS, Change
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.schedulers.slurm.soft import choice, commands
from jobcast.schedulers.slurm.soft.line import first_in_line
from jobcast.schedulers.slurm.soft.rules import Rules
from jobcast.soft_limits import MAX_DELAY_SECONDS, is_overdue, least_soft_seconds

_MISSED = "the prolog did not put its limit back"


class Keeper:
    """`notes` say what needs a person. Nothing may be lowered until `keep` has run to its end."""

    def __init__(self, home: Home, site: str) -> None:
        self.returns, self.notes = Returns(home, site), list[str]()
        self._home, self._site, self._folder = home, site, home.folder("sites", site)
        self._slurm, self._off_switch = slurm_of(home, site), off_switch(home, site)
        self._settings, self._poll_seconds = (
            self._slurm.settings,
            home.settings.site(site).schedule.ingest_seconds,
        )
        self._halt: str | None = OFF

    def keep(self, queue: Sequence[QueuedJob], config: Mapping[str, str]) -> None:
        """A site that never had a proof has lowered nothing, and leaves another jobcast's soft limits alone."""
        self._state = state = SoftState.load(self._folder)
        if self._settings.soft_limits == "off" and not state.proved_at:
            return
        now = time.time()
        self._rules = Rules(self._slurm, config, queue, now, 2 * self._poll_seconds)
        is_ours = state.proved_at or self._settings.soft_limits == "on"
        recorded = [job for job in queue if is_ours and job.soft and job.raw_id != state.trial]
        try:
            for job in recorded:
                self._rescue(job)
            for job in queue:
                if is_ours and commands.has_lost_record(job):
                    self.returns.recover(job)
            follow_trial(self._slurm, state, config)
            halt = self._why_halted(config)
            firsts, state.first = first_in_line(queue, state.first, now)
            most = self._settings.soft_limit_max_delay_seconds or MAX_DELAY_SECONDS
            self._overdue = [name for name, since in firsts.items() if is_overdue(since, now, most)]
            is_on = self._settings.soft_limits == "on"
            for job in recorded:
                if (
                    job.is_waiting
                    and job.is_lowered
                    and (reason := halt or self._objection(job) if is_on else OFF)
                ):
                    self.returns.give_back(job, reason)
            self._halt = halt
        except InputError as error:
            state.stopped = f"Soft limits could not be checked, so none is set. {error}"
        finally:
            state.save(self._folder)
        self.notes += [state.stopped] if state.stopped else []
        self.notes += [
            f"Job {job} did not get its request back: {why}" for job, why in self.returns.failed.items()
        ]

    def is_open(self, job: QueuedJob) -> bool:
        """Whether some prediction could give this job a soft limit."""
        is_new = job.is_waiting and not job.is_lowered and job.raw_id != self._state.trial
        return not self._halt and is_new and choice.is_named(job, self._settings)

    def change_for(self, job: QueuedJob, answers: Sequence[Mapping[str, Any]]) -> Change | None:
        """`answers` are for the job, or for each of its tasks. The limit lasts until a poll could rescue the job."""
        served = max(each["runtime"].get("soft_limit_seconds") or math.inf for each in answers)
        seconds, request = max(served, least_soft_seconds(self._poll_seconds)), job.limit_seconds or 0
        if not (self.is_open(job) and seconds < request):
            return None
        return Change(SOFT_LIMITS, "TimeLimit", str(request // 60), str(int(seconds // 60)))

    def objection(self, job: QueuedJob) -> str | None:
        """Why this waiting job must keep its request for now."""
        try:
            return self._halt or self._objection(job)
        except InputError as error:
            self._halt = "Slurm's rules could not be read"
            self.notes.append(f"{self._halt}, so no more soft limits were set. {error}")
            return self._halt

    def lower(self, job: QueuedJob, change: Change) -> None:
        commands.lower(self._slurm, job, int(change.new))
        if self._off_switch.exists():  # `slurm off` may have read the queue just before.
            self.returns.give_back(job, OFF)

    def _objection(self, job: QueuedJob) -> str | None:
        if not choice.is_named(job, self._settings):
            return "the settings do not name it"
        if any(self._rules.shares_nodes(job, partition) for partition in self._overdue):
            return "the first job in line must not be delayed further"
        return choice.objection(job) or self._rules.objection(job)

    def _why_halted(self, config: Mapping[str, str]) -> str | None:
        state = self._state
        state.stopped = None
        if self._settings.soft_limits == "off" or self._off_switch.exists():
            return OFF
        if self._settings.soft_limits == "dry-run" or state.proved == setup_digest(config):
            return None
        lapsed = (
            "Slurm's setup has changed since the trial job."
            if state.proved
            else "No trial job has passed yet."
        )
        state.stopped = (
            f"No soft limit is set. {obstacle(config) or state.fault or lapsed} Run: jobcast doctor"
        )
        return "the prolog is not proved to work"

    def _rescue(self, job: QueuedJob) -> None:
        """The prolog marks each record that it has seen. So a job that started with an unmarked one was missed."""
        if not _was_missed(job):
            return
        if job.is_waiting or job.is_running:
            fresh = self._slurm.look_again(job)
            if not (fresh and _was_missed(fresh)):
                return
            job = fresh
        if job.state == "CONFIGURING" and time.time() - (job.expected_start or 0) < PROLOG_SECONDS:
            return
        state, what = self._state, "was requeued" if job.is_waiting else "started"
        if job.is_waiting or (job.expected_start or 0) >= state.proved_at:
            state.proved = state.trial = None
            state.fault = f"Job {job.id} {what} before PrologSlurmctld had put its time limit back."
        if not (job.is_waiting or job.is_running):
            return
        if job.is_lowered and job.is_running:
            self.returns.rescue(job, self._rules, _MISSED)
        elif job.is_lowered:
            self.returns.set_limit(job, (job.limit_seconds or 0) // 60, _MISSED)
        if job.id not in self.returns.failed:
            commands.close(self._slurm, job)


def _was_missed(job: QueuedJob) -> bool:
    if not (job.soft and job.soft.soft_minutes):
        return False
    if job.is_waiting:
        return job.restarts > job.soft.restarts
    return job.is_running or job.state in ("COMPLETED", "TIMEOUT")
