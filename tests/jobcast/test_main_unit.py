import pytest

from jobcast.jobs import job_table
from jobcast.main_unit import CORE, GPU, NODE, main_unit

HOUR = {"job_id": "1", "submit": 0, "start": 0, "end": 3600}


@pytest.mark.parametrize(
    ("sizes", "unit"),
    [
        ([], CORE),
        ([{}], CORE),
        ([{"cpus": 4, "nodes": 1, "gpus": 0}], CORE),
        ([{"nodes": 2}, {"nodes": 1}, {"cpus": 4}], NODE),
        ([{"gpus": 1}, {}, {}, {"gpus": 0}], GPU),
        ([{"cpus": 64, "gpus": 8}, *[{"cpus": 1}] * 20], GPU),
        ([{"cpus": 64}, *[{"cpus": 1, "gpus": 1}] * 20], CORE),
        ([{"cpus": 64, "end": 60}, {"allocated_cpus": 4, "gpus": 1}], GPU),
        ([{"nodes": 2, "gpus": 8}, {"nodes": 1}], GPU),
        ([{"cpus": 8, "gpus": 1, "start": None, "end": None}, {"cpus": 1, "start": None, "end": None}], GPU),
    ],
)
def test_the_unit_is_that_of_most_of_the_work(sizes, unit):
    assert main_unit(job_table([HOUR | size for size in sizes])) is unit


def test_a_setting_wins_over_the_log():
    assert main_unit(job_table([HOUR | {"gpus": 8}]), "node") is NODE
