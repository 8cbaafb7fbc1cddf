"""Follows a live Slurm: its queue, its shape, its history in windows, and its scripts."""

import hashlib
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import IO

import numpy as np
import pandas as pd
from filelock import FileLock

from jobcast import progress
from jobcast.errors import InputError, JobcastError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.ingest.batches import Batch, read_ahead
from jobcast.ingest.formats import format_of
from jobcast.ingest.source import Source
from jobcast.jobs import USAGE_COLUMNS
from jobcast.pipeline.ingest.files import Ingester, IngestReport
from jobcast.pipeline.ingest.sources import OVERLAP_SECONDS
from jobcast.pipeline.slurm.memory import Progress, Watch
from jobcast.pipeline.slurm.requests import Requests, recent_changes, soft_requests
from jobcast.pipeline.slurm.scripts import ScriptFetcher
from jobcast.schedulers.slurm.cluster import describe_cluster
from jobcast.schedulers.slurm.controller import Slurm
from jobcast.schedulers.slurm.priority import fair_shares, priority_of
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.schedulers.slurm.shortfalls import has_slurmdbd, keeps_scripts
from jobcast.settings.forecast import FairShare
from jobcast.store.ingests import Given

DAY = 86_400
# How late an accounting record may arrive and still be read.
LATEST_RECORD_SECONDS = 7 * DAY
# Slurm itself works out fair shares only this often, by default.
SHARES_SECONDS = 300
_NARROWEST_WINDOW_SECONDS = 60
_JOBS_A_CALL = 500

OnQueue = Callable[[Sequence[QueuedJob], Mapping[str, str]], None]


def slurm_of(home: Home, site: str) -> Slurm:
    settings = home.settings.site(site).slurm
    if settings is None:
        raise JobcastError(f"{site} does not follow a Slurm. Run: jobcast site add {site} --slurm")
    return Slurm(settings)


def slurm_lock(home: Home, site: str) -> FileLock:
    return FileLock(home.folder("locks") / f"slurm-{site}.lock")


@dataclass
class _Stored:
    """The jobs of one ingest, the latest end among them, and those that ended in a window but began before it."""

    job_ids: set[str] = field(default_factory=set)
    last_end: float = 0
    begun_earlier: set[str] = field(default_factory=set)

    def note(self, rows: pd.DataFrame) -> None:
        self.job_ids.update(rows["job_id"].dropna())
        self.last_end = max(self.last_end, rows["end"].fillna(0).to_numpy().max(initial=0))


def _digest(output: IO[bytes]) -> str:
    digest = hashlib.sha256()
    for line in output:
        digest.update(line)
    return digest.hexdigest()


def _drop_partial_usage(rows: pd.DataFrame, begin: float, end: float) -> "pd.Series[bool]":
    """A job that reaches outside the window may lack steps, and its memory would then be learned too low.

    Returns which of them ended in the window.
    """
    begun_earlier = rows["start"] <= begin
    rows.loc[begun_earlier | (rows["end"] > end), list(USAGE_COLUMNS)] = np.nan
    return begun_earlier & (rows["end"] <= end) & rows["fault"].isna()


def _without(batch: Batch, unwanted: "pd.Series[bool]") -> Batch:
    rows, steps = batch.rows[~unwanted], batch.folded
    return replace(batch, rows=rows, folded=None if steps is None else steps[steps["row"].isin(rows.index)])


