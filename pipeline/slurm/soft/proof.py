"""The trial job, which proves that a job has its request back before it begins.

A proof is of one setup. It lapses when the setup changes, or when a poll finds that the prolog missed a job.
"""

import getpass
import hashlib
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from jobcast.errors import InputError, JobcastError
from jobcast.home import Home
from jobcast.pipeline.slurm.memory import SoftState
from jobcast.pipeline.slurm.source import slurm_lock, slurm_of
from jobcast.schedulers.slurm.controller import Slurm
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.schedulers.slurm.shortfalls import has_slurmdbd
from jobcast.schedulers.slurm.soft.commands import lower
from jobcast.schedulers.slurm.soft.record import SoftRecord
from jobcast.soft_limits import least_soft_seconds

# A prolog that has not done its work after this long is taken to hang.
PROLOG_SECONDS = 30
# How long `doctor` waits for the trial job. Slurm's backfill runs every 30 s by default.
TRIAL_SECONDS = 75

_OLDEST_VERSION = (23, 11)
_SETUP = re.compile(
    r"PrologSlurmctld|Prolog\w*Timeout|PrEp|JobSubmitPlugins|Scheduler(Type|Parameters)|SlurmUser|SlurmctldHost"
    r"|SLURM_VERSION|ClusterName"
)
_REQUEST_MINUTES = 2
# The job fails unless Slurm told it of its whole request.
_SCRIPT = f"[ $((SLURM_JOB_END_TIME - SLURM_JOB_START_TIME)) -ge {60 * _REQUEST_MINUTES} ]"
_INSTALL = "Install jobcast-prolog.sh as docs/soft-limits.md says."
_CRON = (
    "If the prolog ever fails to act while no poll runs, lowered jobs are killed at their soft limit, unless cron runs "
    "jobcast-prolog.sh --running. doctor cannot check that: see docs/soft-limits.md."
)


def setup_digest(config: Mapping[str, str]) -> str:
    """Of the settings that the prolog depends on, and of the script too if this machine can read it."""
    parts = [repr(sorted(pair for pair in config.items() if _SETUP.match(pair[0]))).encode()]
    for path in map(Path, _prologs(config)):
        with suppress(OSError):
            parts += [path.read_bytes(), b"%o" % path.stat().st_mode]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def obstacle(config: Mapping[str, str]) -> str | None:
    """What keeps soft limits from working, as far as slurm.conf shows."""
    version = config.get("SLURM_VERSION", "")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_VERSION:
        return f"Soft limits need Slurm 23.11 or later, and this is {version}."
    if config.get("SchedulerType") != "sched/backfill":
        return "Soft limits gain nothing without SchedulerType=sched/backfill."
    if not _prologs(config):
        return f"slurm.conf has no PrologSlurmctld. {_INSTALL}"
    if len(_prologs(config)) > 1:
        return (
            "slurm.conf has several PrologSlurmctld lines, and Slurm begins a job as soon as one of them ends. "
            "Keep only jobcast-prolog.sh there, and link your own script as jobcast-prolog.next beside it."
        )
    return None


def why_stopped(home: Home, site: str) -> str | None:
    """What the last poll found, if soft limits are on and need a person."""
    settings = home.settings.site(site).slurm
    return (
        SoftState.load(home.folder("sites", site)).stopped
        if settings and settings.soft_limits == "on"
        else None
    )


def check_soft_limits(home: Home, site: str) -> str:
    """Runs a trial job, and raises what is wrong. If the cluster is too busy for it, a later poll ends the trial."""
    slurm = slurm_of(home, site)
    config = slurm.config()
    if slurm.settings.soft_limits != "on":
        return f"a dry run needs no trial job. {obstacle(config) or ''}".strip()
    if reason := obstacle(config):
        raise JobcastError(reason)
    with _state(home, site) as state:
        if state.trial and state.tried != setup_digest(config):
            _cancel(slurm, state)
        if not state.trial:
            _submit(slurm, state, config)
        trial = state.trial
    deadline = time.monotonic() + TRIAL_SECONDS
    while state.trial and time.monotonic() < deadline:
        time.sleep(0.5)
        with _state(home, site) as state:
            follow_trial(slurm, state, config)
    if not state.trial and state.fault:
        raise JobcastError(state.fault)
    advice = cautions(config, home.settings.site(site).schedule.ingest_seconds)
    if not state.trial:
        return f"the trial job {trial} had its request back before it began. {advice}"
    if state.proved == setup_digest(config):
        return f"an earlier trial passed. The new trial job {trial} is still in the queue. {advice}"
    raise JobcastError(
        f"the trial job {trial} is still in the queue. Nothing is lowered until a poll, or doctor, sees it pass."
    )


