"""Scheduled ingest: reads what is new in the sources that a site's settings name."""

import gzip
import hashlib
import math
import os
import re
import shlex
import socket
import time
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from jobcast.errors import InputError, JobcastError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.ingest.batches import POLLED
from jobcast.ingest.exports import LUSTRE_PARAMETERS
from jobcast.ingest.formats import NotJobData, format_of
from jobcast.ingest.monitors.lustre import STAMP
from jobcast.ingest.monitors.prometheus import traffic_batch
from jobcast.ingest.paths import matching, opened, shown
from jobcast.ingest.resuming import bookmark, resume_after
from jobcast.ingest.scripts.files import read_script_files
from jobcast.ingest.source import Findings, Source
from jobcast.pipeline.ingest.files import Ingester, IngestReport, Item
from jobcast.pipeline.ingest.prometheus import Prometheus
from jobcast.schedulers.commands import output_of
from jobcast.settings.ingest import ReadSettings, SourceSettings
from jobcast.store.bookmarks import (
    Bookmark,
    digests_by_offset,
    drop_bookmarks,
    load_bookmarks,
    save_bookmarks,
)
from jobcast.store.ingests import Given, changing

# A command is asked again for a little of what it gave last time, since schedulers record some jobs late.
OVERLAP_SECONDS = 900
FIRST_RUN_DAYS = 90

# After this long, a last line with no end is taken as it is.
_SETTLED_SECONDS = 86400

_TRAFFIC_FORMATS = ("traffic", "prometheus", "lustre")
# A forecast waits no longer than this for each source.
_REFRESH_SECONDS = 30


def ingest_sources(home: Home, site: str, again: bool = False) -> list[IngestReport]:
    """Reports on the sources that had something new. `again` reads every one from its beginning."""
    sources = home.settings.site(site).ingest.sources
    if not sources:
        raise JobcastError(
            f"Site {site} has no sources. Name a file, or add [[sites.{site}.ingest.sources]] with a path "
            f"or a command to {home.path / 'jobcast.toml'}."
        )
    follower = _Follower(Ingester(home, site, Given()), again)
    for source in sources:
        follower.follow(source, home.path)
    return follower.finish()


def refresh_traffic(home: Home, site: str) -> list[str]:
    """Reads only what is new of the file system's traffic, since its last minutes matter most to a forecast.

    Returns what went wrong.
    """
    sources = home.settings.site(site).ingest.sources
    try:
        ingester = Ingester(home, site, Given())
        follower = _Follower(ingester, only_traffic=True)
        for source in sources:
            if source.format in _TRAFFIC_FORMATS or not (source.command or source.format):
                brief = {"timeout_seconds": min(source.timeout_seconds, _REFRESH_SECONDS)}
                follower.follow(source.model_copy(update=brief), home.path)
        ingester.outcome(may_be_idle=True)
    except (JobcastError, OSError) as error:
        return [f"The latest traffic could not be read. {error}"]
    return []


