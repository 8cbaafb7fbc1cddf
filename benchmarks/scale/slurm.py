"""Stand-ins for Slurm's commands, so that the real `jobcast slurm poll` can be timed on a generated site.

python -m benchmarks.scale.slurm HOME [--changes dry-run]     # before each poll

The first call writes the commands and the site's settings, and shows the stored queue as it is. Each later call
ends 50 jobs and submits 50. The commands only print files, so nearly all of a poll's time is jobcast's own.
`squeue --json` has only the fields that jobcast reads, and no job can be changed except in a dry run.
"""

import argparse
import json
import shlex
import time
from pathlib import Path

import pandas as pd
import tomlkit

from benchmarks.scale.site import CAPACITY_CPUS, SITE, hundred_changes
from jobcast.home import Home
from jobcast.ingest.exports import SACCT_COLUMNS
from jobcast.ingest.scripts.sacct import RULE
from jobcast.pipeline.slurm.memory import Progress
from jobcast.store.database import open_database
from jobcast.store.jobs import queued_jobs

NODE_CPUS = 96

# Each is a `case` of the shell over the command's arguments.
_COMMANDS = {
    "squeue": "*--json*) cat squeue.json;;",
    "sinfo": "*) cat sinfo;;",
    "sacctmgr": "*qos*) echo 'normal|||||||';;",
    "scontrol": """
        'show config') cat config;;
        *'show partition') echo 'PartitionName=batch DefaultTime=NONE MaxTime=2-00:00:00';;
        *'show reservation' | *'show licenses') ;;
        'write batch_script'*) cat "scripts/$3";;""",
    "sacct": f"""
        *--batch-script*) for id in $(echo "${{3#--jobs=}}" | tr , ' '); do
            printf 'Batch Script for %s\\n%s\\n' "$id" '{RULE}'; cat "scripts/$id"; done;;
        *--starttime*) cat sacct;;
        *--jobs=*) cat sacct-ended;;""",
}
_CONFIG = """AccountingStorageType = accounting_storage/slurmdbd
AccountingStoreFlags = job_script
JobAcctGatherType = jobacct_gather/linux
SLURM_VERSION = 25.05.0
"""


def next_poll(home, changes="off"):
    """Sets up what Slurm will show. `changes` is the mode of `comment` and `limits`. Returns the home anew."""
    folder, now = home.path / "stand-in-slurm", time.time() // 1
    queue = queued_jobs(open_database(home), SITE)
    if folder.exists():
        changed = hundred_changes(queue, now)
        queue = pd.concat([queue[~queue["job_id"].isin(changed["job_id"])], changed])
        for job in changed.itertuples():
            (folder / "scripts" / job.job_id).write_text(job.script)
    else:
        _install(folder)
        Progress(pulled_until=now, last_end=now).save(home.folder("sites", SITE))
    jobs = list(queue.itertuples())
    listing = {"slurm": {}, "last_update": int(now), "jobs": [_listed(job) for job in jobs]}
    (folder / "squeue.json").write_text(json.dumps(listing, indent=2))
    (folder / "sacct").write_text(_accounting(jobs, now))
    (folder / "sacct-ended").write_text(_accounting([job for job in jobs if pd.notna(job.end)], now))
    return _configured(home, folder, changes)


