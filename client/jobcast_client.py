"""Talks to the jobcast service. It needs only Python 3.8's standard library, so a copy of this one file works.

    python3 jobcast_client.py predict job.sh --site mycluster
    python3 jobcast_client.py plan job.sh --site mycluster
    python3 jobcast_client.py when 1234 --site mycluster
    python3 jobcast_client.py efficiency [1234] --site mycluster
    python3 jobcast_client.py soft-limit job.sh --site mycluster

JOBCAST_URL, JOBCAST_SITE and JOBCAST_TOKEN stand in for the options. As a module, use `Client`.
"""

from __future__ import annotations

import argparse
import getpass
import http.client
import json
import os
import re
import sys
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

DEFAULT_URL = "http://127.0.0.1:3000"
LISTED_TASKS = 20
# The service takes no longer script. Of one that is, the two ends are sent: they are what models read.
MAX_SCRIPT, SCRIPT_END = 4 * 2**20, 2**17


class ServiceError(Exception):
    """`status` is the HTTP status, or None if the service could not be reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """The token is `token`, or else the one that `Client.tokens` has for the address, or else JOBCAST_TOKEN."""

    tokens: ClassVar[dict[str, str]] = {}

    def __init__(
        self, url: str = DEFAULT_URL, timeout_seconds: float = 120, token: str | None = None
    ) -> None:
        self.url, self.timeout_seconds = url.rstrip("/"), timeout_seconds
        self._token = token or self.tokens.get(self.url) or os.environ.get("JOBCAST_TOKEN")
        # Job scripts must never leave the site through a proxy named in the environment.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def predict(self, site: str, jobs: Sequence[Mapping[str, Any]], **options: Any) -> list[dict[str, Any]]:
        """A prediction for each job. `options` are the request's other fields, such as `targets`."""
        answer = self._call("/v1/predict", {"site": site, "jobs": list(jobs), **options})
        return list(answer["predictions"])

    def plan(self, site: str, jobs: Sequence[Mapping[str, Any]], **options: Any) -> dict[str, Any]:
        """When each job would start if submitted now. The answer's `plans` are in the order of `jobs`."""
        return dict(self._call("/v1/plan", {"site": site, "jobs": list(jobs), **options}))

    def forecast(self, site: str) -> dict[str, Any]:
        return dict(self._call("/v1/forecast?" + urllib.parse.urlencode({"site": site})))

    def when(self, site: str, job_id: str) -> dict[str, Any]:
        return dict(self._call("/v1/when?" + urllib.parse.urlencode({"site": site, "job_id": job_id})))

    def efficiency(
        self, site: str, job_id: str | None = None, user: str | None = None, last: int | None = None
    ) -> dict[str, Any]:
        """What a job, an array, or the `last` sweeps of a user asked for and used."""
        asked = {"site": site, "job_id": job_id, "user": user, "last": last}
        query = urllib.parse.urlencode({name: value for name, value in asked.items() if value is not None})
        return dict(self._call(f"/v1/efficiency?{query}"))

    def _call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body, allow_nan=False).encode()
        try:
            request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
            if self._token:
                request.add_unredirected_header("Authorization", f"Bearer {self._token}")
            with self._opener.open(request, timeout=self.timeout_seconds) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise ServiceError(_cause(error), error.code) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise ServiceError(f"The service at {self.url} did not answer ({cause}).") from None


