"""Real output of each scheduler and monitor, and the real traces."""

import json

import pytest
from pandas.testing import assert_frame_equal

from jobcast.errors import InputError
from jobcast.ingest import read_jobs
from jobcast.jobs import SCRIPT_DTYPE
from jobcast.pipeline.ingest.files import ingest_files
from support.inputs import GIB, MIB, T0, by_id, has, ingest, read, stored, table_csv

COLUMNS = {
    "slurm/xdmod": "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,"
    "Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName",
    "slurm/sonar": "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,AveVMSize,"
    "ElapsedRaw,ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,Reservation,Submit,Suspended,"
    "SystemCPU,TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,Priority,JobName",
    "slurm/hcs": "State,JobID,ReqCPUS,ReqMem,ReqNodes,Constraints,Submit,Eligible,Start,Elapsed,Suspended,End,"
    "ExitCode,DerivedExitCode,AllocNodes,NCPUS,MaxDiskRead,MaxDiskWrite,MaxPages,MaxRSS,MaxVMSize,CPUTime,UserCPU,"
    "SystemCPU,TotalCPU,Partition",
}
LACKING = {
    "no Submit column": "sacct-default sacct-long sacct-latin1-database sstat sprio",
    "no SUBMIT_TIME column": "squeue-default squeue-start squeue-o-array-expanded",
    "oarstat -J -f": "oarstat oarstat-f-all",
    "no known format|no column 'job_id'": "oarnodes-J sinfo sshare sacct-helpformat scontrol-show-licenses "
    "scontrol-show-partition scontrol-show-reservation xdmod-accounting.expected",
}


@pytest.fixture
def sample(shared):
    def reader(name, **settings):
        columns = COLUMNS.get(name.partition("-")[0])
        return read(shared / "formats/samples" / name, columns=columns and columns.split(","), **settings)

    return reader


def test_every_sample_reads_or_says_what_it_lacks(shared, sample):
    faults = {}
    for path in sorted((shared / "formats/samples").glob("*/*")):
        name = f"{path.parent.name}/{path.name}"
        if cause := next((cause for cause, names in LACKING.items() if path.stem in names.split()), None):
            with pytest.raises(InputError, match=cause):
                sample(name)
        elif path.suffix not in (".md", ".darshan"):
            result = sample(name)
            assert len(result.rows) or name == "lustre/gsi-no-jobs.txt", name
            faults |= {name: result.faults} if result.faults else {}
    assert faults == {}


def test_one_clusters_jobs_agree_in_all_its_formats(sample):
    expected = sample("slurm-22.05/sacct-recommended.usv")
    jobs = expected.jobs
    has(jobs["25"], name="a|b|c", workdir="/home/alice", state="completed")
    has(jobs["28"], name="line1\nline2", state="completed")
    has(jobs["27"], name="données_模拟_🚀")
    has(jobs["6"], read_bytes=134256187, write_bytes=134217917, mem_max_bytes=4728 * 1024, cpu_seconds=0.131)
    has(
        jobs["13"],
        read_bytes=59801 + 27908 + 67156546,
        mem_max_bytes=(12292 + 9500) * 1024,
        requested_seconds=93840,
    )
    has(jobs["32+1"], raw_id="33", start=None, state="cancelled")
    has(jobs["19"], dependency="afterok:18")
    assert expected.table.query("job_id == '2'")["state"].tolist() == ["requeued", "completed"]
    columns = [
        "job_id",
        "submit",
        "user",
        "queue",
        "name",
        "cpus",
        "requested_seconds",
        "start",
        "end",
        "state",
    ]
    columns += [
        "raw_id",
        "requested_memory_bytes",
        "allocated_cpus",
        "read_bytes",
        "write_bytes",
        "mem_max_bytes",
        "mem_max_node_bytes",
    ]

    def table(result, columns):
        return result.table[columns].drop_duplicates("job_id", keep="last").set_index("job_id").sort_index()

    for name in (
        "sacct-steps.psv",
        "sacct-all-fields.psv",
        "sacct-noconvert.psv",
        "sacct-duplicates.psv",
        "sacct.json",
    ):
        assert_frame_equal(table(sample(f"slurm-22.05/{name}"), columns), table(expected, columns), obj=name)
    live = table(sample("slurm-22.05/sacct-live.psv"), columns[:-4])
    for name in ("sacct-live.json", "squeue.json", "scontrol-show-job.txt", "scontrol-show-job-oneliner.txt"):
        assert_frame_equal(table(sample(f"slurm-22.05/{name}"), columns[:-4]).loc[live.index], live, obj=name)


