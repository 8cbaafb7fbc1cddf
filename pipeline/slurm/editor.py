"""Makes the changes that a site allows, and never undoes a person.

A job is left alone once its limit, licences or comment differ from what it was submitted with, from what an
earlier poll saw, or from what jobcast set. So is a job that was moved to another partition or QOS while it waited.
Just before a job is changed, it is predicted again if this poll has not done so, and is looked at once more.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from jobcast.errors import InputError
from jobcast.home import Home
from jobcast.jobs import column_array
from jobcast.pipeline.slurm.answers import QueueAnswers
from jobcast.pipeline.slurm.memory import EDITS, Watch, off_switch
from jobcast.pipeline.slurm.requests import recent_changes
from jobcast.pipeline.slurm.soft.keeper import Keeper
from jobcast.pipeline.slurm.source import SlurmSource
from jobcast.schedulers.slurm.changes import ACTIONS, SOFT_LIMITS, Change, changes_for, open_actions, value_of
from jobcast.schedulers.slurm.cluster import default_limits
from jobcast.schedulers.slurm.origin import Origin
from jobcast.schedulers.slurm.queue import QueuedJob, key_of, submission_of
from jobcast.schedulers.slurm.shortfalls import has_slurmdbd
from jobcast.store.audit import BEGUN, DONE, DRY_RUN, Entry, record_change, record_outcome
from jobcast.store.database import open_database
from jobcast.store.polls import killed_by_lowered_limits

_JOBS_A_CALL = 200
_SIGNAL = "it asks for a signal before its time limit"


class Editor:
    """`outcomes` counts the changes. `left_alone` has the reason for each job that a change was kept from."""

    def __init__(
        self, home: Home, site: str, source: SlurmSource, answers: QueueAnswers, soft: Keeper
    ) -> None:
        self.outcomes, self.left_alone = Counter[str](), dict[str, str]()
        self._site, self._source, self._answers, self._queued = site, source, answers, answers.queued
        self._engine, self._folder = open_database(home), home.folder("sites", site)
        self._slurm, self._settings = source.slurm, source.slurm.settings
        self._off_switch, self._soft = off_switch(home, site), soft

    def edit(self) -> None:
        if all(getattr(self._settings, action) == "off" for action in (*ACTIONS, SOFT_LIMITS)):
            return
        self._watch = Watch.load(self._folder)
        queue = [job for job in self._source.queue if job.key in self._places]
        if not self._must_stop():
            self._answers.review(
                row for job in queue if self._may_change(job) for row in self._places[job.key]
            )
        due = [job for job in queue if self._changes(job, self._places[job.key])]
        try:
            for first in range(0, len(due), _JOBS_A_CALL):
                some = due[first : first + _JOBS_A_CALL]
                lines = {} if self._must_stop() else self._submit_lines(some)
                for job in some:
                    if self._must_stop():
                        return
                    self._edit(job, self._places[job.key], job.submit_line or lines.get(job.submission))
        finally:
            self._watch.save(self._folder)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """The stored jobs by key. An array's record stands for its waiting tasks, and a leader for all components."""
        found: dict[str, list[int]] = {}
        for place, (job_id, state) in enumerate(
            zip(self._queued["job_id"], self._queued["state"], strict=True)
        ):
            if "+" in job_id:
                found.setdefault(f"{submission_of(job_id)}+0", []).append(place)
                continue
            found[job_id] = [place]
            if "_" in job_id and state == "pending":
                found.setdefault(f"{submission_of(job_id)}_", []).append(place)
        return found

    def _may_change(self, job: QueuedJob) -> bool:
        """Whether another answer could still lead to a change."""
        actions = open_actions(job, self._settings) + ([SOFT_LIMITS] if self._soft.is_open(job) else [])
        return not self._edited(job) and any(self._is_due(job, action) for action in actions)

    def _is_due(self, job: QueuedJob, action: str) -> bool:
        """Each is tried once for a job, so that whoever undoes it has the last word.

        A soft limit may be set again only if it was jobcast that took it back.
        """
        last = self._tried(job, action, self._is_dry(action))
        return not last or (action == SOFT_LIMITS and last.outcome == DONE and int(last.new) > int(last.old))

    def _changes(self, job: QueuedJob, places: Sequence[int]) -> list[Change]:
        if job.state not in ("PENDING", "RUNNING"):
            return []
        if (answers := self._answers.of(places)) is None:
            self.left_alone[job.id] = "it could not be predicted as it is"
            return []
        changes = list(changes_for(job, answers, self._settings, self._pool))
        if (soft := self._soft.change_for(job, answers)) and self._is_due(job, SOFT_LIMITS):
            if reason := self._soft.objection(job):
                self.left_alone[job.id] = reason
            else:
                changes.insert(0, soft)
        return [change for change in changes if self._is_due(job, change.action)]

    def _edit(self, job: QueuedJob, places: Sequence[int], submit_line: str | None) -> None:
        defaults = [self._default_limits.get(name) for name in job.partition.split(",")]
        origin = Origin(submit_line, self._scripts.get(job.submission), defaults)
        if not (self._is_untouched(job, origin) and self._allowed(job, places, origin)):
            return
        self._answers.refresh(places)
        changes = self._allowed(job, places, origin)
        if not all(self._is_dry(change.action) for change in changes):
            fresh = self._slurm.look_again(job)
            if fresh is None:
                return
            self._watch.see(job := fresh)
            changes = self._allowed(job, places, origin) if self._is_untouched(job, origin) else []
        for change in changes:
            if not self._must_stop():
                self.outcomes[self._make(job, change)] += 1

    def _is_untouched(self, job: QueuedJob, origin: Origin) -> bool:
        edited = self._edited(job)
        if not edited:
            edited = next((action for action in ACTIONS if self._differs(job, action, origin)), None)
            # Until the submit line is known, a difference from the script may be the user's own option.
            if origin.submit_line is not None:
                self._watch.jobs[job.key].edited = edited
        if edited:
            self.left_alone[job.id] = f"someone else changed its {EDITS[edited]}"
        return not edited

    def _edited(self, job: QueuedJob) -> str | None:
        """An edit to any part of a heterogeneous job counts for the whole."""
        keys = self._components.get(job.submission, [job.key])
        return next(filter(None, (self._watch.jobs[key].edited for key in keys)), None)

    def _differs(self, job: QueuedJob, action: str, origin: Origin) -> bool:
        if own := self._tried(job, action, is_dry=False):
            return own.outcome == DONE and value_of(job, action) != own.new
        return origin.agrees(job, action) is False

    def _allowed(self, job: QueuedJob, places: Sequence[int], origin: Origin) -> list[Change]:
        """A lower limit can kill a job, so it needs more than the absence of an edit."""
        changes, reason = self._changes(job, places), None
        if any(change.action == SOFT_LIMITS for change in changes) and origin.asks_for_signal():
            self.left_alone[job.id] = _SIGNAL
            changes = [change for change in changes if change.action != SOFT_LIMITS]
        if not any(change.action == "limits" for change in changes):
            return changes
        if not origin.agrees(job, "limits"):
            reason = "its time limit cannot be traced to its submission"
        elif origin.asks_for_signal():
            reason = _SIGNAL
        elif job.submission in self._like_a_killed_job:
            reason = "a job of the same user and name ran into a lowered time limit"
        if reason:
            self.left_alone[job.id] = reason
        return [change for change in changes if not (reason and change.action == "limits")]

    def _make(self, job: QueuedJob, change: Change) -> str:
        outcome = DRY_RUN if self._is_dry(change.action) else BEGUN
        number = record_change(
            self._engine, self._site, job.id, change.action, change.old, change.new, outcome
        )
        if outcome == DRY_RUN:
            return DRY_RUN
        try:
            if change.action == SOFT_LIMITS:
                self._soft.lower(job, change)
            else:
                self._slurm.update(job, change.field, change.new)
                self._watch.expect(job, change.action, change.new)
        except InputError as error:
            record_outcome(self._engine, number, error.cause)
            return "failed"
        record_outcome(self._engine, number, DONE)
        return DONE

    def _must_stop(self) -> bool:
        return self._off_switch.exists() or self.outcomes.total() >= self._settings.max_changes_per_poll

    def _is_dry(self, action: str) -> bool:
        return bool(getattr(self._settings, action) == "dry-run")

    def _tried(self, job: QueuedJob, action: str, is_dry: bool) -> Entry | None:
        return next(filter(None, (self._past.get((key, action, is_dry)) for key in job.keys)), None)

    def _submit_lines(self, jobs: Sequence[QueuedJob]) -> Mapping[str, str]:
        ids = {job.submission for job in jobs if not (job.submit_line or self._edited(job))}
        return self._slurm.submit_lines(sorted(ids)) if ids and has_slurmdbd(self._source.config) else {}

    @cached_property
    def _past(self) -> dict[tuple[str, str, bool], Entry]:
        entries = recent_changes(self._engine, self._site, (job.id for job in self._source.queue))
        return {(key_of(each.job_id), each.action, each.outcome == DRY_RUN): each for each in entries}

    @cached_property
    def _pool(self) -> int | None:
        return self._slurm.pool(self._settings.licence) if self._settings.licences != "off" else None

    @cached_property
    def _default_limits(self) -> dict[str, int | None]:
        return default_limits(self._slurm)

    @cached_property
    def _scripts(self) -> dict[str, str]:
        known = self._queued.dropna(subset="script")
        return dict(zip(map(submission_of, known["job_id"]), known["script"], strict=True))

    @cached_property
    def _components(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for job in self._source.queue:
            if "+" in job.id:
                found.setdefault(job.submission, []).append(job.key)
        return found

    @cached_property
    def _like_a_killed_job(self) -> set[str]:
        """A killed job's runtime is the lowered limit itself. Trusting it would kill the next such job too."""
        killed = killed_by_lowered_limits(self._engine, self._site)
        jobs = zip(*(column_array(self._queued, name) for name in ("job_id", "user", "name")), strict=True)
        return {submission_of(job_id) for job_id, user, name in jobs if (user, name) in killed}
