"""The file system's traffic from tables: what each row stands for, and what a forecast may know of it."""

import random
import time

import pytest
from pandas.testing import assert_frame_equal
from sqlalchemy import func, select

from jobcast.store.database import open_database
from jobcast.store.ingests import quarantined_rows, undo_ingest
from jobcast.store.io_series import load_io_series, load_known_io
from jobcast.store.pruning.ingests import prune_ingests, prune_io_series
from jobcast.store.schema.jobs import io_samples
from jobcast.store.sites import site_info
from support.inputs import ingest, job_stats, table_csv, traffic

DAY = 86_400
MIDNIGHT = 19_676 * DAY


def add(home, *rows, site="s"):
    return ingest(home, traffic(*((MIDNIGHT + after, *rates) for after, *rates in rows)), site=site)


def by_minute(series):
    total = series["read_bytes_per_second"] + series["write_bytes_per_second"]
    return dict(zip((series["minute"] - MIDNIGHT) / 60, total.round(6), strict=True))


def totals(home, site="s"):
    return by_minute(load_io_series(open_database(home), site))


def known(home, after, site="s"):
    return by_minute(load_known_io(open_database(home), site, moment=MIDNIGHT + after))


def test_a_row_is_the_minute_that_it_begins_and_a_gap_stays_unknown(any_home):
    minutes = [-2, -1, 0, 1, 3, 4, 900]
    report = add(any_home, *((60 * minute, minute + 5, 0.5) for minute in minutes))
    assert (report.format, report.stored, report.unmatched, report.notes) == ("traffic", 7, 0, [])
    assert totals(any_home) == {minute: minute + 5.5 for minute in minutes}
    assert list(known(any_home, 119)) == [-2, -1, 0]
    assert list(known(any_home, 120)) == [-2, -1, 0, 1]
    window = load_io_series(open_database(any_home), "s", MIDNIGHT - 30, MIDNIGHT + 61)
    assert list(by_minute(window)) == [-1, 0, 1]


def test_short_steps_are_averaged_and_long_ones_are_spread(home):
    add(home, *((after, after, 0) for after in range(0, 120, 15)))
    assert totals(home) == {0: 22.5, 1: 82.5}
    add(home, (0, 1, 0), (300, 2, 0), (600, 3, 0), site="slow")
    assert list(totals(home, "slow").values()) == [1] * 5 + [2] * 5 + [3] * 5
    assert list(known(home, 899, "slow").values()) == [1] * 5 + [2] * 5


def test_a_late_clock_leaves_no_holes_and_a_change_of_step_is_followed(home):
    chance = random.Random(0)
    add(home, *((60 * minute + chance.uniform(0, 4), 8, 0) for minute in range(60)))
    assert known(home, 3600) == dict.fromkeys(range(1, 59), 8)
    times = [*range(0, 1200, 60), *range(1200, 6000, 300), *range(6000, 7200, 60)]
    add(home, *((after, 8, 0) for after in times), site="mixed")
    assert totals(home, "mixed") == dict.fromkeys(range(120), 8)


@pytest.mark.parametrize("seed", range(3))
def test_rows_give_the_same_series_in_any_order_and_any_files(home, seed):
    chance = random.Random(seed)
    rows = [(60 * minute, chance.randrange(999), 1) for minute in range(-60, 60) if chance.random() < 0.95]
    mixed = chance.sample(rows * 2, 2 * len(rows))
    cuts = [0, *sorted(chance.sample(range(1, len(mixed)), 4)), len(mixed)]
    reports = [add(home, *mixed[cuts[place] : cuts[place + 1]]) for place in range(5)]
    assert totals(home) == {after / 60: read + 1 for after, read, _ in rows}
    assert sum(report.stored for report in reports) == len(rows)


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_exports_the_finer_is_used_where_they_overlap(home, order):
    coarse = [(after, 100, 0) for after in range(0, 6000, 300)]
    fine = [(after, after % 7, 0) for after in range(1500, 3000, 60)]
    for rows in [coarse, fine][::order]:
        add(home, *rows)
    assert totals(home) == dict.fromkeys(range(100), 100) | {after / 60: read for after, read, _ in fine}


