"""The commands with which each scheduler and monitor exports what jobcast reads."""

from dataclasses import dataclass

# Free text comes last, so that a newline in it is never in doubt.
SACCT_COLUMNS = (
    *("JobID", "JobIDRaw", "User", "Account", "Partition", "QOS", "State"),
    *("Submit", "Eligible", "Start", "End", "ElapsedRaw", "Suspended", "TimelimitRaw"),
    *("ReqCPUS", "ReqNodes", "ReqMem", "ReqTRES", "AllocTRES", "Reservation", "Priority", "Reason"),
    *("TotalCPU", "NTasks", "NodeList", "TRESUsageInTot", "TRESUsageInMax", "TRESUsageInMin"),
    *("TRESUsageOutTot", "ConsumedEnergyRaw", "AdminComment", "WorkDir", "JobName"),
)
LUSTRE_PARAMETERS = ("obdfilter.*.job_stats", "mdt.*.job_stats")


@dataclass(frozen=True)
class Export:
    what: str
    command: str


EXPORTS = {
    "slurm": (
        Export(
            "Finished jobs with their steps. From 21.08, adding SubmitLine gives dependencies too",
            "SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 sacct --allusers --duplicates --noconvert --parsable2 "
            f"--delimiter=\"$(printf '\\037')\" --starttime=now-90days --format={','.join(SACCT_COLUMNS)} "
            "> sacct.txt",
        ),
        Export("The live queue", "squeue --all --local --states=all --json > squeue.json"),
        Export(
            "Scripts, which need AccountingStoreFlags=job_script and an operator's rights",
            "sacct --allusers --allocations --noheader --parsable2 --starttime=now-90days --format=JobIDRaw "
            "| xargs -n 200 | tr ' ' , | xargs -r -n 1 sacct --batch-script --jobs > scripts.txt",
        ),
    ),
    "oar": (
        Export(
            "Finished jobs from OAR 2",
            "oarstat -J -f --sql \"submission_time > $(date -d '90 days ago' +%s)\" > oar-jobs.json",
        ),
        Export(
            "Finished jobs from OAR 3, where --sql finds only unfinished ones",
            "oarstat -J -f --gantt \"$(date -d '90 days ago' '+%F %T'), $(date '+%F %T')\" > oar-jobs.json",
        ),
        Export("The live queue", "oarstat -J -f > oar-queue.json"),
    ),
    "pbs": (
        Export(
            "Finished jobs, from PBS Pro or OpenPBS", "cat /var/spool/pbs/server_priv/accounting/* > pbs.log"
        ),
        Export("The live queue", "qstat -f -F json -t > qstat.json"),
    ),
    "torque": (
        Export("Finished jobs", "cat /var/spool/torque/server_priv/accounting/* > torque.log"),
        Export("The live queue", "qstat -f -t > qstat.txt"),
    ),
    "sge": (Export("Finished jobs", 'cp "$SGE_ROOT/${SGE_CELL:-default}/common/accounting" sge-accounting'),),
    "lsf": (Export("Finished jobs", 'cat "$LSB_SHAREDIR"/*/logdir/lsb.acct* > lsb.acct'),),
    "flux": (Export("Finished jobs and the live queue", "flux jobs -A -a --count=0 --json > flux.json"),),
    "lustre": (
        Export("On each server, every minute or two", "jobcast lustre-dump --out DUMPS"),
        Export(
            "The same where jobcast is not installed",
            f"(date +%s; lctl get_param {' '.join(repr(name) for name in LUSTRE_PARAMETERS)}) "
            "| gzip > DUMPS/job_stats.$(hostname -s).$(date +%s).gz",
        ),
    ),
}
