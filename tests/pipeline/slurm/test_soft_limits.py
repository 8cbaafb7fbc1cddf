"""Soft limits on real Slurms. The jobs that must outlive their soft limit run on the GPU node, while the other
tests use the other nodes.
"""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import wraps
from inspect import Signature, signature
from types import SimpleNamespace

import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.slurm.memory import SoftState, off_switch
from jobcast.pipeline.slurm.soft import keeper
from jobcast.pipeline.slurm.soft.returns import switch_off
from jobcast.schedulers.slurm.controller import Slurm
from support.command import jobcast_here
from support.service import serving
from support.sites import eventually
from support.slurm import real_slurm
from support.slurm.cluster import HOOKS, PROLOG
from support.slurm.site import LONG, await_state
from support.slurm.soft import ON, REQUEST, SCRIPT, SETTINGS, SOFT, USER, SoftSite

pytestmark = pytest.mark.stack

VERSIONS = "24.11", "26.05"
# Slurm looks for jobs that are over their limit every 30 s.
OUTLIVING_SECONDS = 95
NOTHING = "#!/bin/sh\n"
MISSED = "the prolog did not put its limit back"


@pytest.fixture(scope="module")
def sites(new_home):
    home = new_home(SETTINGS)
    with ExitStack() as stack:
        with ThreadPoolExecutor() as threads:
            started = threads.map(
                lambda version: stack.enter_context(real_slurm(version, prolog=True)), VERSIONS
            )
        found = {
            version: SoftSite(cluster, home, f"slurm{version[:2]}")
            for version, cluster in zip(VERSIONS, started, strict=True)
        }
        url = stack.enter_context(serving(home))
        for site in found.values():
            site.url = url
        yield found


def start_long_runs(site):
    """Half of the node is busy for 30 minutes, and the first job in line needs all of it."""
    cluster, runs = site.cluster, SimpleNamespace()
    await_state(cluster, cluster.submit(LONG, "-pgpu", "-n16", "-t30"), "RUNNING")
    runs.first = cluster.submit(LONG, "-pgpu", "-n32", "-t30")
    runs.plain, runs.array, runs.missed, runs.twin = (
        site.submit("-pgpu", "--hold", *options, runtime=OUTLIVING_SECONDS)
        for options in ((), ("--array=1-3",), (), ("--no-requeue",))
    )
    runs.requeued = site.submit("-pgpu", "--hold", runtime=OUTLIVING_SECONDS)
    runs.before_proof = site.poll(), site.limits(runs.plain)
    site.prove()
    runs.polled = site.poll()
    # No poll runs from here until these jobs have begun, and the prolog cannot reach jobcast's home or service.
    cluster.stop("slurmctld")
    cluster.start_controller(keep_jobs=True)
    runs.waiting_limits = site.limits(runs.plain, runs.array, runs.twin)
    site.release(runs.twin, runs.plain, runs.array, runs.requeued)
    runs.told = [site.await_begun(job) for job in (runs.plain, runs.array, runs.requeued)]
    await_state(cluster, runs.array, "RUNNING")
    runs.twin_state = cluster.job(runs.twin, "State")
    cluster.run("scontrol", "requeue", runs.requeued)
    with site.prolog_replaced(NOTHING):
        site.release(runs.missed)
        site.await_begun(runs.missed)
    site.poll()
    cluster.run("scancel", runs.twin, runs.first)
    site.prove()
    site.proof = SoftState.load(site.home.folder("sites", site.name))
    site.runs = runs


@pytest.fixture(scope="module")
def both(sites):
    with ThreadPoolExecutor() as threads:
        list(threads.map(start_long_runs, sites.values()))
    return sites


@contextmanager
def fresh(site):
    """Each test starts with a proof, and leaves no job in the partition `cpu`."""
    site.proof.save(site.home.folder("sites", site.name))
    try:
        yield site
    finally:
        for partition in "cpu", "short":
            site.cluster.run("scancel", f"--partition={partition}")
        eventually(lambda: not site.cluster.run("squeue", "--noheader", "--partition=cpu").stdout)
        site.proof.proved_at = time.time()


