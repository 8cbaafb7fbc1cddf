"""Small inputs in every format, and ways to read them."""

import base64
import gzip
import io
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from jobcast.ingest.formats import format_of
from jobcast.ingest.paths import opened
from jobcast.jobs import job_table
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.settings.ingest import ReadSettings
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs

T0 = 1_700_000_000  # 2023-11-14T22:13:20Z
MIB, GIB = 2**20, 2**30


@dataclass
class Read:
    format: str
    rows: pd.DataFrame
    batches: list
    notes: list

    @property
    def faults(self):
        return dict(self.rows.dropna(subset="fault")[["line", "fault"]].itertuples(index=False))

    @property
    def table(self):
        return job_table(self.rows[self.rows["fault"].isna()])

    @property
    def jobs(self):
        return by_id(self.table)

    @property
    def job(self):
        assert not self.faults, self.faults
        (job,) = self.jobs.values()
        return job


def by_id(table):
    """Each job's known values."""
    return {job["job_id"]: job.dropna().to_dict() for _, job in table.iterrows()}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(content, name="input", timezone=None, **settings):
    """Through format detection and the reader, with no store."""
    with tempfile.TemporaryDirectory() as folder:
        path = content if isinstance(content, Path) else write(Path(folder, name), content)
        with opened(path, ReadSettings(**settings), timezone) as source:
            format = format_of(source)
            batches = list(format.read(source))
    parts = [batch.rows for batch in batches] or [pd.DataFrame(columns=["line", "fault"])]
    return Read(format.name, pd.concat(parts, ignore_index=True), batches, source.findings.notes)


def ingest(home, content, name="input", site="s", **options):
    (report,) = ingest_files(home, site, [write(home.path / "inputs" / name, content)], **options)
    assert report.read == report.stored + report.merged + report.quarantined
    return report


def stored(home, site="s", **options):
    return load_jobs(open_database(home), site, **options)


def has(job, **expected):
    """None says that the value must be unknown."""
    found = {name: job.get(name) for name in expected}
    assert found == expected, found


def table_csv(*jobs):
    return pd.DataFrame(list(jobs), dtype=object).to_csv(index=False)


def sacct(*rows, delimiter="|"):
    """Each row has what differs from an ordinary finished job."""
    usual = {"JobID": "7", "JobName": "run", "User": "ann", "State": "COMPLETED"}
    usual |= {"Submit": T0, "Start": T0 + 10, "End": T0 + 70}
    names = list(dict.fromkeys([*usual, *(name for row in rows for name in row)]))
    lines = [names, *([str((usual | row).get(name, "")) for name in names] for row in rows)]
    return "".join(delimiter.join(line) + "\n" for line in lines)


def jobstats(*nodes, **others):
    """The AdminComment that jobstats writes for these nodes."""
    record = {"nodes": {f"n{number}": node for number, node in enumerate(nodes)}, **others}
    return f"JS1:{base64.b64encode(gzip.compress(json.dumps(record, indent=4).encode())).decode()}"


def pbs(kind, job_id="7.srv", **values):
    usual = {"user": "ann", "queue": "work", "ctime": T0}
    usual |= {"start": T0 + 10} if kind in "SER" else {}
    usual |= {"end": T0 + 70, "Exit_status": 0} if kind in "ER" else {}
    pairs = " ".join(f"{key.replace('__', '.')}={value}" for key, value in (usual | values).items())
    return f"11/14/2023 23:14:30;{kind};{job_id};{pairs}\n"


def lsf(job=7, start=T0 + 10, hosts=("2*n1", "n2"), status=64, index=0, reason=0, command="./go", tail=""):
    def quoted(text):
        return '"' + text.replace('"', '""') + '"'

    head = (
        f'"JOB_FINISH" "10.108" {T0 + 70} {job} 500 0 3 {T0} 0 0 {start} "ann" "work" "" "" "" "login" "/w"'
    )
    lists = " ".join(["0", str(len(hosts)), *map(quoted, hosts)])
    usage = "100.5 20.5" + " 0" * 17 if start else "-1 " * 18 + "-1"
    middle = f'"" "proj" 0 3 "" "" {index} 2048 0 "" "" "" "" 0 "" {reason} "" -1 "" "" "" "" -1 "" "" 0 "" 0 "" ""'
    return (
        f'{head} "" "" "" "f" {lists} {status} 1.0 "run" {quoted(command)} {usage} {middle} '
        f'1 1032 "0" 0 3600 0 1024 "" "" -1{tail}\n'
    )


