"""A site's tallies by day, held in memory. A change to the store redoes only the blocks of jobs that it wrote.

Nothing is stored, and each reading begins with the store's revision, so an undo, an erased user and a removed
site leave nothing behind.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import lru_cache
from operator import call
from typing import Any

import numpy as np
import pandas as pd

from jobcast.jobs import USAGE_COLUMNS, limits_in_force
from jobcast.reports.usage.periods import Periods, whole_days
from jobcast.reports.usage.tally import TALLY_COLUMNS, Owners, Tally
from jobcast.settings.prices import Prices
from jobcast.store.database import Database
from jobcast.store.runs import Runs, reading_runs

# About 33,000 jobs. Smaller blocks are redone sooner, but there are more to add up for each answer.
BLOCK_PAGES = 16
# The running jobs' tally is kept as one more block.
_RUNNING = -1
_MOST_LEDGERS, _MOST_ANSWERS = 64, 12


@dataclass(frozen=True)
class Log:
    """A site's log at one revision. It knows of nothing before `first` or after `present`.

    `spans` are those of its pages. The `running` jobs have the present as their end, and no figures of use.
    `once(function, *arguments)` keeps the latest results for as long as this is the store's revision.
    """

    site_id: int
    revision: int
    spans: dict[int, tuple[float, float]]
    first: float
    present: float
    listed_until: float
    running: pd.DataFrame
    once: Callable[..., Any] = field(default_factory=lambda: lru_cache(_MOST_ANSWERS)(call))

    def blocks(self, since: float = -np.inf, until: float = np.inf) -> dict[int, list[int]]:
        """The pages that may hold a job that ran then, by block."""
        blocks: dict[int, list[int]] = {}
        for page, (first, latest) in self.spans.items():
            if first < until and latest >= since:
                blocks.setdefault(page // BLOCK_PAGES, []).append(page)
        return blocks


class Ledger:
    def __init__(self, engine: Database, site: str, zone: tzinfo, prices: Prices) -> None:
        self._engine, self._site, self._zone, self._prices = engine, site, zone, prices
        self._lock = threading.Lock()
        self._log: Log | None = None
        self._owners = Owners()
        self._blocks: dict[int, Tally] = {}

    def log(self) -> Log:
        with self._lock, reading_runs(self._engine, self._site) as runs:
            return self._follow(runs)

    def by_day(self, days: Periods) -> tuple[Tally, pd.DataFrame]:
        """The tally of some `whole_days`, and the table of its owners."""
        with self._lock, reading_runs(self._engine, self._site) as runs:
            log = self._follow(runs)
            parts = [self._block(runs, log, number) for number in log.blocks(*days.edges[[0, -1]])]
            parts.append(self._running(log, days))
            owners = self._owners.table()
        return Tally.joined(parts).where("period", days.numbers), owners

    def afresh(self, periods: Periods) -> tuple[Tally, pd.DataFrame]:
        """The same for any other periods. It reads their jobs, and keeps nothing."""
        owners = Owners()
        with reading_runs(self._engine, self._site) as runs:
            log = self.log()
            if (log.site_id, log.revision) != (runs.site.id, runs.site.revision):
                log = _read_log(runs)
            parts = [
                Tally.of(runs.finished(pages, TALLY_COLUMNS), periods, owners, self._prices)
                for pages in log.blocks(*periods.edges[[0, -1]]).values()
            ]
        parts.append(Tally.of(log.running, periods, owners, self._prices))
        return Tally.joined(parts), owners.table()

    def fill(self) -> None:
        """Tallies what is missing, the latest jobs first. Readers get their turn between blocks."""
        while True:
            with self._lock, reading_runs(self._engine, self._site) as runs:
                log = self._follow(runs)
                missing = log.blocks().keys() - self._blocks.keys()
                if not missing:
                    return
                self._block(runs, log, max(missing))
            time.sleep(0.001)

    def _follow(self, runs: Runs) -> Log:
        known, site = self._log, runs.site
        if known and (known.site_id, known.revision) == (site.id, site.revision):
            return known
        written = runs.pages_written_since(known.revision) if known and known.site_id == site.id else None
        if written is None:
            self._blocks, self._owners = {}, Owners()
        for page in written or ():
            self._blocks.pop(page // BLOCK_PAGES, None)
        self._blocks.pop(_RUNNING, None)
        self._log = _read_log(runs)
        return self._log

    def _running(self, log: Log, days: Periods) -> Tally:
        if _RUNNING not in self._blocks:
            days = (
                whole_days(log.running["start"].min(), log.present, self._zone) if len(log.running) else days
            )
            self._blocks[_RUNNING] = Tally.of(log.running, days, self._owners, self._prices)
        return self._blocks[_RUNNING]

    def _block(self, runs: Runs, log: Log, number: int) -> Tally:
        if number not in self._blocks:
            pages = [page for page in log.spans if page // BLOCK_PAGES == number]
            firsts, latests = zip(*(log.spans[page] for page in pages), strict=True)
            days = whole_days(min(firsts), max(latests), self._zone)
            jobs = runs.finished(pages, TALLY_COLUMNS)
            self._blocks[number] = Tally.of(jobs, days, self._owners, self._prices)
        return self._blocks[number]


def _read_log(runs: Runs) -> Log:
    spans, listed_until = runs.spans(), runs.listed_until()
    first = min((first for first, _ in spans.values()), default=np.nan)
    present = max((max(latest, listed_until) for _, latest in spans.values()), default=np.nan)
    running = runs.running([*TALLY_COLUMNS, "requested_seconds", "limit_seconds"])
    running = running.assign(**{name: np.nan for name in USAGE_COLUMNS if name in running}, end=present)
    if listed_until == -np.inf:
        # With no live queue to say that a job still runs, a lost record of its end would count for ever.
        latest_end = running["start"] + running["suspended_seconds"].fillna(0) + limits_in_force(running)
        running["end"] = np.fmin(latest_end, present)
    return Log(
        runs.site.id, runs.site.revision, spans, first, present, listed_until, running.assign(state="running")
    )


_ledgers: OrderedDict[tuple[object, ...], Ledger] = OrderedDict()
_choosing = threading.Lock()


def ledger_of(engine: Database, site: str, zone: tzinfo, prices: Prices) -> Ledger:
    """The one that this process keeps."""
    key = engine, site, zone, prices.model_dump_json()
    with _choosing:
        _ledgers[key] = _ledgers.pop(key) if key in _ledgers else Ledger(engine, site, zone, prices)
        if len(_ledgers) > _MOST_LEDGERS:
            _ledgers.popitem(last=False)
        return _ledgers[key]
