"""The records of Slurm's queue, from `squeue --json`, or from text that is given the same shape."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

from jobcast.ingest.batches import RowError
from jobcast.ingest.logs.slurm.records import json_number
from jobcast.ingest.parsing.durations import SLURM, duration
from jobcast.schedulers.slurm.soft.record import SoftRecord

# For each key of a JSON record, the field of `squeue --Format` that holds the same.
_TEXTS = {
    "job_state": "State",
    "state_reason": "Reason",
    "user_name": "UserName",
    "account": "Account",
    "partition": "Partition",
    "qos": "QOS",
    "name": "Name",
    "current_working_directory": "WorkDir",
    "resv_name": "Reservation",
    "dependency": "Dependency",
    "nodes": "NodeList",
    "excluded_nodes": "ExcNodes",
    "tres_req_str": "tres-alloc",
    "tres_per_job": "tres-per-job",
    "tres_per_node": "tres-per-node",
    "tres_per_task": "tres-per-task",
    "licenses": "Licenses",
    "comment": "Comment",
    "admin_comment": "admin_comment",
}
_NUMBERS = {
    "job_id": "JobID",
    "array_job_id": "ArrayJobID",
    "array_task_id": "ArrayTaskID",
    "het_job_id": "HetJobID",
    "het_job_offset": "HetJobOffset",
    "batch_flag": "BatchFlag",
    "requeue": "Requeue",
    "restart_cnt": "RestartCnt",
    "deadline": "Deadline",
    "priority": "PriorityLong",
    "cpus": "NumCPUs",
    "tasks": "NumTasks",
    "node_count": "NumNodes",
    **{f"{name}_time": f"{name.title()}Time" for name in ("submit", "eligible", "start", "end")},
}
_MINUTES = {"time_limit": "TimeLimit", "time_minimum": "MinTime"}
_FIELDS = _TEXTS | _NUMBERS | _MINUTES


@dataclass(frozen=True)
class QueuedJob:
    """One record of the queue. The waiting tasks of an array are one, with an `id` like `48_[0-99%4]`.

    `raw_id` is the plain number that Slurm has for the record. Only recent versions list the `submit_line`.
    While a job has a soft limit, `is_lowered` is set and `limit_seconds` is its request, which it will get back.
    `extra` is None where Slurm does not show it. `tres` is what one task asks for.
    """

    id: str
    raw_id: str
    state: str
    partition: str
    user: str
    limit_seconds: int | None = None
    min_seconds: int | None = None
    expected_start: float | None = None
    licences: str = ""
    comment: str = ""
    submit_line: str | None = None
    qos: str = ""
    account: str = ""
    admin_comment: str = ""
    extra: str | None = None
    is_lowered: bool = False
    can_requeue: bool = False
    restarts: int = 0
    has_deadline: bool = False
    reservation: str = ""
    excluded_nodes: str = ""
    reason: str = ""
    priority: int = 0
    eligible: float | None = None
    tres: str = ""

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Self:
        def number(key: str) -> Any:
            return json_number(record.get(key))

        job_id = str(record["job_id"])
        if array := number("array_job_id"):
            tasks = record.get("array_task_string")
            job_id = f"{array}_[{tasks}]" if tasks else f"{array}_{number('array_task_id')}"
        elif leader := number("het_job_id"):
            job_id = f"{leader}+{number('het_job_offset') or 0}"
        state, minutes = record["job_state"], number("time_limit") or 0
        soft = SoftRecord.of(record.get("admin_comment") or "")
        request = soft.request_minutes if soft and minutes and minutes == soft.soft_minutes else None
        return cls(
            id=job_id,
            raw_id=str(record["job_id"]),
            state=state if isinstance(state, str) else state[0],
            partition=record.get("partition") or "",
            user=record.get("user_name") or str(record.get("user_id")),
            limit_seconds=60 * (request or minutes) or None,
            min_seconds=60 * (number("time_minimum") or 0) or None,
            expected_start=number("start_time") or None,
            licences=record.get("licenses") or "",
            comment=record.get("comment") or "",
            submit_line=record.get("submit_line") or None,
            qos=record.get("qos") or "",
            account=record.get("account") or "",
            admin_comment=record.get("admin_comment") or "",
            extra=record.get("extra"),
            is_lowered=request is not None,
            can_requeue=bool(record.get("batch_flag") and record.get("requeue")),
            restarts=number("restart_cnt") or 0,
            has_deadline=bool(number("deadline")),
            reservation=record.get("resv_name") or "",
            excluded_nodes=record.get("excluded_nodes") or "",
            reason=record.get("state_reason") or "",
            priority=number("priority") or 0,
            eligible=number("eligible_time") or None,
            tres=record.get("tres_req_str") or "",
        )

    @property
    def soft(self) -> SoftRecord | None:
        return SoftRecord.of(self.admin_comment)

    @property
    def tasks(self) -> int:
        """How many jobs the record stands for."""
        ranges = re.findall(r"(\d+)(?:-(\d+))?", self.id_for_scontrol.partition("[")[2])
        return sum(int(last or first) - int(first) + 1 for first, last in ranges) or 1

    @property
    def is_waiting(self) -> bool:
        return self.state == "PENDING"

    @property
    def is_running(self) -> bool:
        """CONFIGURING is a job whose prolog has not ended. squeue's JSON calls it RUNNING."""
        return self.state in ("CONFIGURING", "RUNNING", "SUSPENDED")

    @property
    def array(self) -> str | None:
        """The array's id, if this record stands for several tasks."""
        return self.id.partition("_[")[0] if "_[" in self.id else None

    @property
    def submission(self) -> str:
        """The id that sbatch printed: the array's, the heterogeneous job's, or the job's own."""
        return submission_of(self.id)

    @property
    def key(self) -> str:
        return key_of(self.id)

    @property
    def keys(self) -> tuple[str, str]:
        """Its own key, then its array's: a task inherits what was done to the array while it waited there."""
        return self.key, f"{self.submission}_"

    @property
    def id_for_scontrol(self) -> str:
        """scontrol takes neither a throttle (`%4`) nor a step (`0-98:2`), so a step's tasks are listed."""

        def listed(found: re.Match[str]) -> str:
            first, last, step = map(int, found.groups())
            return ",".join(map(str, range(first, last + 1, step)))

        return re.sub(r"(\d+)-(\d+):(\d+)", listed, re.sub(r"%\d+", "", self.id))


