"""Ingest: reads files, validates their rows, and stores them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from jobcast import progress
from jobcast.errors import InputError, JobcastError
from jobcast.home import Home, checked_site_name
from jobcast.ingest.batches import Batch, read_ahead
from jobcast.ingest.formats import NotJobData, format_named, format_of
from jobcast.ingest.monitors.lustre import NO_JOB
from jobcast.ingest.paths import files_under, matching, opened, shown
from jobcast.ingest.scripts.files import is_script_file, read_script_files
from jobcast.ingest.scripts.secrets import redact_all
from jobcast.ingest.source import Findings, Source
from jobcast.settings import is_timezone
from jobcast.settings.ingest import ReadSettings
from jobcast.store.database import open_database
from jobcast.store.earlier import earlier_jobs
from jobcast.store.ingests import Given, Ingest, changing
from jobcast.store.records import SiteRecords
from jobcast.store.sites import find_site
from jobcast.validation import past
from jobcast.validation.report import IngestReport
from jobcast.validation.suites import Validator

__all__ = ["IngestReport", "Ingester", "Refused", "ingest_files"]

_QUARANTINED_CHARACTERS = 2**16

# With this many rows read and nine in ten of them bad, the file is refused without reading the rest.
EARLY_ABORT_ROWS = 50_000


class Refused(JobcastError):
    """Some files were refused. `reports` covers them and the others, which are stored."""

    def __init__(self, reports: list[IngestReport], causes: list[str]) -> None:
        super().__init__(reports, causes)
        self.reports, self.causes = reports, causes

    def __str__(self) -> str:
        stored = sum(report.ingest is not None for report in self.reports)
        lines = self.causes[:10]
        if len(self.causes) > 10:
            lines.append(f"... and {len(self.causes) - 10:,} more.")
        if stored:
            lines.append(f"The other files were stored ({stored}).")
        return "\n".join(lines)


def ingest_files(
    home: Home,
    site: str,
    paths: Iterable[str | Path],
    *,
    timezone: str | None = None,
    capacity: int | None = None,
    generated: bool = False,
    **settings: Any,
) -> list[IngestReport]:
    """Each of `paths` is a file, a folder, a glob or `-`. `settings` are those of `ReadSettings`.

    Each file is stored whole or not at all. If any is refused, `Refused` is raised once the rest are stored.
    """
    ingester = Ingester(home, site, Given(capacity, timezone, generated))
    return ingester.read_all(paths, ingester.settings(settings))


@dataclass(frozen=True)
class Item:
    """One ingest's input: a file, or the job `scripts` in a folder. `named` is false of what a folder held."""

    path: Path
    named: bool
    scripts: Sequence[Path] = ()