class SlurmSource:
    """After `pull`, `queue` and `config` are what it saw."""

    def __init__(self, home: Home, site: str) -> None:
        self.slurm, self.lock = slurm_of(home, site), slurm_lock(home, site)
        self.queue: list[QueuedJob] = []
        self.config: dict[str, str] = {}
        self._soft_requests: dict[tuple[str, float], float] = {}
        self._home, self._site, self._folder = home, site, home.folder("sites", site)
        self._ingester = Ingester(home, site, Given())
        self._reports: list[IngestReport] = []

    def pull(self, on_queue: OnQueue | None = None) -> list[IngestReport]:
        """The queue goes first: a waiting job's request is then on record before anything may change it.

        `on_queue` gets the queue and the configuration at once, before anything slow is done or can fail.
        """
        with self.lock:
            self._progress = Progress.load(self._folder)
            self._scripts = ScriptFetcher(self.slurm, self._ingester, self._progress)
            self.config = self.slurm.config()
            try:
                listed = self._pull_queue(on_queue)
                if has_slurmdbd(self.config):
                    self._pull_history()
                self._reports += self._scripts.from_controller(listed.job_ids)
            finally:
                self._progress.save(self._folder)
        return self._reports

    def _pull_queue(self, on_queue: OnQueue | None) -> _Stored:
        version = self.config.get("SLURM_VERSION", "")
        dump = self.slurm.dump_queue(try_json=self._progress.version_without_json != version)
        self._progress.version_without_json = None if dump.from_json else version
        self.queue, self._soft_requests = dump.jobs, soft_requests(dump.jobs)
        if on_queue:
            on_queue(self.queue, self.config)
        watch = Watch.load(self._folder)
        watch.see_queue(self.queue)
        watch.save(self._folder)
        cluster = describe_cluster(self.slurm, self.queue, self.config, self._fair_shares())
        with replacing(self._folder / "cluster.json") as draft:
            draft.write_text(cluster.model_dump_json())
        with tempfile.TemporaryFile() as document:
            document.write(dump.document)
            return self._store("squeue --json" if dump.from_json else "squeue", document, dump.taken_at)

    def _fair_shares(self) -> list[FairShare]:
        """Only of those who have a job in the queue, so that the description is small and names nobody else."""
        owners = {(job.account, job.user) for job in self.queue if job.state in ("PENDING", "RUNNING")}
        if not owners or not priority_of(self.config).fair_share_weight:
            self._progress.shares_asked_at = None
            return []
        if not 0 <= time.time() - (self._progress.shares_asked_at or 0) < SHARES_SECONDS:
            self._progress.shares_asked_at = time.time()
            return fair_shares(self.slurm, self.config, owners)
        with suppress(InputError):  # A damaged description is about to be replaced.
            if last := self._home.scheduler_cluster(self._site):
                return [each for each in last.priority.fair_shares if (each.account, each.user) in owners]
        return []

    def _pull_history(self) -> None:
        """slurmdbd holds a query's whole answer in memory, so history is asked for in windows."""
        kept, now = self._progress, time.time() + 1
        begin = first = self._unread_from(now)
        while begin < now:
            width = min(DAY * self.slurm.settings.window_days, kept.widest_window_seconds or now)
            end = min(begin + width, now)
            progress.report("Reading Slurm's history", int(begin - first), int(now - first))
            try:
                stored = self._pull_window(begin, end)
            except InputError as error:
                if not re.search("(?i)too wide", error.cause) or end - begin <= _NARROWEST_WINDOW_SECONDS:
                    raise
                # slurmdbd's MaxQueryTimeRange, which only an operator can look up.
                kept.widest_window_seconds = (end - begin) // 2
                continue
            # A job that was still running in this window may have ended after it.
            kept.last_end = max(kept.last_end or first, min(stored.last_end, end))
            kept.pulled_until = begin = end
            kept.save(self._folder)
        progress.report("Reading Slurm's history", int(now - first), int(now - first))

    def _unread_from(self, now: float) -> float:
        """After an outage, slurmctld sends the records that it held back, in order.

        So accounting is known to be whole only up to the last end that it has shown, whatever the time is.
        """
        kept = self._progress
        if kept.pulled_until is None:
            return now - DAY * self.slurm.settings.history_days
        whole_until = max(kept.last_end or kept.pulled_until, kept.pulled_until - LATEST_RECORD_SECONDS)
        return whole_until - OVERLAP_SECONDS

    def _pull_window(self, begin: float, end: float) -> _Stored:
        with self.slurm.accounting(begin, end) as output:
            digest = f"{begin} {_digest(output)}"
            output.seek(0)
            # A window with no job is the header alone, and a quiet cluster gives the same answer again and again.
            if not (output.readline() and output.readline()) or digest == self._progress.window_digest:
                return _Stored()
            # Stored without their usage, the jobs that began earlier would look like a monitor that has stopped.
            stored = self._store("sacct", output, int(time.time()), (begin, end), leave_begun=True)
            if stored.begun_earlier and stored.begun_earlier - self._pull_whole_jobs(stored.begun_earlier):
                self._store("sacct", output, int(time.time()), (begin, end))
        if keeps_scripts(self.config):
            self._reports += self._scripts.from_accounting(stored.job_ids)
        self._progress.window_digest = digest
        return stored

    def _pull_whole_jobs(self, wanted: set[str]) -> set[str]:
        """Returns the ids of those that accounting gave."""
        job_ids = sorted(wanted)
        with tempfile.TemporaryFile() as joined:
            for first in range(0, len(job_ids), _JOBS_A_CALL):
                with self.slurm.whole_jobs(job_ids[first : first + _JOBS_A_CALL]) as output:
                    if first:
                        output.readline()  # The header.
                    shutil.copyfileobj(output, joined)
            return self._store("sacct --jobs", joined, int(time.time())).job_ids

    def _store(
        self,
        name: str,
        output: IO[bytes],
        taken_at: int,
        window: tuple[float, float] | None = None,
        leave_begun: bool = False,
    ) -> _Stored:
        output.seek(0)
        source, stored = Source(name, output, self._ingester.settings({}), "UTC"), _Stored()
        source.started_at = taken_at
        format = format_of(source)

        def batches() -> Iterator[Batch]:
            for batch in ahead:
                changes = recent_changes(
                    self._ingester.engine, self._site, batch.rows["job_id"].dropna().tolist()
                )
                Requests(changes, self._soft_requests).restore(batch.rows)
                stored.note(batch.rows)
                if window is None:
                    yield batch
                    continue
                begun = _drop_partial_usage(batch.rows, *window)
                stored.begun_earlier.update(batch.rows["job_id"][begun])
                yield _without(batch, begun) if leave_begun else batch

        with progress.silenced(), closing(read_ahead(format.read(source))) as ahead:
            self._reports.append(
                self._ingester.store(name, format.name, batches(), source.findings, partial=True)
            )
        return stored
