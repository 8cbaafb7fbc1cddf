"""`squeue -o` and `squeue -O`, whose columns are brought under sacct's names."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import Batch
from jobcast.ingest.logs.queues import as_listing
from jobcast.ingest.logs.slurm import headers
from jobcast.ingest.logs.slurm.columns import SlurmJobs
from jobcast.ingest.logs.slurm.messages import INCOMPLETE
from jobcast.ingest.logs.slurm.resaved import Resaved
from jobcast.ingest.logs.slurm.sacct import delimited_parts
from jobcast.ingest.parsing.cells import Cells, strings
from jobcast.ingest.parsing.values import captured, matches
from jobcast.ingest.source import Source


def is_squeue(source: Source) -> bool:
    return headers.are_squeue_names(headers.names_of(source))


def read_squeue(source: Source) -> Iterator[Batch]:
    return read_squeue_parts(source, delimited_parts(source, headers.header_of(source, "SUBMIT_TIME"), True))


def read_squeue_parts(source: Source, parts: Iterable[Cells]) -> Iterator[Batch]:
    jobs, resaved = SlurmJobs(source), Resaved(source)
    batches = [batch for cells in parts for batch in jobs.batches(_as_in_sacct(resaved.mended(cells)))]
    # A listing that broke off must not end the jobs that it did not reach.
    if any(batch.rows["fault"].str.startswith(INCOMPLETE).any() for batch in batches):
        return iter(batches)
    return as_listing(batches, source)


def _as_in_sacct(cells: Cells) -> Cells:
    """JOBID heads both the id that users see and the raw one, so only its values show which it is."""
    one, other = cells.raw("jobid"), cells.raw("jobidraw", "jobid")
    is_shown = matches(one, r"[_+]")
    shown, raw = pc.if_else(is_shown, one, other), pc.if_else(is_shown, other, one)
    array, tasks, het, offset = (
        pc.utf8_trim_whitespace(cells.raw(name))
        for name in ("arrayjobid", "arraytaskid", "hetjobid", "hetjoboffset")
    )
    built = pc.coalesce(
        _joined(matches(tasks, r"^\d+$"), array, "_", tasks),
        _joined(matches(tasks, r"^\d"), array, "_[", tasks, "]"),
        _joined(matches(het, r"^[1-9]\d*$"), het, "+", offset),
        shown,
    )
    cells.columns["jobid"] = pc.if_else(matches(shown, r"[_+]"), shown, built)
    cells.columns["jobidraw"] = pc.if_else(matches(raw, r"^\s*\d+\s*$"), raw, None)
    if "reqtres" in cells:
        cells.columns["tresinforce"] = cells.raw("reqtres")
    if "reason" not in cells and "nodelistreason" in cells:
        cells.columns["reason"] = captured(cells.raw("nodelistreason"), r"^\s*\((?P<reason>.*)\)\s*$")[
            "reason"
        ]
    return cells


def _joined(where: object, *pieces: pa.Array | str) -> pa.Array:
    texts = [strings([piece])[0] if isinstance(piece, str) else piece for piece in (*pieces, "")]
    return pc.if_else(where, pc.binary_join_element_wise(*texts), None)