def submission_of(job_id: str) -> str:
    return job_id.partition("_")[0].partition("+")[0]


def key_of(job_id: str) -> str:
    """The id, or `48_` for an array's waiting tasks, whose list shrinks as they start."""
    return job_id.partition("[")[0]


def new_separator() -> str:
    """One that no user can know, so that no name or comment can pass for another job's record."""
    return f"<{secrets.token_hex(6)}>"


class TextFormat:
    """The `options` that make squeue print what its JSON holds.

    Without --array, squeue shows a task that someone has edited as part of its array, with the array's values.
    With it, each task has a line, and the tasks of one record share their number.
    """

    def __init__(self) -> None:
        self._separator = new_separator()
        fields = ",".join(f"{field}:0{self._separator}" for field in _FIELDS.values())
        self.options = "--noheader", "--noconvert", "--array", f"--Format={fields}"

    def records(self, text: str) -> list[dict[str, Any]]:
        """As `squeue --json` would give them, but with no array's throttle."""
        values, width = text.split(self._separator)[:-1], len(_FIELDS)
        if len(values) % width:
            raise ValueError(f"its records do not have the {width} fields that were asked for")
        records: dict[str, dict[str, Any]] = {}
        tasks: dict[str, list[int]] = {}
        for first in range(0, len(values), width):
            row = values[first : first + width]
            shown = dict(zip(_FIELDS, [row[0].strip(), *row[1:]], strict=True))
            if shown["job_id"] not in records:
                records[shown["job_id"]] = _record(shown)
            if shown["array_task_id"].isdigit():
                tasks.setdefault(shown["job_id"], []).append(int(shown["array_task_id"]))
        for job_id, own in tasks.items():
            if len(own) > 1:
                records[job_id] |= {"array_task_id": None, "array_task_string": _as_ranges(sorted(own))}
        return list(records.values())


def _as_ranges(tasks: list[int]) -> str:
    runs = [[task for _, task in run] for _, run in groupby(enumerate(tasks), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _record(shown: dict[str, str]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key in _TEXTS:
        is_free_text = key in ("name", "comment", "admin_comment")
        is_empty = shown[key] == "(null)" or (shown[key] == "N/A" and not is_free_text)
        record[key] = "" if is_empty else shown[key]
    for key in _NUMBERS:
        least = re.match(r"\d+", shown[key])
        record[key] = int(least[0]) if least else None
    for key in _MINUTES:
        seconds = seconds_of(shown[key])
        record[key] = seconds // 60 if seconds else {"set": False, "infinite": shown[key] == "UNLIMITED"}
    if record["array_task_id"] is None:
        record["array_job_id"] = None
    if record["nodes"]:  # The same field holds the request until the job has its nodes.
        record["tres_alloc_str"] = record["tres_req_str"]
    return record


def seconds_of(limit: str) -> int | None:
    """None for 0, and for words such as UNLIMITED and NOT_SET."""
    try:
        seconds = duration(limit, SLURM)
    except RowError:
        return None
    return int(seconds) if 0 < seconds < float("inf") else None
