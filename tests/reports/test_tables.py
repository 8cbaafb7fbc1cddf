import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.reports.pages import render
from jobcast.reports.queue import queue_section
from jobcast.reports.shell import Shell
from jobcast.reports.tables import Column, Table
from support.browser import page_at
from support.queues import SCRIPT_NAME, example_forecast

COLUMNS = [Column("id", "Job"), Column("user", "User"), Column("hours", "Hours", "count")]
ROWS = [
    {"id": "10", "user": "user10", "hours": 5},
    {"id": "9", "user": "user1", "hours": float("nan")},
    {"id": "7_10", "user": None, "hours": 30},
    {"id": "7_9", "user": "User2", "hours": 4},
]


def table(rows=ROWS, page_rows=50, **asked):
    query = {"site": "s"} | {f"t.{name}": value for name, value in asked.items()}
    return Table(Shell("s", page="queue", query=query), "t", rows, COLUMNS, page_rows=page_rows)


@pytest.mark.parametrize(
    ("asked", "ids"),
    [
        ({"sort": "id"}, "7_9 7_10 9 10"),
        ({"sort": "user"}, "9 7_9 10 7_10"),
        ({"sort": "hours"}, "7_9 10 7_10 9"),
        ({"sort": "-hours"}, "7_10 10 7_9 9"),
        ({"sort": "__class__"}, "10 9 7_10 7_9"),
        ({"find": "USER1"}, "9"),
        ({"find": "user", "sort": "-id"}, "10 9 7_9"),
    ],
)
def test_rows_sort_as_people_count_and_an_exact_text_wins(asked, ids):
    assert [row["id"] for row in table(**asked).rows] == ids.split()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=4), max_size=12), st.text(max_size=30))
def test_the_pages_hold_each_row_once_whatever_page_is_asked_for(ids, asked):
    rows = [{"id": text, "user": None, "hours": place} for place, text in enumerate(ids)]
    pages = table(rows, 5).pages
    shown = [row for page in range(pages) for row in table(rows, 5, sort="id", page=str(page + 1)).rows]
    assert sorted(row["hours"] for row in shown) == list(range(len(ids)))
    assert 1 <= table(rows, 5, page=asked).page <= pages


def test_a_link_keeps_the_filter_and_turns_the_order_round():
    sorted_up = table(sort="hours", find="a&b", page="2")
    assert sorted_up.sort_url(COLUMNS[2]) == "queue?site=s&t.sort=-hours&t.find=a%26b#t"


def many_jobs():
    forecast = example_forecast()
    first = forecast.jobs[0]
    more = [
        first.model_copy(
            update={"job_id": str(100 + n), "user": f"user{n % 12}", "cpus": n, "status": status}
        )
        for n, status in enumerate(["waiting"] * 200 + ["running"] * 10)
    ]
    return forecast.model_copy(update={"jobs": [*forecast.jobs, *more]})


def test_an_export_has_every_job_running_ones_too_and_no_link_to_the_service():
    section = queue_section(Shell("test"), many_jobs())
    assert section.count('<td data-label="Job"') == 214
    assert section.count(">Running<") == 10
    assert SCRIPT_NAME not in section
    assert not re.search(r"<a\s", section)


@pytest.mark.stack
def test_an_exported_table_sorts_filters_and_pages_in_the_browser(tmp_path):
    section = queue_section(Shell("test"), many_jobs())
    (path := tmp_path / "queue.html").write_text(render("base.html", body=section))
    with page_at(path.as_uri()) as (page, fetched):
        ids = page.locator("#jobs tbody td:first-child")
        assert ids.count() == 10
        page.get_by_role("button", name="CPUs").click()
        assert ids.first.inner_text() == "309"
        page.get_by_role("button", name="Next").click()
        assert ids.first.inner_text() == "299"
        page.get_by_label("Filter the jobs").fill("user1")
        assert set(page.locator('#jobs td[data-label="User"]').all_inner_texts()) == {"user1"}
        assert "18 of 214 jobs match" in page.inner_text("#jobs .pager")
        assert fetched == [path.as_uri()]
