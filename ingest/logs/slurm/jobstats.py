"""The summaries that Princeton's jobstats keeps in AdminComment: `JS1:`, then base64 of gzipped JSON."""

import base64
import json
import math
import re
import zlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jobcast.ingest import limits
from jobcast.ingest.parsing.cells import Cells, above_zero, first_known
from jobcast.ingest.parsing.values import matches
from jobcast.ingest.source import Findings
from jobcast.jobs import Floats

_RECORD = re.compile(r"JS1:([A-Za-z0-9+/]*)")
# What jobstats writes for a job that was too short, or of which it has no data.
_NO_SUMMARY = r"JS1:(Short|None)\b"
_UNREADABLE = "Some jobstats records in AdminComment cannot be read, and their jobs were stored without them."
_MOST_AMOUNT = 1e18


class Summary(NamedTuple):
    """NaN where a node or a GPU lacks the figure."""

    nodes: float
    cpu_seconds: float
    mem_max_bytes: float
    mem_max_node_bytes: float
    gpu_busy_share: float
    gpu_mem_max_bytes: float


def summary_in(comment: str) -> Summary | None:
    """None if the comment has no record, or one that is damaged or too large."""
    found = _RECORD.search(comment)
    try:
        return _summary(json.loads(_unpacked(found[1]))) if found else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zlib.error):
        return None


def _unpacked(letters: str) -> bytes:
    most = min(limits.JOBSTATS_EXPANSION * len(letters), limits.JOBSTATS_BYTES)
    stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
    text = stream.decompress(base64.b64decode(letters + "=="), most + 1)
    if not stream.eof or len(text) > most:
        raise ValueError("the record is cut short, or too large")
    return text


def _summary(record: Any) -> Summary:
    nodes = list(record["nodes"].values())
    memory = [_amount(node.get("used_memory")) for node in nodes]

    def by_gpu(name: str) -> list[float]:
        values = [_amount(value) for node in nodes for value in (node.get(name) or {}).values()]
        return [math.nan] if not values or len(values) < _amount(record.get("gpus")) else values

    per_cents = by_gpu("gpu_utilization")
    return Summary(
        nodes=len(nodes),
        cpu_seconds=sum(_amount(node.get("total_time")) for node in nodes),
        mem_max_bytes=sum(memory),
        mem_max_node_bytes=_largest(memory),
        gpu_busy_share=sum(per_cents) / len(per_cents) / 100 if _largest(per_cents) <= 100 else math.nan,
        gpu_mem_max_bytes=_largest(by_gpu("gpu_used_memory")),
    )


def _amount(value: Any) -> float:
    return float(value) if type(value) in (int, float) and 0 <= value < _MOST_AMOUNT else math.nan


def _largest(amounts: list[float]) -> float:
    return math.nan if math.isnan(sum(amounts)) else max(amounts, default=math.nan)


def add_summaries(jobs: pd.DataFrame, cells: Cells, nodes: Floats, findings: Findings) -> None:
    """Adds to the `jobs` of `cells`, which have Slurm's own figures, and held these numbers of `nodes`.

    Slurm misses processes that it did not start or wait for, and jobstats what happens between its samples. So
    of two figures for CPU time or memory, the larger stays. Only jobstats measures each GPU.
    """
    comments = cells.raw("admincomment")
    rows = np.flatnonzero(matches(comments, "JS1:") & ~matches(comments, _NO_SUMMARY))
    if not len(rows):
        return
    figures = np.full((len(jobs), len(Summary._fields)), np.nan)
    for row, comment in zip(rows.tolist(), comments.take(rows).to_pylist(), strict=True):
        if summary := summary_in(comment):
            figures[row] = summary
        elif not any(note.startswith(_UNREADABLE) for note in findings.notes):
            findings.note(f"{_UNREADABLE} The first is on line {cells.lines[row]}.")
    # A record that lacks one of the job's nodes is not of the whole job.
    figures[(figures[:, 0] < nodes) | (figures >= _MOST_AMOUNT).any(axis=1)] = np.nan
    own = dict(zip(Summary._fields, figures.T, strict=True))
    for name in ("cpu_seconds", "mem_max_bytes", "mem_max_node_bytes"):
        jobs[name] = np.fmax(jobs[name].to_numpy(), above_zero(own[name]))
    fullest_at_least = np.ceil(jobs["mem_max_bytes"] / own["nodes"]).fillna(0)
    jobs["mem_max_node_bytes"] = jobs["mem_max_node_bytes"].clip(lower=fullest_at_least)
    for name in ("gpu_busy_share", "gpu_mem_max_bytes"):
        jobs[name] = first_known(own[name], jobs[name].to_numpy())
    jobs["gpu_peak_share"] = jobs["gpu_peak_share"].clip(lower=jobs["gpu_busy_share"].fillna(0))
