"""Messages of Slurm's commands and of the shell, which land in an export that is saved with `2>&1`."""

import re

from jobcast.ingest.batches import RowError

INCOMPLETE = "the export may be incomplete"

# This kind may come in the middle of a row, since rows are written in blocks.
_ANYWHERE = re.compile(r"(sacct|squeue|scontrol): (error|fatal|warning): .*")
_MESSAGE = re.compile(
    f"{_ANYWHERE.pattern}"
    r"|^([\w./-]+: )?(error|fatal): [^|\x1f]*$|^[\w./-]*sh: line \d+: .*"
    r"|^(real|user|sys)\t\d+m[\d.,]+s$"
    r"|^(sacct|squeue|scontrol|slurm_\w+( error)?|ssh|sudo|-?bash|client_loop|packet_write_wait): .*"
    r"|^(Killed|Terminated|Segmentation fault.*|(Shared c|C)onnection (to|closed by|reset by) .*)$"
    r"|^(\^C.*|logout|Timeout, server .*)$"
    r"|^(\([\w.-]+\) )?\[?[\w.-]+@[\w.-]+[ :]\S*[$#]( .*)?$"
)


def message_in(line: str) -> RowError | None:
    """The fault for a line that is such a message."""
    found = _MESSAGE.match(line) or _ANYWHERE.search(line)
    return RowError(f"{INCOMPLETE}, since it has the message {found[0][:200]!r}") if found else None
