"""Follows a live Slurm: its history in windows, its queue, its scripts and its shape."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import pandas as pd
from filelock import FileLock

from jobcast import progress
from jobcast.errors import InputError, JobcastError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.ingest.logs.slurm.records import json_number
from jobcast.ingest.source import Source
from jobcast.jobs import is_queued
from jobcast.pipeline.ingest.files import Ingester, IngestReport
from jobcast.pipeline.ingest.sources import OVERLAP_SECONDS
from jobcast.schedulers.slurm.cluster import describe_cluster
from jobcast.schedulers.slurm.controller import Slurm
from jobcast.store.audit import DRY_RUN, Entry, load_changes
from jobcast.store.ingests import Given
from jobcast.store.jobs import load_jobs
from jobcast.store.sites import site_names

DAY = 86_400
# No job stays queued for longer, and ids take longer than this to come round again.
CHANGES_MATTER_SECONDS = 60 * DAY
SCRIPTS_A_CALL = 200


def slurm_of(home: Home, site: str) -> Slurm:
    settings = home.settings.site(site).slurm
    if settings is None:
        raise JobcastError(f"{site} does not follow a Slurm. Run: jobcast site add {site} --slurm")
    return Slurm(settings)


def slurm_lock(home: Home, site: str) -> FileLock:
    return FileLock(home.folder("locks") / f"slurm-{site}.lock")


class SlurmSource:
    def __init__(self, home: Home, site: str) -> None:
        self._slurm, self._site = slurm_of(home, site), site
        self._ingester, self._folder = Ingester(home, site, Given()), home.folder("sites", site)
        self._settings = self._ingester.settings({})
        self._lock = slurm_lock(home, site)
        self._reports: list[IngestReport] = []

    def pull(self) -> list[IngestReport]:
        """The queue goes first: a waiting job's request is then on record before anything may change it."""
        with self._lock:
            self._pull()
        return self._reports

    def _pull(self) -> None:
        config = self._slurm.config()
        with replacing(self._folder / "cluster.json") as draft:
            draft.write_text(describe_cluster(self._slurm, self._slurm.queue()).model_dump_json())
        self._pull_queue()
        since = self._pulled_until()
        keeps_scripts = "job_script" in config.get("AccountingStoreFlags", "")
        windows = list(self._windows(since)) if "slurmdbd" in config.get("AccountingStorageType", "") else []
        for number, (begin, end) in enumerate(windows):
            progress.report("Reading Slurm's history", number, len(windows))
            with self._slurm.accounting(begin, end) as output:
                # A window with no job is the header alone.
                if output.readline() and output.readline():
                    self._store("sacct", output)
                    if keeps_scripts:
                        self._pull_stored_scripts(begin)
            with replacing(self._folder / "slurm.json") as draft:
                draft.write_text(json.dumps({"pulled_until": end}))
            progress.report("Reading Slurm's history", number + 1, len(windows))
        self._pull_queued_scripts()

    def _pulled_until(self) -> float:
        try:
            return (
                float(json.loads((self._folder / "slurm.json").read_text())["pulled_until"]) - OVERLAP_SECONDS
            )
        except FileNotFoundError:
            return time.time() - DAY * self._slurm.settings.history_days

    def _windows(self, begin: float) -> Iterator[tuple[float, float]]:
        """slurmdbd holds a query's whole answer in memory, so history is asked for in pieces."""
        now, width = time.time() + 1, DAY * self._slurm.settings.window_days
        while begin < now:
            yield begin, min(begin + width, now)
            begin += width

    def _store(self, name: str, output: IO[bytes], listed_at: int | None = None) -> None:
        output.seek(0)
        source = Source(name, output, self._settings, "UTC")
        source.started_at = listed_at or int(time.time())
        with progress.silenced():
            self._reports.append(self._ingester.store_source(source))

    def _pull_queue(self) -> None:
        now = int(time.time())
        try:
            listing = json.loads(self._slurm.text("squeue", "--all", "--json").encode(errors="replace"))
        except (InputError, ValueError):
            # Built without JSON. This text has the same jobs, but cannot show that one has gone.
            with self._slurm.output("scontrol", "--all", "show", "job") as output:
                if output.read(6) == b"JobId=":
                    self._store("scontrol show job", output)
            return
        self._restore_requests(listing.get("jobs", ()))
        with tempfile.TemporaryFile() as restored:
            restored.write(json.dumps(listing).encode())
            self._store("squeue --json", restored, now)

    def _restore_requests(self, jobs: list[dict[str, object]]) -> None:
        """A limit that jobcast set is never learned as the user's, also when a requeue makes the job a new one."""
        if self._site not in site_names(self._ingester.engine):
            return
        entries = load_changes(self._ingester.engine, self._site, time.time() - CHANGES_MATTER_SECONDS)
        tightened: dict[tuple[str, str], Entry] = {
            (entry.job_id.partition("_")[0], entry.new): entry
            for entry in entries
            if entry.action == "limits" and entry.outcome != DRY_RUN
        }
        for job in jobs:
            job_id, limit = (json_number(job.get(key)) for key in ("job_id", "time_limit"))
            if entry := tightened.get((str(json_number(job.get("array_job_id")) or job_id), str(limit))):
                job["time_limit"] = int(entry.old) if entry.old.isdigit() else None

    def _without_script(self) -> pd.DataFrame:
        if not self._slurm.settings.scripts or self._site not in site_names(self._ingester.engine):
            return pd.DataFrame(columns=["start", "end", "state", "asked"])
        jobs = load_jobs(self._ingester.engine, self._site)
        jobs = jobs[jobs["script"].isna() & (jobs["interactive"] != 1)]
        return jobs.assign(asked=jobs["array_id"].fillna(jobs["raw_id"]).fillna(jobs["job_id"]))

    def _pull_stored_scripts(self, since: float) -> None:
        jobs = self._without_script()
        ids = jobs.loc[jobs["end"].isna() | (jobs["end"] >= since), "asked"].unique().tolist()
        with tempfile.TemporaryFile() as scripts:
            for first in range(0, len(ids), SCRIPTS_A_CALL):
                # A user without the right is told nothing, or no; the jobs are worth having all the same.
                with (
                    suppress(InputError),
                    self._slurm.stored_scripts(ids[first : first + SCRIPTS_A_CALL]) as some,
                ):
                    scripts.writelines([b"\n" if scripts.tell() else b"", *some])
            scripts.seek(0)
            if any(line.startswith(b"#!") for line in scripts):
                self._store("sacct --batch-script", scripts)

    def _pull_queued_scripts(self) -> None:
        """The controller has the scripts of queued jobs that accounting does not."""
        jobs = self._without_script()
        ids = jobs.loc[is_queued(jobs), "asked"].unique()[-SCRIPTS_A_CALL:]
        with tempfile.TemporaryDirectory() as folder:
            for job_id in ids:
                if job_id.isdigit() and (script := self._slurm.queued_script(job_id)):
                    Path(folder, f"{job_id}.sh").write_text(script, errors="surrogateescape")
            for item in self._ingester.expand([Path(folder)], may_be_empty=True):
                self._reports.append(self._ingester.read(item, self._settings))
