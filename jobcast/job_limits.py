"""How large a job's fields may be in a request to the service, and how a stored job is cut down to fit.

The store takes larger values than the service does. Whoever sends stored jobs passes each through
`within_limits`, so that one odd job cannot make the service refuse the others.
"""

import json
from collections.abc import Mapping
from typing import Any

from jobcast.jobs import FLAG_COLUMNS, TEXT_COLUMNS, TIME_COLUMNS
from jobcast.text import storable

MAX_TEXT = 65_536
MAX_SCRIPT = 4 * 2**20
MAX_AMOUNT = 1e18
LAST_MOMENT = 32_503_680_000  # The year 3000.
# Less than the service takes, since each task of an array is sent with its own copy of the script.
SENT_SCRIPT = 2**18


def within_limits(job: Mapping[Any, Any], max_bytes: int | None = None) -> dict[str, Any]:
    """A row of submission columns as the service accepts it, in at most `max_bytes` of JSON if that can be.

    Long text is cut. Unknown values, and numbers that are out of range, are left out.
    """
    kept: dict[str, Any] = {}
    for name, value in job.items():
        if name in TEXT_COLUMNS:
            if isinstance(value, str) and value:
                kept[name] = storable(_cut(name, value, SENT_SCRIPT if name == "script" else MAX_TEXT))
        elif value is not None and 0 <= value <= (LAST_MOMENT if name in TIME_COLUMNS else MAX_AMOUNT):
            kept[name] = bool(value) if name in FLAG_COLUMNS else float(value)
    while max_bytes is not None and len(json.dumps(kept)) > max_bytes:
        texts = [name for name, value in kept.items() if isinstance(value, str) and len(value) > 1]
        if not texts:
            break
        longest = max(texts, key=lambda name: len(kept[name]))
        kept[longest] = _cut(longest, kept[longest], len(kept[longest]) // 2)
    return kept


def _cut(name: str, text: str, length: int) -> str:
    """A script keeps its two ends, which are what models read: directives open it, and the command closes it."""
    if len(text) <= length:
        return text
    end = length // 2 if name == "script" else 0
    return text[: length - end] + text[len(text) - end :]
