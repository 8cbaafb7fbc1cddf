"""The record of a job's request, at the start of its AdminComment. No user can write that field.

It is part of the job, so it follows the job through restarts, requeues and the splitting of an array.
`infra/slurm/jobcast-prolog.sh` reads and marks the same text.
"""

import re
from dataclasses import dataclass
from typing import Self

_RECORD = re.compile(r"jobcast: request=([1-9][0-9]*) soft=([0-9]+) restarts=([0-9]+);(.*)", re.DOTALL)


@dataclass(frozen=True)
class SoftRecord:
    """`soft_minutes` is 0 once the prolog has seen the job. `restarts` is the job's count when it was written.

    `rest` is whatever another tool has added.
    """

    request_minutes: int
    soft_minutes: int
    restarts: int
    rest: str = ""

    @classmethod
    def of(cls, admin_comment: str) -> Self | None:
        found = _RECORD.fullmatch(admin_comment)
        return cls(int(found[1]), int(found[2]), int(found[3]), found[4]) if found else None

    def __str__(self) -> str:
        numbers = f"request={self.request_minutes} soft={self.soft_minutes} restarts={self.restarts}"
        return f"jobcast: {numbers};{self.rest}"
