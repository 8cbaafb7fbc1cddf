"""The submission columns that a job script's #SBATCH, #PBS, #OAR or #BSUB lines state."""

import math
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from jobcast.errors import InputError
from jobcast.ingest.parsing import durations
from jobcast.ingest.parsing.chunks import pbs_chunks
from jobcast.ingest.parsing.sizes import size

Options = dict[str, tuple[str, int]]
Columns = dict[str, Any]

_DIRECTIVE = re.compile(r"\s*#(SBATCH|PBS|OAR|BSUB)\s+(.*)")
# Quoted text is matched too, and kept, so that a # inside it starts no comment.
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|\s#.*""")
_NO_LIMIT = ("unlimited", "infinite", "0", "-1")
_MIB = 2**20
_MAX_LINE = 10_000


def read_directives(script: str, file: str) -> Columns:
    """Of a script written for several schedulers, the first one's directives count."""
    lines: dict[str, list[tuple[int, str]]] = {}
    in_header = True
    for number, line in enumerate(re.split(r"\r\n|\r|\n", script.removeprefix("\ufeff")), 1):
        if found := _DIRECTIVE.fullmatch(line):
            if len(line) > _MAX_LINE:
                raise InputError(file, f"a directive may have {_MAX_LINE:,} characters at most", number)
            # Slurm and PBS stop reading directives at the first command.
            if in_header or found[1] in ("OAR", "BSUB"):
                lines.setdefault(found[1], []).append((number, found[2]))
        elif line.strip() and not line.lstrip().startswith("#"):
            in_header = False
    if not lines:
        return {}
    scheduler, own = next(iter(lines.items()))
    columns = _SCHEDULERS[scheduler](_Directives(file, scheduler, own))
    return {name: value for name, value in columns.items() if value is not None}


class _Directives:
    """A scheduler's options by name; the last of a repeated one counts."""

    def __init__(self, file: str, scheduler: str, lines: list[tuple[int, str]]) -> None:
        self._file = file
        self.given = [
            (*pair, number) for number, line in lines for pair in self._pairs(scheduler, line, number)
        ]
        self._options: Options = {option: (value, number) for option, value, number in self.given}

    def _pairs(self, scheduler: str, line: str, number: int) -> Iterator[tuple[str, str]]:
        try:
            words = shlex.split(_COMMENT.sub(r"\1", line))
        except ValueError:
            raise InputError(self._file, "a quote is not closed", number) from None
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if word.startswith("--") and "=" in word:
                option, _, value = word.partition("=")
                yield option, value
            elif re.match(r"-[A-Za-z].", word) and scheduler != "BSUB":
                yield word[:2], word[2:].removeprefix("=")
            elif word.startswith("-"):
                yield word, "" if re.match(r"--?[A-Za-z]", following) else following

    def add(self, resource: str, number: int) -> None:
        """For a NAME=VALUE that is nested in another option's value."""
        option, _, value = resource.strip().partition("=")
        self._options[option] = value, number

    def has(self, *options: str) -> bool:
        return any(option in self._options for option in options)

    def read(self, parse: Callable[[str], Any], *options: str) -> Any:
        stated = [(self._options[option][1], option) for option in options if option in self._options]
        if not stated:
            return None
        number, option = max(stated)
        value = self._options[option][0]
        try:
            parsed = parse(value)
            if isinstance(parsed, int | float) and not 0 <= parsed < 1e18:
                raise ValueError
        except (ValueError, OverflowError):
            raise InputError(self._file, f"{value!r} is not a valid value for {option}", number) from None
        return parsed

    def text(self, *options: str) -> str | None:
        return self.read(str, *options) or None


def _seconds(text: str, dialect: durations.Dialect) -> int:
    return int(durations.duration(text, dialect))


def _slurm_time(text: str) -> int | None:
    return None if text.lower() in _NO_LIMIT else _seconds(text, durations.SLURM)


def _size(bare_unit: int) -> Callable[[str], float | None]:
    """A request for no memory sets no limit."""
    return lambda text: size(text, bare_unit) or None


def _least(text: str) -> int:
    """The least of a range such as 2-4, or LSF's 2,4."""
    return int(re.split(r"[-,]", text)[0])


def _gpu_count(text: str) -> int:
    return sum(
        int(last) if (last := part.rpartition(":")[2]).isdigit() else 1 for part in text.split(",") if part
    )


def _times(*factors: float | None) -> float | None:
    return None if None in factors else math.prod(factor for factor in factors if factor is not None)


