"""Jobs whose fullest node needs more than any one step or an even share shows. They measure it themselves."""

from collections import Counter

# hold.pl TASKS MEBIBYTES...: each rank takes its own amount, and keeps it until all the job's tasks have theirs.
HOLD = r"""
my ($tasks, @mebibytes) = @ARGV;
my $held = "x";
$held x= $mebibytes[$ENV{SLURM_PROCID}] * 2**20;
open my $status, "<", "/proc/self/status";
my ($kibibytes) = map { /^VmHWM:\s+(\d+)/ } <$status>;
open my $out, ">", "peak.$ENV{SLURM_JOB_NAME}.$ENV{SLURM_JOB_ID}.$ENV{SLURMD_NODENAME}.$$";
print $out $kibibytes;
close $out;
sleep 1 until (() = glob "peak.*.$ENV{SLURM_JOB_ID}.*.*") >= $tasks;
sleep 4;
"""
SCRIPTS = {
    "unequal": """#!/bin/sh
#SBATCH -J unequal -t 60 --nodes=2 --ntasks-per-node=2 --mem=4G
srun perl hold.pl 4 300 200 20 20
""",
    "steps": """#!/bin/sh
#SBATCH -J steps -t 60 --nodes=1 --ntasks=4 --mem-per-cpu=1G
for step in 1 2 3 4; do srun --exact --ntasks=1 perl hold.pl 4 150 & done
wait
""",
}


def submit_memory_jobs(cluster, times):
    cluster.write("hold.pl", HOLD)
    for script in [*SCRIPTS.values()] * times:
        cluster.submit(script)


def fullest_node_bytes(cluster, name):
    """By job id, for the jobs of this name."""
    nodes = Counter()
    for path in cluster.folder.glob(f"peak.{name}.*"):
        nodes[tuple(path.name.split(".")[2:4])] += 1024 * int(path.read_text())
    return {job_id: max(held for (own, _), held in nodes.items() if own == job_id) for job_id, _ in nodes}
