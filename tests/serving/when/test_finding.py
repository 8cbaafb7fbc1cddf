import pytest

from jobcast.features.history import History
from jobcast.jobs import job_table
from jobcast.serving.when.finding import candidates, named, plain_id
from support.queues import DAY, NOW, finished, waiting

HISTORY = History(
    job_table(
        [
            *(finished(f"5_{n}", 400 * DAY, array_id="5") for n in (1, 2, 3)),
            finished("5_1", DAY, array_id="5", raw_id="6"),
            waiting("5_10", array_id="5"),
            waiting("5_2", array_id="5"),
            *(finished(job_id, DAY) for job_id in ("50", "7+0", "7+1", "8.server", "9[1].server", "11_1")),
            finished("6", 400 * DAY),
            finished("12", DAY),
            waiting("12"),
            waiting("11"),
            finished("13_1", DAY, raw_id="14"),
            *(finished(job_id, DAY, array_id="sweep") for job_id in ("20", "21")),
        ]
    )
)


def found(asked):
    job_id = plain_id(asked)
    return named(HISTORY.table_of(candidates(HISTORY, job_id)), job_id)


@pytest.mark.parametrize(
    ("asked", "job_ids"),
    [
        *((asked, ["5_1", "5_2", "5_10"]) for asked in ("5", " 5\n", "5_[2-10%4]", "5_*")),
        ("5_1", ["5_1"]),
        ("5_1.batch", ["5_1"]),
        ("7", ["7+0", "7+1"]),
        ("7+1", ["7+1"]),
        ("7 1", ["7+1"]),
        ("8", ["8.server"]),
        ("9[].server", ["9[1].server"]),
        ("11", ["11"]),
        ("14", ["13_1"]),
        ("sweep", ["20", "21"]),
        *((asked, []) for asked in ("1", "5_", "%", " ")),
    ],
)
def test_an_id_stands_for_the_latest_job_that_had_it(asked, job_ids):
    assert found(asked)["job_id"].tolist() == job_ids


def test_of_several_attempts_the_latest_counts():
    assert found("12")["submit"].tolist() == [NOW - 60]
