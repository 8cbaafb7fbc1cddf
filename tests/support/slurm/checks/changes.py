"""Which jobs are changed, and above all which are not."""

import time

import pytest

from jobcast.jobs import job_table
from jobcast.schedulers.slurm.controller import Slurm
from support.sites import store
from support.slurm.site import EVERY_CHANGE, HEAVY, LONG, await_state, hold

UNTOUCHED = {"TimeLimit": "1:00:00", "Licenses": "(null)", "Comment": "(null)"}
# What a person types, and what squeue then shows.
EDITS = [
    ("TimeLimit", "600", "10:00:00"),
    ("TimeLimit", "45", "45:00"),
    ("Licenses", "matlab:1", "matlab:1"),
    ("Comment", "ask the operator", "ask the operator"),
]


def shown(cluster, job_id):
    return {field: cluster.job(job_id, field) for field in UNTOUCHED}


def is_changed(cluster, job_id):
    now = shown(cluster, job_id)
    return now["TimeLimit"] == "15:00" and now["Licenses"] == "iobw:100" and "[jobcast: " in now["Comment"]


class TestChanges:
    def test_an_operators_extension_survives_ten_polls_with_every_change_on(self, site, cluster):
        twin, after_a_poll = hold(cluster, HEAVY), hold(cluster, HEAVY)
        site.poll()
        before_any_poll = hold(cluster, HEAVY)
        for job in after_a_poll, before_any_poll:
            cluster.update(job, "TimeLimit=10:00:00")
        for _ in range(10):
            polled = site.poll(EVERY_CHANGE)
            for job in after_a_poll, before_any_poll:
                assert shown(cluster, job) == UNTOUCHED | {"TimeLimit": "10:00:00"}
        assert is_changed(cluster, twin)
        reason = "someone else changed its time limit"
        assert polled["left_alone"] == {after_a_poll: reason, before_any_poll: reason}
        stored = site.job(after_a_poll)
        assert stored["requested_seconds"] == 3600
        assert stored["limit_seconds"] == 36_000

    @pytest.mark.parametrize("when", ["before any poll", "between polls", "during the poll"])
    def test_any_edit_keeps_every_change_from_a_job_or_an_array(self, site, cluster, monkeypatch, when):
        twin = hold(cluster, HEAVY)
        jobs = {hold(cluster, HEAVY, *array): edit for edit in EDITS for array in ((), ("--array=0-6:2",))}

        def edit():
            for job, (field, typed, _) in jobs.items():
                cluster.update(job, f"{field}={typed}")

        def dump_then_edit(*arguments, **options):
            dump = dump_queue(*arguments, **options)
            edit()
            return dump

        if when == "between polls":
            site.poll()
        if when == "during the poll":
            dump_queue = Slurm.dump_queue
            monkeypatch.setattr(Slurm, "dump_queue", dump_then_edit)
        else:
            edit()
        assert site.poll(EVERY_CHANGE)["changes"] == {"done": 3}
        assert is_changed(cluster, twin)
        for job, (field, _, value) in jobs.items():
            assert shown(cluster, job) == UNTOUCHED | {field: value}

    def test_undoing_one_of_jobcasts_changes_stops_the_others(self, site, cluster):
        twin, job, array = hold(cluster, HEAVY), hold(cluster, HEAVY), hold(cluster, HEAVY, "--array=1-3")
        assert site.poll('limits = "on"\nlimit_users = ["root"]\nlimit_risk = 0.1')["changes"] == {"done": 3}
        for each in job, array:
            cluster.update(each, "TimeLimit=60")
        assert site.poll(EVERY_CHANGE)["changes"] == {"done": 2}
        assert is_changed(cluster, twin)
        assert shown(cluster, job) == shown(cluster, array) == UNTOUCHED

    def test_an_array_with_a_step_is_changed_but_for_the_task_that_someone_extended(self, site, cluster):
        whole, array = (hold(cluster, HEAVY, "--array=0-98:2%3") for _ in range(2))
        site.poll()
        cluster.update(f"{array}_98", "TimeLimit=10:00:00")
        assert site.poll(EVERY_CHANGE)["changes"] == {"done": 6}
        assert cluster.job(whole, "JobArrayID") == f"{whole}_[0-98:2%3]"
        assert is_changed(cluster, whole)
        assert is_changed(cluster, f"{array}_0")
        assert is_changed(cluster, f"{array}_96")
        assert shown(cluster, f"{array}_98") == UNTOUCHED | {"TimeLimit": "10:00:00"}
        # The other tasks are still one record in slurmctld.
        assert cluster.run("scontrol", "show", "job", array).stdout.count("ArrayJobId=") == 2

    def test_the_command_line_the_partitions_default_and_time_min_are_the_users_own(self, site, cluster):
        overridden, least = hold(cluster, HEAVY, "--time=2:00:00"), hold(cluster, HEAVY, "--time-min=25")
        default = hold(cluster, HEAVY.replace(" -t 60", ""))
        cluster.update(overridden, "AdminComment=JS1:Short")
        polled = site.poll(EVERY_CHANGE)
        assert polled["changes"] == {"done": 9}
        limits = [cluster.job(job, "TimeLimit") for job in (overridden, least, default)]
        assert limits == ["15:00", "25:00", "15:00"]
        assert cluster.job(overridden, "admin_comment") == "JS1:Short"

    def test_a_job_is_predicted_once_and_again_just_before_a_change_that_had_to_wait(self, site, cluster):
        first, second = hold(cluster, HEAVY), hold(cluster, HEAVY)
        large = hold(cluster, HEAVY + "# padding\n" * 40_000)
        polled = site.poll(f"{EVERY_CHANGE}max_changes_per_poll = 3")
        assert polled["predicted"] == 3
        assert polled["notes"] == [f"Job {large}: cut down for the service, which takes a smaller script."]
        assert [is_changed(cluster, job) for job in (first, second)].count(True) == 1
        assert site.poll(EVERY_CHANGE)["predicted"] == 1
        assert is_changed(cluster, first)
        assert is_changed(cluster, second)
        polled = site.poll(EVERY_CHANGE)
        assert polled["predicted"] == 0
        assert polled["left_alone"] == {large: "it could not be predicted as it is"}
        assert shown(cluster, large) == UNTOUCHED

    def test_a_moved_job_and_one_that_wants_a_signal_keep_their_limits(self, site, cluster):
        moved, warned = hold(cluster, HEAVY), hold(cluster, HEAVY, "--signal=USR1@1800")
        site.poll()
        cluster.update(moved, "Partition=short")
        assert site.poll(EVERY_CHANGE)["left_alone"] == {
            moved: "someone else changed its partition",
            warned: "it asks for a signal before its time limit",
        }
        assert shown(cluster, moved) == UNTOUCHED
        assert cluster.job(warned, "TimeLimit") == "1:00:00"

    def test_after_a_lowered_limit_killed_a_job_its_like_keep_theirs(self, site, cluster):
        now = time.time() // 1
        killed = {"job_id": "killed", "user": "root", "name": "copy2", "state": "timeout"}
        killed |= {"submit": now - 2, "start": now - 2, "end": now - 1}
        store(site.home, "live", job_table([killed | {"requested_seconds": 3600, "limit_seconds": 900}]))
        twin, alike = hold(cluster, HEAVY), hold(cluster, HEAVY, "--job-name=copy2")
        polled = site.poll(EVERY_CHANGE)
        assert is_changed(cluster, twin)
        assert cluster.job(alike, "TimeLimit") == "1:00:00"
        assert polled["left_alone"] == {
            alike: "a job of the same user and name ran into a lowered time limit"
        }

    def test_licences_go_to_a_heterogeneous_jobs_leader_alone_and_to_no_running_job(self, site, cluster):
        running = cluster.submit(HEAVY + LONG)
        await_state(cluster, running, "RUNNING")
        whole = hold(cluster, HEAVY, "-n1", ":", "-n1", "-Jcopy", "-t60")
        assert "failed" not in site.poll(EVERY_CHANGE)["changes"]
        parts = cluster.run(
            "squeue", "--noheader", f"--jobs={whole}", "--format=%i %W %l"
        ).stdout.splitlines()
        assert sorted(parts) == [f"{whole}+0 iobw:100 1:00:00", f"{whole}+1 (null) 1:00:00"]
        assert cluster.job(running, "Licenses") == "(null)"
        assert cluster.job(running, "TimeLimit") == "1:00:00"
        assert "[jobcast: " in cluster.job(running, "Comment")

    def test_a_site_is_told_that_a_lowered_limit_gets_a_job_past_its_wall_limits(
        self, site, cluster, new_site
    ):
        cluster.run("sacctmgr", "--immediate", "add", "qos", "brief", "MaxWall=10")
        cluster.run("sacctmgr", "--immediate", "modify", "user", "root", "set", "qos+=brief")
        try:
            job = cluster.submit_when_accepted(HEAVY + LONG, "--qos=brief")
            cluster.await_reason(job, "QOSMaxWallDurationPerJobLimit")
            assert "QOS brief" in " ".join(new_site.add().report["cautions"])
            site.poll(EVERY_CHANGE)
            await_state(cluster, job, "RUNNING")
            assert cluster.job(job, "TimeLimit") == "15:00"
        finally:
            cluster.run("sacctmgr", "--immediate", "modify", "qos", "brief", "set", "MaxWall=-1")
