"""From a history and some questions about waits to a table of `FEATURES`."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from jobcast.features.history import History, Queries, derived, derived_by_row
from jobcast.features.queue_state.columns import (
    FEATURES,
    GROUP,
    GROUPS,
    JOB,
    REQUEST,
    SITUATION,
    STARTS,
    Events,
    Log,
)
from jobcast.features.queue_state.figures import fill_figures
from jobcast.features.queue_state.view import logs_eligible
from jobcast.holds import NOT_ELIGIBLE
from jobcast.jobs import Floats, Mask, Rows, Submissions, Texts
from jobcast.targets import MIB, RUNTIME, WAIT

# The jobs in the system are looked up once for this many questions.
CHUNK_JOBS = 128
_WIDTHS = len(SITUATION.descr), len(STARTS.descr), len(GROUPS) * len(GROUP.descr)


def queue_figures(queries: Queries, history: History) -> Floats:
    """A row for each question, and a column for each of `FEATURES`."""
    jobs, order = queries.jobs, np.argsort(queries.as_of, kind="stable")
    log = history.cached("queue log", partial(_log, history))
    asked = _requests(jobs, REQUEST)
    asked["user"] = history.user_codes(jobs.user)
    rivals = cache(partial(_rival_pools, history))
    pools = list(map(rivals, jobs.queue, jobs.gpu_type))
    table = np.empty((len(queries), len(FEATURES)))
    for first in range(0, len(order), CHUNK_JOBS):
        chunk = order[first : first + CHUNK_JOBS]
        as_of = queries.as_of[chunk]
        submitted = np.searchsorted(history.jobs.submit, as_of[-1], side="right")
        rows = np.flatnonzero(leaving_times(history)[:submitted] >= as_of[0])
        parts = [np.full((len(chunk), width), np.nan) for width in _WIDTHS]
        out = parts[0].view(SITUATION)[:, 0], parts[1].view(STARTS)[:, 0], parts[2].view(GROUP)
        own_pools = np.array([pools[number] for number in chunk])
        waited = queries.elapsed_seconds[chunk].astype(np.float64)
        fill_figures(out, log, rows, asked[chunk], own_pools, as_of.astype(np.float64), waited)
        table[chunk] = np.hstack(parts)
    return table


def unstarted(history: History, since: float, moment: float) -> tuple[Submissions, Floats]:
    """The jobs that waited at some time from `since`, and had not started by `moment`. Also how long they had
    waited by then, or until they were cancelled. Their `submit` is when they became eligible.
    """
    log = history.cached("queue log", partial(_log, history))
    jobs, has_eligible = log.jobs, logs_eligible(log, int(np.searchsorted(log.starts.times, moment)))
    is_eligible = jobs["eligible"] <= moment
    began = np.where(is_eligible, jobs["eligible"], jobs["submit"])
    waited = np.minimum(jobs["left"], moment) - began
    was_free = is_eligible | ((jobs["depends"] == 0) & (not has_eligible))
    # A job that is put on hold keeps its eligible time. The holds are of the present, so no earlier fit reads them.
    if not (log.starts.times > moment).any():
        was_free &= ~(log.holds > 0)
    rows = np.flatnonzero(was_free & (jobs["start"] > moment) & (jobs["left"] >= since) & (waited > 0))
    return replace(history.jobs.take(rows), submit=began[rows]), waited[rows]


@derived_by_row
def leaving_times(history: History) -> Floats:
    """Infinite for a job that is still queued. One that left without a record of when counts as never there."""
    return np.where(np.isfinite(history.end), history.end, np.where(history.queued(), np.inf, -np.inf))


def _requests(jobs: Submissions, dtype: Any) -> Any:
    records = np.zeros(len(jobs), dtype)
    records["cpus"] = np.fmax(np.where(jobs.cpus > 0, jobs.cpus, jobs.nodes), 1)
    records["nodes"], records["gpus"] = np.fmax(jobs.nodes, 0), np.fmax(jobs.gpus, 0)
    # Whole MiB add up exactly.
    records["memory"] = np.fmax(jobs.requested_memory_bytes // MIB, 0)
    records["submit"], records["depends"] = jobs.submit, jobs.dependency != ""
    records["limit"] = np.where(jobs.requested_seconds > 0, jobs.requested_seconds, np.nan)
    for name in ("job_id", "account", "name"):
        records[name] = _hashes(getattr(jobs, name))
    records["standing"] = _hashes(jobs.user, jobs.account, jobs.qos, jobs.queue)
    sizes = (records[name].tolist() for name in ("standing", "cpus", "nodes", "gpus", "memory"))
    records["request"] = _hashes(*sizes, np.fmax(jobs.requested_seconds, 0).tolist())
    return records


def _hashes(*columns: Texts | list[float]) -> list[int]:
    return list(map(hash, zip(*columns, strict=True)))


@derived_by_row
def _records(history: History) -> Any:
    jobs = _requests(history.jobs, JOB)
    jobs["wait"], jobs["runtime"] = history.amounts(WAIT), history.runtimes()
    jobs["start"] = np.where(np.isfinite(jobs["wait"]), history.start, np.inf)
    jobs["eligible"] = np.where(np.isfinite(history.column("eligible")), history.eligible(), np.inf)
    jobs["left"] = leaving_times(history)
    return jobs


@derived
def _pools(history: History) -> tuple[Rows, list[tuple[set[str], str]]]:
    """A code for what each job asked for, then for what each got, and each code's queues and GPU type."""
    (queue_hashes, queues), (type_hashes, types) = (
        _asked_and_got(history, name) for name in ("queue", "gpu_type")
    )
    codes = pd.factorize(queue_hashes + 3 * type_hashes)[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return codes, [(set(queues[first].split(",")), types[first]) for first in firsts]


def _asked_and_got(history: History, name: str) -> tuple[Rows, Texts]:
    """The hashes and the values of a column, followed by those of what the jobs were allocated."""
    differs = history.hashes(f"allocated_{name}") != hash("")
    hashes, values = (
        np.append(read(name), np.where(differs, read(f"allocated_{name}"), read(name)))
        for read in (history.hashes, history.column)
    )
    return hashes, values


def _rival_pools(history: History, queue: str, gpu_type: str) -> Mask:
    """A job that names no queue, or no type of GPU, competes with all."""
    queues = set(queue.split(","))
    return np.array(
        [
            (not queue or not queues.isdisjoint(others)) and (not gpu_type or other_type in ("", gpu_type))
            for others, other_type in _pools(history)[1]
        ],
        dtype=bool,
    )


@derived
def _coded_records(history: History) -> Any:
    jobs = _records(history)
    jobs["user"], (jobs["pool"], jobs["held_pool"]) = history.users()[0], np.split(_pools(history)[0], 2)
    return jobs


def _log(history: History) -> Log:
    """A poll changes priorities and reasons with no change to the jobs, so those are not `derived`."""
    starts, ends = (Events(*history.finished(target), history.by_user(target)) for target in (WAIT, RUNTIME))
    holds, queued = np.full(len(history), np.nan), np.flatnonzero(history.queued())
    codes, reasons = pd.factorize(history.column("pending_reason")[queued])
    holds[queued] = np.array([bool(NOT_ELIGIBLE.search(text)) if text else np.nan for text in reasons])[codes]
    priorities, users = np.array(history.column("priority")), len(history.users()[1])
    return Log(_coded_records(history), priorities, holds, starts, ends, users, history.latest_moment)
