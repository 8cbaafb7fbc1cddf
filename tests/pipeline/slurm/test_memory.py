from dataclasses import replace

import pytest

from jobcast.errors import InputError
from jobcast.pipeline.slurm.memory import Progress, Watch
from jobcast.schedulers.slurm.queue import QueuedJob

ARRAY = QueuedJob("7_[1-9]", "7", "PENDING", "cpu", "ann", limit_seconds=3600, comment="private words")


def after_polls(folder, *queues):
    for queue in queues:
        watch = Watch.load(folder)
        watch.see_queue(queue)
        watch.save(folder)
    return {key: seen.edited for key, seen in Watch.load(folder).jobs.items()}


def test_an_edit_is_remembered_even_when_it_is_taken_back(tmp_path):
    assert after_polls(tmp_path, [ARRAY], [replace(ARRAY, licences="matlab")], [ARRAY]) == {"7_": "licences"}
    assert "private" not in (tmp_path / Watch.FILE).read_text()


@pytest.mark.parametrize(
    ("later", "edited"),
    [
        ({"partition": "debug"}, "partition"),
        ({"qos": "long"}, "qos"),
        ({"partition": "big,cpu"}, None),
        ({"partition": "big", "state": "RUNNING"}, None),
    ],
)
def test_a_move_is_an_edit_but_the_schedulers_own_choice_is_not(tmp_path, later, edited):
    job = replace(ARRAY, partition="cpu,big")
    assert after_polls(tmp_path, [job], [replace(job, **later)]) == {"7_": edited}


def test_a_task_that_leaves_its_array_is_compared_with_the_array(tmp_path):
    later = [
        replace(ARRAY, id="7_[3-9]"),
        replace(ARRAY, id="7_1"),
        replace(ARRAY, id="7_2", limit_seconds=None),
    ]
    assert after_polls(tmp_path, [ARRAY], later) == {"7_": None, "7_1": None, "7_2": "limits"}
    assert after_polls(tmp_path, []) == {}


def test_the_file_of_the_last_release_is_read_and_a_damaged_one_is_named(tmp_path):
    (tmp_path / "slurm.json").write_text('{"pulled_until": 5.0}')
    assert Progress.load(tmp_path).pulled_until == 5
    (tmp_path / "slurm.json").write_text("{")
    with pytest.raises(InputError, match=r"slurm\.json: the file is damaged"):
        Progress.load(tmp_path)
