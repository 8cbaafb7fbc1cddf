"""`jobcast efficiency` against sacct, whose output is parsed here with none of jobcast's code."""

import re

import pytest

from jobcast.serving.efficiency import next_time
from support.slurm.site import await_records

# work.pl MEBIBYTES: holds that much for some seconds, and computes for a part of them.
WORK = r"""
my $held = "x";
$held x= $ARGV[0] * 2**20;
my $sum; $sum += sqrt for 1 .. 4e6;
sleep 4;
"""
SCRIPTS = {
    "single": "#!/bin/sh\n#SBATCH -J single -t 60 -c 4 --mem=4G\nperl work.pl 200\n",
    "spread": "#!/bin/sh\n#SBATCH -J spread -t 60 -N 2 --ntasks-per-node=2 --mem-per-cpu=1G\nsrun perl work.pl 100\n",
    "tasks": "#!/bin/sh\n#SBATCH -J tasks -t 60 -c 2 --mem=2G --array=1-3\nperl work.pl ${SLURM_ARRAY_TASK_ID}00\n",
}
FIELDS = "JobID,State,NNodes,AllocCPUS,ElapsedRaw,TimelimitRaw,TotalCPU,CPUTimeRAW,AllocTRES,TRESUsageInTot"


def memory(tres):
    number, unit = re.search(r"(?:^|,)mem=([\d.]+)([KMG]?)", tres).groups()
    return float(number) * 1024 ** ("KMG".index(unit) + 1 if unit else 0)


def by_sacct(cluster, job_id):
    """The batch step runs beside the job's one other step, so their peaks add up."""
    text = cluster.run(
        "sacct", "--parsable2", "--noheader", "--noconvert", f"-j{job_id}", f"-o{FIELDS}"
    ).stdout
    jobs = {}
    for line in text.splitlines():
        name, state, nodes, cores, elapsed, minutes, cpu, core_seconds, held, used = line.split("|")
        if "." in name:
            jobs[name.partition(".")[0]]["mem_max_bytes"] += memory(used)
            continue
        cpu_seconds = sum(float(part) * 60**place for place, part in enumerate(reversed(cpu.split(":"))))
        jobs[name] = {
            "state": state.lower(),
            "nodes": int(nodes),
            "cores": int(cores),
            "ran_seconds": int(elapsed),
            "time_share": int(elapsed) / (60 * int(minutes)),
            "cpu_seconds": cpu_seconds,
            "cpu_share": cpu_seconds / int(core_seconds),
            "requested_memory_bytes": memory(held),
            "mem_max_bytes": 0,
        }
    for job in jobs.values():
        job["memory_share"] = job["mem_max_bytes"] / job["requested_memory_bytes"]
    return jobs


class TestEfficiency:
    def test_it_agrees_with_sacct_and_its_lines_are_enough(self, cluster, new_site, monkeypatch):
        # This cluster samples memory every second, and each script runs once.
        monkeypatch.setattr(next_time, "UNSAMPLED_SECONDS", 2)
        monkeypatch.setattr(next_time, "LEAST_RUNS", 1)
        cluster.write("work.pl", WORK)
        ids = {name: cluster.submit(script) for name, script in SCRIPTS.items()}
        await_records(cluster)
        new_site.add()
        again = {}
        for name, job_id in ids.items():
            (sweep,) = new_site.json("efficiency", job_id, "--site", "new")["sweeps"]
            expected, found = by_sacct(cluster, job_id), {job["job_id"]: job for job in sweep["jobs"]}
            assert len(expected) == (3 if name == "tasks" else 1)
            assert found.keys() == expected.keys()
            for key, job in expected.items():
                assert found[key]["state"] == job.pop("state")
                assert job["mem_max_bytes"] > 100 * 2**20
                # sacct cuts each step's CPU time to milliseconds, and the job's too.
                assert {field: found[key][field] for field in job} == pytest.approx(job, rel=0.01)
            lines = [each["directive"] for each in sweep["next_time"]]
            options = [line.partition("=")[0] for line in lines]
            assert options == [
                "#SBATCH --time",
                "#SBATCH --mem-per-cpu" if name == "spread" else "#SBATCH --mem",
            ]
            *header, command = SCRIPTS[name].splitlines()
            again[name] = cluster.submit("\n".join([*header, *lines, command]))
        await_records(cluster)
        for name, job_id in again.items():
            before = max(job["memory_share"] for job in by_sacct(cluster, ids[name]).values())
            jobs = by_sacct(cluster, job_id).values()
            assert {job["state"] for job in jobs} == {"completed"}
            assert 2 * before < max(job["memory_share"] for job in jobs) < 1
