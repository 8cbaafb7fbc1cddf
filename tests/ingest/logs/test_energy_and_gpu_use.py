import json

import pytest

from jobcast.settings.forecast import Cluster
from support.inputs import GIB, T0, by_id, has, ingest, pbs, read, sacct, stored, table_csv

JOB = {"Partition": "cpu", "NNodes": 2, "AllocCPUS": 64, "ConsumedEnergyRaw": 48_000}
ALONE = {"Exclusive": "NODE"}


@pytest.mark.parametrize(
    ("row", "node_cpus", "joules"),
    [
        ({}, {}, None),
        ({}, {"cpu": 32}, 48_000),
        ({}, {"cpu": 48, "*": 32}, None),
        ({}, {"gpu": 64, "*": 32}, 48_000),
        (ALONE, {}, 48_000),
        ({"Exclusive": "USER"}, {}, None),
        ({"SubmitLine": "sbatch -p cpu -N2 --exclusive job.sh"}, {}, 48_000),
        ({"SubmitLine": "sbatch --exclusive=user job.sh"}, {}, None),
        ({"SubmitLine": "sbatch job.sh --exclusive"}, {}, None),
        ({"SubmitLine": "sbatch --wrap srun --exclusive a"}, {}, None),
        (ALONE | {"ConsumedEnergyRaw": 0}, {}, None),
        (ALONE | {"ConsumedEnergyRaw": 2**64 - 2}, {}, None),
        (ALONE | {"ConsumedEnergyRaw": "", "ConsumedEnergy": "48.25K"}, {}, 48_250),
        (ALONE | {"ConsumedEnergyRaw": "", "AllocTRES": "cpu=64,energy=47000,node=2"}, {}, 47_000),
        (ALONE | {"State": "RUNNING"}, {}, None),
        (ALONE, {"cpu": 0}, None),
        (ALONE | {"End": T0 + 1010, "Suspended": "00:10:00"}, {}, None),
        ({"NNodes": "", "ReqNodes": 2}, {"cpu": 32}, None),
    ],
)
def test_slurms_energy_counts_only_on_nodes_that_the_job_had_to_itself(row, node_cpus, joules):
    has(read(sacct(JOB | row), node_cpus=node_cpus).job, energy_joules=joules)


def step(name, joules, nodes=2, start=10):
    row = {"JobID": f"7.{name}", "User": "", "Start": T0 + start, "End": T0 + 1010}
    return row | {"NNodes": nodes, "ConsumedEnergyRaw": joules}


BATCH = step("batch", 24_000, 1)


@pytest.mark.parametrize(
    ("steps", "joules", "is_known"),
    [
        ([BATCH, step(0, 47_000, start=20)], 47_000, True),
        ([BATCH, step(0, 47_000), step(0, 47_000)], 47_000, True),
        ([BATCH, step(0, 24_000, 1), step(1, 24_000, 1)], 48_000, True),
        ([BATCH, step("extern", 48_000), step(0, 48_000), step(1, 48_000)], 48_000, True),
        ([BATCH, step(0, 48_000), step(1, 48_000)], 96_000, False),
        ([BATCH, step(0, 48_000)], 72_000, False),
        ([BATCH, step(0, 24_000, start=510)], 24_000, False),
        ([BATCH], 24_000, False),
    ],
)
def test_a_sum_of_steps_is_the_jobs_energy_only_if_they_metered_each_node_once(steps, joules, is_known):
    job = JOB | ALONE | {"End": T0 + 1010, "ConsumedEnergyRaw": joules}
    has(read(sacct(job, *steps)).job, energy_joules=joules if is_known else None)


def test_a_partition_of_whole_nodes_for_all_other_queues_does_not_cover_a_shared_one():
    whole = {"whole": {"cpus": 512, "whole_node_cpus": 128, "queues": ["*"]}}
    assert Cluster(partitions=whole).node_cpus() == {"whole": 1, "*": 1}
    assert Cluster(partitions=whole | {"shared": {"cpus": 64}}).node_cpus() == {"whole": 1}


