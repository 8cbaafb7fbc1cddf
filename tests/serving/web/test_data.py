"""The pages of a site's data and of one ingest."""

import re

import pytest

from jobcast.jobs import USAGE_COLUMNS
from jobcast.store import intake
from jobcast.store.database import open_database
from jobcast.store.tokens import create_token
from jobcast.validation.suites import SUITES
from jobcast.validation.wording import reason_kind, rule_in_words
from support.command import jobcast_here
from support.guarded import Guarded
from support.inputs import T0, ingest, sacct, table_csv
from support.page_text import words

BAD = table_csv(
    *({"job_id": f"g{n}", "submit": T0, "cpus": 1} for n in range(4)),
    {"job_id": "b1", "submit": "<i>secret1", "cpus": 1},
    {"job_id": "b2", "submit": "secret2", "cpus": 1},
    {"job_id": "secret3", "submit": T0, "cpus": -1},
)


def page_of(home, path):
    password = home.password()
    return Guarded(home).client(password).get(path)


def finished(first, **columns):
    times = {"submit": T0, "start": T0, "end": T0 + 60, "cpus": 1}
    return table_csv(*({"job_id": first + n} | times | columns for n in range(25)))


def test_the_page_opens_with_the_overall_result_and_counts_bad_rows_by_reason(any_home):
    ingest(any_home, sacct({}))
    assert "Validation passed: none of the 1 row in 1 ingest was bad." in words(
        page_of(any_home, "/data").text
    )
    ingest(any_home, BAD, "secret4.csv")
    said = words(page_of(any_home, "/data").text)
    assert re.search(r"is [\d,]+ days old\. Validation passed, except for 3 bad rows among the 8 in 2", said)
    assert "ingest has stalled" in said
    assert "submit … is not a time 2 " in said
    assert "cpus is negative or impossibly large 1 " in said
    assert "secret4.csv" in said
    rows = page_of(any_home, "/data?ingest=2").text
    assert "&lt;i&gt;secret1" in rows
    assert "<i>secret1" not in rows


@pytest.mark.parametrize("grant", [{"scope": "predict"}, {"scope": "user", "user": "ada"}])
def test_files_and_rows_are_only_for_those_who_see_all_users(home, grant):
    ingest(home, BAD, "secret4.csv")
    token = create_token(open_database(home), "s", **grant)
    client = Guarded(home).client(token)
    for path in "/data", "/data?ingest=1", "/data?ingests.find=secre&ingests.sort=file":
        page = client.get(path)
        assert page.status_code == 200
        assert "secret" not in page.text
        assert "cannot be read 2 " in words(page.text)
    assert "0 of 1 ingests match" in words(page.text)


def test_an_ingest_that_differs_from_the_past_needs_a_look(home):
    ingest(home, finished(0, **dict.fromkeys(USAGE_COLUMNS, 1)))
    ingest(home, finished(100))
    assert "needs a look: of 2 ingests, 1 differs from the past" in words(page_of(home, "/data").text)
    said = words(page_of(home, "/data?ingest=2").text)
    assert "This ingest needs a look" in said
    assert "cpu_seconds is still recorded Failed" in said


@pytest.mark.parametrize("number", ["2", "-1", "9" * 30, "²"])
def test_an_unknown_ingest_or_another_sites_is_not_found(home, number):
    ingest(home, sacct({}))
    ingest(home, BAD, site="other")
    assert page_of(home, f"/data?site=s&ingest={number}").status_code == 404


def test_many_bad_rows_are_counted_only_so_far_and_the_page_says_so(home, monkeypatch):
    monkeypatch.setattr(intake, "LATEST_BAD_ROWS", 2)
    ingest(home, BAD)
    assert "The first 2 bad rows are counted here" in words(page_of(home, "/data?ingest=1").text)


def test_the_file_and_the_page_say_the_result_and_why_fewer_rows_were_checked(home, tmp_path):
    ingest(home, sacct({"JobID": "7", "ReqMem": "1G"}, {"JobID": "7.batch"}, {"JobID": "7.0"}))
    jobcast_here("validation", "--site", "s", "--out", tmp_path / "page.html", home=home)
    printed = jobcast_here("validation", "--site", "s", home=home).stdout
    for said in (
        words((tmp_path / "page.html").read_text()),
        words(page_of(home, "/data?ingest=1").text),
        printed,
    ):
        assert "This ingest passed. None of its 3 rows was bad." in said
        assert "Of the 3 rows read, 2 are job steps" in said
        assert "requested_memory_bytes is from 0 to 1 billion terabytes" in said


def test_no_limit_is_shown_with_an_exponent():
    assert not [rule.says for rules in SUITES.values() for rule in rules if "e+" in rule_in_words(rule.says)]


def test_like_reasons_are_one_kind():
    kinds = {
        reason_kind(f"the record of {name!r} has {n:,} fields", True) for name, n in [("a'b", 3), ("c", 4000)]
    }
    assert kinds == {"the record of … has N fields"}
