import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.errors import InputError
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.schedulers.slurm.soft import choice
from jobcast.schedulers.slurm.soft.commands import lower
from jobcast.schedulers.slurm.soft.line import first_in_line
from jobcast.schedulers.slurm.soft.record import SoftRecord
from jobcast.schedulers.slurm.soft.rules import Rules
from support.slurm.commands import slurm_whose

NOW = int(time.time())
TRES = "its request may be over a limit on TRES minutes"
MEETS = "its request would meet a reservation"
PARTITION = "PartitionName=cpu QoS=N/A MaxTime=1-00:00:00 Nodes=c1 TotalCPUs=16 TotalNodes=1"
ACCOUNTS = """
ClusterName=test Account=faculty UserName= Partition= ParentAccount=root(1) GrpWall=N(0.12) {} MaxWallPJ=
ClusterName=test Account=lab UserName= Partition= ParentAccount=faculty(2) GrpWall=N(0.12) MaxWallPJ=
ClusterName=test Account=lab UserName=ann(1) Partition= ParentAccount= GrpWall=N(0.12) MaxWallPJ=
"""
PER_USER = "QOS=normal(1) User Limits= {}(1)={{MaxJobsPU=N(1) MaxTRESRunMinsPU=cpu=700(200),mem=N(5)}}"


def waiting(**more):
    record = {"job_id": 7, "job_state": "PENDING", "partition": "cpu", "user_name": "ann", "account": "lab"}
    return QueuedJob.of(
        record | {"qos": "normal", "time_limit": 600, "tres_req_str": "cpu=1,mem=2G,node=1"} | more
    )


def objection(folder, job, partition=PARTITION, accounting="", reservation=""):
    shown = {"partition": partition, "assoc_mgr": accounting, "reservation": reservation}
    cases = "".join(f"*{kind}*) echo '{text}';;" for kind, text in shown.items())
    slurm = slurm_whose(folder, "scontrol", f'case "$*" in {cases} *) echo "$3";; esac')
    return Rules(slurm, {"AccountingStorageType": "slurmdbd"}, [job], NOW, 600).objection(job)


@given(st.integers(1, 10**6), st.integers(0, 10**6), st.integers(0, 99), st.text(), st.text(min_size=1))
def test_a_record_is_read_back_only_from_the_start_of_the_field(request, soft, restarts, rest, before):
    record = SoftRecord(request, soft, restarts, rest)
    assert SoftRecord.of(str(record)) == record
    assert SoftRecord.of(before + str(record)) is None


@pytest.mark.parametrize(
    ("minutes", "shown", "is_lowered"), [(15, 600, True), (600, 600, False), (20, 20, False)]
)
def test_a_lowered_job_shows_its_request_and_an_edited_one_its_limit(minutes, shown, is_lowered):
    job = waiting(time_limit=minutes, admin_comment=str(SoftRecord(600, 15, 0)))
    assert job.limit_seconds == 60 * shown
    assert job.is_lowered == is_lowered


@pytest.mark.parametrize(
    ("accounting", "tasks", "reason"),
    [
        (ACCOUNTS.format("GrpTRESMins=cpu=2000(500) GrpTRESRunMins=cpu=N(500)"), "", None),
        (ACCOUNTS.format("GrpTRESMins=cpu=2000(500) GrpTRESRunMins=cpu=N(500)"), "0-2:2", TRES),
        (ACCOUNTS.format("GrpTRESRunMins=cpu=N(0),mem=1000000(0)"), "", TRES),
        (ACCOUNTS.format("GrpTRESRunMins=gres/gpu=5(9)"), "", None),
        (ACCOUNTS.format("MaxTRESMinsPJ=cpu=599"), "", TRES),
        (PER_USER.format("ann"), "", TRES),
        (PER_USER.format("bob"), "", None),
    ],
)
def test_limits_on_tres_minutes_count_from_every_level(tmp_path, accounting, tasks, reason):
    job = waiting(array_job_id=7, array_task_string=tasks) if tasks else waiting()
    assert objection(tmp_path, job, accounting=accounting) == reason


def test_a_partition_brings_its_own_qos_and_charges_for_whole_nodes(tmp_path):
    own, accounting = PARTITION.replace("N/A", "part"), "QOS=part(2) GrpTRESRunMins=cpu=5000(0)"
    assert objection(tmp_path, waiting(), own, accounting) is None
    assert objection(tmp_path, waiting(), f"{own} OverSubscribe=EXCLUSIVE", accounting) == TRES


@pytest.mark.parametrize(
    ("hours", "more", "reason"),
    [
        (10.1, "Nodes=c1", MEETS),
        (11, "Nodes=c1", None),
        (1, "Nodes=g1", None),
        (1, "Nodes=(null)", None),
        (-1, "Nodes=c1", None),
        (-20, "Nodes=c1 Flags=DAILY,SPEC_NODES", MEETS),
    ],
)
def test_reservations(tmp_path, hours, more, reason):
    reservation = f"ReservationName=r StartTime={NOW + int(3_600 * hours)} {more}"
    assert objection(tmp_path, waiting(), reservation=reservation) == reason


def test_a_federated_job_keeps_its_request():
    batch = {"batch_flag": True, "requeue": True, "extra": ""}
    assert choice.objection(waiting(job_id=2**26 - 1, **batch)) is None
    assert "federation" in choice.objection(waiting(job_id=2**26 + 7, **batch))


def test_a_first_job_keeps_its_time_when_another_passes_it():
    wide, held = waiting(priority=5), waiting(job_id=3, priority=9, state_reason="Dependency")
    array = waiting(job_id=8, priority=6, array_job_id=8, array_task_string="0-9")
    _, since = first_in_line([wide, held], {}, 100)
    firsts, since = first_in_line([wide, array], since, 200)
    assert firsts == {"cpu": 200}
    firsts, since = first_in_line([wide, replace(array, id="8_[1-9]")], since, 300)
    assert firsts == {"cpu": 300}
    assert first_in_line([wide, held], since, 400) == ({"cpu": 100}, {"7": 100})


def test_a_limit_that_a_plugin_altered_is_put_back(tmp_path, monkeypatch):
    slurm = slurm_whose(tmp_path, "scontrol", f'echo "$*" >{tmp_path}/last')
    altered = waiting(time_limit=30, admin_comment=str(SoftRecord(600, 15, 0)))
    monkeypatch.setattr(slurm, "records_of", lambda _: [altered])
    with pytest.raises(InputError, match="did not keep"):
        lower(slurm, waiting(), 15)
    assert (tmp_path / "last").read_text() == "update JobId=7 TimeLimit=600 Extra=\n"