def sge(job=7, submit=T0, failed=0, status=0, slots=1, task=0, category="-l h_rt=60", parallel_task="NONE"):
    return (
        f"all.q:n1:geo:ann:run:{job}:sge:0:{submit}:{T0 + 10}:{T0 + 70}:{failed}:{status}:60{':0' * 17}:"
        f"NONE:dept:NONE:{slots}:{task}:50.0:1.5:0.1:{category}:0.0:{parallel_task}:1024.0:0:0\n"
    )


def job_stats(*targets, at=None):
    """Each target is its name and its entries: (id, bytes read, bytes written) and maybe a start time."""
    text = "" if at is None else f"# taken_at: {at}\n"
    for name, entries in targets:
        text += f"obdfilter.fs-{name}.job_stats=\njob_stats:\n"
        for entry, was_read, written, *began in entries:
            text += f"- job_id:          {entry}\n  snapshot_time:   {at or T0}\n"
            text += "".join(f"  start_time:      {moment}.0 secs.nsecs\n" for moment in began)
            for counter, total in (("read_bytes", was_read), ("write_bytes", written)):
                text += (
                    f"  {counter}: {{ samples: 3, unit: bytes, min: 1, max: 9, sum: {total}, sumsq: 77 }}\n"
                )
    return text


def traffic(*rows):
    """Each row is a time, the bytes read a second and the bytes written. None is an empty cell."""
    lines = [("time", "read_bytes_per_second", "write_bytes_per_second"), *rows]
    return "".join(",".join("" if cell is None else str(cell) for cell in line) + "\n" for line in lines)


def range_answer(*series):
    """Prometheus's answer to a range query. Each series is its labels, and its values by time."""
    result = [{"metric": labels, "values": [[t, str(v)] for t, v in own.items()]} for labels, own in series]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def colmet(tasks, lustre=(), old_layout=False, involved=True):
    """`tasks` maps a job to its samples: (host, seconds, CPU seconds, MiB of one process, read, written).

    `lustre` has (host, seconds, jobs, read, written, operations).
    """
    numbers = ["timestamp", "ac_etime", "ac_utime", "ac_stime", "coremem", "read_bytes", "write_bytes"]
    counters = ["timestamp", "lustre_bytes_read", "lustre_bytes_write", "lustre_nb_read", "lustre_nb_write"]
    content = io.BytesIO()
    with h5py.File(content, "w") as file:

        def add(job, backend, rows, texts, names):
            kinds = [*((name, "S64") for name in texts), *((name, "<i8") for name in names)]
            name = f"job_{job}/{'metrics' if old_layout else backend}"
            file.create_dataset(name, data=np.array(rows, kinds)).attrs["metric_backend"] = backend

        for job, samples in tasks.items():
            rows = [
                (h, T0 + t, t * 10**6, c * 10**6, 0, mib * c * 10**6, r, w) for h, t, c, mib, r, w in samples
            ]
            add(job, "taskstats_default", rows, ["hostname"], numbers)
        if lustre:
            rows = [(h, json.dumps(jobs), T0 + t, r, w, n, n) for h, t, jobs, r, w, n in lustre]
            add(
                0,
                "lustrestats_default",
                rows,
                ["hostname", "involved_jobs" if involved else "other"],
                counters,
            )
        file.create_dataset("job_0/temperaturestats_default", data=np.zeros(2, [("counter_1", "<i8")]))
    return content.getvalue()


def queued(job_id, **values):
    """A job as `squeue --json` has it."""
    usual = {"job_id": job_id, "job_state": ["PENDING"], "user_name": "ann", "submit_time": T0, "cpus": 4}
    return usual | {"time_limit": {"set": True, "infinite": False, "number": 60}} | values