def test_a_site_is_told_how_to_keep_energy_and_a_described_cluster_is_enough(home):
    jobs = sacct(JOB, JOB | {"JobID": 8, "AllocCPUS": 8}, JOB | {"JobID": 9, "Partition": "whole"})
    assert any("ingest.node_cpus" in note for note in ingest(home, jobs).notes)
    cluster = Cluster(
        partitions={"whole": {"cpus": 512, "whole_node_cpus": 128}}, sizes={"cpu": {"node_cpus": 32}}
    )
    (home.folder("sites", "s") / "cluster.json").write_text(cluster.model_dump_json())
    assert not any("energy" in note for note in ingest(home, jobs).notes)
    assert stored(home)["energy_joules"].fillna(0).tolist() == [48_000, 0, 48_000]


ON_GPUS = {"exec_host": "n1/0*8+n2/0*8", "Resource_List__select": "2:ncpus=8:ngpus=1"}
DCGM = {
    "GPU_smUtilization_average_per_node_gpu": "n1:(gpu0:80%)+n2:(gpu3:20%)",
    "GPU_smUtilization_maxValue_per_node_gpu": "n1:(gpu0:100%)+n2:(gpu3:50%)",
    "GPU_maxGpuMemoryUsed_per_node_gpu": "n1:(gpu0:1.5GB)+n2:(gpu3:0.0B)",
}


def used(values, node_cpus=None, **others):
    usage = {f"resources_used__{name}": value for name, value in values.items()}
    return read(pbs("E", **ON_GPUS | usage | others), node_cpus=node_cpus or {}).job


def test_pbs_gives_the_gpu_use_that_its_hooks_record():
    has(used(DCGM), gpu_busy_share=0.5, gpu_peak_share=0.75, gpu_mem_max_bytes=1.5 * GIB)
    has(used({"gpupercent": 150}), gpu_busy_share=0.75, gpu_peak_share=None)
    has(used({"gpupercent": 0}, Resource_List__select="2:ncpus=8"), gpu_busy_share=None)
    for value in "n1:(gpu0:80%)", "n1:(gpu0:80%)+n2:(gpu3:-)", "n1:(gpu0:800%)+n2:(gpu3:1%)", "-":
        has(used({"GPU_smUtilization_average_per_node_gpu": value}), gpu_busy_share=None, state="completed")


def test_pbs_and_torque_give_the_energy_of_whole_nodes():
    has(used({"energy": 0.01}), energy_joules=None)
    has(used({"energy": 0.01}, Resource_List__place="scatter:exclhost"), energy_joules=36_000)
    has(used({"energy": 0.01}, {"work": 8}), energy_joules=36_000)
    has(used({"energy_used": 9000}, Resource_List__naccesspolicy="singlejob"), energy_joules=9000)
    has(used({"energy_used": 0}, {"work": 8}), energy_joules=None)


def test_qstat_gives_them_too():
    job = {"job_state": "F", "Exit_status": 0, "ctime": T0, "stime": T0 + 10, "obittime": T0 + 70}
    job |= {"exec_host": "n1/0*8", "Resource_List": {"ngpus": 2, "place": "excl"}}
    job["resources_used"] = DCGM | {"energy": 0.01}
    listing = json.dumps({"pbs_version": "2022", "Jobs": {"7.srv": job}})
    has(read(listing).job, gpu_busy_share=0.5, energy_joules=36_000)


def test_a_table_may_have_percentages_and_kilowatt_hours():
    job = {"job_id": 1, "submit": T0, "gpu_peak_share": "87.5 %", "gpu_mem_max_bytes": "30G"}
    mapping = {"gpu_busy_share": "Util:percent", "energy_joules": "Used:kWh"}
    found = read(table_csv(job | {"Util": 50, "Used": 1.5}), mapping=mapping).job
    has(found, gpu_busy_share=0.5, gpu_peak_share=0.875, gpu_mem_max_bytes=30 * GIB, energy_joules=5.4e6)


def test_a_share_over_one_is_quarantined_and_no_energy_is_unknown(home):
    jobs = [{"gpu_busy_share": 0, "energy_joules": 0}, {"gpu_peak_share": 1, "energy_joules": 5}] * 2
    jobs += [{"gpu_busy_share": 45}, {"gpu_peak_share": -0.1}, {"energy_joules": -1}]
    report = ingest(home, table_csv(*({"job_id": n, "submit": T0} | job for n, job in enumerate(jobs))))
    assert (report.stored, report.quarantined) == (4, 3)
    has(by_id(stored(home))["0"], gpu_busy_share=0, energy_joules=None)
