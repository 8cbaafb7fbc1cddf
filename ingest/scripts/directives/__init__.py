"""What a job script's #SBATCH, #PBS, #OAR or #BSUB lines ask for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from jobcast.errors import InputError
from jobcast.ingest.scripts.directives.lsf import read_lsf
from jobcast.ingest.scripts.directives.oar import read_oar
from jobcast.ingest.scripts.directives.options import COMMAND_LINE, Columns, Condition, Options, ScriptRequest
from jobcast.ingest.scripts.directives.pbs import read_pbs
from jobcast.ingest.scripts.directives.slurm import read_slurm

__all__ = ["ScriptRequest", "read_directives", "script_request"]

MAX_DIRECTIVES = 5_000
MAX_DIRECTIVE_CHARACTERS = 131_072
_MAX_LINE = 10_000

# Each pattern begins with the line feed before its line, which is much the fastest to search for.
_LINE = r"\n([^\S\n]*+)#({})((?:[^\S\n]|--?[A-Za-z]).*)"
_COMMAND = re.compile(r"\n[^\S\n]*+[^\s#]")
_IN_HEADER = re.compile(_LINE.format("SBATCH|PBS|OAR|BSUB"))
# Slurm and PBS stop reading directives at the first command.
_AFTER_HEADER = re.compile(_LINE.format("OAR|BSUB"))
_SEARCHED_CHARACTERS = 65_536
# Each scheduler's options for each condition, by the names under which its reader keeps them.
_CONDITIONS: Mapping[str, Mapping[str, Condition]] = {
    "SBATCH": {
        "hold": "hold",
        "begin": "begin",
        "array": "array",
        "nodelist": "nodes",
        "constraint": "nodes",
    },
    "PBS": {"-h": "hold", "-a": "begin", "-J": "array", "-t": "array", "host": "nodes"},
    "BSUB": {"-H": "hold", "-b": "begin", "array": "array", "-m": "nodes"},
    "OAR": {"--hold": "hold", "--array": "array", "--array-param-file": "array", "-p": "nodes"},
}


def script_request(
    script: str, file: str, lsf_memory_unit: str | None = None, sbatch_options: str | None = None
) -> ScriptRequest:
    """Of a script written for several schedulers, the first one's directives count.

    `sbatch_options` are those of sbatch's command line, which override the script's.
    """
    lines = list(_directive_lines(script, file))
    if not lines and sbatch_options is None:
        return ScriptRequest({})
    scheduler = lines[0][1][2] if lines else "SBATCH"
    own = [(number, found) for number, found in lines if found[2] == scheduler]
    options = Options(file, [(number, found[3]) for number, found in own])
    if sbatch_options and scheduler == "SBATCH":
        options.lines.append((COMMAND_LINE, sbatch_options))
    for number, found in own:
        # Such a line is still read, since it says what its writer wants.
        if scheduler == "SBATCH" and found[1]:
            options.note(number, "sbatch ignores an indented #SBATCH line. Remove the space before it.")
    if scheduler == "BSUB":
        request = read_lsf(options, lsf_memory_unit)
    else:
        request = {"SBATCH": read_slurm, "PBS": read_pbs, "OAR": read_oar}[scheduler](options)
    given = options.values
    conditions = {kind: given[name] for name, kind in _CONDITIONS[scheduler].items() if name in given}
    return replace(request, marker=scheduler, conditions=conditions)


def read_directives(script: str, file: str, lsf_memory_unit: str | None = None) -> Columns:
    """The submission columns alone."""
    return script_request(script, file, lsf_memory_unit).columns


def _directive_lines(script: str, file: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each directive, with the number of its line. A script over a limit is refused before any is read."""
    text = "\n" + script.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    header_end = next((found.start() for found in _matches(_COMMAND, text, 0, len(text))), len(text))
    number = counted_until = count = characters = 0
    for pattern, start, stop in (_IN_HEADER, 0, header_end), (_AFTER_HEADER, header_end, len(text)):
        for found in _matches(pattern, text, start, stop):
            number += text.count("\n", counted_until, found.start() + 1)
            counted_until, length = found.start() + 1, found.end() - found.start() - 1
            count, characters = count + 1, characters + length
            if length > _MAX_LINE:
                raise InputError(file, f"a directive may have {_MAX_LINE:,} characters at most", number)
            if count > MAX_DIRECTIVES or characters > MAX_DIRECTIVE_CHARACTERS:
                limit = f"{MAX_DIRECTIVES:,} directives, of {MAX_DIRECTIVE_CHARACTERS:,} characters in all"
                raise InputError(file, f"a script may have at most {limit}", number)
            yield number, found


def _matches(pattern: re.Pattern[str], text: str, start: int, stop: int) -> Iterator[re.Match[str]]:
    """Searches some whole lines at a time, because no other thread can run during a search."""
    while start < stop:
        end = text.find("\n", start + _SEARCHED_CHARACTERS, stop)
        end = stop if end < 0 else end
        yield from pattern.finditer(text, start, end)
        start = end
