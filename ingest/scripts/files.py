"""Job scripts in files that are named by job id."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jobcast.ingest import limits
from jobcast.ingest.batches import Batch, Record, RowError
from jobcast.ingest.paths import shown
from jobcast.ingest.scripts.rows import TOO_LONG, script_batches
from jobcast.text import decode, without_nuls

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


def is_script_file(path: Path, told: bool = False) -> bool:
    """Logs are often named by a number too (PBS's by their date), so unless `told`, a suffix or the text must agree."""
    if job_named(path) is None or not path.is_file():
        return False
    if told or is_named_as_script(path):
        return True
    try:
        with path.open("rb") as file:
            return bool(re.match(r"\s*#(!|SBATCH|PBS|OAR|BSUB)", decode(file.read(256))))
    except OSError:
        return False


def is_named_as_script(path: Path) -> bool:
    return job_named(path) is not None and (path.suffix.lower() in _SCRIPT_SUFFIXES or path.name == "script")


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
            return 1, shown(path), TOO_LONG
        return 1, f"{shown(path)}\n{script}", (job_named(path), moment, script)

    return script_batches(map(load, paths))