def _slurm(given: _Directives) -> Columns:
    nodes = given.read(_least, "-N", "--nodes")
    tasks = given.read(int, "-n", "--ntasks") or (nodes or 1) * (
        given.read(int, "--ntasks-per-node", "--tasks-per-node") or 1
    )
    cpus = tasks * (given.read(int, "-c", "--cpus-per-task") or 1)
    gres = given.read(lambda text: _gpu_count(",".join(re.findall(r"\bgpu[^,]*", text))), "--gres")
    gpus = (
        given.read(_gpu_count, "-G", "--gpus")
        or _times(given.read(_gpu_count, "--gpus-per-task"), tasks)
        or _times(given.read(_gpu_count, "--gpus-per-node") or gres or None, nodes or 1)
    )
    memory = (
        _times(given.read(_size(_MIB), "--mem"), nodes or 1)
        or _times(given.read(_size(_MIB), "--mem-per-cpu"), cpus)
        or _times(given.read(_size(_MIB), "--mem-per-gpu"), gpus)
    )
    return {
        "name": given.text("-J", "--job-name"),
        "account": given.text("-A", "--account"),
        "queue": given.text("-p", "--partition"),
        "qos": given.text("-q", "--qos"),
        "workdir": given.text("-D", "--chdir"),
        "reservation": given.text("--reservation"),
        "dependency": given.text("-d", "--dependency"),
        "nodes": nodes or (1 if tasks == 1 else None),
        "cpus": cpus,
        "gpus": gpus,
        "requested_seconds": given.read(_slurm_time, "-t", "--time"),
        "requested_memory_bytes": memory,
    }


def _pbs(given: _Directives) -> Columns:
    for option, value, number in given.given:
        if option in ("-l", "-W"):
            for resource in value.split(","):
                given.add(resource, number)

    def over_chunks(each: Callable[[dict[str, str]], float | None]) -> Any:
        return given.read(
            lambda text: sum(n * (each(held) or 0) for n, held in pbs_chunks(text)), "select", "nodes"
        )

    cpus = max(
        over_chunks(lambda held: int(held.get("ncpus") or held.get("ppn") or 1)) or 1,
        given.read(int, "ncpus", "procs") or 1,
    )
    memory = over_chunks(lambda held: _size(1)(held.get("mem", "0"))) or given.read(_size(1), "mem")
    return {
        "name": given.text("-N"),
        "account": given.text("-A") or given.text("-P"),
        "queue": given.text("-q"),
        "workdir": given.text("-d"),
        "dependency": given.text("depend"),
        "interactive": given.has("-I") or None,
        "nodes": over_chunks(lambda _: 1),
        "cpus": cpus,
        "gpus": over_chunks(lambda held: int(held.get("ngpus") or held.get("gpus") or 0))
        or given.read(int, "ngpus"),
        "requested_seconds": given.read(lambda text: _seconds(text, durations.PBS), "walltime"),
        "requested_memory_bytes": memory or _times(given.read(_size(1), "pmem"), cpus),
    }


def _oar(given: _Directives) -> Columns:
    for option, value, number in given.given:
        if option in ("-l", "--resource"):
            for resource in re.split(r"[/,]", re.sub(r"\{[^}]*\}", "", value)):
                given.add(resource, number)

    def count(*names: str) -> int | None:
        found: int | None = given.read(lambda text: None if text.isalpha() else int(text), *names)
        return found

    nodes = count("nodes", "node", "host", "network_address")
    types = {value for option, value, _ in given.given if option in ("-t", "--type")}
    return {
        "name": given.text("-n", "--name"),
        "account": given.text("--project"),
        "queue": given.text("-q", "--queue") or ("besteffort" if "besteffort" in types else None),
        "workdir": given.text("-d", "--directory"),
        "dependency": given.text("-a", "--anterior"),
        "reservation": given.text("-r", "--reservation"),
        "interactive": given.has("-I", "--interactive") or None,
        "besteffort": "besteffort" in types or None,
        "nodes": nodes,
        "cpus": _times(count("core"), count("cpu") or 1, nodes or 1),
        "gpus": _times(count("gpu"), nodes or 1),
        "requested_seconds": given.read(lambda text: _seconds(text, durations.OAR), "walltime"),
    }


def _lsf(given: _Directives) -> Columns:
    for option, value, number in given.given:
        if option in ("-R", "-gpu"):
            resources = re.findall(r"\b(?:ptile|hosts|num)=\d+", value)
            for resource in resources + re.findall(r"rusage\[[^\]]*\b(mem=[\d.]+[A-Za-z]*)", value):
                given.add(resource, number)
    cpus, per_node = given.read(_least, "-n") or 1, given.read(int, "ptile")
    name = given.text("-J")
    return {
        "name": name and name.partition("[")[0],
        "account": given.text("-P"),
        "queue": given.text("-q"),
        "workdir": given.text("-cwd"),
        "dependency": given.text("-w"),
        "reservation": given.text("-U"),
        "interactive": given.has("-I", "-Is", "-Ip") or None,
        "nodes": given.read(int, "-nnodes", "hosts") or (math.ceil(cpus / per_node) if per_node else None),
        "cpus": cpus,
        "gpus": given.read(int, "num") or (1 if given.has("-gpu") else None),
        "requested_seconds": given.read(lambda text: _seconds(text.partition("/")[0], durations.LSF), "-W"),
        "requested_memory_bytes": given.read(_size(_MIB), "mem") or given.read(_size(_MIB), "-M"),
    }


_SCHEDULERS = {"SBATCH": _slurm, "PBS": _pbs, "OAR": _oar, "BSUB": _lsf}
