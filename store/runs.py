"""Reads the jobs that ran, a few pages at a time, for sums that are kept up to date as pages change."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, Engine, select

from jobcast.store import pages
from jobcast.store.database import consistent_view
from jobcast.store.frames import read_frame
from jobcast.store.listings import complete_until, queued_ids
from jobcast.store.revisions import written_between
from jobcast.store.schema.jobs import UNFINISHED, jobs
from jobcast.store.sites import SiteInfo, find_site, site_info


class Runs:
    """All that it gives is of the site's one `revision`."""

    def __init__(self, connection: Connection, site: SiteInfo) -> None:
        self._connection, self.site = connection, site

    def spans(self) -> dict[int, tuple[float, float]]:
        """For each page, the first and the last moment at which anything happened to its jobs."""
        return {
            page: (first, latest)
            for page, (_, _, first, latest) in pages.summaries(self._connection, self.site.id).items()
            if first is not None and latest is not None
        }

    def pages_written_since(self, revision: int) -> set[int] | None:
        """None if any page may have changed."""
        ids = written_between(self._connection, self.site.id, revision, self.site.revision)
        return None if ids is None else set(np.unique(pages.page_numbers(ids)).tolist())

    def finished(self, numbers: Iterable[int], columns: Sequence[str]) -> pd.DataFrame:
        """The jobs of these pages, of which there must be one at least, that have a start and an end."""
        table = pa.concat_tables(
            [pages.read_page(self._connection, self.site.id, page, columns) for page in numbers]
        )
        ran = pc.and_(table["start"].is_valid(), table["end"].is_valid())
        frame: pd.DataFrame = table.combine_chunks().filter(ran).to_pandas(use_threads=False)
        return frame

    def running(self, columns: Sequence[str]) -> pd.DataFrame:
        """Without those that have left the live queue, and whose end is not known yet."""
        started = jobs.c.site_id == self.site.id, UNFINISHED, jobs.c.start.is_not(None)
        found = read_frame(self._connection, select(jobs.c.id, *jobs.c[tuple(columns)]).where(*started))
        if len(found) and self.listed_until() > -np.inf:
            found = found[found["id"].isin(queued_ids(self._connection, self.site.id))]
        return found[list(columns)].reset_index(drop=True)

    def listed_until(self) -> float:
        return complete_until(self._connection, self.site.id)


@contextmanager
def reading_runs(engine: Engine, site: str) -> Iterator[Runs]:
    with consistent_view(engine) as connection:
        yield Runs(connection, find_site(connection, site) or site_info(engine, site))
