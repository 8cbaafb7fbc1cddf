"""OAR 2 and 3: `oarstat -J` in its several shapes, and a JSON dump of the database's tables."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from jobcast.ingest.batches import Batch, Record, RowError, job_batches
from jobcast.ingest.logs.queues import as_listing, scheduler_batch
from jobcast.ingest.parsing.durations import duration
from jobcast.ingest.parsing.json_records import Document, has_keys
from jobcast.ingest.parsing.values import number, positive, text
from jobcast.ingest.requests.oar import oar_request, oar_walltime
from jobcast.ingest.source import Source

_WAITING = ("Waiting", "Hold", "toAckReservation")
_RUNNING = ("toLaunch", "Launching", "Running", "Suspended", "Resuming", "Finishing", "toError")
_FINISHED = ("Terminated", "Error")
_EVENTS = {"WALLTIME": "timeout", "BESTEFFORT_KILL": "preempted", "FRAG_JOB_REQUEST": "cancelled"}


def is_oarstat(source: Source) -> bool:
    return (
        has_keys(source, "submissionTime")
        or has_keys(source, "submission_time", r"queue_name|launching_directory|assigned_moldable_job|\d+")
        or has_keys(source, "ref_time", "records")
        or bool(re.match(r'\s*\{\s*"\d+"\s*:\s*"[A-Za-z]+"', source.head))
        or _is_plain_text(source)
    )


def _is_plain_text(source: Source) -> bool:
    return bool(re.match(r"\s*(Job_Id: \d+\n|Job id +S +User)", source.head))


def read_oarstat(source: Source) -> Iterator[Batch]:
    if _is_plain_text(source):
        raise source.error(
            "the file is oarstat's plain text output, which has no exact times. Export with: oarstat -J -f"
        )
    shapes: set[str] = set()
    batches = list(map(scheduler_batch, job_batches(_records(source, shapes), _job)))
    # With no options oarstat lists just the live queue.
    live = all(batch.rows["state"].isin(["pending", "running"]).all() for batch in batches)
    return as_listing(batches, source) if live and not shapes else iter(batches)


def _records(source: Source, shapes: set[str]) -> Iterator[Record]:
    document = Document(source)
    while mark := document.peek():
        if mark == "[":
            yield from document.items()
            continue
        for key in document.keys():  # noqa: SIM118
            if key.isdigit():
                line, raw, job = document.record()
                yield line, raw, {"id": key} | (job if isinstance(job, dict) else {"state": job})
                continue
            shapes.add(key)
            if key == "jobs":
                yield from document.items()
            elif key == "data":
                yield from _joined_tables(document, source)
            else:
                document.record()


def _joined_tables(document: Document, source: Source) -> Iterator[Record]:
    """A job's walltime and resources hang from its moldable description: the one that ran, or else the first."""
    tables: dict[str, Any] = defaultdict(list)
    try:
        lines = {}
        for line, _, table in document.items():
            name = table.get("model") or table["table"]
            tables[name], lines[name] = table["records"], line
        resources = {
            resource["id"]: resource for resource in tables["Resource"] if resource["type"] == "default"
        }
        held, descriptions, extras = defaultdict(list), defaultdict(dict), defaultdict(list)  # type: ignore[var-annotated]
        for link in tables["AssignedResource"]:
            if link["resource_id"] in resources:
                held[link["moldable_id"]].append(resources[link["resource_id"]])
        for description in tables["MoldableJobDescription"]:
            descriptions[description["job_id"]][description["id"]] = description
        for extra in (*tables["EventLog"], *tables["JobType"]):
            extras[extra["job_id"]].append(extra)
        for job in tables["Job"]:
            own, ran = descriptions[job["id"]], job.get("assigned_moldable_job")
            joined = {
                "walltime": (own.get(ran) or own[min(own)])["walltime"] if own else None,
                "assigned_resources": [resource["id"] for resource in held[ran]],
                "network_address": [resource["network_address"] for resource in held[ran]],
                "events": [extra for extra in extras[job["id"]] if "date" in extra],
                "types": [extra["type"] for extra in extras[job["id"]] if "date" not in extra],
            }
            yield lines["Job"], str(job), job | joined
    except (KeyError, TypeError, AttributeError) as error:
        raise source.error(f"the file's tables are not OAR's ({error!r})") from None


def _job(record: Any) -> dict[str, Any]:
    def given(*names: str) -> Any:
        return next((record[name] for name in names if record.get(name) is not None), None)

    job_id, state = text(given("Job_Id", "id", "job_id")), record["state"]
    if state not in (*_WAITING, *_RUNNING, *_FINISHED):
        raise RowError.is_not(state, "a state")
    submit = positive(given("submissionTime", "submission_time"))
    if math.isnan(submit):
        raise RowError(f"job {job_id} is {state}, but has no submission time (export with: oarstat -J -f)")
    # Without -f, and for jobs that never ran, only these texts have the request.
    summary = dict(re.findall(r"\b([RW])=(\d[\d:]*)", given("message") or ""))
    wanted = (given("wanted_resources") or "").partition('" -l')[0]
    request = oar_request(wanted)
    resources = given("assigned_resources", "resource_id") or ()
    start, events = positive(given("startTime", "start_time")), given("events") or ()
    end = positive(given("stopTime", "stop_time") or 0)
    if math.isnan(end) and state in _FINISHED:
        end = max((positive(event.get("date")) for event in events), default=math.nan)
    if start == end and state == "Error" and not resources:
        start = math.nan
    queue, types = text(given("queue", "queue_name")), given("types") or ()
    waits_for = [str(other) for other in given("dependencies") or ()]
    return {
        "job_id": job_id,
        "submit": submit,
        "start": start,
        "end": end,
        "state": "pending"
        if state in _WAITING
        else "running"
        if state in _RUNNING
        else _outcome(record, events),
        "pending_reason": "held" if state == "Hold" else None,
        "user": text(given("owner", "user", "job_user")),
        "account": text(given("project")),
        "queue": queue,
        "name": text(given("name", "job_name")),
        "workdir": text(given("launchingDirectory", "launching_directory")),
        "script": text(given("command")),
        "nodes": positive(
            len(set(given("assigned_network_address", "network_address") or ())) or request.nodes
        ),
        "gpus": request.gpus,
        "cpus": positive(len(set(resources)) or summary.get("R") or request.cpus),
        "allocated_cpus": positive(len(set(resources))),
        "requested_seconds": duration(given("walltime") or summary.get("W") or oar_walltime(wanted)),
        "interactive": float(given("jobType", "type", "job_type") == "INTERACTIVE"),
        "besteffort": float("besteffort" in types or queue == "besteffort"),
        "reservation": None if given("reservation") == "None" else text(given("reservation")),
        "dependency": text(":".join(["afterany", *waits_for])) if waits_for else None,
        "array_id": text(given("array_id")),
        "array_index": number(given("array_index")),
    }


def _outcome(record: Any, events: Any) -> str:
    """`Terminated` says only that the script ran to an end; its exit code says how."""
    kinds = {event["type"] for event in events}
    if by_event := next((state for kind, state in _EVENTS.items() if kind in kinds), None):
        return by_event
    return "failed" if record["state"] == "Error" or number(record.get("exit_code")) > 0 else "completed"
