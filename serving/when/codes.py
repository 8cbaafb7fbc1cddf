"""A scheduler's reasons for waiting, as sentences.

Free text, such as a PBS comment, may name users. So nothing of a reason is repeated but a code that is known here.
"""

import re

_ADMINISTRATOR = "Ask the site's administrators"
_CHANGE = "It cannot start until the request or the limit is changed"

_SENTENCES = {
    "JobHeldUser": "It is held until its owner releases it",
    "JobHeldAdmin": "It is held until an administrator releases it",
    "JobHoldMaxRequeue": "It is held because it was requeued too often",
    "BeginTime": "Its begin time has not come yet",
    "Dependency": "It waits for another job",
    "DependencyNeverSatisfied": "Its dependency can never be met",
    "JobArrayTaskLimit": "Its array already runs as many tasks at once as it may",
    "Licenses": "It waits for a licence that other jobs are using",
    "Reservation": "It waits for its reservation to begin, or for room in it",
    "ReservationDeleted": "It is held because its reservation was deleted",
    "ReservationInvalid": "Its reservation is not valid",
    "ReqNodeNotAvail": "Nodes that it needs are down, drained or reserved",
    "NodeDown": "A node that it needs is down",
    "BadConstraints": "No nodes meet its constraints",
    "Constraints": "No nodes that meet its constraints are free",
    "PartitionDown": "Its partition is down",
    "PartitionInactive": "Its partition does not start jobs at present",
    "PartitionTimeLimit": f"It asks for more time than its partition allows. {_CHANGE}",
    "PartitionNodeLimit": "It asks for a number of nodes that its partition does not allow, or cannot give at present",
    "PartitionConfig": f"It asks for more than its partition has or allows. {_CHANGE}",
    "MaxMemPerLimit": f"It asks for more memory for each CPU or node than its partition allows. {_CHANGE}",
    "AccountNotAllowed": f"Its account may not use its partition. {_ADMINISTRATOR}",
    "QOSNotAllowed": f"Its QOS may not be used in its partition. {_ADMINISTRATOR}",
    "InvalidAccount": f"Its account is not valid. {_ADMINISTRATOR}",
    "InvalidQOS": f"Its QOS is not valid. {_ADMINISTRATOR}",
    "AccountingPolicy": "A limit of its account or its QOS holds it",
    "QOSUsageThreshold": "Its account has used too much of its fair share for this QOS",
    "DeadLine": "It cannot end before its deadline",
    "JobLaunchFailure": "It could not be launched",
    "Cleaning": "The scheduler is cleaning up after its last run",
    "Prolog": "The scheduler is preparing its nodes",
    "BurstBufferResources": "It waits for space in the burst buffer",
    "BurstBufferStageIn": "Its files are being copied to the burst buffer",
    "BurstBufferOperation": "An operation on its burst buffer failed",
    "FedJobLock": "Another cluster of the federation is deciding on it",
}
_CODES = {code.lower(): code for code in _SENTENCES}

# For schedulers and cases that have no code. The first pattern that is found decides.
_PHRASES = {
    "maintenance": "It would not end before a maintenance begins, so it waits until that is over",
    "reserved for other job": "Nodes that it needs are kept for a job of higher priority",
    "required for job are down": "Nodes that it needs are down, drained, or kept for a partition of higher priority",
    "launch.failed": "It is held because it could not be launched",
    r"held|\bhold": "It is held",
    "can never run": "The scheduler says that it can never run",
    "licen[cs]e": _SENTENCES["Licenses"],
    "dedicated time|prime ?time": "It would run into a time that is set aside for other jobs",
    "queue not started": _SENTENCES["PartitionInactive"],
    "limit|exceed": "A limit of its user, its group or its queue holds it",
}

_THINGS = {
    "cpu": "CPUs",
    "mem": "memory",
    "memory": "memory",
    "node": "nodes",
    "gres": "GPUs or other generic resources",
    "license": "licences",
    "billing": "billing units",
    "energy": "energy",
    "bb": "burst buffer space",
    "job": "running jobs",
    "jobs": "running jobs",
    "submitjob": "queued jobs",
    "submitjobs": "queued jobs",
    "wall": "run time",
    "wallduration": "run time",
    "time": "run time",
    "resource": "resources",
    "unknown": "resources",
}
# Slurm makes some 150 codes from these parts, such as QOS-Max-Cpu-PerUser-Limit or Assoc-Grp-Mem-RunMinutes.
_LIMIT = re.compile(
    rf"(?=qos|assoc|max)(?P<owner>qos|assoc(?:iation)?)?(?P<kind>grp|max|min)?(?P<thing>{'|'.join(_THINGS)})"
    r"(?P<time>runmin(?:ute)?s|minutes)?(?:per(?P<per>job|node|user|account))?(?:limit|notsatisfied)?",
    re.IGNORECASE | re.ASCII,
)


def known_code(said: str) -> str | None:
    """Slurm may put details after a code, as in `ReqNodeNotAvail, UnavailableNodes:c1`."""
    word = re.split(r"[,\s]", said.strip()[:100])[0]
    if word in ("Priority", "Resources") or _LIMIT.fullmatch(word):
        return word
    return _CODES.get(word.lower()) if word == said.strip() or word == "ReqNodeNotAvail" else None


def sentence(said: str) -> str | None:
    """None if the reason is not known here, or says only that the job waits its turn."""
    code, text = known_code(said), said[:500].replace("_", " ").lower()
    if code in _SENTENCES and code != "ReqNodeNotAvail":
        return f"{_SENTENCES[code]} ({code})."
    if code and (limit := _LIMIT.fullmatch(code.lower())):
        return f"{_at_limit(**limit.groupdict())} ({code})."
    phrase = next((words for pattern, words in _PHRASES.items() if re.search(pattern, text)), None)
    if code == "ReqNodeNotAvail":
        return f"{phrase if re.search('maintenance|other job', text) else _SENTENCES[code]} ({code})."
    return phrase and f"{phrase}."


def _at_limit(owner: str | None, kind: str | None, thing: str, time: str | None, per: str | None) -> str:
    what, is_account = _THINGS[thing], (owner or "").startswith("assoc")
    setter = "its account" if is_account else "its QOS"
    if kind == "min":
        return f"It asks for too little: {setter} has a minimum for {what}. {_CHANGE}"
    if per in ("job", "node"):
        measure = f"{what} multiplied by time" if time else what
        return f"It asks for more {measure} than {setter} allows for one {per}. {_CHANGE}"
    holder = {"user": "Its user", "account": "Its account"}.get(per or "") or (
        "Its account or user" if is_account else "Its QOS"
    )
    if time == "minutes" or what == "run time":
        return f"{holder} has too little of its budget for {what} left. {_ADMINISTRATOR}"
    if time:
        return f"{holder} is at the limit on the time that running jobs may still hold {what}"
    return f"{holder} is at the limit on {what}, so it waits until other jobs end"
