"""Slurm's lists of nodes, such as `c[01-03,07],gpu2`."""

import itertools
import math
import re
from functools import lru_cache

_MOST_HOSTS = 200_000
_NAME = r"(?:[\w.-]|\[\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*\])+"


@lru_cache(maxsize=4096)
def hosts(hostlist: str) -> frozenset[str]:
    """Empty for `None assigned`, and for a list that is cut short."""
    if not re.fullmatch(rf"{_NAME}(?:,{_NAME})*", hostlist):
        return frozenset()
    found: set[str] = set()
    for name in re.findall(_NAME, hostlist):
        pieces = re.split(r"\[([^\]]*)\]", name)
        spans = [_spans(piece) for piece in pieces[1::2]]
        count = math.prod(sum(max(span.stop - span.start, 0) for span, _ in some) for some in spans)
        if not count or len(found) + count > _MOST_HOSTS:
            return frozenset()
        numbers = [[f"{number:0{width}}" for span, width in some for number in span] for some in spans]
        found.update("{}".join(pieces[::2]).format(*chosen) for chosen in itertools.product(*numbers))
    return frozenset(found)


def _spans(ranges: str) -> list[tuple[range, int]]:
    """Each range, with the width to which its numbers are padded."""
    bounds = [span.split("-") for span in ranges.split(",")]
    return [(range(int(ends[0]), int(ends[-1]) + 1), len(ends[0])) for ends in bounds]
