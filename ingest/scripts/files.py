"""Job scripts: the output of `sacct -B`, or files named by job id."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jobcast.ingest import limits
from jobcast.ingest.batches import Batch, Record, RowError, in_runs, parsed_rows, typed_rows
from jobcast.ingest.paths import shown
from jobcast.ingest.source import Source
from jobcast.text import decode, without_nuls

_HEADING = re.compile(r"Batch Script for (\d[\w+\[\]%,-]*)")
_RULE = "-" * 80
_NAMED = re.compile(
    r"(?i)(?:(?:job|slurm|oar|pbs|lsf|script)[._-]?)?(?P<id>\d+(?:[_+]\d+|\[\d*\])?)(?:\.[\w-]+)*"
)
_SCRIPT_SUFFIXES = {
    ".sh",
    ".bash",
    ".slurm",
    ".sbatch",
    ".job",
    ".pbs",
    ".sc",
    ".oar",
    ".lsf",
    ".bsub",
    ".script",
}
_TOO_LONG = RowError(f"the script is longer than the limit of {limits.SCRIPT_CHARACTERS:,} characters")


def is_batch_scripts(source: Source) -> bool:
    return bool(re.search(rf"(?m)\A(?:.*\n){{0,5}}{_HEADING.pattern}\n{_RULE}$", source.head))


def is_script_file(path: Path, told: bool = False) -> bool:
    """Logs are often named by a number too (PBS's by their date), so unless `told`, a suffix or the text must agree."""
    if job_named(path) is None or not path.is_file():
        return False
    if told or path.suffix.lower() in _SCRIPT_SUFFIXES or path.name == "script":
        return True
    try:
        with path.open("rb") as file:
            return bool(re.match(r"\s*#(!|SBATCH|PBS|OAR|BSUB)", decode(file.read(256))))
    except OSError:
        return False


def job_named(path: Path) -> str | None:
    """Slurm's own spool has `job.123/script`."""
    named = _NAMED.fullmatch(path.parent.name if path.name == "script" else path.name)
    return named["id"].removesuffix("[]") if named else None


def read_script_files(paths: Sequence[Path]) -> Iterator[Batch]:
    def load(path: Path) -> Record:
        try:
            with path.open("rb") as file:
                raw = file.read(4 * limits.SCRIPT_CHARACTERS + 1)
            script, moment = without_nuls(decode(raw)), path.stat().st_mtime
        except OSError as error:
            return 1, shown(path), RowError(f"{shown(path)}: {error.strerror}")
        if len(script) > limits.SCRIPT_CHARACTERS:
            return 1, shown(path), _TOO_LONG
        return 1, f"{shown(path)}\n{script}", (job_named(path), moment, script)

    return _batches(map(load, paths))


def read_batch_scripts(source: Source) -> Iterator[Batch]:
    if not is_batch_scripts(source):
        raise source.error(
            "the file is not the output of `sacct -B`, which begins 'Batch Script for ID'. "
            "A single script must be in a file named by its job's id, such as 1234.sh."
        )
    return _batches(_scripts(source))


def _scripts(source: Source) -> Iterator[Record]:
    """A heading counts only between an empty line and a rule, and before a script or `NONE`.

    That is how sacct prints one. A script that holds all four lines in a row cannot be told from two scripts.
    """
    job, begun, length = None, 0, 0
    lines: list[str] = []

    def finished() -> Iterator[Record]:
        script = "\n".join(lines)
        if length > limits.SCRIPT_CHARACTERS:
            yield begun, f"Batch Script for {job}", _TOO_LONG
        elif job and script.strip() == "NONE":
            source.findings.note("Some jobs have no script, as is usual for srun and salloc.")
        elif job:
            # The tasks that have not started go by one name, such as 48_[0-99].
            yield begun, script, (job.partition("_[")[0], source.modified, script.rstrip("\n") + "\n")

    for number, line in source.lines():
        opens = line.startswith("#!") or line == "NONE" or job is None
        heading = _HEADING.fullmatch(lines[-2]) if opens and len(lines) > 1 and lines[-1] == _RULE else None
        if heading and (job is None or len(lines) < 3 or lines[-3] in ("", "NONE")):
            del lines[-2:]
            yield from finished()
            job, begun, lines, length = heading[1], number - 2, [], 0
        lines.append(line)
        length += len(line) + 1
        if length > limits.SCRIPT_CHARACTERS:
            del lines[:-3]
    yield from finished()


def _batches(records: Iterable[Record]) -> Iterator[Batch]:
    def parse(value: tuple[str, float, str]) -> dict[str, Any]:
        return dict(zip(("monitor_id", "moment", "script"), value, strict=True), source="scripts")

    for run in in_runs(records):
        yield Batch("scripts", typed_rows("scripts", parsed_rows(run, parse)))
