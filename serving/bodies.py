"""Reads the body of a prediction request in short steps.

Parsing JSON holds up every other thread, and makes objects that are hundreds of times larger than their text. So
the brackets and commas are counted first, and then only a few jobs are parsed at a time.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException

from jobcast.serving.schemas import MAX_QUANTILES, Job, PredictRequest, fault_message
from jobcast.steps import Steps

R = TypeVar("R", bound=PredictRequest)

MAX_DEPTH = 64
# In one job, and in all that is not a job. An ordinary request has under a tenth of this.
MAX_VALUES = 1_000

_SCANNED_BYTES = 65_536
_PARSED_JOBS, _PARSED_BYTES = 64, 262_144
_JOBS = TypeAdapter(list[Job])
_LONGEST_FIELD = 200
_QUOTE, _COMMA, _LIST = b'",['
_IS_MARK = np.isin(np.arange(256), list(b"[]{},"))
_DEEPER = np.isin(np.arange(256), list(b"[{")).astype(np.int64) - np.isin(np.arange(256), list(b"]}"))


def job_edges(body: bytes, max_jobs: int) -> Steps[list[int]]:
    """The places of the brackets of `jobs`, and of the commas between them. Refuses what is over a limit.

    The list is empty for a body with no list of jobs, which is then safe to parse at once.
    """
    edges: list[int] = []
    field, in_jobs = "", False
    last_place = last_count = job_values = 0
    for marks in _outer_marks(body):
        yield
        for place, level, count in marks:
            if in_jobs and count - last_count > MAX_VALUES:
                limit = f"a job may hold {MAX_VALUES:,} values at most"
                raise HTTPException(422, f"jobs[{len(edges) - 1}]: {limit}")
            if not in_jobs and count - job_values > MAX_VALUES:
                limit = f"{MAX_QUANTILES} quantiles, and {MAX_VALUES:,} values outside its jobs"
                raise HTTPException(422, f"{field or 'body'}: a request may hold at most {limit}")
            if level > 2:
                continue
            if in_jobs:
                edges.append(place)
                in_jobs, job_values = body[place] == _COMMA, job_values + count - last_count
                if len(edges) - 1 > max_jobs:
                    limit = f"the limit of {max_jobs:,}. Send fewer at a time."
                    raise HTTPException(413, f"jobs: the request has more jobs than {limit}")
            elif level == 2 and body[place] in b"[{":
                field = _field(body[last_place + 1 : place])
                if in_jobs := field == "jobs" and body[place] == _LIST:
                    # Of a field that is given twice, the last counts.
                    edges, job_values = [place], 0
            last_place, last_count = place, count
    if in_jobs:
        raise HTTPException(422, "jobs: Invalid JSON: the body ends before the list does")
    return edges


def read_request(body: bytes, edges: Sequence[int], kind: type[R]) -> Steps[R]:
    """`edges` are what `job_edges` found."""
    if not edges:
        return kind.model_validate_json(body)
    request = kind.model_validate_json(body[: edges[0] + 1] + body[edges[-1] :])
    if len(edges) == 2 and not body[edges[0] + 1 : edges[1]].strip(b" \t\r\n"):
        return request
    first = 0
    for after in range(1, len(edges)):
        is_full = after - first == _PARSED_JOBS or edges[after] - edges[first] > _PARSED_BYTES
        if is_full or after == len(edges) - 1:
            yield
            request.jobs += _jobs(body, edges, first, after)
            first = after
    return request


def _jobs(body: bytes, edges: Sequence[int], first: int, after: int) -> list[Job]:
    try:
        jobs = _JOBS.validate_json(b"[%b]" % body[edges[first] + 1 : edges[after]])
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["loc"]:
            place = ("jobs", first + int(fault["loc"][0]), *fault["loc"][1:])
            raise HTTPException(422, fault_message({**fault, "loc": place})) from None
        if after - first > 1:  # Finds the job that is not JSON.
            return [job for one in range(first, after) for job in _jobs(body, edges, one, one + 1)]
        raise HTTPException(422, f"jobs[{first}]: {fault['msg'].partition(' at line ')[0]}") from None
    if not jobs:
        raise HTTPException(422, f"jobs[{first}]: Invalid JSON: a comma too many")
    return jobs


def _outer_marks(body: bytes) -> Iterator[list[tuple[int, int, int]]]:
    """For each stretch: the brackets and commas of the two outer levels, outside strings, and the last of any level.

    Each comes with its place, its level, and the count of marks of all levels up to it.
    """
    depth = count = 0
    in_string = is_escaped = False
    for start in range(0, len(body), _SCANNED_BYTES):
        text = body[start : start + _SCANNED_BYTES]
        text = (b" " + text[1:] if is_escaped else text).replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
        codes = np.frombuffer(text, np.uint8)
        quoted = np.logical_xor.accumulate(codes == _QUOTE) ^ in_string
        in_string, is_escaped = bool(quoted[-1]), text.endswith(b"\\")
        places = np.flatnonzero(_IS_MARK[codes] & ~quoted)
        if not len(places):
            yield []
            continue
        deeper = _DEEPER[codes[places]]
        depths = depth + deeper.cumsum()
        if depths.max() > MAX_DEPTH:
            raise HTTPException(422, f"body: Invalid JSON: it may be nested {MAX_DEPTH} levels deep at most")
        levels = depths + (deeper < 0)
        outer = np.union1d(np.flatnonzero(levels <= 2), [len(places) - 1])
        columns = start + places[outer], levels[outer], count + outer + 1
        yield list(zip(*(column.tolist() for column in columns), strict=True))
        depth, count = int(depths[-1]), count + len(places)


def _field(text: bytes) -> str:
    """The name in `"name":`."""
    with suppress(ValueError):
        name = text.rstrip().removesuffix(b":").strip()[:_LONGEST_FIELD]
        return str(json.loads(name)).encode(errors="replace").decode()
    return ""
