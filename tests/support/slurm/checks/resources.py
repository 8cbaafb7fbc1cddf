"""What a poll learns of memory, GPU types, eligibility and priority."""

import pandas as pd

from jobcast.pipeline.operations.erasing import erase_user
from jobcast.pipeline.slurm.poll import poll_slurm
from support.sites import eventually
from support.slurm.site import LONG, await_state

MIB = 2**20
# Its nodes have no slurmd, and it accounts for no GPUs.
FAIR_SHARE = """
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
GresTypes=gpu
PriorityType=priority/multifactor
PriorityWeightAge=1000
PriorityWeightFairshare=9000
PriorityMaxAge=2-0
PriorityDecayHalfLife=3-0
PrivateData=nodes,partitions,reservations,usage
NodeName=x1 NodeHostname=head NodeAddr=127.0.0.1 Port=17101 CPUs=8 RealMemory=8000 Gres=gpu:a100:2,gpu:V100:1
PartitionName=all Nodes=x1 Default=YES
"""


class TestResources:
    def test_the_requests_of_waiting_jobs_and_when_they_are_eligible(self, cluster, new_site):
        def submit(*options):
            return cluster.submit(LONG, "-t30", *options)

        holder, requeued, tasks = submit("-pgpu", "--gpus=2"), submit(), submit("--array=1-2%1")
        for job in holder, requeued, f"{tasks}_1":
            await_state(cluster, job, "RUNNING")
        cluster.run("scontrol", "requeue", requeued)
        typed = submit("-pgpu", "--gres=gpu:a100:2", "--mem-per-gpu=3G")
        mebibytes = {typed: 6144, submit("--mem=0", "-N3"): 48_000, submit("-n48"): 4800}
        mebibytes |= {submit("-n48", "--mem-per-cpu=300"): 14_400, submit("-N3", "-n48", "--mem=1G"): 3072}
        held, dependent, later = submit("--hold"), submit(f"-dafterany:{holder}"), submit("--begin=now+1hour")
        await_state(cluster, requeued, "PENDING")
        cluster.await_reason(f"{tasks}_2", "JobArrayTaskLimit")
        jobs = new_site.add().jobs().drop_duplicates("job_id", keep="last").set_index("job_id")
        assert (jobs.loc[list(mebibytes), "requested_memory_bytes"] / MIB).to_dict() == mebibytes
        types = jobs.loc[[holder, typed], ["gpu_type", "allocated_gpu_type"]].fillna("")
        assert types.to_numpy().tolist() == [["", "a100"], ["a100", ""]]
        delays = jobs["eligible"] - jobs["submit"]
        assert 0 <= delays[typed] < 30
        assert 3500 < delays[later] <= 3600
        assert 100 < delays[requeued] < 200
        assert delays[[held, dependent]].isna().all()
        assert jobs.loc[f"{tasks}_2", "pending_reason"] == "JobArrayTaskLimit"
        assert jobs.loc[typed, "priority"] == int(cluster.job(typed, "PriorityLong"))
        assert jobs.loc[held, "priority"] == 0
        partitions = new_site.report["cluster"]["partitions"]
        assert [each["memory_bytes"] / MIB for each in partitions.values()] == [48_000, 64_000]
        assert partitions["cpu"]["default_memory_per_cpu_bytes"] == 100 * MIB
        assert partitions["gpu"]["gpu_types"] == {"a100": 2}
        sizes = new_site.report["cluster"]["sizes"]
        assert [name for name, size in sizes.items() if size["is_default"]] == ["cpu"]
        assert all(size["is_up"] and size["is_open"] for size in sizes.values())

        # Accounting has the job's first eligible time on record. A hold makes its wait begin anew.
        cluster.run("scontrol", "hold", typed)
        cluster.run("scontrol", "release", typed)
        eventually(lambda: cluster.job(typed, "EligibleTime") != "N/A")
        poll_slurm(new_site.home, "new", None)
        shown = pd.Timestamp(cluster.job(typed, "EligibleTime"), tz="UTC").timestamp()
        assert new_site.job(typed)["eligible"] == shown

    def test_fair_share_and_private_data(self, cluster, new_site, monkeypatch):
        with cluster.another("shares", FAIR_SHARE) as conf:

            def run(*command):
                return cluster.run("env", f"SLURM_CONF={conf}", *command).stdout.strip()

            def asked_for_shares():
                return run("sh", "-c", "sdiag | grep -o 'REQUEST_SHARE_INFO.*count:[0-9]*' | cut -d: -f2")

            run("sacctmgr", "--immediate", "add", "account", "science", "cluster=shares", "fairshare=3")
            run("sacctmgr", "--immediate", "add", "user", "bin,daemon", "account=science", "cluster=shares")
            eventually(lambda: "daemon" in run("sshare", "--all"))
            run("scontrol", "update", "nodename=x1", "state=drain", "reason=test")
            submit = "sbatch", "--parsable", "--hold", "--wrap=true", "--gpus=V100:1", "--mem-per-gpu=3G"
            job = run("setpriv", "--reuid=daemon", *submit, "--account=science")

            described = new_site.add(conf=conf).home.scheduler_cluster("new")
            assert new_site.job(job)[["gpu_type", "requested_memory_bytes"]].tolist() == ["v100", 3072 * MIB]
            partition, priority = described.partitions["all"], described.priority
            assert partition.down_gpu_types == partition.gpu_types == {"a100": 2, "v100": 1}
            assert partition.down_memory_bytes == 8000 * MIB
            assert [priority.age_weight, priority.fair_share_weight] == [1000, 9000]
            assert [priority.max_age_seconds, priority.half_life_seconds] == [2 * 86_400, 3 * 86_400]
            (own,) = priority.fair_shares
            assert [own.account, own.user, own.share] == ["science", "daemon", 0.375]
            assert own.factor is not None
            before = int(asked_for_shares())
            poll_slurm(new_site.home, "new", None)
            assert int(asked_for_shares()) == before
            assert new_site.home.scheduler_cluster("new").priority == priority
            erase_user(new_site.home, "new", "daemon")
            assert new_site.home.scheduler_cluster("new").priority.fair_shares == []

            monkeypatch.setenv("LOGNAME", "nobody")
            new_site.name = "private"
            report = new_site.add(conf=conf, commands=cluster.commands_of("nobody", 65534)).report
            assert "PrivateData hides nodes, partitions, reservations, usage" in " ".join(report["lacks"])
            assert report["cluster"]["partitions"] == {}
            assert report["cluster"]["priority"]["fair_shares"] == []
            assert new_site.job(job)["state"] == "pending"