class _Follower:
    def __init__(self, ingester: Ingester, again: bool = False, only_traffic: bool = False) -> None:
        self._ingester, self._only_traffic = ingester, only_traffic
        self._marks = {
            mark.path: mark for mark in load_bookmarks(ingester.engine, ingester.site) if not again
        }
        # As they were before this run: a rotated file is known by the bookmark of the name that it had.
        self._digests = digests_by_offset(self._marks.values())
        self._met: set[str] = set()

    def follow(self, source: SourceSettings, folder: Path) -> None:
        ingester = self._ingester
        settings = ingester.settings(
            source.model_dump(include=source.model_fields_set & set(ReadSettings.model_fields))
        )
        if source.prometheus_url:
            self._poll(Prometheus(source, folder), source.step_seconds)
            return
        if source.command:
            words = source.words
            ingester.attempt(Item(folder, True), lambda _: self._run(words, source.timeout_seconds, settings))
            return
        pattern = folder / os.path.expanduser(source.path or "")  # noqa: PTH111
        paths = list(dict.fromkeys([*self._rotated(pattern), *matching(pattern)]))
        if not paths and not self._only_traffic:
            ingester.refuse(InputError(shown(pattern), "no such file or folder"))
        for item in ingester.expand(paths, may_be_empty=True, format=settings.format):
            ingester.attempt(
                item, lambda item: self._scripts(item) if item.scripts else self._file(item, settings)
            )

    def _poll(self, server: Prometheus, step_seconds: int) -> None:
        """The bookmark is the last time with a value, so what reaches Prometheus late is still read."""
        self._met.add(server.key)
        ingester, mark, now = self._ingester, self._marks.get(server.key), time.time()
        latest, pages, failure = float(mark.stamp) if mark and mark.stamp else -math.inf, [], None
        try:
            for page in server.pages(latest, now):
                pages.append(page)
                latest = max(page.dropna().index, default=latest)
            server.require_values(latest, now)
        except InputError as error:
            failure = error
        if any(page.notna().any(axis=None) for page in pages):
            rates = pd.concat(pages)
            batches = [traffic_batch(rates.loc[rates.dropna().index[0] : latest], step_seconds, POLLED)]
            save = partial(save_bookmarks, marks=[Bookmark(server.key, stamp=f"{latest:.0f}")])
            ingester.attempt(
                Item(Path(), True),
                lambda _: ingester.store(server.name, "prometheus", batches, server.findings, save, True),
            )
        if failure:
            ingester.refuse(failure)

    def _rotated(self, path: Path) -> list[Path]:
        """Where the end of a log may have gone since it was last read: `log.1`, `log-20240517.gz` and the like."""
        mark = self._marks.get(shown(path))
        if mark is None or not mark.stamp or not path.parent.is_dir():
            return []
        self._met.add(mark.path)
        last_change = int(mark.stamp.split()[2]) // 10**9
        names = re.compile(rf"{re.escape(path.stem)}({re.escape(path.suffix)})?[._-]\d.*")
        others = [
            other
            for other in sorted(path.parent.iterdir())
            if names.fullmatch(other.name) and other.is_file()
        ]
        return [other for other in others if other.stat().st_mtime >= last_change]

    def finish(self) -> list[IngestReport]:
        """Forgets files that are gone, unless a source failed: its disk may merely be unmounted."""
        reports = self._ingester.outcome(may_be_idle=True)
        if gone := self._marks.keys() - self._met:
            with changing(self._ingester.engine, self._ingester.site) as site:
                drop_bookmarks(site, gone)
        return reports

    def _is_new(self, path: Path) -> Bookmark | None:
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        mark = Bookmark(shown(path), stamp=f"{status.st_ino} {status.st_size} {status.st_mtime_ns}")
        self._met.add(mark.path)
        unchanged = [mark.stamp]
        if _is_young(status.st_mtime):
            unchanged.append(f"{mark.stamp} growing")
        return None if mark.path in self._marks and self._marks[mark.path].stamp in unchanged else mark

    def _grown_from(self, mark: Bookmark) -> str | None:
        """The digest that the file had, if it is the same file and has become longer."""
        last = self._marks.get(mark.path)
        if last is None or not last.stamp or not mark.stamp:
            return None
        (inode, size, *_), (last_inode, last_size, *_) = mark.stamp.split(), last.stamp.split()
        return last.digest if inode == last_inode and int(size) > int(last_size) else None

    def _scripts(self, item: Item) -> IngestReport | None:
        marks = {path: mark for path in item.scripts if (mark := self._is_new(path))}
        if not marks or self._only_traffic:
            return None
        batches = read_script_files(list(marks))
        return self._ingester.store(
            shown(item.path),
            "scripts",
            batches,
            Findings(),
            lambda site: save_bookmarks(site, marks.values()),
            True,
        )

    def _file(self, item: Item, settings: ReadSettings) -> IngestReport | None:
        if (mark := self._is_new(item.path)) is None:
            return None
        with opened(item.path, settings, self._ingester.timezone) as source:
            young = not source.compressed and _is_young(source.modified)
            try:
                format = format_of(source)
            except NotJobData:
                # A log that was just rotated is empty, or has half a first line.
                if self._only_traffic or not source.head.strip() or (young and "\n" not in source.head):
                    return None
                raise
            if self._only_traffic and format.name not in _TRAFFIC_FORMATS:
                return None
            if format.resumable:
                resume_after(source, self._digests, self._grown_from(mark))
                source.growing = young

            def place() -> Bookmark:
                offset, digest = bookmark(source) if format.resumable else (0, "")
                return Bookmark(
                    mark.path, digest, offset, f"{mark.stamp} growing" if source.growing else mark.stamp
                )

            report = self._ingester.store_source(source, lambda site: save_bookmarks(site, [place()]))
        return report if report.ingest else None

    def _run(
        self, words: Sequence[str], timeout_seconds: float, settings: ReadSettings
    ) -> IngestReport | None:
        name, started = shlex.join(words), int(time.time())
        key = f"command {hashlib.sha256(name.encode()).hexdigest()}"
        self._met.add(key)
        last = self._marks.get(key)
        since = int(last.stamp) - OVERLAP_SECONDS if last and last.stamp else started - FIRST_RUN_DAYS * 86400
        zone = ZoneInfo(self._ingester.timezone) if self._ingester.timezone else None
        # Of a repeated hour, the scheduler may take the later pass.
        local = min(
            datetime.fromtimestamp(moment, zone).replace(tzinfo=None) for moment in (since, since + 3600)
        )
        words = [
            word.replace("{since}", local.isoformat()).replace("{since_epoch}", str(since)) for word in words
        ]
        with output_of(words, timeout_seconds) as output:
            source = Source(name[:200], output, settings, self._ingester.timezone)
            source.started_at = started
            if not source.head.strip():
                return None
            marks = [Bookmark(key, stamp=str(started))]
            report = self._ingester.store_source(source, lambda site: save_bookmarks(site, marks))
        return report if report.ingest else None


def _is_young(modified: float) -> bool:
    return time.time() - modified < _SETTLED_SECONDS


def take_lustre_dump(folder: Path, command: Sequence[str] | None = None) -> Path:
    """Writes one dump with the time at which it was taken. The file appears whole or not at all."""
    taken_at = time.time()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"job_stats.{socket.gethostname().partition('.')[0]}.{taken_at:.0f}.gz"
    # lctl fails for the kind of target that a server lacks, and still prints the others.
    with (
        output_of(command or ["lctl", "get_param", *LUSTRE_PARAMETERS], 120, partly=not command) as output,
        replacing(path) as draft,
        gzip.open(draft, "wb", compresslevel=6) as dump,
    ):
        dump.write(f"{STAMP}{taken_at:.3f}\n".encode())
        dump.writelines(output)
    return path