class Ingester:
    """Ingests one site's inputs in turn, and gathers their reports."""

    def __init__(self, home: Home, site: str, given: Given) -> None:
        self._home, self.site = home, checked_site_name(site)
        self._settings = home.settings.site(site)
        if given.timezone and not is_timezone(given.timezone):
            raise JobcastError(f"{given.timezone!r} is not a time zone. Write it like Europe/Paris.")
        self._given = Given(
            given.capacity_cpus or self._settings.capacity_cpus,
            given.timezone or self._settings.timezone,
            given.generated,
        )
        self.engine = open_database(home)
        with self.engine.connect() as connection:
            known = find_site(connection, site)
        self.timezone = self._given.timezone or (known.timezone if known else None)
        self._reports: list[IngestReport] = []
        self._causes: list[str] = []

    def settings(self, own: dict[str, Any]) -> ReadSettings:
        """The site's settings, under those of `own` that are given."""
        values = self._settings.ingest.model_dump(include=set(ReadSettings.model_fields))
        values["node_cpus"] = self._described_node_cpus() | values["node_cpus"]
        for name, value in own.items():
            if value is not None:
                values[name] = values[name] | value if isinstance(value, dict) else value
        try:
            settings = ReadSettings(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise JobcastError(f"{fault['loc'][0]}: {fault['msg']}") from None
        if settings.format:
            format_named(settings.format)
        return settings

    def _described_node_cpus(self) -> dict[str, int]:
        with suppress(InputError):  # The next poll replaces a damaged description.
            cluster = self._settings.forecast.cluster or self._home.scheduler_cluster(self.site)
            return cluster.node_cpus() if cluster else {}
        return {}

    def read_all(self, paths: Iterable[str | Path], settings: ReadSettings) -> list[IngestReport]:
        """The files of a folder or a glob are one stage of the progress."""
        found = [(shown(Path(pattern)), matching(pattern)) for pattern in paths]
        for name, matches in found:
            if not matches:
                raise InputError(name, "no such file or folder")
        for name, matches in found:
            items = list(self.expand(matches, format=settings.format))
            stage, are_many = f"Reading {len(items):,} files of {name}", len(items) > 1
            for done, item in enumerate(items):
                if are_many:
                    progress.report(stage, done, len(items))
                with progress.silenced() if are_many else nullcontext():
                    self.attempt(item, lambda item: self.read(item, settings))
            if are_many:
                progress.report(stage, len(items), len(items))
        return self.outcome()

    def expand(
        self, paths: Sequence[Path], may_be_empty: bool = False, format: str | None = None
    ) -> Iterator[Item]:
        """Scripts that lie together are one ingest, since there may be a million."""
        scripts: dict[Path, list[Path]] = {}
        for path in paths:
            files = files_under(path) if path.is_dir() else [path]
            if not files and not may_be_empty:
                self.refuse(InputError(shown(path), "the folder is empty"))
            for file in files:
                if is_script_file(file, told=format == "scripts"):
                    scripts.setdefault(path if path.is_dir() else path.parent, []).append(file)
                else:
                    yield Item(file, named=file == path)
        for folder, files in scripts.items():
            yield Item(files[0] if len(files) == 1 else folder, True, files)

    def attempt(self, item: Item, ingest: Callable[[Item], IngestReport | None]) -> None:
        try:
            if report := ingest(item):
                self._reports.append(report)
        except InputError as error:
            self.refuse(error, passable=not item.named and isinstance(error, NotJobData))

    def refuse(self, error: InputError, passable: bool = False) -> None:
        self._reports.append(IngestReport(error.file, refused=str(error)))
        if not passable:
            self._causes.append(str(error))

    def outcome(self, may_be_idle: bool = False) -> list[IngestReport]:
        refusals = [report.refused for report in self._reports if report.refused]
        if self._causes or (len(refusals) == len(self._reports) and not may_be_idle):
            raise Refused(self._reports, self._causes or refusals)
        return self._reports

    def read(self, item: Item, settings: ReadSettings) -> IngestReport:
        if item.scripts:
            return self.store(shown(item.path), "scripts", read_script_files(item.scripts), Findings())
        with opened(item.path, settings, self.timezone) as source:
            return self.store_source(source)

    def store_source(
        self, source: Source, before_commit: Callable[[SiteRecords], None] | None = None
    ) -> IngestReport:
        format, stage = format_of(source), f"Reading {Path(source.name).name}"

        def batches() -> Iterator[Batch]:
            progress.report(stage, 0, source.size)
            for batch in ahead:
                yield batch
                progress.report(stage, min(source.bytes_read, source.size - 1), source.size)
            progress.report(stage, source.size, source.size)

        partial = source.resumed or source.growing or source.started_at is not None
        with closing(read_ahead(format.read(source))) as ahead:
            return self.store(source.name, format.name, batches(), source.findings, before_commit, partial)

    def store(
        self,
        name: str,
        format: str,
        batches: Iterable[Batch],
        findings: Findings,
        before_commit: Callable[[SiteRecords], None] | None = None,
        partial: bool = False,
    ) -> IngestReport:
        """A `partial` input is only what is new in a source, which may well be nothing, or one bad line."""
        report, sample, first_fault, empty = IngestReport(name, format), past.Sample(), None, True
        validator, share, outside = Validator(report), BadShare(partial), 0
        with changing(self.engine, self.site, self.timezone) as site:
            ingest = Ingest(site, name, format, self._given)
            for batch in batches:
                reasons = validator.faults(batch.kind, batch.rows)
                passed = batch.rows[reasons.isna()] if reasons.notna().any() else batch.rows.copy(deep=False)
                good, bad = _tidied(passed, findings), quarantined(batch, reasons)
                read = batch.rows_read
                stored = ingest.add(batch, good)
                ingest.quarantine(bad)
                sample.add(good)
                report.read += read
                report.stored += stored
                report.quarantined += len(bad)
                report.merged += read - stored - len(bad)
                if batch.kind not in ("jobs", "traffic"):
                    report.unmatched += stored
                if batch.kind == "lustre":
                    outside += int(good["monitor_id"].str.startswith(NO_JOB).sum())
                first_fault = first_fault or next(bad.itertuples(), None)
                empty = False
                share.add(read, bad)
                if share.is_hopeless:
                    break
            if share.is_refused:
                raise mostly_bad(report, first_fault)
            validator.confirm()
            if findings.passed_over:
                findings.note(
                    f"{findings.passed_over:,} lines were skipped, because they do not describe a job."
                )
            if empty and not partial:
                raise nothing_in(name, format, findings)
            earlier = [IngestReport(**old) for old in ingest.past_reports(past.PAST_INGESTS)]
            past.compare(sample, earlier, lambda: earlier_jobs(site, ingest.id, past.SAMPLE_JOBS), report)
            if report.warnings and self._settings.ingest.on_change == "refuse":
                raise InputError(
                    name, f'{" ".join(report.warnings)} Set ingest.on_change to "warn" to store it.'
                )
            if outside:
                findings.note(
                    f"{outside:,} Lustre entries name no job. They count only towards the file system's traffic."
                )
            if report.unmatched > outside:
                findings.note(
                    f"{report.unmatched - outside:,} records match no job by id and time. "
                    "They are kept, and will be joined to their jobs when those are ingested."
                )
            if empty:
                ingest.discard()
            else:
                report.ingest, report.notes = ingest.id, findings.notes
                ingest.finish(report.to_json(), findings)
            if before_commit:
                before_commit(site)
        return report


class BadShare:
    """Decides whether so many rows are bad that the whole input is refused.

    In a `partial` input, an array's bad tasks count as one row, or one submission would stop every poll.
    """

    def __init__(self, partial: bool) -> None:
        self._partial = partial
        self._arrays: set[str] = set()
        self._read = self._bad = 0

    def add(self, read: int, bad: pd.DataFrame) -> None:
        repeated = 0
        if self._partial:
            tasks, before = bad["array_id"].dropna(), len(self._arrays)
            self._arrays.update(tasks.unique())
            repeated = len(tasks) - (len(self._arrays) - before)
        self._read += read - repeated
        self._bad += len(bad) - repeated

    @property
    def is_hopeless(self) -> bool:
        """The rest is not worth reading."""
        return self._read >= EARLY_ABORT_ROWS and self._bad > 0.9 * self._read

    @property
    def is_refused(self) -> bool:
        """The verdict once nothing more will be read."""
        return 2 * self._bad > self._read and not (self._partial and self._read < past.FEWEST_JOBS)


def _tidied(rows: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Nobody asks for no time, no memory or no cores, or runs on no energy: such zeros mean unknown."""
    for name in (
        "nodes",
        "cpus",
        "allocated_cpus",
        "requested_seconds",
        "limit_seconds",
        "requested_memory_bytes",
        "energy_joules",
    ):
        if name in rows:
            rows[name] = rows[name].mask(rows[name] == 0)
    if "script" in rows and rows["script"].notna().any():
        redacted = redact_all(rows["script"])
        if not redacted.equals(rows["script"]):
            findings.note("Likely passwords and tokens in the job scripts were redacted.")
        rows["script"] = redacted
    return rows


def quarantined(batch: Batch, reasons: "pd.Series[str]") -> pd.DataFrame:
    """The bad rows, and the steps that were folded into them."""
    bad = (
        batch.rows.reindex(columns=["line", "text", "array_id"])
        .assign(reason=reasons)
        .dropna(subset="reason")
    )
    if bad.empty:
        return bad
    if batch.folded is not None:
        steps = batch.folded[batch.folded["row"].isin(bad.index)]
        because = "its job is in quarantine: " + steps["row"].map(bad["reason"]).astype("str")
        theirs = steps[["line", "text"]].assign(reason=because, array_id=steps["row"].map(bad["array_id"]))
        bad = pd.concat([bad, theirs]).sort_values("line")
    text = redact_all(bad["text"]).str.slice(0, _QUARANTINED_CHARACTERS)
    return bad.assign(text=text, reason=redact_all(bad["reason"]))


def nothing_in(name: str, format: str, findings: Findings) -> NotJobData:
    lack = "the file has no rows." if format == "traffic" else "the file has no jobs."
    return NotJobData(name, " ".join([lack, *findings.notes]))


def mostly_bad(report: IngestReport, first: Any) -> InputError:
    place = "The first bad row" if pd.isna(first.line) else f"Line {first.line:.0f}"
    return InputError(
        report.file,
        f"{report.quarantined:,} of {report.read:,} rows read as {report.format} are bad, so none was stored. "
        f"{place}: {first.reason}.",
    )
