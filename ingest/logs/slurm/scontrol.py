"""`scontrol show job`, and the log of jobcomp/filetxt."""

import re
from collections.abc import Iterator
from typing import Any

from jobcast.ingest import limits
from jobcast.ingest.batches import Batch, Record, RowError
from jobcast.ingest.logs.slurm.messages import message_in
from jobcast.ingest.logs.slurm.records import job_ids, record_batches
from jobcast.ingest.parsing.states import state_named
from jobcast.ingest.source import Source

_KEYS = {
    "jobidraw": "JobId",
    "account": "Account",
    "qos": "QOS",
    "partition": "Partition",
    "state": "JobState",
    "priority": "Priority",
    "dependency": "Dependency",
    "nodelist": "NodeList",
    **{name: f"{name.title()}Time" for name in ("submit", "eligible", "start", "end")},
    "ncpus": "NumCPUs|ProcCnt",
    "nnodes": "NumNodes|NodeCnt",
    "ntasks": "NumTasks",
    "socketspernode": "Socks/Node",
    "cluster": "Cluster",
    "admincomment": "AdminComment",
    "reqtres": "ReqTRES|TRES|Tres",
    "alloctres": "AllocTRES",
    "tresinforce": "TRES|Tres",
    "gresdetail": "JOB_GRES",
    **{f"tresper{each.lower()}": f"TresPer{each}" for each in ("Job", "Socket", "Task")},
    "trespernode": "TresPerNode|Gres",
    "mempertres": "MemPerTres",
    "reservation": "Reservation|ReservationName",
}

# A user's text may look like keys, so it is taken out first. It ends at an indented line with a key, or, in
# the form with one line, at a key that is known to follow it.
_NEXT_LINE = r"\n {3}[A-Z]\w*="
_FREE_VALUES = {
    "jobname": re.compile(
        rf"(?s)\s(?:Job)?Name=(.*?)(?={_NEXT_LINE}|\s+(?:\w*SLUID|HetJobIdSet|UserId|JobState)=)"
    ),
    "submitline": re.compile(rf"(?s)\sSubmitLine=(.*?)(?={_NEXT_LINE}| WorkDir=/|\Z)"),
    "workdir": re.compile(r"(?s)\sWorkDir=(.*?)(?=\s+[A-Z]\w+=|\s*\Z)"),
    "comment": re.compile(rf"(?s)\sComment=(.*?)(?={_NEXT_LINE}| Std(?:Err|In)=|\Z)"),
}
# A value may have spaces, as a time in the site's own format does.
_PAIR = re.compile(r"(?:^|\s)([A-Za-z][\w/:]*)=(\S*(?: +(?![A-Za-z][\w/:]*=)\S+)*)")


def is_key_values(source: Source) -> bool:
    return bool(re.match(r"(\s*scontrol: .*)*\s*JobId=\d+ ", source.head))


def read_key_values(source: Source) -> Iterator[Batch]:
    return record_batches(source, _records(source), _job)


def _records(source: Source) -> Iterator[Record]:
    begun, length, lines = 0, 0, list[str]()
    for line_number, line in source.lines():
        if not line.startswith(("JobId=", " ")) and (message := message_in(line)):
            yield line_number, line, message
            continue
        if line.startswith("JobId=") or length > limits.LINE_CHARACTERS:
            if lines:
                yield begun, "\n".join(lines), "\n".join(lines)
            length, lines = 0, []
        if lines or line.strip():
            begun, length = begun if lines else line_number, length + len(line) + 1
            lines.append(line)
    if lines and source.growing and "ExitCode=" not in lines[-1]:
        source.next_line = begun
    elif lines:
        yield begun, "\n".join(lines), "\n".join(lines)


def _job(record: str) -> dict[str, Any]:
    job: dict[str, Any] = {}
    for name, pattern in _FREE_VALUES.items():
        if found := pattern.search(record):
            job[name], record = found[1], record[: found.start()] + record[found.end() :]
    pairs = _PAIR.findall(record)
    given = dict(reversed(pairs))
    if "ExitCode" not in given:
        raise RowError("the record is cut short: it has no ExitCode")
    if sum(key == "JobState" for key, _ in pairs) > 1:
        raise RowError("the record has run into the next one")
    job |= {
        name: next((given[key] for key in keys.split("|") if key in given), None)
        for name, keys in _KEYS.items()
    }
    task = given.get("ArrayTaskId", "")
    array = given.get("ArrayJobId"), task or None, None if task.isdigit() else task
    het = (
        given.get("HetJobId") or given.get("PackJobId"),
        given.get("HetJobOffset") or given.get("PackJobOffset"),
    )
    job |= job_ids(given["JobId"], *array, *het)
    job["user"] = given.get("UserId", "").partition("(")[0]
    job["reason"] = given.get("Reason", "").replace("_", " ")
    job["nodelist"] = job["nodelist"] or "None assigned"
    job["interactive"] = {"0": 1, "1": 0}.get(given.get("BatchFlag", ""))
    job["elapsed"] = given.get("RunTime")
    if "mem=" not in (job["reqtres"] or ""):
        per_cpu, per_node = given.get("MinMemoryCPU"), given.get("MinMemoryNode")
        job["reqmem"] = f"{per_cpu}c" if per_cpu else f"{per_node}n" if per_node else None
    in_log = "ProcCnt" in given
    job["timelimitraw" if in_log else "timelimit"] = given.get("TimeLimit")
    if in_log and state_named(job["state"] or "") == "pending":
        job["state"] = "REQUEUED"
    return job
