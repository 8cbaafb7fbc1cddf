"""The columns of one sacct export, and which text is a row of it.

sacct does not quote, so a name or a path may hold the delimiter. The columns that have a known form (ids,
times, states) show where such free text must end.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from jobcast.ingest.parsing.delimited import Header, plain_name
from jobcast.ingest.parsing.states import state_named

_FORMS = {
    "jobid|jobidraw": r"\d[\w+\[\]%,.:-]*",
    "state": r"[A-Z_]*( by \S+)?\+?",
    "submit|eligible|start|end": r"[\d/.T: +-]*|Unknown|None|N/A|NONE|[\w/.: +-]*\d:\d\d[\w.: +-]*",
    "elapsed|suspended|timelimit(raw)?|(total|user|system|ave|min)cpu|cputime": (
        r"[\d:.-]*|UNLIMITED|Partition_Limit|INVALID|NOT_SET"
    ),
    "consumedenergy(raw)?": r"([\d.]+[KMGTP]?)?",
    "(derived)?exitcode": r"(\d+:\d+)?",
    "[ug]id|priority|(elapsed|cputime)raw|n(cpus|nodes|tasks)|(req|alloc)(cpus|nodes)|reqmem|(max|ave)rss": (
        r"([\d.-]+[KMGTP]?[cn?]?)?"
    ),
}

# Each column of free text, with its usual form and how unlikely it is to be the one that holds a delimiter.
_FREE_TEXT = {
    "submitline": (r"|\S*(sbatch|srun|salloc)\b.*", 0),
    "constraints": (r"|[\w\[(][^\n]*[\w\])]|\w", 0),
    "jobname": (r".*", 1),
    "(admin|system)?comment|extra": (r".*", 2),
    "workdir|std(in|out|err)": (r"|/.*", 3),
    "command": (r".*", 3),
}
_LISTS = {
    r"\w*tres\w*": (r"|(?!(.*,)?([\w/:]+)=.*,\2=)[\w/:.-]+=[^,]*(,[\w/:.-]+=[^,]*)*", 0),
    "nodelist": (r"|None assigned|[A-Za-z][\w\[\],.-]*", 0),
    "flags|partition|reason|dependency": (r"|[A-Za-z][^=]*", 1),
}
_UNUSUAL = 10_000
MOST_EXTRA_FIELDS = 400

# Between delimiters in free text, these are the signs of another job's row.
_TIME = re.compile(r"\d{9,10}|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ].*)?|\w{3},? .*\d\d:\d\d:\d\d.*")
_STATE = re.compile(r"[A-Z_]{6,}( by \d+)?")


class Layout:
    def __init__(self, header: Header, id_place: int, names: Sequence[str] = ()) -> None:
        """`names` are sacct's for the columns, where the header has others."""
        self.names, self.delimiter, self.width = header.names, header.delimiter, len(header.names)
        self.id_place = id_place
        names = names or [plain_name(name) for name in header.names]
        free = _FREE_TEXT | (_LISTS if header.delimiter == "," else {})
        self._forms = [re.compile(_for(name, _FORMS) or r"[^\n]*", re.DOTALL) for name in names]
        self._free = {
            place: (re.compile(found[0], re.DOTALL), found[1])
            for place, name in enumerate(names)
            if (found := _for(name, free))
        }
        self._formless = [place for place, name in enumerate(names) if not _for(name, _FORMS)]
        self._formed = [(place, self._forms[place]) for place, name in enumerate(names) if _for(name, _FORMS)]
        self.starts_with_free_text = 0 in self._free

    def is_header(self, line: str) -> bool:
        return [name.strip() for name in line.split(self.delimiter)] == self.names

    def may_start_row(self, line: str) -> bool:
        """Whether the line's fields fit their columns, as far as the first free text."""
        return all(form.fullmatch(field) for form, field in zip(self._forms, self._fixed(line), strict=False))

    def surely_starts_row(self, line: str) -> bool:
        """The fields that fit include the job's id, and the line has more than two."""
        has_id = len(self._fixed(line)) > self.id_place
        return has_id and line.count(self.delimiter) >= 2 and self.may_start_row(line)

    def id_in(self, line: str) -> str | None:
        """The job's id, if the line has one in its column and every field fits the column that it is under."""
        fields = line.split(self.delimiter)
        fits = all(form.fullmatch(field) for form, field in zip(self._forms, fields[:-1], strict=False))
        job_id = fields[self.id_place] if fits and len(fields) > self.id_place else ""
        return job_id if self._forms[self.id_place].fullmatch(job_id) else None

    def is_another_row(self, line: str, before: str) -> bool:
        """Whether a line is a row that lacks its end, and not the rest of the row that `before` starts."""
        job_id, own_id = self.id_in(line), self.id_in(before)
        if job_id is None or _is_sign(job_id):
            return False
        fields = line.split(self.delimiter)
        if any(
            _is_sign(field) for place, field in enumerate(fields[: self.width]) if place not in self._formless
        ):
            return True
        return own_id is not None and len(job_id) >= 3 and abs(len(job_id) - len(own_id)) <= 1

    def _fixed(self, line: str) -> list[str]:
        """The fields before the first free text. The line's last field is left out, since it may be cut."""
        fields = line.split(self.delimiter)
        return fields[: min(len(fields) - 1, *self._free, self.width)]

    def align(self, text: str) -> list[str] | None:
        """The record's cells, with the extra fields given to the likeliest columns of free text."""
        fields = text.split(self.delimiter)
        extra = len(fields) - self.width
        if not 0 <= extra <= MOST_EXTRA_FIELDS:
            return None
        if not extra and "\n" not in text:
            # There is nothing to choose, as for the lines beside an odd one.
            fits = all(
                form.fullmatch(fields[place]) for place, form in self._formed if place not in self._free
            )
            return fields if fits else None

        @cache
        def best(column: int, used: int) -> tuple[int, tuple[str, ...]] | None:
            fixed: list[str] = []
            while column < self.width and column not in self._free:
                fixed.append(fields[column + used])
                if not self._forms[column].fullmatch(fixed[-1]):
                    return None
                column += 1
            if column == self.width:
                return (0, tuple(fixed)) if used == extra else None
            usual, cost = self._free[column]
            choices = []
            for more in range(extra - used + 1):
                if rest := best(column + 1, used + more):
                    cell = self.delimiter.join(fields[column + used : column + used + more + 1])
                    total = rest[0] + cost * more + (0 if usual.fullmatch(cell) else _UNUSUAL)
                    choices.append((total, (*fixed, cell, *rest[1])))
            return min(choices, key=lambda choice: choice[0], default=None)

        found = best(0, 0)
        best.cache_clear()
        if found is None or ((extra or "\n" in text) and self._holds_another_row(found[1], extra)):
            return None
        return list(found[1])

    def _holds_another_row(self, cells: Sequence[str], extra: int) -> bool:
        """Whether times and states have ended up in columns of text, or as the id. One alone may be part of a name."""
        if _is_sign(cells[self.id_place]) and any("\n" in cell for cell in cells):
            return True
        signs = 0
        for place in self._formless:
            cell = cells[place]
            fields = cell.replace("\n", self.delimiter).split(self.delimiter)
            found = sum(_is_sign(field) for field in fields if place in self._free or not field.isdecimal())
            if found and "\n" in cell and self.delimiter in cell:
                return True
            signs += found
        return signs > 1 or (signs == 1 and extra >= self.width - 2)


def _is_sign(field: str) -> bool:
    return bool(_TIME.fullmatch(field) or (_STATE.fullmatch(field) and state_named(field)))


def _for(name: str, table: Mapping[str, Any]) -> Any:
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, name)), None)