@pytest.fixture(params=VERSIONS)
def site(request, both):
    """One Slurm after the other, for a test that changes this whole process."""
    with fresh(both[request.param]) as site:
        yield site


def on_both(test):
    """Runs the test on both Slurms at once, since most of it is waiting."""

    @wraps(test)
    def run(both, record_property, **others):
        def on(site):
            record_property("slurm_version", site.cluster.version)
            with fresh(site):
                test(site, **others)

        with ThreadPoolExecutor() as threads:
            list(threads.map(on, both.values()))

    first, *others = signature(test).parameters.values()
    run.__signature__ = Signature(
        [first.replace(name="both"), first.replace(name="record_property"), *others]
    )
    return run


def sacctmgr(site, words):
    site.cluster.run("sacctmgr", "--immediate", *words.split())


def await_rule(site, text):
    eventually(lambda: text in site.cluster.run("scontrol", "show", "assoc_mgr").stdout)


@on_both
def test_nothing_is_lowered_before_the_proof_and_then_a_job_is_backfilled(site):
    runs = site.runs
    unproved, limits = runs.before_proof
    assert unproved.notes == ["No soft limit is set. No trial job has passed yet. Run: jobcast doctor"]
    assert limits == [REQUEST]
    assert runs.polled.left_alone == {runs.twin: "it is interactive or cannot be requeued"}
    assert runs.waiting_limits == [SOFT, SOFT, REQUEST]
    assert min(runs.told) >= 36_000
    assert runs.twin_state == "PENDING"


def test_a_dry_run_the_audit_log_the_store_and_off_with_no_database(site, tmp_path):
    job, array = site.submit("--hold"), site.submit("--hold", "--array=0-8:2%2")
    assert site.poll('soft_limits = "dry-run"').changes == {"dry run": 2}
    assert site.limits(job, array) == [REQUEST] * 2
    assert site.poll(f'{ON}comment = "on"').changes["done"] >= 4
    assert site.limits(job, array) == [SOFT] * 2
    entries = [each for each in site.audit() if each["job_id"] == job and each["action"] == "soft_limits"]
    assert [(each["old"], each["new"], each["outcome"]) for each in entries] == [
        ("600", "1", "dry run"),
        ("600", "1", "done"),
    ]
    polled = site.poll()
    assert not polled.changes
    assert not polled.left_alone
    for stored in site.job(job), site.job(f"{array}_4"):
        assert stored["requested_seconds"] == stored["limit_seconds"] == 36_000

    shutil.copy(site.home.path / "jobcast.toml", tmp_path)
    (tmp_path / "jobcast.db").write_text("This is no database. " * 99)
    said = jobcast_here("slurm", "off", "--site", site.name, home=Home(tmp_path)).stdout
    assert "6 with a soft limit got their request back" in said
    assert site.limits(job, array) == [REQUEST] * 2
    assert not site.poll().changes


