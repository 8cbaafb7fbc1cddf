"""Slurm's own commands. Every time is asked for in epoch seconds, so no time zone is involved."""

import getpass
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from jobcast.errors import InputError
from jobcast.ingest.batches import RowError
from jobcast.ingest.exports import SACCT_COLUMNS
from jobcast.ingest.parsing.durations import SLURM, duration
from jobcast.schedulers.commands import output_of
from jobcast.settings.slurm import SlurmSettings

Output = AbstractContextManager[IO[bytes]]

_FIELD, _RECORD = "\x1f", "\x1e"
_QUEUED = re.compile(r"\d+(_\d+|\+\d+|_\[[\d,:%-]+\])?")


@dataclass(frozen=True)
class QueuedJob:
    """One record of the queue. The waiting tasks of an array are one, with an `id` like `48_[0-99%4]`."""

    id: str
    is_waiting: bool
    partition: str
    user: str
    limit_seconds: int | None
    min_seconds: int | None
    expected_start: float | None
    licences: str
    comment: str

    @property
    def array(self) -> str | None:
        """The array's id, if this record stands for several tasks."""
        return self.id.partition("_[")[0] if "_[" in self.id else None


class Slurm:
    def __init__(self, settings: SlurmSettings) -> None:
        self.settings = settings
        # A user's SQUEUE_USERS or SACCT_FORMAT would quietly change what the commands show.
        inherited = {
            name: value for name, value in os.environ.items() if not re.match("SQUEUE_|SACCT_|SINFO_", name)
        }
        self._environment = inherited | {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC"}
        if settings.conf:
            self._environment["SLURM_CONF"] = settings.conf

    def output(self, program: str, *arguments: str) -> Output:
        path = str(Path(self.settings.bin_folder or "", program))
        return output_of([path, *arguments], self.settings.timeout_seconds, environment=self._environment)

    def text(self, program: str, *arguments: str) -> str:
        with self.output(program, *arguments) as output:
            return output.read().decode(errors="surrogateescape")

    def shown(self, kind: str) -> list[dict[str, str]]:
        """`scontrol show KIND`, for records whose values that matter hold no spaces."""
        lines = self.text("scontrol", "--oneliner", "--all", "show", kind).splitlines()
        return [dict(re.findall(r"(?:^| )([\w/:]+)=(\S*)", line)) for line in lines if "=" in line]

    def config(self) -> dict[str, str]:
        return dict(re.findall(r"(?m)^(\w+) *= *(.*)$", self.text("scontrol", "show", "config")))

    def accounting(self, since: float, until: float) -> Output:
        window = [time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment)) for moment in (since, until)]
        return self.output(
            *("sacct", "--allusers", "--duplicates", "--noconvert", "--parsable2", f"--delimiter={_FIELD}"),
            *(f"--starttime={window[0]}", f"--endtime={window[1]}", f"--format={','.join(SACCT_COLUMNS)}"),
        )

    def stored_scripts(self, job_ids: Sequence[str]) -> Output:
        return self.output("sacct", "--batch-script", f"--jobs={','.join(job_ids)}")

    def queued_script(self, job_id: str) -> str | None:
        try:
            return self.text("scontrol", "write", "batch_script", job_id, "-") or None
        except InputError:  # It has left the queue, has no script, or is not ours to read.
            return None

    def queue(self) -> list[QueuedJob]:
        columns = (
            "JobArrayID",
            "State",
            "Partition",
            "UserName",
            "TimeLimit",
            "TimeMin",
            "StartTime",
            "Licenses",
        )
        form = ",".join(f"{column}:0{_FIELD}" for column in columns) + f",Comment:0{_RECORD}"
        text = self.text("squeue", "--all", "--noheader", "--states=PENDING,RUNNING", f"--Format={form}")
        jobs = []
        for record in text.split(f"{_RECORD}\n"):
            fields = [
                "" if field in ("(null)", "N/A") else field for field in record.split(_FIELD, len(columns))
            ]
            if len(fields) > len(columns) and _QUEUED.fullmatch(fields[0]):
                job_id, state, partition, user, limit, least, start, licences, comment = fields
                expected = float(start) if start.isdigit() else None
                limits = seconds_of(limit), seconds_of(least)
                jobs.append(
                    QueuedJob(
                        job_id, state == "PENDING", partition, user, *limits, expected, licences, comment
                    )
                )
        # A comment can hold the separators, and so pass for another job's record. Such a job is left alone.
        seen = Counter(job.id for job in jobs)
        real = set(self.text("squeue", "--all", "--noheader", "--format=%i").split())
        return [job for job in jobs if seen[job.id] == 1 and job.id in real]

    def pool(self, licence: str) -> int | None:
        pools = [each for each in self.shown("licenses") if each.get("LicenseName") == licence]
        return int(pools[0]["Total"]) if pools else None

    def update(self, job: QueuedJob, field: str, value: str) -> None:
        self.text("scontrol", "update", "JobId=" + re.sub(r"%\d+", "", job.id), f"{field}={value}")

    def lacks(self) -> list[str]:
        """What this cluster or this user cannot give, and what follows from that."""
        config, user, found = self.config(), getpass.getuser(), []
        accounts = "slurmdbd" in config.get("AccountingStorageType", "")
        if not accounts:
            found.append(
                "Slurm has no slurmdbd, so there is no history of past jobs. "
                "jobcast records jobs from the queue as they end."
            )
        if "job_script" not in config.get("AccountingStoreFlags", ""):
            found.append(
                "AccountingStoreFlags lacks job_script, so scripts are read only while a job is queued."
            )
        if config.get("JobAcctGatherType", "none").endswith(("none", "(null)")):
            found.append("JobAcctGatherType is not set, so Slurm measures no CPU, memory or IO use.")
        if not self._is_operator(user, config, accounts):
            hidden = ", or even see them" if "jobs" in config.get("PrivateData", "") else ""
            found.append(
                f"{user} is not a Slurm operator, so it cannot read other users' scripts "
                f"or change their jobs{hidden}. "
                f"To allow it: sacctmgr modify user {user} set adminlevel=operator"
            )
        if self.settings.licences != "off":
            if self.pool(self.settings.licence) is None:
                found.append(
                    f"There is no licence {self.settings.licence}. "
                    f"Add Licenses={self.settings.licence}:100 to slurm.conf."
                )
            if "bf_licenses" not in config.get("SchedulerParameters", ""):
                found.append(
                    "SchedulerParameters lacks bf_licenses, so jobs with little IO can keep "
                    "an IO-heavy job waiting for ever."
                )
        return found

    def _is_operator(self, user: str, config: dict[str, str], accounts: bool) -> bool:
        if user in ("root", config.get("SlurmUser", "").partition("(")[0]):
            return True
        query = "--noheader", "--parsable2", "show", "user", user, "format=AdminLevel"
        return accounts and self.text("sacctmgr", *query).strip() in ("Operator", "Administrator")


def seconds_of(limit: str) -> int | None:
    """None for 0, and for words such as UNLIMITED and NOT_SET."""
    try:
        seconds = duration(limit, SLURM)
    except RowError:
        return None
    return int(seconds) if seconds > 0 else None