def _install(folder):
    (folder / "scripts").mkdir(parents=True)
    for name, cases in _COMMANDS.items():
        refusal = '*) echo "The stand-in has no answer to: $*" >&2; exit 1;;'
        command = folder / "bin" / name
        command.parent.mkdir(exist_ok=True)
        command.write_text(
            f'#!/bin/sh\ncd {shlex.quote(str(folder))}\ncase "$*" in {cases}\n{refusal}\nesac\n'
        )
        command.chmod(0o755)
    (folder / "config").write_text(_CONFIG)
    nodes = range(CAPACITY_CPUS // NODE_CPUS)
    (folder / "sinfo").write_text("".join(f"batch|n{n}|{NODE_CPUS}|512000|mixed|(null)\n" for n in nodes))


def _configured(home, folder, changes):
    path = home.path / "jobcast.toml"
    settings = tomlkit.parse(path.read_text() if path.exists() else "")
    own = {"bin_folder": str(folder / "bin"), "comment": changes, "limits": changes}
    site = settings.setdefault("sites", {}).setdefault(SITE, {})
    site["slurm"] = own | {"limit_partitions": ["batch"]}
    path.write_text(tomlkit.dumps(settings))
    return Home(home.path)


def _tres(job):
    return f"cpu={job.cpus:.0f},mem={job.requested_memory_bytes / 2**20:.0f}M,node=1"


def _listed(job):
    def number(value):
        return {"set": pd.notna(value), "infinite": False, "number": int(value) if pd.notna(value) else 0}

    started = pd.notna(job.start)
    return {
        "job_id": int(job.job_id),
        "job_state": [job.state.upper()],
        "state_reason": "None" if started else "Priority",
        "user_name": job.user,
        "account": job.account,
        "partition": job.queue,
        "qos": job.qos,
        "name": job.name,
        "current_working_directory": job.workdir,
        "submit_line": "sbatch job.sh",
        "batch_flag": True,
        "priority": number(1_000),
        "cpus": number(job.cpus),
        "node_count": number(1),
        "nodes": "n1" if started else "",
        "tres_req_str": _tres(job),
        "tres_alloc_str": _tres(job) if started else "",
        "time_limit": number(job.requested_seconds // 60),
        "submit_time": number(job.submit),
        "eligible_time": number(job.submit),
        "start_time": number(job.start),
        "end_time": number(job.end),
    }


def _accounting(jobs, now):
    """Like sacct, it lists the waiting and running jobs too."""
    rows = [row for job in jobs for row in _accounted(job, now)]
    lines = [SACCT_COLUMNS, *([str(row.get(name, "")) for name in SACCT_COLUMNS] for row in rows)]
    return "".join("\x1f".join(line) + "\n" for line in lines)


def _accounted(job, now):
    started, ended = pd.notna(job.start), pd.notna(job.end)
    moments = {"Submit": job.submit, "Eligible": job.submit, "Start": job.start, "End": job.end}
    shared = {name: int(moment) if pd.notna(moment) else "Unknown" for name, moment in moments.items()} | {
        "State": job.state.upper(),
        "ElapsedRaw": int((job.end if ended else now) - job.start) if started else 0,
        "AllocTRES": _tres(job) if started else "",
        "NodeList": "n1" if started else "None assigned",
        "TotalCPU": f"{job.cpu_seconds // 60:.0f}:{job.cpu_seconds % 60:02.0f}" if ended else "00:00:00",
    }
    yield shared | {
        **dict.fromkeys(("JobID", "JobIDRaw"), job.job_id),
        "User": job.user,
        "Account": job.account,
        "Partition": job.queue,
        "QOS": job.qos,
        "ReqCPUS": int(job.cpus),
        "ReqNodes": 1,
        "ReqTRES": _tres(job),
        "Priority": 1_000,
        "TimelimitRaw": int(job.requested_seconds // 60),
        "WorkDir": job.workdir,
        "JobName": job.name,
    }
    if ended:
        usage = f"mem={job.mem_max_bytes:.0f},fs/disk={job.read_bytes:.0f}"
        yield shared | {
            **dict.fromkeys(("JobID", "JobIDRaw"), f"{job.job_id}.batch"),
            **dict.fromkeys(("TRESUsageInTot", "TRESUsageInMax", "TRESUsageInMin"), usage),
            "TRESUsageOutTot": f"fs/disk={job.write_bytes:.0f}",
            "NTasks": 1,
            "JobName": "batch",
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("home", type=Path)
    parser.add_argument("--changes", choices=["off", "dry-run"], default="off")
    arguments = parser.parse_args()
    next_poll(Home(arguments.home.absolute()), arguments.changes)