@on_both
def test_which_jobs_are_left_alone(site):
    cluster = site.cluster
    sacctmgr(site, "add qos brief MaxWall=10")
    sacctmgr(site, "add qos shared GrpTRESRunMins=cpu=900")
    sacctmgr(site, "add qos roomy GrpTRESRunMins=cpu=900000 MaxWall=600")
    sacctmgr(site, "add qos walled GrpWall=900000")
    sacctmgr(site, f"modify user {USER} set qos+=brief,shared,roomy,walled")
    sacctmgr(site, "add account capped MaxWall=700")
    sacctmgr(site, f"add user {USER} account=capped")
    await_rule(site, f"Account=capped UserName={USER}")
    expected = {
        "--qos=brief": "its request is over a MaxTime or MaxWall",
        "--partition=cpu,short": "its request is over a MaxTime or MaxWall",
        "--qos=shared --array=1-2": "its request may be over a limit on TRES minutes",
        "--qos=walled": "a soft limit would exempt it from a GrpWall",
        "--account=capped": "its association has a MaxWall, which Slurm would make its limit after a requeue",
        "--time-min=30": "it has a --time-min or a --deadline",
        "--deadline=now+2days": "it has a --time-min or a --deadline",
        "--extra=mine": "its Extra is in use",
        "-n1 : -n1 -Jwork -t600": "it is a heterogeneous job",
        "--nice=1": "another tool has written its AdminComment",
    }
    jobs = {options: site.submit("--hold", *options.split()) for options in expected}
    warned = site.submit("--hold", script=SCRIPT.replace("-t 600", "-t 600 --signal=USR1@90"))
    twin = site.submit("--hold", "--qos=roomy")
    cluster.update(jobs["--nice=1"], "AdminComment=JS1:Short")
    reasons = {job.split("_")[0].split("+")[0]: why for job, why in site.poll().left_alone.items()}
    assert reasons.pop(warned) == "it asks for a signal before its time limit"
    assert {options: reasons.get(job) for options, job in jobs.items()} == expected
    assert set(" ".join(site.limits(warned, *jobs.values())).split()) == {REQUEST}
    assert site.limits(twin) == [SOFT]
    assert cluster.job(jobs["--nice=1"], "admin_comment") == "JS1:Short"
    cluster.run("scancel", jobs["--partition=cpu,short"])


@on_both
def test_a_user_gets_no_more_time_than_was_asked_for_or_than_the_rules_allow(site):
    cluster, forged = site.cluster, "jobcast: request=1200 soft=5 restarts=0;"
    sacctmgr(site, "add qos tiny MaxWall=30")
    sacctmgr(site, "add qos metered MaxTRESMins=cpu=100")
    sacctmgr(site, f"modify user {USER} set qos+=tiny,metered")
    await_rule(site, "QOS=metered")
    shortened, allowed, short, tiny, metered = site.lowered(5)
    forger = site.submit(
        "--hold", "-t5", f"--comment={forged}", f"--extra={forged}", f"--job-name=x\n1|{forged}"
    )
    assert "denied" in site.as_user(
        "scontrol", "update", f"JobId={forger}", f"AdminComment={forged}", check=False
    )
    edits = {
        shortened: "TimeLimit=20",
        allowed: "Partition=gpu Requeue=0",
        short: "Partition=short Requeue=0",
    }
    for job, edit in (edits | {tiny: "QOS=tiny", metered: "QOS=metered"}).items():
        site.as_user("scontrol", "update", f"JobId={job}", *edit.split())
    site.release(forger, shortened, allowed, short, tiny, metered)
    for job in forger, shortened, allowed:
        site.await_begun(job)
    for job in short, tiny, metered:
        site.await_requeue(job)
        assert not (cluster.folder / "out" / job).exists()
    assert site.limits(forger, shortened, allowed) == ["5:00", "20:00", REQUEST]
    assert site.limits(short, tiny, metered) == [REQUEST] * 3
    assert "asks for 600 minutes and may have 30 here" in cluster.run("scontrol", "show", "job", tiny).stdout
    eventually(lambda: cluster.job(short, "Requeue") == "0")
    cluster.await_reason(short, "JobHeldUser")
    site.as_user("scontrol", "update", f"JobId={short}", "TimeLimit=100")
    site.as_user("scontrol", "release", short)
    for job in short, metered:
        assert "Held" not in cluster.job(job, "Reason")
    assert not site.poll().notes
    cluster.run("scancel", allowed)


@on_both
def test_a_hold_that_slurm_turns_into_an_administrators_goes_back_to_the_user(site):
    """Slurm does that only now and then, so here the prolog's own hold is made an administrator's."""
    (job,) = site.lowered(1)
    site.as_user("scontrol", "update", f"JobId={job}", "Partition=short")
    marker = site.cluster.folder / f"held{job}"
    scontrol = f"""PATH=${{PATH#*:}}
        if [ "$1" = uhold ] && mkdir {marker}; then exec scontrol hold "$2"; fi
        exec scontrol "$@"
    """
    with site.commands_replaced(scontrol=scontrol):
        site.release(job)
        site.await_requeue(job)
        site.cluster.await_reason(job, "JobHeldUser")
    assert marker.exists()