def format_time_limit(seconds: float) -> str:
    """As every scheduler takes it: hours, minutes and seconds."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def format_gpus(count: float, gpu_type: str | None = None) -> str:
    return " ".join(filter(None, [f"{count:,g}", gpu_type, "GPU" if count == 1 else "GPUs"]))


def efficiency_lines(answer: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each line of the report, after the kind of line that it is."""
    lines = [("title", answer["summary"])]
    for sweep in answer["sweeps"]:
        name = f": {sweep['name']}" if sweep["name"] else ""
        owner = f", by {sweep['user']}" if sweep["user"] else ""
        ended = _clock(sweep["end"], "%a %d %b %Y %H:%M %Z")
        lines += [("", ""), ("title", f"{sweep['title']}{name}{owner}"), ("", f"  Ended   {ended}")]
        lines += [("", f"  {line['label']:<8}{line['text']}") for line in sweep["lines"]]
        lines += [("finding", f"  {finding}") for finding in sweep["findings"]]
        lines += [("", "  Next time:")] if sweep["next_time"] else []
        for each in sweep["next_time"]:
            lines += [("directive", f"    {each['directive']}")] if each["directive"] else []
            lines.append(("", " " * (8 if each["directive"] else 4) + each["reason"]))
    lines += [("", "")] if answer["notes"] else []
    lines += [("note", note) for note in answer["notes"]]
    return [(kind, _plain(line)) for kind, line in lines]


def _cause(error: urllib.error.HTTPError) -> str:
    try:
        return str(json.load(error)["error"])
    except (OSError, ValueError, KeyError, TypeError):
        return f"The service answered {error.code} {error.reason}."


def _job_of(path: Path, user: str | None) -> dict[str, Any]:
    raw = path.read_bytes()
    script = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    if len(script) > MAX_SCRIPT:
        script = script[:SCRIPT_END].rpartition("\n")[0] + "\n" + script[-SCRIPT_END:].partition("\n")[2]
    user = user or getpass.getuser()
    job = {"user": user, "workdir": str(Path.cwd()), "script": script.replace("\r\n", "\n")}
    if not re.search(r"(?m)^#(SBATCH.* (-J|--job-name)|PBS.* -N|OAR.* (-n|--name)|BSUB.* -J)", script):
        job["name"] = path.name
    return job


