"""Finds the jobs that were in the system during a stretch of time, opening only the pages that hold some."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection

from jobcast.jobs import Floats
from jobcast.store import pages
from jobcast.store.listings import queued_ids
from jobcast.store.tables import in_order, read_ids


class Window:
    def __init__(self, connection: Connection, site_id: int, since: float, until: float) -> None:
        self._connection, self._site_id, self._since, self._until = connection, site_id, since, until
        self._queued = queued_ids(connection, site_id)
        self._latest_moments = {
            page: latest
            for page, (_, _, first, latest) in pages.summaries(connection, site_id).items()
            if first is not None and latest is not None and first <= until and latest >= since
        }

    def read(self, columns: Sequence[str], latest: int | None) -> pa.Table:
        """In order of submission. `latest` limits the number of jobs that had left by the window's end."""
        since = self._since if latest is None else max(self._since, self._leaving_of_last(latest))
        opened = [page for page, moment in self._latest_moments.items() if moment >= since]
        parts = [self._within(self._page(page, columns), since) for page in opened]
        # A job that has waited since before the window may lie in a page where nothing has happened since.
        elsewhere = self._queued[~np.isin(pages.page_numbers(self._queued), opened)]
        for part in read_ids(self._connection, self._site_id, elsewhere, columns):
            parts.append(self._within(part, since))
        table = in_order(parts, columns)
        return table if latest is None else self._without_ties(table, latest)

    def _page(self, page: int, columns: Sequence[str]) -> pa.Table:
        return pages.read_page(self._connection, self._site_id, page, columns)

    def _left(self, table: pa.Table) -> Floats:
        """When each job left the system. Infinite if it was still there at the window's end."""
        moments = pages.last_moments(table)
        return np.where(
            np.isin(table["id"].to_numpy(), self._queued) | (moments >= self._until), np.inf, moments
        )

    def _within(self, table: pa.Table, since: float) -> pa.Table:
        inside = (table["submit"].to_numpy() <= self._until) & (self._left(table) >= since)
        return table if inside.all() else table.filter(inside)

    def _leaving_of_last(self, count: int) -> float:
        """When the earliest of the last `count` jobs to leave did so."""
        found, reached = np.empty(0), -np.inf if count else self._until
        for page, moment in sorted(self._latest_moments.items(), key=lambda item: -item[1]):
            if moment <= reached or not count:
                break
            left = self._left(self._page(page, ["id", *pages.TIMES]))
            found = np.append(found, left[np.isfinite(left)])
            if len(found) >= count:
                found = np.partition(found, -count)[-count:]
                reached = float(found[0])
        return reached

    def _without_ties(self, table: pa.Table, latest: int) -> pa.Table:
        """A whole array can be cancelled in one second. Of jobs that left together, the last submitted stay."""
        left = self._left(table)
        extra = int(np.isfinite(left).sum()) - latest
        return table.take(np.sort(np.argsort(left, kind="stable")[extra:])) if extra > 0 else table