@on_both
def test_a_reservation_made_after_the_lowering_is_met_by_the_prolog_or_the_poll(site):
    started, waiting = site.lowered(2)
    maintenance = "reservation=repair start=now+3hours duration=60 nodes=c[1-3] users=root flags=maint"
    site.cluster.run("scontrol", "create", *maintenance.split())
    try:
        site.release(started)
        site.await_requeue(started)
        assert not (site.cluster.folder / "out" / started).exists()
        assert site.poll().given_back == {"its request would meet a reservation": 1}
        assert site.limits(started, waiting) == [REQUEST] * 2
    finally:
        site.cluster.run("scontrol", "delete", "reservation=repair")
    site.poll()
    assert site.limits(started, waiting) == [REQUEST, SOFT]


@on_both
def test_an_overdue_first_job_ends_soft_limits_on_its_nodes(site):
    cluster, bound = site.cluster, f"{ON}soft_limit_max_delay_seconds = 0.001"
    await_state(cluster, cluster.submit(LONG, "-n1", "-t30"), "RUNNING")
    wide = cluster.submit(LONG, "-n48", "-t30", "--no-requeue")
    cluster.await_reason(wide, "Resources")
    same, inside, apart = (site.submit("--hold", f"-p{name}", "-t120") for name in ("cpu", "short", "gpu"))
    site.poll()
    assert site.limits(same, inside, apart) == [SOFT] * 3
    assert site.poll(bound).given_back == {"the first job in line must not be delayed further": 2}
    assert site.limits(same, inside, apart) == ["2:00:00", "2:00:00", SOFT]
    cluster.run("scancel", wide)
    site.poll(bound)
    assert site.limits(same, inside) == [SOFT] * 2
    cluster.run("scancel", apart)


def test_a_job_that_starts_just_before_the_update_is_not_changed(site, monkeypatch):
    job, array = site.submit("--hold"), site.submit("--hold", "--array=1-3")
    update = Slurm.update_together

    def start_then_update(slurm, record, values):
        task = f"{array}_1" if record.array else job
        site.release(task)
        await_state(site.cluster, task, "RUNNING")
        update(slurm, record, values)

    monkeypatch.setattr(Slurm, "update_together", start_then_update)
    assert site.poll().changes == {"done": 1, "failed": 1}
    assert site.limits(job, f"{array}_1", f"{array}_2") == [REQUEST, REQUEST, SOFT]
    assert site.cluster.job(job, "admin_comment") == "(null)"


@pytest.mark.parametrize(
    ("prolog", "state"),
    [
        ("#!/bin/sh\nexit 1\n", "PENDING"),
        (None, "RUNNING"),
        ("#!/bin/sh\nsleep 60\n", "CONFIGURING"),
        (NOTHING, "RUNNING"),
    ],
    ids=["fails", "is missing", "hangs", "does nothing"],
)
@on_both
def test_with_a_broken_prolog_jobs_get_their_request_and_lowering_stops(site, monkeypatch, prolog, state):
    started, waiting = site.lowered(2)
    monkeypatch.setattr(keeper, "PROLOG_SECONDS", 0)
    with site.prolog_replaced(prolog):
        site.release(started)
        if state == "PENDING":
            site.await_requeue(started)
        await_state(site.cluster, started, state)
    # The script is whole again, so only the job can tell a poll of the fault.
    later, polled = site.submit("--hold"), site.poll()
    assert polled.given_back == {MISSED: 1, "the prolog is not proved to work": 1}
    assert f"Job {started} " in polled.notes[0]
    assert site.limits(started, waiting, later) == [REQUEST] * 3
    assert "held" not in site.cluster.job(started, "Reason").lower()


