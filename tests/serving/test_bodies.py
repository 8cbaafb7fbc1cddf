import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from jobcast.serving import bodies
from jobcast.serving.schemas import PredictRequest
from jobcast.steps import finish

TEXTS = st.text('a\\"[]{},:\n\u00e9', max_size=6)
JOBS = st.fixed_dictionaries({}, optional={"name": TEXTS, "end": st.lists(st.lists(TEXTS, max_size=2))})
REQUESTS = st.fixed_dictionaries(
    {"quantiles": st.lists(st.just(0.5), max_size=2), "jobs": st.lists(JOBS, max_size=5), "site": TEXTS}
)


def read(body):
    return finish(bodies.read_request(body, finish(bodies.job_edges(body, 100)), PredictRequest))


def outcome(parse, body):
    try:
        return parse(body).model_dump()
    except (ValidationError, HTTPException):
        return None


@given(
    REQUESTS,
    st.sampled_from([None, 1]),
    st.integers(3, 30),
    st.integers(0, 500),
    st.sampled_from(b'[]{},"\\ '),
)
def test_a_body_read_in_steps_means_what_it_means_read_at_once(request_, indent, stretch, place, stray):
    body = json.dumps(request_, indent=indent).encode()
    place %= len(body)
    damaged = body[:place], body[:place] + body[place + 1 :], body[:place] + bytes([stray]) + body[place:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "_SCANNED_BYTES", stretch)
        patch.setattr(bodies, "_PARSED_JOBS", 2)
        assert len(finish(bodies.job_edges(body, 100))) == max(len(request_["jobs"]), 1) + 1
        for each in body, *damaged:
            assert outcome(read, each) == outcome(PredictRequest.model_validate_json, each)


def test_jobs_is_known_in_any_spelling_and_the_last_one_counts():
    request = read(b'{"jobs": [{}], "site": "a", "\\u006aobs" \n: [{"cpus": 2}, {}]}')
    assert [job.cpus for job in request.jobs] == [2, None]


@pytest.mark.parametrize(
    ("start", "piece", "named"),
    [
        (b'{"jobs": [', b"{},", "limit of 100"),
        (b'{"\\u006aobs": [', b"0,", "limit of 100"),
        (b'{"jobs": [{}, {"end": [', b"[],", r"jobs\[1\]: .* 1,000 values"),
        (b'{"jobs": [{', b'"a":1,', r"jobs\[0\]: .* 1,000 values"),
        (b'{"targets": [', b'"cpu",', "targets: .* 1,000 values"),
        (b"{", b'"jobs": [{}],', "1,000 values"),
        (b"[", b"{},", "body: .* 1,000 values"),
        (b"", b'{"a":', "64 levels"),
    ],
)
def test_a_body_of_a_million_values_is_refused_after_its_first_stretch(start, piece, named):
    steps = bodies.job_edges(start + piece * 1_000_000, 100)
    with pytest.raises(HTTPException, match=named):
        list(zip(range(2), steps, strict=False))


@pytest.mark.parametrize("jobs", [b"{}, {}, {,}, {}", b"{}, {}, , {}", b"{}, {}, "])
def test_invalid_json_is_blamed_on_its_job(jobs):
    with pytest.raises(HTTPException, match=r"jobs\[2\]: Invalid JSON"):
        read(b'{"site": "a", "jobs": [%b]}' % jobs)
