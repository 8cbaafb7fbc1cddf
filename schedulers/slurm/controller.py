"""Slurm's own commands. Every time is asked for in epoch seconds, so no time zone is involved."""

import json
import math
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from jobcast.errors import InputError
from jobcast.ingest.exports import SACCT_COLUMNS
from jobcast.schedulers.commands import output_of
from jobcast.schedulers.slurm.queue import QueuedJob, TextFormat, new_separator
from jobcast.schedulers.slurm.shortfalls import cautions_of, lacks_of
from jobcast.settings.slurm import SlurmSettings

Output = AbstractContextManager[IO[bytes]]

_SACCT = (
    *("sacct", "--local", "--allusers", "--duplicates", "--noconvert", "--parsable2"),
    *("--delimiter=\x1f", f"--format={','.join(SACCT_COLUMNS)}"),
)
# A user's SQUEUE_USERS or SLURM_CLUSTERS would quietly change what the commands show.
_CHANGES_OUTPUT = re.compile(r"(SBATCH|SQUEUE|SACCT|SACCTMGR|SINFO|SCONTROL)_|SLURM_(CLUSTERS|JSON|YAML)$")
# Without --states=all finished jobs are left out, and without --local a federation's other clusters come in.
_SQUEUE = ("squeue", "--all", "--local", "--states=all")
_NO_JSON = re.compile(r"(?i)json|serializer|data_parser|openapi")
_UNREACHABLE = re.compile(
    r"(?i)did not finish|cannot be run|timed out|unable to contact|connection|zero bytes"
)


@dataclass(frozen=True)
class Dump:
    """The whole queue at one moment. `document` is JSON as squeue writes it, even where squeue gave text."""

    taken_at: int
    document: bytes
    jobs: list[QueuedJob]
    from_json: bool