@on_both
def test_if_slurms_commands_fail_in_the_prolog_only_a_lowered_job_is_held_back(site):
    (lowered,) = site.lowered(1)
    with site.commands_replaced(squeue="exit 1", scontrol="exit 1"):
        untouched = site.submit("--no-requeue")
        site.release(lowered)
        site.await_begun(untouched)
        site.await_requeue(lowered)
    assert not (site.cluster.folder / "out" / lowered).exists()
    assert site.poll().given_back == {MISSED: 1}
    health = check_health(site.home, site.name)
    assert health.soft_limits_stopped
    assert any(f"Job {lowered} was requeued" in warning for warning in health.warnings)


@on_both
def test_a_request_comes_back_from_the_audit_log_or_by_the_script_alone(site):
    overwritten, job = site.lowered(2)
    site.cluster.update(overwritten, "AdminComment=checked")
    assert site.poll().given_back == {"its AdminComment was overwritten": 1}
    site.cluster.run(site.cluster.folder / PROLOG, "--all")
    assert site.limits(overwritten, job) == [REQUEST] * 2
    assert site.cluster.job(overwritten, "admin_comment") == "checked"


@on_both
def test_off_finds_an_overwritten_record_and_names_a_job_that_has_none(site):
    (overwritten,) = site.lowered(1)
    site.cluster.update(overwritten, "AdminComment=checked")
    unknown = site.submit("--hold", "-t5", "--extra=jobcast: soft limit. The job gets its 900 minutes back")
    returns = switch_off(site.home, site.name)
    off_switch(site.home, site.name).unlink()
    assert site.limits(overwritten, unknown) == [REQUEST, "5:00"]
    assert list(returns.failed) == [unknown]


@on_both
def test_with_no_prolog_and_no_poll_the_copy_that_cron_runs_gives_the_request_back(site):
    started, waiting = site.lowered(2)
    site.cluster.write("cron.sh", (HOOKS / PROLOG).read_text(), 0o755)
    with site.prolog_replaced(None):
        site.release(started)
        site.await_begun(started)
        site.cluster.run("env", "-i", f"SLURM_CONF={site.cluster.conf}", "./cron.sh", "--running")
    assert site.limits(started, waiting) == [REQUEST, SOFT]


@on_both
def test_the_proof_lapses_when_the_prolog_leaves_slurm_conf(site):
    started, waiting = site.lowered(2)
    with site.reconfigured("PrologSlurmctld", "#PrologSlurmctld"):
        site.release(started)
        site.await_begun(started)
        assert "slurm.conf has no PrologSlurmctld" in site.poll().notes[0]
        assert site.limits(started, waiting) == [REQUEST] * 2


@on_both
def test_doctor_fails_on_a_prolog_that_does_nothing_and_passes_with_the_sites_own_chained(site):
    (job,) = site.lowered(1)
    with site.prolog_replaced(NOTHING):
        assert "setup has changed" in site.poll().notes[0]
        assert site.limits(job) == [REQUEST]
        with pytest.raises(JobcastError, match="began with its short limit"):
            site.prove()
    ran = site.cluster.folder / "ran"
    site.cluster.write(PROLOG.replace(".sh", ".next"), f"#!/bin/sh\necho $SLURM_JOB_NAME >>{ran}\n", 0o755)
    said = site.prove()
    assert "had its request back" in said
    assert "unless cron runs" in said
    assert "jobcast-trial" in ran.read_text()
    assert not site.poll().notes
    assert site.limits(job) == [SOFT]


@on_both
def test_a_job_outlives_its_soft_limit_and_completes(site):
    """After a restart of slurmctld, as a task of an array, after a requeue, and after a prolog that did nothing."""
    runs = site.runs
    eventually(
        lambda: not site.cluster.run("squeue", "--noheader", "--partition=gpu", f"--user={USER}").stdout
    )
    eventually(lambda: site.poll() and site.job(runs.requeued)["state"] == "completed")
    for job in runs.plain, f"{runs.array}_2", runs.requeued, runs.missed:
        stored = site.job(job)
        assert stored["state"] == "completed"
        assert stored["end"] - stored["start"] >= OUTLIVING_SECONDS
        assert stored["requested_seconds"] == stored["limit_seconds"] == 36_000