def follow_trial(slurm: Slurm, state: SoftState, config: Mapping[str, str]) -> None:
    """Ends the trial if its job has shown enough."""
    if not state.trial:
        return
    if job := next(iter(slurm.records_of(state.trial)), None):
        if _is_under_way(job):
            return
        outcome, record = "REQUEUED" if job.restarts else job.state, job.soft
    else:
        outcome, record = _recorded(slurm, state.trial) if has_slurmdbd(config) else ("", None)
    if outcome == "COMPLETED" and record and not record.soft_minutes:
        state.proved, state.proved_at, state.fault, state.stopped = state.tried, time.time(), None, None
        state.trial = None
        return
    what = {
        "REQUEUED": "was requeued, so PrologSlurmctld fails. Read slurmctld's log.",
        "CONFIGURING": f"was not given its request back within {PROLOG_SECONDS} s, so PrologSlurmctld hangs.",
        "PENDING": "got its request back while it waited, so it proves nothing.",
        "CANCELLED": "was cancelled.",
        "": "left the queue before jobcast saw how it ended.",
    }.get(outcome, f"began with its short limit, or failed. {_INSTALL}")
    state.proved, state.fault = None, f"The trial job {state.trial} {what}"
    _cancel(slurm, state)


def cautions(config: Mapping[str, str], poll_seconds: float) -> str:
    """What a trial job cannot show. Slurm requeues a job whose prolog times out."""
    found, least = [_CRON], least_soft_seconds(poll_seconds)
    name = "PrologTimeout" if "PrologTimeout" in config else "PrologEpilogTimeout"
    timeout = config.get(name, "").partition(" ")[0]
    if not (timeout.isdecimal() and 0 < int(timeout) < least):
        found.append(f"Set {name} below {least}, so that Slurm itself requeues a job whose prolog hangs.")
    if config.get("JobRequeue", "").lower() in ("0", "no"):
        found.append("With JobRequeue=0, only jobs submitted with --requeue are lowered.")
    return " ".join(found)


def _is_under_way(trial: QueuedJob) -> bool:
    if trial.restarts:
        return False
    if trial.is_waiting:
        return trial.is_lowered
    if trial.is_running:
        return not trial.is_lowered or time.time() - (trial.expected_start or time.time()) < PROLOG_SECONDS
    return trial.state == "COMPLETING"


def _submit(slurm: Slurm, state: SoftState, config: Mapping[str, str]) -> None:
    settings = slurm.settings
    options = [f"--partition={name}" for name in settings.soft_limit_partitions[:1]]
    options += [
        *settings.soft_limit_trial_options,
        "--parsable",
        "--hold",
        "--requeue",
        "--job-name=jobcast-trial",
    ]
    options += [f"--time={_REQUEST_MINUTES}", "--output=/dev/null", "--chdir=/", "--export=PATH"]
    try:
        printed = slurm.text("sbatch", *options, f"--wrap={_SCRIPT}")
    except InputError as error:
        raise JobcastError(
            f"Slurm refused the trial job: {' '.join(error.cause.split())} "
            "Put the options that sbatch needs in soft_limit_trial_options."
        ) from None
    state.trial, state.tried = printed.strip().partition(";")[0], setup_digest(config)
    try:
        for job in slurm.records_of(state.trial):
            lower(slurm, job, 1)
        slurm.text("scontrol", "release", state.trial)
    except InputError as error:
        _cancel(slurm, state)
        state.proved, state.fault = (
            None,
            f"The trial job could not be lowered: {' '.join(error.cause.split())}.",
        )
        if "denied" in error.cause:
            state.fault += (
                " Only an administrator can write AdminComment. Ask one to run: "
                f"sacctmgr modify user {getpass.getuser()} set adminlevel=administrator"
            )


def _recorded(slurm: Slurm, job_id: str) -> tuple[str, SoftRecord | None]:
    options = "--local", "--allocations", "--noheader", "--parsable2", "--format=State,AdminComment"
    outcome, _, admin_comment = slurm.text("sacct", *options, f"--jobs={job_id}").strip().partition("|")
    return outcome.partition(" ")[0], SoftRecord.of(admin_comment)


def _cancel(slurm: Slurm, state: SoftState) -> None:
    with suppress(InputError):  # It has ended. The name keeps this from a later job with the same id.
        slurm.text("scancel", "--name=jobcast-trial", str(state.trial))
    state.trial = None


def _prologs(config: Mapping[str, str]) -> list[str]:
    return [path for key, path in config.items() if key.startswith("PrologSlurmctld") and path != "(null)"]


@contextmanager
def _state(home: Home, site: str) -> Iterator[SoftState]:
    folder = home.folder("sites", site)
    with slurm_lock(home, site):
        state = SoftState.load(folder)
        try:
            yield state
        finally:
            state.save(folder)