@pytest.mark.parametrize("step", [10, 60, 300, 3600])
@pytest.mark.parametrize("offset", [0, 25])
def test_nothing_that_ends_after_a_moment_is_known_at_it(home, step, offset):
    times, moment = range(offset, 40 * step, step), 30 * step + 7
    add(home, *((after, after, 1) for after in times))
    add(home, *((after, after if after + step <= moment else 9e9, 1) for after in times), site="altered")
    add(home, *((after, after, 1) for after in times if after + step <= moment), site="cut")
    engine = open_database(home)
    expected = load_known_io(engine, "s", moment=MIDNIGHT + moment)
    assert expected["minute"].max() >= MIDNIGHT + moment - step - 120
    for site in "s", "altered", "cut":
        assert_frame_equal(load_known_io(engine, site, moment=MIDNIGHT + moment), expected)
        whole = load_known_io(engine, site)
        assert_frame_equal(whole[whole["known_at"] <= MIDNIGHT + moment], expected)


def dump(home, after, total, target="OST0000"):
    ingest(home, job_stats((target, [(1, total, 0)]), at=MIDNIGHT + after))


def test_a_lustre_minute_is_known_once_every_server_has_been_dumped_after_it(home):
    for after in range(3, 700, 120):
        dump(home, after, after)
        dump(home, after + 30, after, "OST0001")
    assert known(home, 632) == {0: 1.4} | dict.fromkeys(range(1, 8), 2)
    assert max(known(home, 633)) == 9


def test_a_table_takes_the_place_of_lustre_until_it_is_undone(any_home):
    for after in 0, 60, 120, 180:
        dump(any_home, after, after)
    first = add(any_home, (60, 5, 0), (120, 6, 0))
    again = add(any_home, (120, 6, 0))
    assert (again.stored, again.merged) == (0, 1)
    assert totals(any_home) == {0: 1, 1: 5, 2: 6}
    undo_ingest(open_database(any_home), "s", first.ingest)
    assert totals(any_home) == {0: 1, 1: 1, 2: 6}


def test_one_direction_alone_counts_but_an_empty_cell_is_unknown(home):
    report = ingest(
        home, f"time,write_bytes_per_second\n{MIDNIGHT},1\n{MIDNIGHT + 60},2\n{MIDNIGHT + 120},3\n"
    )
    assert "no column read_bytes_per_second" in report.notes[0]
    assert totals(home) == {0: 1, 1: 2, 2: 3}
    add(home, (0, 10, None), (60, None, None), (120, 30, None), (180, None, None))
    assert totals(home) == {0: 11, 2: 33}


def test_bad_rows_are_quarantined_and_rates_that_disagree_are_noted(home):
    good = [(MIDNIGHT + 60 * minute, 1, 1) for minute in range(4)]
    bad = [("soon", 1, 1), (MIDNIGHT, "fast", 1), (None, 1, 1), (MIDNIGHT, 1, -5), (MIDNIGHT, 1)]
    report = ingest(home, traffic(*good, *bad, (MIDNIGHT, 4, 0)))
    assert {row["line"]: row["reason"] for row in quarantined_rows(open_database(home), "s")} == {
        6: "time 'soon' is not a time",
        7: "read_bytes_per_second 'fast' is not a number",
        8: "time is missing",
        9: "write_bytes_per_second is negative or impossibly large",
        10: "the row has 2 fields, not 3",
    }
    assert "come more than once" in report.notes[0]
    assert totals(home) == {0: 5, 1: 2, 2: 2, 3: 2}


def test_two_periods_months_apart_are_read_exactly_with_their_zeros(home):
    rates = {
        minute: minute % 3 * 1234.5 for first in (-30, 200 * 1440) for minute in range(first, first + 60)
    }
    add(home, *((60 * minute, rate, 0) for minute, rate in rates.items()))
    assert totals(home) == rates
    assert list(known(home, 200 * DAY + 60)) == [*range(-30, 30), 200 * 1440]


def test_traffic_does_not_hide_that_the_job_log_has_stalled(home):
    ingest(home, table_csv({"job_id": 1, "submit": MIDNIGHT}))
    before = site_info(open_database(home), "s").last_ingest
    add(home, (0, 1, 1))
    assert site_info(open_database(home), "s").last_ingest == before


def test_pruning_keeps_one_copy_of_the_latest_days(any_home):
    engine, later = open_database(any_home), time.time() + 1
    for _ in range(2):
        add(any_home, *((after, after, 0) for after in range(0, 4 * DAY, 3600)))
    whole = totals(any_home)
    assert prune_io_series(engine, "s", DAY) == 0
    assert prune_ingests(engine, "s", later, later)["io_intervals"] == 4
    assert totals(any_home) == whole
    assert prune_io_series(engine, "s", 1.5 * DAY) == 2
    assert totals(any_home) == {minute: total for minute, total in whole.items() if minute >= 2 * 1440}
    with engine.connect() as connection:
        assert connection.scalar(select(func.count()).select_from(io_samples)) == 2