@pytest.mark.parametrize(
    ("name", "job_id", "expected"),
    [
        (
            "slurm-22.05/squeue-o.txt",
            "53",
            {"dependency": "afterany:45", "pending_reason": "Dependency", "start": None},
        ),
        ("slurm-22.05/sacct-never-eligible.psv", "4", {"start": None, "state": "cancelled"}),
        ("slurm-22.05/jobcomp-filetxt.log", "28", {"name": "line1\nline2", "requested_seconds": 120}),
        (
            "slurm-json/sacct-21_8_8.json",
            "55978384",
            {"gpus": 1, "requested_memory_bytes": 40 * GIB, "state": "requeued"},
        ),
        ("slurm-json/slurmdb-25.11-timeout.json", "5737", {"state": "timeout", "requested_seconds": 60}),
        ("slurm-json/squeue-21.08.json", "26515966", {"state": "running", "end": None, "allocated_cpus": 1}),
        ("slurm/xdmod-phillips-2000.txt", "167758", {"requested_memory_bytes": 24000 * MIB}),
        (
            "slurm/sonar-sacct-2024.txt",
            "973821",
            {"requested_seconds": 24000, "mem_max_bytes": (10121984 + 112488) * 1024},
        ),
        (
            "pbs/xdmod-accounting.log",
            "6464684.anonhost",
            {"cpus": 4, "cpu_seconds": 36996, "state": "failed"},
        ),
        ("pbs/xdmod-accounting.log", "2995.pbs", {"allocated_cpus": 12}),
        (
            "lsf/xdmod-utf8.lsb.acct",
            "404717",
            {"allocated_cpus": 128, "requested_seconds": 43200, "script": "aàb"},
        ),
        ("lsf/hcs-pending-array-killed.lsb.acct", "819", {"start": None, "state": "cancelled"}),
        ("oar-2.5.9/oarstat-J-f-all.json", "1", {"state": "timeout", "cpus": 2, "requested_seconds": 10}),
        ("oar-2.5.9/oarstat-J-gantt.json", "6", {"state": "pending", "cpus": 8, "start": None}),
        ("flux/joblist-returncode.jsonl", "98083329277952", {"state": "cancelled", "start": None}),
    ],
)
def test_known_values(sample, name, job_id, expected):
    has(sample(name).jobs[job_id], **expected)


def test_pbs_agrees_with_xdmods_parse(shared, sample):
    parsed = json.loads((shared / "formats/samples/pbs/xdmod-accounting.expected.json").read_text())
    theirs = [next(iter(case)) if isinstance(case, list) else case for case in parsed.values()]
    ours = sample("pbs/xdmod-accounting.log").table
    assert ours["end"].tolist() == [float(job["end"]) for job in theirs]


@pytest.mark.parametrize(
    ("name", "totals"),
    [
        ("ddn-2024-hist-quoted", (16, 0, 89786580992)),
        ("hpe-2017-ost", (35, 0, 3050062635008)),
        ("gsi-ost-empty-id", (36, 18432000, 3265210228736)),
        ("gsi-ost0002", (1, 2081591296, 0)),
    ],
)
def test_lustre_totals(sample, name, totals):
    rows = sample(f"lustre/{name}.txt").rows
    assert (len(rows), rows["read_bytes"].sum(), rows["write_bytes"].sum()) == totals


def test_darshan_totals_and_damage(shared, sample):
    pytest.importorskip("darshan")
    totals = {
        "sample": ("4478544", 0, 2199023259968 + 3309),
        "sample-goodost": ("6909118", 0, 51539607552 + 1584),
        "sample-dxt-simple": ("4233209", 0, 4040),
        "ior_hdf5_example": ("32324925", 4202504, 4195800 + 2421),
        "noposix": ("83017637", 1812408359, 29562779),
        "pq_app_readAB_writeC": ("71326", 20000, 8000 + 1064),
    }
    with pytest.raises(InputError, match="cut short"):
        read((shared / "formats/samples/darshan/sample.darshan").read_bytes()[:-3000])
    for name, expected in totals.items():
        assert (
            tuple(sample(f"darshan/{name}.darshan").rows.loc[0, ["monitor_id", "read_bytes", "write_bytes"]])
            == expected
        )


def test_colmet_totals(shared, home):
    ingest_files(home, "s", [shared / "formats/samples/colmet"])
    ingest(home, table_csv(*({"job_id": job, "submit": T0, "end": T0 + 800} for job in range(101, 105))))
    assert stored(home)[["cpu_seconds", "read_bytes", "write_bytes"]].to_numpy().tolist() == [
        [1200, 2516582400, 5033164800],
        [200, 0, 209715200],
        [800, 0, 0],
        [800, 838860800, 0],
    ]
    has(by_id(stored(home))["102"], mem_avg_bytes=2048 * MIB, mem_max_bytes=3072 * MIB)


@pytest.mark.parametrize(
    ("name", "count"), [("gaia.swf.gz", 51_987), ("theta.csv", 2794), ("wfcommons.jsonl.gz", 1856)]
)
def test_real_traces_are_stored_whole(shared, home, name, count):
    (report,) = ingest_files(home, "s", [shared / "traces" / name])
    assert (report.read, report.stored, report.quarantined) == (count, count, 0)
    assert_frame_equal(stored(home), read_jobs(shared / "traces" / name).astype({"script": SCRIPT_DTYPE}))