def squeue(*jobs, at=T0 + 5):
    stamp = {"set": True, "infinite": False, "number": at}
    return json.dumps({"jobs": list(jobs), "last_backfill": stamp, "last_update": stamp}, indent=1)


def accounted(job_id, **values):
    """A job as `sacct --json` has it."""
    time = {"submission": T0, "start": T0 + 10, "end": T0 + 70, "limit": 5}
    return {"job_id": job_id, "user": "ann", "time": time, "state": {"current": "COMPLETED"}} | values


def _parquet(table):
    return table.astype({"job_id": "str"}).to_parquet()


_IDS = range(1, 6)
_TABLE = pd.DataFrame(
    [
        {
            "job_id": n,
            "submit": "2023-11-14T22:13:20Z",
            "end": "2023-11-14T23:00:00Z",
            "name": "café",
            "cpus": n,
        }
        for n in _IDS
    ]
)
_OAR = {"state": "Terminated", "submissionTime": T0, "startTime": T0 + 1, "stopTime": T0 + 9, "owner": "ann"}
_QSTAT = {"job_state": "Q", "ctime": "Tue Nov 14 22:13:20 2023", "Resource_List": {"ncpus": 2}}

# Five rows of each format that a test can make.
EVERY_FORMAT = {
    "csv": _TABLE.to_csv(index=False),
    "jsonl": _TABLE.to_json(orient="records", lines=True, force_ascii=False),
    "parquet": _parquet(_TABLE),
    "swf": "; MaxProcs: 8\n" + "".join(f"{n} 0 1 60 2 -1 -1 2 90 -1 1 1 1 1 1 -1 -1 -1\n" for n in _IDS),
    "owf": "; OWF Format: 1.0\n" + "".join(f"{n} 0 1 8 3600 1 0 1 1 1 1 1 1 0 1 0\n" for n in _IDS),
    "sacct": sacct(*({"JobID": n, "JobName": "café", "ReqMem": "1G", "ReqCPUS": 2} for n in _IDS)),
    "squeue": "JOBID|STATE|SUBMIT_TIME|CPUS\n"
    + "".join(f"{n}|PENDING|2023-11-14T22:13:20|2\n" for n in _IDS),
    "sacct-json": json.dumps({"jobs": [accounted(n, steps=[{"tres": {}}]) for n in _IDS]}, indent=1),
    "squeue-json": squeue(*map(queued, _IDS)),
    "scontrol": "".join(
        f"JobId={n} JobName=a b UserId=ann(5) JobState=PENDING SubmitTime=2023-11-14T22:13:20 ExitCode=0:0\n"
        for n in _IDS
    ),
    "scripts": "".join(f"Batch Script for {n}\n{'-' * 80}\n#!/bin/sh\necho café {n}\n\n" for n in _IDS),
    "oar": json.dumps({str(n): _OAR | {"Job_Id": n} for n in _IDS}, indent=1),
    "pbs": "".join(
        pbs("E", f"{n}.srv", exec_host="n1/0*2", Resource_List__walltime="01:00:00") for n in _IDS
    ),
    "qstat": json.dumps(
        {"timestamp": T0, "pbs_version": "22", "Jobs": {f"{n}.srv": _QSTAT for n in _IDS}}, indent=1
    ),
    "lsf": "".join(lsf(n) for n in _IDS),
    "sge": "".join(sge(n) for n in _IDS),
    "flux": "".join(
        json.dumps({"id": n, "t_submit": T0 + 0.5, "state": 8, "ntasks": 1}) + "\n" for n in _IDS
    ),
    "traffic": traffic(*((f"2023-11-14T22:1{n}:00Z", 1000.5 * n, 7) for n in _IDS)),
    "prometheus": range_answer(({"operation": "read"}, {T0 + 60 * n: 1.5 * n for n in _IDS})),
    "lustre": job_stats(("OST0000", [(n, 10, 20) for n in _IDS]), at=T0),
    "colmet": colmet({n: [("n1", 0, 0, 0, 0, 0), ("n1", 10, 5, 100, 7, 8)] for n in _IDS}),
}
