"""Which jobs are "like this one": the same user's, of the same size, the same name apart from its numbers, and
with the same value of what causes the waste. So a user who changes that value is warned no more.
"""

from typing import NamedTuple

import numpy as np

from jobcast.features.history import History, derived_by_row
from jobcast.features.precedents.traits import STEM, USER, labels_of
from jobcast.ingest.scripts.directives import script_request
from jobcast.jobs import Floats, Mask, Rows, Submissions
from jobcast.models.waste.kinds import IDLE_CORES, TIMEOUT, Kind, time_limits

UNKNOWN = -1
_MIXER = np.int64(0x5851F42D4C957F2D)


class Requests(NamedTuple):
    """What is compared, with each value as a whole number or a hash, or `UNKNOWN`."""

    user: Rows
    stem: Rows
    cpus: Rows
    nodes: Rows
    gpus: Rows
    requested_seconds: Rows
    requested_memory_bytes: Rows

    def take(self, rows: Rows) -> "Requests":
        return Requests(*(column[rows] for column in self))

    def groups(self, kind: Kind) -> Rows:
        """Equal for jobs that agree in all that is compared, and in what is unknown."""
        mixed = self.user
        for column in self.stem, self.cpus, self.nodes, self.gpus, getattr(self, kind.cause):
            mixed = (mixed ^ (mixed >> 29)) * _MIXER + column
        return mixed


def requests_of(jobs: Submissions) -> Requests:
    return Requests(*_columns(jobs, jobs.requested_seconds).T)


def requests_in(history: History) -> Requests:
    return Requests(*_past_columns(history).T)


@derived_by_row
def _past_columns(history: History) -> Rows:
    return _columns(history.jobs, time_limits(history))


def _columns(jobs: Submissions, limits: Floats) -> Rows:
    labels = labels_of(jobs)
    amounts = np.column_stack([jobs.cpus, jobs.nodes, jobs.gpus, limits, jobs.requested_memory_bytes])
    whole = np.where(np.isfinite(amounts), np.minimum(amounts, 2.0**62), UNKNOWN).astype(np.int64)
    return np.column_stack([labels[:, USER], np.where(jobs.name == "", UNKNOWN, labels[:, STEM]), whole])


def may_be_alike(asked: Requests, past: Requests, kind: Kind) -> Mask:
    """A script leaves out what has a default, and a log what it does not record. Neither makes a difference.

    `past` has a row of jobs for each job that is `asked` about. A job that names no GPUs has none.
    """
    alike: Mask = (past.gpus == UNKNOWN) | (past.gpus == np.maximum(asked.gpus, 0)[:, None])
    for name in {"stem", "cpus", "nodes", kind.cause} - {"gpus"}:
        own, theirs = getattr(asked, name)[:, None], getattr(past, name)
        agrees = (own == theirs) | (own == UNKNOWN)
        alike &= agrees if name == kind.cause and name != "cpus" else agrees | (theirs == UNKNOWN)
    return alike


def was_moved(kind: Kind, jobs: Submissions, history: History, rows: Rows) -> Mask:
    """A job that was given whole nodes has its idle cores from its partition or its script, not from its size."""
    moved = np.full(len(jobs), False)
    if kind is IDLE_CORES:
        for name in "queue", "script":
            own, theirs = getattr(jobs, name), getattr(history.jobs, name)[rows]
            moved |= (own != theirs) & (own != "") & (theirs != "")
    moved &= got_whole_nodes(history, rows)
    return moved


def got_whole_nodes(history: History, rows: Rows) -> Mask:
    """Twice the request may only be the two threads of each core."""
    whole: Mask = history.cores()[rows] > 2 * history.jobs.cpus[rows]
    return whole


def took_the_default(history: History, row: int, kind: Kind) -> bool:
    """Whether a job's script also left the cause to the scheduler. If not, the user has removed that line since."""
    script = history.jobs.script[row]
    if not script or (kind is TIMEOUT and time_limits(history)[row] < history.jobs.requested_seconds[row]):
        return False
    return kind.cause not in script_request(script, "script").columns
