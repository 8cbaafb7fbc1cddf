import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.features.drift import LARGE_DRIFT, drift
from jobcast.features.fields import TEXT_FIELDS, FieldEncoder, job_classes
from jobcast.features.history import History
from jobcast.features.scripts import EMBEDDINGS, character_pixels, script_images
from jobcast.jobs import Submissions, job_table
from jobcast.reports.consumption import user_profiles
from jobcast.targets import GIB, MIB
from support.sites import by_size, steady_jobs


def test_a_script_is_padded_and_cropped():
    image = script_images(["ab\n\tc\u00e9\n" + "x" * 100 + "\ny" * 100])[0]
    assert [bytes(row) for row in image[:3]] == [b"ab".ljust(64), b"\tc\x7f".ljust(64), b"x" * 64]
    assert bytes(image[63]) == b"y".ljust(64)
    assert (script_images([""]) == 32).all()


@given(st.lists(st.text(st.characters(exclude_characters="\r\n\ufeff"), max_size=80), max_size=80))
def test_line_ends_and_a_byte_order_mark_change_nothing(lines):
    unix, windows, old_mac = script_images(
        ["\n".join(lines), "\ufeff" + "\r\n".join(lines), "\r".join(lines)]
    )
    assert unix.shape == (64, 64)
    assert (unix == windows).all()
    assert (unix == old_mac).all()


def test_only_the_binary_embedding_loses_characters():
    images = script_images(["srun ./model --steps 100"])
    tables = {name: character_pixels(name, images, 0) for name in EMBEDDINGS}
    assert [table.shape[1] for table in tables.values()] == [1, 1, 128, 4]
    assert [len(np.unique(table, axis=0)) for table in tables.values()] == [2, 128, 128, 128]
    assert tables["binary"][[9, 32, 65], 0].tolist() == [0, 0, 1]


def test_a_new_name_is_encoded_as_the_most_similar_known_one():
    encoder = FieldEncoder.fit(
        Submissions.of_records([{"name": name} for name in ("align1", "md1", "scan7")])
    )
    asked = Submissions.of_records([{"name": name} for name in ("md1", "md2", "scan3", "zzz")])
    assert encoder.encode(asked)[:, TEXT_FIELDS.index("name")].tolist() == [1, 1, 2, 2]


def test_job_classes():
    jobs = [{"besteffort": 1, "cpus": 8}, {"interactive": 1, "cpus": 8}, {"cpus": 1}, {"cpus": 2}]
    assert job_classes(Submissions.of_records(jobs)).tolist() == [
        "besteffort",
        "interactive",
        "serial",
        "parallel",
    ]


def test_profiles_leave_interactive_jobs_out_and_the_idlest_comes_first():
    hour = {"submit": 0, "start": 0, "end": 3600, "cpus": 10, "cpu_seconds": 3600, "mem_avg_bytes": MIB}
    jobs = [
        hour | {"user": "busy", "cpu_seconds": 36_000, "mem_avg_bytes": 20 * GIB},
        hour | {"user": "idle"},
        hour | {"user": "idle", "interactive": 1, "mem_avg_bytes": 90 * GIB},
        hour | {"user": "writer", "cpu_seconds": 7200, "write_bytes": 100 * GIB},
        *[hour | {"user": "mixed", "cpu_seconds": seconds} for seconds in (36_000, 0, 16_000)],
    ]
    profiles = user_profiles(History(job_table([job | {"job_id": "1"} for job in jobs])))
    assert [(own.user, own.profile) for own in profiles] == [
        ("idle", "low usage"),
        ("mixed", "medium or mixed"),
        ("writer", "IO intensive"),
        ("busy", "CPU and memory intensive"),
    ]
    assert (profiles[0].allocated_core_hours, profiles[0].used_core_hours) == pytest.approx((20, 2))


def test_drift_sees_a_new_workload_but_not_a_sweep():
    steady = steady_jobs(0, 6_000, by_size)
    swept, changed = steady.copy(), steady.copy()
    swept.loc[5_000:, ["user", "start", "end"]] = (
        "sweeper",
        steady["start"][5_000],
        steady["start"][5_000] + 1,
    )
    changed.loc[3_500:, "end"] += 20_000
    assert drift(History(swept))["runtime"] < LARGE_DRIFT < drift(History(changed))["runtime"]
    assert drift(History(steady[:100])) == {}