def _plan(client: Client, site: str, job: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    answer = client.plan(site, [job])
    (plan,) = answer["plans"]
    lines = [plan["summary"]]
    for name in "start", "end":
        if at := plan[name]:
            lines.append(f"{name}: {_range(at)}")
    for offer in plan["alternatives"]:
        lines += [offer["sentence"], *(f"    {directive}" for directive in offer["directives"])]
    return answer, lines + _waste_lines(plan["prediction"]) + plan["notes"] + plan["warnings"]


def _predict(client: Client, site: str, job: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    answer = client.predict(site, [job], read_directives=True, check_partition=True)[0]
    formatters = [("runtime", "runtime", format_time_limit), ("mem_max", "peak memory", _mebibytes)]
    formatters += [("mem_max_node", "peak memory of a node", _mebibytes)]
    formatters += [("read_bytes", "reads", _mebibytes), ("write_bytes", "writes", _mebibytes)]
    formatters += [("gpu", "GPU use", lambda share: f"{100 * share:.0f} %")]
    formatters += [("gpu_mem_max", "peak memory of a GPU", _mebibytes)]
    formatters += [("power", "mean power", lambda watts: f"{watts:,.0f} W")]
    lines = []
    for target, label, formatter in formatters:
        own = answer.get(target)
        if own and not own["little_evidence"]:
            spread = f"8 times in 10, {formatter(own['p10'])} to {formatter(own['p90'])}"
            line = f"{label}: {formatter(own['estimate'])} ({spread})"
            if advice := own.get("advice"):
                line += f"; ask for {advice.get('option') or formatter(advice['limit'])}"
            lines.append(line)
    if not lines:
        print("jobcast: no prediction yet, because too few jobs have finished.", file=sys.stderr)
    elif gpus := answer.get("gpu_request"):
        lines.insert(0, f"On {format_gpus(gpus['count'], gpus['type'])}:")
    return answer, lines + _waste_lines(answer) + answer.get("notes", []) + answer["warnings"]


def _waste_lines(prediction: Mapping[str, Any]) -> list[str]:
    return [f"warning: {each['message']}" for each in prediction.get("waste_warnings", [])]


def _soft_limit(client: Client, site: str, job: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The time alone, for a shell to pass on. No line if the job is to keep its request."""
    answer = client.predict(site, [job], targets=["runtime"], read_directives=True)[0]
    seconds = answer.get("runtime", {}).get("soft_limit_seconds")
    return answer, [format_time_limit(seconds)] if seconds else []


def _when(client: Client, site: str, job_id: str) -> tuple[dict[str, Any], list[str]]:
    answer, lines, last_reason = client.when(site, job_id), [], None
    jobs = answer["jobs"]
    if len(jobs) > LISTED_TASKS:  # Only the first and the last task of each status are shown.
        ends = {
            id(job)
            for order in (jobs, jobs[::-1])
            for job in {each["status"]: each for each in order}.values()
        }
        jobs = [job for job in jobs if id(job) in ends]
    for job in jobs:
        times = [f"{name} {_range(job[name])}" for name in ("start", "end") if job[name]]
        lines.append(f"{job['job_id']} {job['status']}: " + (", ".join(times) or str(job["reason"])))
        if times and job["reason"] not in (None, last_reason):
            lines.append(f"    {job['reason']}")
        last_reason = job["reason"]
    if len(jobs) < len(answer["jobs"]):
        lines.append(f"These are {len(jobs)} of its {len(answer['jobs']):,} tasks. --json lists each.")
    # A service of an earlier release has neither of these fields.
    if answer.get("live"):
        seconds = answer["age_seconds"]
        age = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
        lines.append(f"The data is {age} old.")
    stale = [f"This forecast is stale: it is from {_clock(answer['moment'])}."] if answer["stale"] else []
    return answer, lines + answer.get("notes", stale)


def _range(at: Mapping[str, str]) -> str:
    low, middle, high = (_clock(at[level]) for level in ("p10", "p50", "p90"))
    return middle if low == high else f"{middle} ({low} to {high})"


def _plain(text: str) -> str:
    """Other users' text must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _mebibytes(count: float) -> str:
    return f"{count / 2**20:,.0f} MiB"


def _clock(moment: str, form: str = "%a %d %b %H:%M") -> str:
    return datetime.fromisoformat(moment[:19] + "+00:00").astimezone().strftime(form)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Asks jobcast what a job will use or used, or when it will start."
    )
    parser.add_argument("command", choices=["predict", "plan", "soft-limit", "when", "efficiency"])
    parser.add_argument("subject", nargs="?", help="a job script, or a job's id for when and efficiency")
    parser.add_argument(
        "--site", default=os.environ.get("JOBCAST_SITE"), required="JOBCAST_SITE" not in os.environ
    )
    parser.add_argument("--url", default=os.environ.get("JOBCAST_URL", DEFAULT_URL))
    parser.add_argument("--user", help="whose script or jobs, if not yours")
    parser.add_argument("--last", type=int, help="for efficiency with no id: how many sweeps to show")
    parser.add_argument("--json", action="store_true", help="print the service's whole answer")
    given = parser.parse_intermixed_args()
    if given.subject is None and given.command != "efficiency":
        parser.error(
            f"{given.command} needs " + ("a job's id" if given.command == "when" else "a job script")
        )
    client = Client(given.url, timeout_seconds=10)
    try:
        if given.command == "when":
            answer, lines = _when(client, given.site, given.subject)
        elif given.command == "efficiency":
            user = given.user or (None if given.subject else getpass.getuser())
            answer = client.efficiency(given.site, given.subject, user, given.last)
            lines = [line for _, line in efficiency_lines(answer)]
        else:
            ask = {"predict": _predict, "plan": _plan, "soft-limit": _soft_limit}[given.command]
            answer, lines = ask(client, given.site, _job_of(Path(given.subject), given.user))
    except (ServiceError, OSError) as error:
        sys.exit(_plain(f"jobcast: {error}"))
    for line in [json.dumps(answer, indent=2)] if given.json else map(_plain, lines):
        print(line)


if __name__ == "__main__":
    main()
