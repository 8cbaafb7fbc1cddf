"""Fetches the scripts that a site's jobs lack. A script that Slurm has refused is not asked for again."""

import tempfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from jobcast.errors import InputError
from jobcast.ingest.batches import Batch
from jobcast.ingest.scripts.sacct import asked_scripts
from jobcast.ingest.source import Findings
from jobcast.pipeline.ingest.files import Ingester, IngestReport
from jobcast.pipeline.slurm.memory import Progress
from jobcast.schedulers.slurm.controller import Slurm, is_unreachable
from jobcast.store.polls import lacking_scripts

SCRIPTS_A_CALL = 200
# A refusal is forgotten this long after its job was last seen, since ids come round again.
_REFUSALS_KEPT_SECONDS = 14 * 86_400


class ScriptFetcher:
    def __init__(self, slurm: Slurm, ingester: Ingester, progress: Progress) -> None:
        self._slurm, self._ingester, self._progress = slurm, ingester, progress

    def from_accounting(self, job_ids: Collection[str]) -> Iterator[IngestReport]:
        """`job_ids` must be of jobs whose records have reached accounting, or its silence would mean nothing."""
        refused = self._progress.refused_by_accounting
        ids, batches = self._wanted(job_ids, refused), list[Batch]()
        for first in range(0, len(ids), SCRIPTS_A_CALL):
            try:
                batches += asked_scripts(ids[first : first + SCRIPTS_A_CALL], self._slurm.stored_scripts)
            except InputError as error:
                # A user without the right is told nothing, or no. The jobs are worth having all the same.
                if is_unreachable(error):
                    raise
        if batches:
            yield self._ingester.store("sacct --batch-script", "scripts", batches, Findings(), partial=True)
        refused |= dict.fromkeys(self._lacking(job_ids) if batches else ids, time.time())

    def from_controller(self, job_ids: Collection[str]) -> Iterator[IngestReport]:
        """Each script is a call of its own, so a poll takes only the newest."""
        refused = self._progress.refused_by_controller
        with tempfile.TemporaryDirectory() as folder:
            for job_id in self._wanted(job_ids, refused)[-SCRIPTS_A_CALL:]:
                if script := self._slurm.queued_script(job_id):
                    Path(folder, f"{job_id}.sh").write_text(script, errors="surrogateescape")
                # A script that comes, and that the store cannot take, is not worth asking for again either.
                refused[job_id] = time.time()
            for item in self._ingester.expand([Path(folder)], may_be_empty=True):
                yield self._ingester.read(item, self._ingester.settings({}))

    def _wanted(self, job_ids: Collection[str], refused: dict[str, float]) -> list[str]:
        lacking, now = self._lacking(job_ids), time.time()
        refused |= {job_id: now for job_id in lacking if job_id in refused}
        for job_id in [job_id for job_id, last in refused.items() if last < now - _REFUSALS_KEPT_SECONDS]:
            del refused[job_id]
        return [job_id for job_id in lacking if job_id not in refused]

    def _lacking(self, job_ids: Collection[str]) -> list[str]:
        """The ids by which to ask for the scripts that these jobs lack. An array has one for all its tasks."""
        if not (job_ids and self._slurm.settings.scripts):
            return []
        ids = lacking_scripts(self._ingester.engine, self._ingester.site, job_ids)
        return [job_id for job_id in ids if job_id.isdigit()]
