"""Whether a job still has the limit, licences and comment that it was submitted with.

Slurm does not mark a job that someone has edited. So the job is compared with its submit line and its script.
The submit line has lost its quotes, so a value counts as asked for if any use of the option begins with it.
"""

import math
import re
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from jobcast.schedulers.slurm.changes import COMMENT_MARK
from jobcast.schedulers.slurm.queue import QueuedJob, seconds_of

_OPTIONS = {
    "limits": r"-t *|--time[= ]",
    "licences": r"-L *|--lic[a-z]*[= ]",
    "comment": r"--comm[a-z]*[= ]",
    "signal": r"--sig[a-z]*[= ]",
}
# A value that only a later use of an option asks for counts as someone else's edit.
_MOST_USES = 20
# A job's directives end at the first command or the next component, and each at a `#` that is not quoted.
_END = re.compile(r"(?mi)^[ \t]*(?:[^#\s]|#SBATCH[ \t]+(?:hetjob|packjob))")
_DIRECTIVE = re.compile(r"""(?m)^[ \t]*#SBATCH([ \t](?:"[^"\n]*"|'[^'\n]*'|[^#\n])*)""")


@dataclass(frozen=True)
class Origin:
    """What is known of a submission. `default_limits` are those of the job's partitions, in seconds."""

    submit_line: str | None
    script: str | None
    default_limits: Collection[int | None] = ()

    def agrees(self, job: QueuedJob, action: str) -> bool | None:
        """Whether the value that `action` changes is the submitted one. None if that cannot be told."""
        stated = self._stated(action)
        if not stated and (self.submit_line is None or self.script is None):
            return None
        if action == "limits":
            return job.limit_seconds in (_limits(stated) if stated else self.default_limits)
        value = job.licences if action == "licences" else _without_mark(job.comment)
        if not stated:
            return not value
        return any(re.match(rf"""{re.escape(value)}($|["'\s])""", text) for text in stated)

    def asks_for_signal(self) -> bool:
        """`--signal` counts back from the limit, so a lower limit can stop the job as soon as it starts."""
        return bool(self._stated("signal"))

    def _stated(self, name: str) -> list[str]:
        """The text after each use of the option on the command line, or else after its last use in the script."""
        option, line = re.compile(rf"""\s(?:{_OPTIONS[name]}) *["']?"""), self.submit_line or ""
        if uses := list(islice(option.finditer(line), _MOST_USES)):
            return [line[use.end() :] for use in uses]
        directives = "\n".join(_DIRECTIVE.findall(_END.split(self.script or "", maxsplit=1)[0]))
        return [directives[use.end() :] for use in deque(option.finditer(directives), maxlen=1)]


def _limits(stated: list[str]) -> list[int | None]:
    """In seconds, rounded up to whole minutes as Slurm does. None is no limit."""
    words = [re.split(r"""["'\s#]""", text, maxsplit=1)[0] for text in stated]
    limits: list[int | None] = [60 * math.ceil(seconds / 60) for seconds in map(seconds_of, words) if seconds]
    return limits + [None for word in words if re.fullmatch(r"(?i)unlimited|infinite|-1|[0:-]+", word)]


def _without_mark(comment: str) -> str:
    """jobcast's own hook may have added to the comment at submission."""
    return re.sub(rf" ?{re.escape(COMMENT_MARK)}[^\]]*\]$", "", comment)
