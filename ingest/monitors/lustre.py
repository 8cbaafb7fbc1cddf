"""Lustre's `job_stats`, of every version. It is not read as YAML: some of it is not, and ids would be mangled."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import PurePath
from typing import Any

import pandas as pd

from jobcast.errors import JobcastError
from jobcast.ingest.batches import BATCH_ROWS, Batch, typed_rows
from jobcast.ingest.parsing.times import local_moment
from jobcast.ingest.source import Source

STAMP = "# taken_at: "
# Begins the `monitor_id` of an entry that names no job.
NO_JOB = "lustre:"

_TIME = r"1\d{9}(?:\.\d+)?|\d{4}-?\d\d-?\d\d[T _-]\d\d[:-]?\d\d[:-]?\d\d(?:Z|[+-]\d\d:?\d\d)?"
_LINES = re.compile(
    r"(?m)^(?:[ \t]*(?P<key>snapshot_time|start_time|read_bytes|write_bytes)[ \t]*:(?P<value>.*)"
    r"|[ \t]*-[ \t]+job_id[ \t]*:(?P<entry>.*)"
    rf"|(?:{STAMP})?(?P<stamp>{_TIME})[ \t]*$"
    r"|(?P<bare>job_stats:).*"
    r"|(?P<parameter>[^\s=]+)=(?P<opened>\s*job_stats:)?)"
)
_TARGET = re.compile(r"[\w-]+-(?:OST|MDT)[0-9a-fA-F]{4}")
_SUM = re.compile(r"\s*\{.*?\bsum:\s*(\d{1,20})\s*(,.*)?\}\s*")
_SECONDS = re.compile(r"\s*(\d+(?:\.\d+)?)(?:\s.*)?")
_LONGEST_ID = 31

# A smaller `snapshot_time` counts from the server's boot, as in 2.15.0 and 2.15.1.
_EPOCH_CLOCK = 1e9

_JOB = r"(?P<job>\d+(?:\[\d+\])?|[f\u0192][1-9A-HJ-NP-Za-km-z]{5,11})(?:\.[A-Za-z][\w.-]*?)??"
_FIELDS = {"j": _JOB, "u": r"\d+", "g": r"\d+", "p": r"\d+", "e": ".+", "h": r"[\w.-]+", "H": r"[\w-]+"}


@dataclass
class _Dump:
    line: int
    taken_at: float | None = None
    targets: set[str] = field(default_factory=set)
    entries: list[dict[str, Any]] = field(default_factory=list)


def is_job_stats(source: Source) -> bool:
    return bool(re.search(r"(?m)^(\S+\.job_stats=|job_stats:\s*$)", source.head))


def job_finder(pattern: str) -> Callable[[str], str | None]:
    """Finds the job in an entry's id, by the site's `jobid_name` or by a regular expression with a group `job`."""
    cut = None
    if "(?P<job>" not in pattern:
        if pattern.count("%j") != 1:
            raise JobcastError(
                f"The Lustre id pattern {pattern!r} needs %j once, as in %j.%u: it is the site's jobid_name. "
                "A regular expression with a group (?P<job>...) is also accepted."
            )
        parts = [
            _FIELDS.get(part[1:], ".*") if part.startswith("%") else re.escape(part)
            for part in re.findall(r"%.|[^%]", pattern)
        ]
        # Lustre cuts long ids silently. The job is still sure if what follows it has begun.
        upto = parts.index(_JOB) + 2
        pattern, cut = "".join(parts), "".join(parts[:upto]) + ".*" if upto <= len(parts) else None
    try:
        whole = re.compile(pattern)
    except re.error as error:
        raise JobcastError(
            f"The Lustre id pattern {pattern!r} is not a regular expression: {error}"
        ) from None

    @cache
    def find(entry: str) -> str | None:
        found = whole.fullmatch(entry) or (
            re.fullmatch(cut, entry) if cut and len(entry) >= _LONGEST_ID else None
        )
        # Flux writes the first letter of its ids by the locale.
        return re.sub("^f", "\u0192", found["job"]) if found and found["job"] else None

    return find


def read_job_stats(source: Source) -> Iterator[Batch]:
    find_job = job_finder(source.settings.lustre_job_id)
    entries: list[dict[str, Any]] = []
    targets: list[tuple[float, str]] = []
    for number, dump in enumerate(_dumps(source)):
        taken_at = dump.taken_at or _guess_time(source, dump, number == 0 and not source.resumed)
        targets += [(taken_at, target) for target in sorted(dump.targets)]
        has_storage = any("MDT" not in target for target in dump.targets)
        for entry in dump.entries:
            active = entry.get("snapshot_time", 0)
            job = find_job(entry["entry"])
            if job is None and re.search(r"(?i)^\d|job", entry["entry"]):
                source.findings.note(
                    f"Some ids do not fit the pattern {source.settings.lustre_job_id}. "
                    "If they are job ids, give the site's jobid_name with --lustre-job-id."
                )
            entry |= {"taken_at": taken_at, "moment": active if active > _EPOCH_CLOCK else taken_at}
            entry |= {"monitor_id": job or NO_JOB + entry["entry"], "began": entry.get("start_time")}
            if not has_storage and not entry.get("read_bytes") and not entry.get("write_bytes"):
                # Metadata servers alone cannot show that a job did no IO.
                entry |= {"read_bytes": None, "write_bytes": None}
        entries += dump.entries
        if len(entries) >= BATCH_ROWS:
            yield _batch(entries, targets)
            entries, targets = [], []
    if targets:
        yield _batch(entries, targets)


def _batch(entries: list[dict[str, Any]], targets: list[tuple[float, str]]) -> Batch:
    rows = typed_rows("lustre", entries)
    rows["entry"] = rows["entry"].fillna("")
    return Batch("lustre", rows, targets=pd.DataFrame(targets, columns=["taken_at", "target"]))


def _guess_time(source: Source, dump: _Dump, is_first: bool) -> float:
    if source.started_at:
        return source.started_at
    named = re.search(rf"(?<!\d)({_TIME})(?!\d)", PurePath(source.name).name) if is_first else None
    if named and (moment := _moment(named[1], source)):
        return moment
    source.findings.note(
        "The dump has no time stamp, so its time was estimated. "
        "Take dumps with `jobcast lustre-dump`, which adds one."
    )
    latest = max((entry.get("snapshot_time", 0) for entry in dump.entries), default=0)
    return float(latest if _EPOCH_CLOCK < latest < 4 * _EPOCH_CLOCK else source.modified)


def _moment(text: str, source: Source) -> float | None:
    if re.fullmatch(r"[\d.]+", text):
        return float(text)
    try:
        moment = datetime.fromisoformat(
            re.sub(r"[T _-](\d\d)[:-]?(\d\d)[:-]?(\d\d)(?=$|[Z+-])", r"T\1:\2:\3", text)
        )
    except ValueError:
        return None
    if moment.tzinfo:
        return moment.timestamp()
    return local_moment(moment.replace(tzinfo=UTC).timestamp(), source.timezone)


def _dumps(source: Source) -> Iterator[_Dump]:
    """A dump ends at a time stamp, or where a target comes a second time."""
    # A file read straight from /proc does not name its target, so its path and its operations must do.
    in_path = _TARGET.findall(source.name) or re.findall(r"(?:OST|MDT)[0-9A-F]{4}", source.name.upper())
    unnamed = "unnamed-MDT" if re.search(r"(?m)^\s+mknod:", source.head) else "unnamed"
    dump, target = _Dump(0), None
    entry: dict[str, Any] | None = None
    for line, block in source.blocks():
        position = 0
        for found in _LINES.finditer(block):
            line += block.count("\n", position, found.start())
            position, kind = found.start(), found.lastgroup
            if kind == "value":
                if entry is not None:
                    _add_value(entry, found["key"], found["value"])
                continue
            entry = None
            if kind == "entry":
                entry = {"target": target, "entry": _unquoted(found["entry"]), "line": line, "text": found[0]}
                dump.entries.append(entry)
                continue
            opens = kind == "bare" or (kind != "stamp" and found["parameter"].endswith(".job_stats"))
            target = None
            if opens:
                named = _TARGET.findall(found["parameter"] or "") or in_path
                target = named[-1] if named else (found["parameter"] or unnamed)[:200]
            if target == unnamed:
                source.findings.note(
                    "The dump does not name its OST or MDT. All such dumps are treated as coming from one target."
                )
            if kind == "stamp" or target in dump.targets:
                if dump.targets:
                    yield _checked(dump)
                dump = _Dump(line, _moment(found["stamp"], source) if kind == "stamp" else None)
            if target:
                dump.targets.add(target)
                dump.line = dump.line or line
    if entry is not None and "write_bytes" not in entry and ("read_bytes" in entry or "OST" in str(target)):
        entry.setdefault("fault", "the entry is cut short")
    if source.growing and dump.line:
        # The last dump may not be whole yet. Read again, it takes the place of this reading.
        source.next_line = dump.line
        dump.entries = [entry for entry in dump.entries if "fault" not in entry and "snapshot_time" in entry]
    if dump.targets or dump.entries:
        yield _checked(dump)


def _add_value(entry: dict[str, Any], key: str, value: str) -> None:
    entry["text"] += f"\n  {key}:{value}"
    if key in entry:
        entry["fault"] = f"{key} comes twice: the next entry's job_id line is damaged"
    elif found := (_SUM if key.endswith("bytes") else _SECONDS).fullmatch(value):
        entry[key] = float(found[1])
    else:
        entry[key], entry["fault"] = math.nan, f"{key} {value.strip()[:60]!r} cannot be read"


def _checked(dump: _Dump) -> _Dump:
    for entry in dump.entries:
        if entry["target"] is None:
            entry["fault"] = "the entry has no job_stats heading above it"
        elif "snapshot_time" not in entry:
            entry["fault"] = "the entry has no snapshot_time"
    dump.targets = dump.targets or {"unnamed"}
    return dump


def _unquoted(text: str) -> str:
    text = text.strip()
    if len(text) < 2 or text[0] != '"' or text[-1] != '"':
        return text
    raw = re.sub(rb"\\x(?!00)([0-9a-fA-F]{2})", lambda code: bytes([int(code[1], 16)]), text[1:-1].encode())
    return raw.decode(errors="replace")
