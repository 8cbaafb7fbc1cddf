"""What a job script's #SBATCH, #PBS, #OAR or #BSUB lines ask for."""

import re

from jobcast.errors import InputError
from jobcast.ingest.scripts.directives.lsf import read_lsf
from jobcast.ingest.scripts.directives.oar import read_oar
from jobcast.ingest.scripts.directives.options import Columns, Options, ScriptRequest
from jobcast.ingest.scripts.directives.pbs import read_pbs
from jobcast.ingest.scripts.directives.slurm import read_slurm

__all__ = ["ScriptRequest", "read_directives", "script_request"]

_DIRECTIVE = re.compile(r"\s*#(SBATCH|PBS|OAR|BSUB)((?:\s|--?[A-Za-z]).*)")
_MAX_LINE = 10_000


def script_request(script: str, file: str, lsf_memory_unit: str | None = None) -> ScriptRequest:
    """Of a script written for several schedulers, the first one's directives count."""
    lines = _directive_lines(script, file)
    if not lines:
        return ScriptRequest({})
    scheduler, own = next(iter(lines.items()))
    options = Options(file, own)
    if scheduler == "SBATCH":
        _note_indented(options, script)
    if scheduler == "BSUB":
        return read_lsf(options, lsf_memory_unit)
    return {"SBATCH": read_slurm, "PBS": read_pbs, "OAR": read_oar}[scheduler](options)


def read_directives(script: str, file: str, lsf_memory_unit: str | None = None) -> Columns:
    """The submission columns alone."""
    return script_request(script, file, lsf_memory_unit).columns


def _note_indented(options: Options, script: str) -> None:
    """Such a line is still read, since it says what its writer wants."""
    lines = _lines(script)
    for number, _ in options.lines:
        if lines[number - 1][0].isspace():
            options.note(number, "sbatch ignores an indented #SBATCH line. Remove the space before it.")


def _lines(script: str) -> list[str]:
    return re.split(r"\r\n|\r|\n", script.removeprefix("\ufeff"))


def _directive_lines(script: str, file: str) -> dict[str, list[tuple[int, str]]]:
    lines: dict[str, list[tuple[int, str]]] = {}
    in_header = True
    for number, line in enumerate(_lines(script), 1):
        if found := _DIRECTIVE.fullmatch(line):
            if len(line) > _MAX_LINE:
                raise InputError(file, f"a directive may have {_MAX_LINE:,} characters at most", number)
            # Slurm and PBS stop reading directives at the first command.
            if in_header or found[1] in ("OAR", "BSUB"):
                lines.setdefault(found[1], []).append((number, found[2]))
        elif line.strip() and not line.lstrip().startswith("#"):
            in_header = False
    return lines
