"""A script's options, whatever the scheduler, and the request that they make."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from jobcast.ingest.parsing.durations import Dialect, duration
from jobcast.ingest.requests.request import Request

Columns = dict[str, Any]
MemoryPer = Literal["node", "cpu", "gpu", "job", "other"]
# What bears on a job's start and has no column. `nodes` is a choice of certain nodes, by name or by feature.
Condition = Literal["hold", "begin", "array", "nodes"]

COMMAND_LINE = 0

_NO_LIMIT = ("unlimited", "infinite", "-1")
_LONGEST_SECONDS = 1e12
_MOST_NOTES = 20
_QUOTING = re.compile(r"""["'\\]""")
_WORD = re.compile(r"[^ \t]+")


@dataclass(frozen=True)
class ScriptRequest:
    """`columns` are the submission columns that are known, and `notes` say what could not be read.

    `memory_option` is the option that asks for memory, and `memory_per` what its amount is counted for.
    `node_cpus` and `node_gpus` are known only if the script fixes them, the same on every node.
    `marker` is the word that begins its directives, such as SBATCH. `conditions` has the value of each that is set.
    `is_one_task` says that all its CPUs come from Slurm's --cpus-per-task.
    """

    columns: Columns
    notes: tuple[str, ...] = ()
    memory_option: str | None = None
    memory_per: MemoryPer | None = None
    node_cpus: float | None = None
    node_gpus: float | None = None
    marker: str | None = None
    conditions: Mapping[Condition, str] = field(default_factory=dict)
    is_one_task: bool = False


class Options:
    """`values` holds each option under its one name; the last of a repeated option counts."""

    def __init__(self, file: str, lines: list[tuple[int, str]]) -> None:
        self._file, self.lines = file, lines
        self.values: dict[str, str] = {}
        self._places: dict[str, tuple[int, str | None]] = {}
        self._notes: dict[str, int] = {}

    def words(self) -> Iterator[tuple[int, list[str]]]:
        """Each line's number and words. Any `#` that is not quoted begins a comment."""
        for number, line in self.lines:
            if not _QUOTING.search(line):  # Many times faster than shlex.
                yield number, _WORD.findall(line.partition("#")[0])
                continue
            try:
                yield number, shlex.split(line, comments=True)
            except ValueError:
                self.note(number, "a quote is not closed, so it is read as an ordinary character.")
                yield number, line.partition("#")[0].split()

    def set(self, name: str, value: str, line: int, spelling: str | None) -> None:
        """`spelling` names the option in a note. It is None for one that has had its note."""
        self.values[name], self._places[name] = value, (line, spelling)

    def line_of(self, name: str) -> int:
        return self._places[name][0]

    def note(self, line: int, text: str) -> None:
        if len(self._notes) < _MOST_NOTES:
            place = "the command line" if line == COMMAND_LINE else f"{self._file}, line {line}"
            self._notes[f"{place}: {text}"] = line

    def text(self, name: str) -> str | None:
        return self.values.get(name) or None

    def time_limit(self, name: str, dialect: Dialect) -> int | None:
        """A limit of zero, however it is written, sets no limit."""
        if name not in self.values or self.values[name].lower() in _NO_LIMIT:
            return None
        try:
            if (seconds := duration(self.values[name], dialect)) < _LONGEST_SECONDS:
                return int(seconds) or None
        except ValueError:
            pass
        self._note_unreadable(name)
        return None

    def request(
        self,
        resources: Request,
        columns: Columns,
        memory: tuple[str, MemoryPer] | None = None,
        on_a_node: tuple[float | None, float | None] | None = None,
    ) -> ScriptRequest:
        for name in resources.unreadable:
            self._note_unreadable(name)
        if on_a_node is None:
            on_a_node = (resources.cpus, resources.gpus) if resources.nodes == 1 else (None, None)
        known = {name: value for name, value in (columns | resources.columns()).items() if value is not None}
        notes = tuple(sorted(self._notes, key=self._notes.__getitem__))
        option, per = memory or (None, None)
        return ScriptRequest(known, notes, option, per, *on_a_node)

    def _note_unreadable(self, name: str) -> None:
        line, spelling = self._places[name]
        if spelling:
            self.note(
                line, f"{self.values[name][:60]!r} is not a valid value for {spelling}, so it is unknown."
            )


def grouped(words: list[str]) -> list[tuple[str, str, str]]:
    """Each option, the word after it, and all the words up to the next option, as lists are often left unquoted."""
    groups: list[list[str]] = []
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            groups.append([word])
        elif groups:
            groups[-1].append(word)
    return [(option, rest[0] if rest else "", " ".join(rest)) for option, *rest in groups]


def abbreviated(prefix: str, names: Collection[str]) -> list[str]:
    """The long options that `prefix` may stand for. `gre` is `gres`, since `gres-flags` only extends that."""
    if prefix in names:
        return [prefix]
    found = sorted(name for name in names if name.startswith(prefix))
    if found and all(name.startswith(found[0]) for name in found):
        return found[:1]
    return found


def first_given(
    values: Mapping[str, str], forms: Mapping[str, MemoryPer], dashes: str = ""
) -> tuple[str, MemoryPer] | None:
    """The first of these options for memory that the script has, and what its amount is counted for."""
    return next(((dashes + name, per) for name, per in forms.items() if name in values), None)
