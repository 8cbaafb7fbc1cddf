"""Gives requests back. It needs Slurm alone: the audit log is written if it can be."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from jobcast.errors import InputError, JobcastError
from jobcast.home import Home
from jobcast.pipeline.slurm.memory import SoftState, off_switch
from jobcast.pipeline.slurm.requests import is_lowering, recent_changes
from jobcast.pipeline.slurm.source import slurm_of
from jobcast.schedulers.slurm.changes import SOFT_LIMITS
from jobcast.schedulers.slurm.controller import is_unreachable
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.schedulers.slurm.soft.commands import give_back, has_lost_record
from jobcast.schedulers.slurm.soft.rules import Rules
from jobcast.store.audit import BEGUN, DONE, record_change, record_outcome
from jobcast.store.database import Database, open_database

OFF = "soft limits are off"
_NO_RECORD = (
    "neither its AdminComment nor the audit log has its request. Set its TimeLimit, and empty its Extra."
)


class Returns:
    """`given` counts the jobs that got their request back, by reason. `failed` has the cause, by job id."""

    def __init__(self, home: Home, site: str) -> None:
        self.given, self.failed = Counter[str](), dict[str, str]()
        self._home, self._site, self._slurm = home, site, slurm_of(home, site)
        self._can_audit = True

    def give_back(self, job: QueuedJob, reason: str) -> None:
        """The job is looked at again first, so that an edit since the queue was read is kept."""
        fresh = self._slurm.look_again(job)
        if fresh and fresh.is_lowered and not fresh.is_running:
            self.set_limit(fresh, (fresh.limit_seconds or 0) // 60, reason)

    def rescue(self, job: QueuedJob, rules: Rules, reason: str) -> None:
        """For a job that runs under its soft limit. It may have been moved to where less time is allowed."""
        assert job.soft is not None
        minutes: float = job.soft.request_minutes
        with suppress(InputError):
            minutes = min(minutes, rules.most_minutes(job))
        if minutes > job.soft.soft_minutes:
            self.set_limit(job, int(minutes), reason)

    def recover(self, job: QueuedJob) -> None:
        """For a job whose record someone has overwritten. The audit log still has its request."""
        entries = []
        with self._auditing():
            entries = recent_changes(self._engine, self._site, [job.id])
        requests = {int(each.new): int(each.old) for each in filter(is_lowering, entries)}
        if not requests:
            self.failed[job.id] = _NO_RECORD
        elif (fresh := self._slurm.look_again(job)) and not fresh.soft and fresh.limit_seconds:
            minutes = fresh.limit_seconds // 60
            self.set_limit(fresh, requests.get(minutes, minutes), "its AdminComment was overwritten")

    def set_limit(self, job: QueuedJob, minutes: int, reason: str) -> None:
        in_force = job.soft.soft_minutes if job.soft else (job.limit_seconds or 0) // 60
        number, outcome, old = None, DONE, str(in_force)
        with self._auditing():
            if self._can_audit:
                number = record_change(
                    self._engine, self._site, job.id, SOFT_LIMITS, old, str(minutes), BEGUN
                )
        try:
            give_back(self._slurm, job, minutes)
            self.given[reason] += job.tasks
        except InputError as error:
            outcome = self.failed[job.id] = error.cause
            if is_unreachable(error):
                raise
        finally:
            with self._auditing():
                if number is not None:
                    record_outcome(self._engine, number, outcome)

    @cached_property
    def _engine(self) -> Database:
        return open_database(self._home)

    @contextmanager
    def _auditing(self) -> Iterator[None]:
        try:
            yield
        except Exception:  # However the database is broken, the job must get its time.
            self._can_audit = False


def switch_off(home: Home, site: str) -> Returns:
    """Stops all changes, and gives every job with a soft limit its request back. It does not wait for a poll."""
    slurm, returns = slurm_of(home, site), Returns(home, site)
    off_switch(home, site).touch()
    try:
        # The second pass finds the tasks that left their array, and the jobs that started, during the first.
        for _ in range(2):
            queue = slurm.dump_queue().jobs
            lowered = [job for job in queue if job.is_lowered and (job.is_waiting or job.is_running)]
            lost = list(filter(has_lost_record, queue))
            if not (lowered or lost):
                break
            returns.failed.clear()
            rules = Rules(slurm, slurm.config(), queue, time.time(), 0)
            for job in lowered:
                if job.is_waiting:
                    returns.give_back(job, OFF)
                else:
                    returns.rescue(job, rules, OFF)
            for job in lost:
                returns.recover(job)
    except InputError as error:
        if slurm.settings.soft_limits == "on" or (home.folder("sites", site) / SoftState.FILE).exists():
            raise JobcastError(
                f"No more jobs will be changed, but some may still have soft limits. Try again. {error}"
            ) from None
    return returns
