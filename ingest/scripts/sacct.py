"""Cuts the output of `sacct -B` into each job's script.

sacct prints a heading, a rule and the script as it is. Slurm 22.05 adds a newline; 24.11 adds nothing, so the
next heading may be glued to the script's last line. A script can hold a heading too, and nothing in the text
tells that from a real one. So whatever may be a heading ends a script, and no job gets text that follows it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import IO

from jobcast.ingest import limits
from jobcast.ingest.batches import Batch, Record, RowError
from jobcast.ingest.scripts.rows import TOO_LONG, script_batches
from jobcast.ingest.source import Source

RULE = "-" * 80
JOB = r"(\d{1,20}(?:\+\d{1,9}|_[\d\[\]%,:.-]+)?)"
HEADING = re.compile(rf"Batch[ \xa0]Script[ \xa0]for[ \xa0]{JOB} *$")

_NONE = "NONE\n"
_CONTESTED = RowError(
    "the file has different scripts for this job, so one of them may be text inside another job's script. "
    "Export this job's script alone"
)

Ask = Callable[[Sequence[str]], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Section:
    """What follows a heading. `script` is None if it is too long."""

    line: int
    job: str
    script: str | None

    @property
    def monitor_id(self) -> str:
        """The tasks that have not started go by one name, such as 48_[0-99]."""
        return self.job.partition("_[")[0]

    @property
    def is_none(self) -> bool:
        return self.script in (_NONE, "\n")


def is_batch_scripts(source: Source) -> bool:
    """A few lines may come first, such as a prompt, but not a script, which would be lost."""
    return bool(re.search(rf"(?m)\A(?:(?!#!).*\n){{0,5}}{HEADING.pattern}\n{RULE} *$", source.head))


def read_batch_scripts(source: Source) -> Iterator[Batch]:
    if not is_batch_scripts(source):
        raise source.error(
            "the file is not the output of `sacct -B`, which begins 'Batch Script for ID'. "
            "A single script must be in a file named by its job's id, such as 1234.sh."
        )
    return script_batches(_uncontested(source))


def asked_scripts(ids: Sequence[str], ask: Ask) -> list[Batch]:
    """The scripts of these jobs, where `ask(ids)` gives the output of `sacct -B -j ids`.

    If a heading is in doubt, each half of the ids is asked for again, down to the one job whose script holds it.
    """
    return list(script_batches(_asked(ids, ask))) if ids else []


def _script_follows(job: str, line: str) -> bool:
    """sbatch takes no script that begins in another way."""
    return line.startswith("#!") or line.rstrip() == "NONE"


def sections(
    lines: Iterable[tuple[int, str]],
    counts: Callable[[str, str], bool] = _script_follows,
    heading: re.Pattern[str] = HEADING,
) -> Iterator[Section]:
    """After the first, a heading is one if it `counts`, given its job and the line under its rule.

    Under a heterogeneous job's later parts, sacct can print the script of an unrelated job. They get their leader's.
    """
    leaders: dict[str, str | None] = {}
    for section in _as_printed(lines, counts, heading):
        leader, _, offset = section.job.partition("+")
        if offset == "0":
            leaders[leader] = section.script
        yield replace(section, script=leaders.get(leader, _NONE)) if offset else section


def _as_printed(
    lines: Iterable[tuple[int, str]], counts: Callable[[str, str], bool], heading: re.Pattern[str]
) -> Iterator[Section]:
    job, begun, length = None, 0, 0
    held: list[str] = []

    def finished() -> Iterator[Section]:
        if job is not None:
            too_long = length > limits.SCRIPT_CHARACTERS
            yield Section(begun, job, None if too_long else "\n".join(held).rstrip("\n") + "\n")

    def with_end() -> Iterator[tuple[int, str]]:
        """A heading with nothing under it, where an export was cut short, is no part of the script before."""
        number = 0
        for number, line in lines:
            yield number, line
        if held and held[-1].rstrip() == RULE and len(held) > 1 and heading.search(held[-2]):
            yield number + 1, "NONE"

    for number, line in with_end():
        found = heading.search(held[-2]) if len(held) > 1 and held[-1].rstrip() == RULE else None
        if found and (job is None or counts(found[1], line)):
            held[-2:] = [held[-2][: found.start()]]
            yield from finished()
            job, begun, held, length = found[1], number - 2, [], 0
        held.append(line)
        length += len(line) + 1
        if length > limits.SCRIPT_CHARACTERS:
            del held[:-2]
    yield from finished()


def _uncontested(source: Source) -> Iterator[Record]:
    """A job with two different scripts gets neither, unless one is the file's first, which no script holds."""
    seen: dict[str, int] = {}
    contested = set()
    for section in sections(source.lines()):
        if seen.setdefault(section.monitor_id, hash(section.script)) != hash(section.script):
            contested.add(section.monitor_id)
    unreported = set(contested)
    for place, section in enumerate(sections(source.lines())):
        if place == 0 or section.monitor_id not in contested:
            yield from _record(section, source)
        elif section.monitor_id in unreported:
            unreported.remove(section.monitor_id)
            yield section.line, f"Batch Script for {section.job}", _CONTESTED


def _record(section: Section, source: Source) -> Iterator[Record]:
    if section.script is None:
        yield section.line, f"Batch Script for {section.job}", TOO_LONG
    elif section.is_none:
        source.findings.note("Some jobs have no script, as is usual for srun and salloc.")
    else:
        yield section.line, section.script, (section.monitor_id, source.modified, section.script)


def _asked(ids: Sequence[str], ask: Ask) -> Iterator[Record]:
    with ask(ids) as output:
        source = Source("sacct --batch-script", output)
        if len(ids) == 1 or _is_certain(sections(source.lines(), lambda *_: True), set(ids)):
            for section in sections(
                source.lines(), _of_one_job(source) if len(ids) == 1 else lambda *_: True
            ):
                yield from _record(section, source)
            return
    half = len(ids) // 2
    yield from _asked(ids[:half], ask)
    yield from _asked(ids[half:], ask)


def _is_certain(found: Iterable[Section], ids: set[str]) -> bool:
    """Each heading was asked for and comes once, and the tasks of an array share their script."""
    jobs: set[str] = set()
    shared: dict[str, int] = {}
    for section in found:
        leader, _, offset = section.job.partition("+")
        family = leader.partition("_")[0]
        raw_id = str(int(family) + int(offset)) if offset.isdigit() else family
        if section.job in jobs or ids.isdisjoint((section.job, family, raw_id)):
            return False
        jobs.add(section.job)
        if not section.is_none and shared.setdefault(family, hash(section.script)) != hash(section.script):
            return False
    return True


def _of_one_job(source: Source) -> Callable[[str, str], bool]:
    """The answer for one id has further headings only for the rest of its array or heterogeneous job."""
    first = HEADING.search(source.head.partition("\n")[0])
    family = re.match(r"\d+[_+]", first[1]) if first else None
    return lambda job, _: family is not None and job.startswith(family[0])
