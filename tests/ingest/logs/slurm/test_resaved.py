"""sacct's and squeue's rows, after a spreadsheet or a data frame has saved them."""

import io

import pandas as pd
import pytest

from jobcast.errors import InputError
from support.inputs import GIB, T0, has, read, sacct

TIMES = {"Submit": "2023-11-14T22:13:20", "Start": "2023-11-14T22:13:30", "End": "2023-11-14T22:14:30"}
STEP = TIMES | {"User": "", "Submit": TIMES["Start"], "NTasks": 1, "MaxRSS": "1G"}
JOB = TIMES | {"TimelimitRaw": 90, "AllocCPUS": 4, "Elapsed": "00:01:00"}


def frame(text, **options):
    return pd.read_csv(io.StringIO(text), sep="|", **options)


def typed(table):
    return table.assign(Elapsed=pd.to_timedelta(table["Elapsed"]), Submit=pd.to_datetime(table["Submit"]))


@pytest.mark.parametrize(
    "save",
    [
        pd.DataFrame.to_csv,
        pd.DataFrame.to_parquet,
        lambda table: table.to_json(orient="records", indent=1),
        lambda table: table.to_json(orient="records", lines=True),
        lambda table: table.rename(columns=str.lower).to_parquet(),
        lambda table: table[::-1].to_csv(sep=";", decimal=",", index=False),
        lambda table: typed(table).to_parquet(),
        lambda table: typed(table).to_csv(),
    ],
)
def test_a_data_frame_of_sacct_reads_as_sacct_does(save):
    text = sacct(JOB, STEP | {"JobID": "7.batch"}, STEP | {"JobID": "7.0"}, JOB | {"JobID": "8_1"})
    assert read(save(frame(text))).jobs == read(text).jobs


def test_a_data_frame_of_squeue_is_a_listing():
    result = read(frame(f"JOBID|ST|SUBMIT_TIME|CPUS\n5_[1-2]|PD|{T0}|4\n").to_parquet())
    assert list(result.jobs) == ["5_1", "5_2"]
    assert result.batches[0].listing


@pytest.mark.parametrize(
    ("cpus", "minutes", "settings"),
    [
        *(
            ("1.200", "1.000", {}),
            ('"1,200"', '"1,000"', {}),
            ("1 200", "1'000", {}),
            ("1200,0", "1.000", {}),
        ),
        *(("1200.000", "1000.000", {}), ("1.200,00", "1000", {}), ("1200", "1.000", {"decimal": "comma"})),
    ],
)
def test_separators_in_whole_numbers(cpus, minutes, settings):
    job = read(sacct({"AllocCPUS": cpus, "TimelimitRaw": minutes}, delimiter=";"), **settings).job
    has(job, cpus=1200, requested_seconds=60_000)


def test_separators_in_squeues_numbers():
    has(read(f"JOBID;ST;SUBMIT_TIME;CPUS\n5;PD;{T0};1.200\n").job, cpus=1200)


def test_a_number_that_may_have_decimals_or_thousands_is_refused():
    with pytest.raises(InputError, match=r"line 2: cannot tell whether AllocCPUS 4\.000 has .* --decimal"):
        read(sacct({"AllocCPUS": "4.000"}, delimiter=";"))


@pytest.mark.parametrize("job_id", ["8601.0", "8601,0", "8.601", "8 601", "1.23457E+07"])
def test_ids_that_were_turned_into_numbers_are_refused(job_id):
    with pytest.raises(InputError, match="ids were turned into numbers"):
        read(sacct({"JobID": job_id}, delimiter=";"))


def test_a_first_step_that_lost_its_suffix_is_not_another_job():
    text = sacct(JOB, STEP | {"JobID": "7.0"})
    for content in (
        text.replace("7.0|", "7|"),
        frame(text).to_parquet(),
        frame(text).to_json(orient="records"),
    ):
        result = read(content)
        assert len(result.rows) == 1
        has(result.job, mem_max_bytes=GIB)


@pytest.mark.parametrize(
    "content",
    [
        "User,State,Submit,Elapsed\nann,FAILED,5,6\n",
        "NAME|ST|SUBMIT_TIME\nrun|PD|5\n",
        '{"Submit": 5, "Partition": "cpu", "NCPUS": 2}\n',
        pd.DataFrame({"Submit": [5], "JobName": ["run"]}).to_parquet(),
    ],
)
def test_a_missing_id_column_is_named(content):
    with pytest.raises(InputError, match=r"(?i)no JobID column"):
        read(content)