class Slurm:
    def __init__(self, settings: SlurmSettings) -> None:
        self.settings = settings
        inherited = {name: value for name, value in os.environ.items() if not _CHANGES_OUTPUT.match(name)}
        self._environment = inherited | {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC"}
        if settings.conf:
            self._environment["SLURM_CONF"] = settings.conf

    def output(self, program: str, *arguments: str, most_seconds: float = math.inf) -> Output:
        path = str(Path(self.settings.bin_folder or "", program))
        seconds = min(self.settings.timeout_seconds, most_seconds)
        return output_of([path, *arguments], seconds, environment=self._environment)

    def text(self, program: str, *arguments: str, most_seconds: float = math.inf) -> str:
        with self.output(program, *arguments, most_seconds=most_seconds) as output:
            return output.read().decode(errors="surrogateescape")

    def shown(self, kind: str) -> list[dict[str, str]]:
        """`scontrol show KIND`, for records whose values that matter hold no spaces."""
        lines = self.text("scontrol", "--oneliner", "--all", "--local", "show", kind).splitlines()
        return [dict(re.findall(r"(?:^| )([\w/:]+)=(\S*)", line)) for line in lines if "=" in line]

    def listed(self, kind: str, columns: str, *conditions: str) -> list[list[str]]:
        """`sacctmgr show KIND`, a row for each record."""
        text = self.text(
            "sacctmgr", "--noheader", "--parsable2", "show", kind, *conditions, f"format={columns}"
        )
        return [line.split("|") for line in text.splitlines()]

    def config(self) -> dict[str, str]:
        """A setting that may have several lines has keys like `PrologSlurmctld[0]`."""
        return dict(re.findall(r"(?m)^(\w+(?:\[\d+\])?) *= *(.*)$", self.text("scontrol", "show", "config")))

    def accounting(self, since: float, until: float) -> Output:
        """The jobs of this window. Of a job's steps, sacct gives only those that ran in the window too."""
        window = [time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment)) for moment in (since, until)]
        return self.output(*_SACCT, f"--starttime={window[0]}", f"--endtime={window[1]}")

    def whole_jobs(self, job_ids: Sequence[str]) -> Output:
        """These jobs with all their steps."""
        return self.output(*_SACCT, f"--jobs={','.join(job_ids)}")

    def submit_lines(self, job_ids: Sequence[str]) -> dict[str, str]:
        """The command that submitted each job that accounting knows, by the id that sbatch printed."""
        separator = new_separator()
        text = self.text(
            *("sacct", "--local", "--allusers", "--allocations", "--noheader", "--parsable2"),
            *(f"--delimiter={separator}", f"--jobs={','.join(job_ids)}", "--format=JobID,SubmitLine"),
        )
        parts = re.split(rf"(?m)^(\d+)(?:[_+]\S*?)?{separator}", text)[1:]
        return {
            job_id: line.strip() for job_id, line in zip(parts[::2], parts[1::2], strict=True) if line.strip()
        }

    def stored_scripts(self, job_ids: Sequence[str]) -> Output:
        return self.output("sacct", "--local", "--batch-script", f"--jobs={','.join(job_ids)}")

    def queued_script(self, job_id: str) -> str | None:
        """None if the job has left the queue, has no script, or is not ours to read."""
        try:
            return self.text("scontrol", "write", "batch_script", job_id, "-") or None
        except InputError as error:
            if is_unreachable(error):
                raise
            return None

    def dump_queue(self, try_json: bool = True) -> Dump:
        """This holds slurmctld's lock on all jobs, so a poll calls it once."""
        now = int(time.time())
        try:
            document = self._json_queue() if try_json else None
            from_json = document is not None
            if document is None:
                document = json.dumps({"slurm": {}, "jobs": self._text_queue()}, ensure_ascii=False)
            encoded = document.encode(errors="replace")
            jobs = [QueuedJob.of(record) for record in json.loads(encoded)["jobs"]]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError("squeue", f"the output is not a list of jobs: {error}") from None
        return Dump(now, encoded, jobs, from_json)

    def _json_queue(self) -> str | None:
        """None only if Slurm says that it cannot write JSON. Any other failure is an error."""
        try:
            return self.text(*_SQUEUE, "--json")
        except InputError as error:
            if is_unreachable(error) or not _NO_JSON.search(error.cause):
                raise
            return None

    def _text_queue(self, *options: str) -> list[dict[str, Any]]:
        form = TextFormat()
        records = form.records(self.text(*_SQUEUE, *form.options, *options))
        for record in records:
            # The text has no throttle, and it leaves out the last task of an array with a step.
            tasks = record.get("array_task_string", "")
            if "," in tasks or (tasks and record["state_reason"] == "JobArrayTaskLimit"):
                record["array_task_string"] = self._waiting_tasks(record["job_id"]) or tasks
        return records

    def _waiting_tasks(self, array: int) -> str | None:
        try:
            shown = self.text("scontrol", "--oneliner", "--local", "show", "job", str(array))
        except InputError:  # It has ended since.
            return None
        found = re.findall(
            rf"(?m)^JobId={array} (?:SLUID=\S+ )?ArrayJobId={array} ArrayTaskId=([\d,:%-]+) ", shown
        )
        return found[0] if len(found) == 1 else None

    def look_again(self, job: QueuedJob) -> QueuedJob | None:
        """The record as it is at this moment, or None if it has gone. slurmctld sends that one job alone."""
        try:
            records = self._text_queue(f"--jobs={job.raw_id}")
        except InputError as error:
            if is_unreachable(error):
                raise
            return None
        same = (each for each in map(QueuedJob.of, records) if each.raw_id == job.raw_id)
        fresh = next((replace(each, extra=job.extra) for each in same), None)  # The text has no Extra.
        if fresh and job.array and fresh.is_waiting and not fresh.array:
            # In the text, an array with one task left looks like that task.
            return replace(fresh, id=f"{job.array}_[{fresh.id.partition('_')[2]}]")
        return fresh

    def records_of(self, submission: str) -> list[QueuedJob]:
        """The records of one job or array as they are at this moment, with no `extra`."""
        try:
            return list(map(QueuedJob.of, self._text_queue(f"--jobs={submission}")))
        except InputError as error:
            if is_unreachable(error):
                raise
            return []

    def pool(self, licence: str) -> int | None:
        pools = [each for each in self.shown("licenses") if each.get("LicenseName") == licence]
        return int(pools[0]["Total"]) if pools else None

    def update(self, job: QueuedJob, field: str, value: str) -> None:
        self.update_together(job, {field: value})

    def update_together(self, job: QueuedJob, values: Mapping[str, object]) -> None:
        """slurmctld makes these changes under one lock."""
        changes = (f"{field}={value}" for field, value in values.items())
        self.text("scontrol", "update", f"JobId={job.id_for_scontrol}", *changes)

    def lacks(self) -> list[str]:
        return list(lacks_of(self))

    def cautions(self) -> list[str]:
        return list(cautions_of(self))


def is_unreachable(error: InputError) -> bool:
    """Whether Slurm gave no answer, as against an answer of no."""
    return bool(_UNREACHABLE.search(error.cause))
