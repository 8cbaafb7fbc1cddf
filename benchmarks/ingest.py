"""Times `jobcast ingest`, and takes its peak memory, on generated sacct and Colmet files.

python benchmarks/ingest.py SCRATCH_FOLDER [--jobs 1000000] [--colmet-gb 2] [--only sacct|colmet]

The inputs are kept in the folder and used again. Allow 6 GB there.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np

from jobcast.ingest.exports import SACCT_COLUMNS

JOBCAST = str(Path(sys.executable).with_name("jobcast"))
BEGIN = 1_700_000_000
ADDED_JOBS = 1000


def write_sacct(path, first, count):
    """The recommended columns, with local times and converted sizes, which are slower to read than epochs.

    Every job has a batch and an extern step and one in three an srun step. One name in 1,000 holds a bar.
    """
    rng = np.random.default_rng(first)
    with path.open("w") as file:
        print("|".join(SACCT_COLUMNS), file=file)
        for begin in range(first, first + count, 10_000):
            ids = np.arange(begin, min(begin + 10_000, first + count))
            submit = BEGIN + 30 * ids + rng.integers(30, size=len(ids))
            start = submit + rng.exponential(900, len(ids)).astype(int)
            runtime = 1 + rng.lognormal(6.5, 1.7, len(ids)).clip(max=172_000).astype(int)
            times = (
                np.datetime_as_string(t.astype("datetime64[s]")) for t in (submit, start, start + runtime)
            )
            drawn = (
                rng.integers(400, size=len(ids)),
                2 ** rng.integers(7, size=len(ids)),
                rng.random(len(ids)),
            )
            for job in zip(*(column.tolist() for column in (ids, runtime, *times, *drawn)), strict=True):
                file.write(_sacct_rows(*job))


def _sacct_rows(job, runtime, submit, start, end, user, cpus, luck):
    busy = int(runtime * cpus * luck)
    cpu = f"{busy // 86400}-{busy % 86400 // 3600:02}:{busy % 3600 // 60:02}:{busy % 60:02}"
    cpu = cpu.removeprefix("0-") if busy >= 3600 else f"{busy // 60:02}:{busy % 60:02}.{job % 1000:03}"
    tres, state = f"cpu={cpus},mem={2 * cpus}G,node=1", "COMPLETED" if luck > 0.1 else "FAILED"
    name = f"run|{job % 977}" if job % 1000 == 0 else f"case_{user}_{job % 977}"
    rows = (
        f"{job}|{job}|user{user}|project{user % 40}|queue{user % 4}|normal|{state}|{submit}|{submit}|{start}|{end}|"
        f"{runtime}|00:00:00|{60 * (1 + user % 48)}|{cpus}|1|{2 * cpus}G|billing={cpus},{tres}|billing={cpus},{tres}||"
        f"{int(luck * 1e5)}|None|{cpu}||n{user}|||||0||/scratch/user{user}/study{job // 5000}|{name}\n"
    )
    for number, step in enumerate(("batch", "extern", "0")[: 2 + (job % 3 == 0)], 1):
        amount = int(luck * 4e9 / number)
        used = f"cpu=00:00:00,energy=0,fs/disk={amount},mem={amount // 2048}K,pages=0,vmem={amount // 1024}K"
        rows += (
            f"{job}.{step}|{job}.{step}||project{user % 40}|||{state}|{start}|{start}|{start}|{end}|{runtime}|"
            f"00:00:00||{cpus}|1|||{tres}||||{cpu}|1|n{user}|{used}|{used}|{used}|"
            f"energy=0,fs/disk={amount // 3}|0|||{step}\n"
        )
    return rows


def write_colmet(path, size):
    """Colmet's row sizes, uncompressed: jobs of an hour on 4 hosts, then a tenth of the file in Lustre rows."""
    used = ["ac_etime", "ac_stime", "ac_utime", "coremem", "job_id", "read_bytes", "timestamp", "write_bytes"]
    texts = [("hostname", "S255"), ("metric_backend", "S255")]
    tasks = np.zeros(4 * 720, [(name, "<i8") for name in [*used, *(f"other{n}" for n in range(24))]] + texts)
    seconds = np.repeat(np.arange(720) * 5, 4)
    for name in used:
        tasks[name] = seconds * 10**6
    tasks["coremem"] *= 512
    counters = [f"lustre_{what}_{way}" for what in ("bytes", "nb") for way in ("read", "write")]
    nodes = np.zeros(
        4 * 60, [(name, "<i8") for name in (*counters, "timestamp")] + [("involved_jobs", "S8192"), *texts]
    )
    for rows in (tasks, nodes):
        rows["hostname"] = np.resize([b"node1", b"node2", b"node3", b"node4"], len(rows))
    with h5py.File(path, "w") as file:
        for job in range(1, int(0.9 * size / tasks.nbytes) + 2):
            tasks["timestamp"] = BEGIN + 3600 * job + seconds
            file.create_dataset(f"job_{job}/taskstats_default", data=tasks, chunks=(85,))
        hours = int(0.1 * size / nodes.nbytes) + 1
        table = file.create_dataset(
            "job_0/lustrestats_default", (hours * len(nodes),), nodes.dtype, chunks=(14,)
        )
        for hour in range(hours):
            nodes["involved_jobs"] = f"[{hour + 1}]"
            for name in (*counters, "timestamp"):
                nodes[name] = BEGIN + 3600 * (hour + 1) + np.repeat(np.arange(60) * 60, 4)
            table[hour * len(nodes) : (hour + 1) * len(nodes)] = nodes


def made(path, write, *arguments):
    if not path.exists():
        write(path.with_suffix(".part"), *arguments)
        path.with_suffix(".part").rename(path)
    return path


def measure(command, home):
    """The wall seconds, use of resources and output of a whole process, its start included."""
    began = time.perf_counter()
    environment = os.environ | {"JOBCAST_HOME": str(home)}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - began, usage, output


def spent(usage):
    return f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, peak {usage.ru_maxrss / 1024:,.0f} MB"


def ingest(path, home):
    shutil.rmtree(home, ignore_errors=True)
    seconds, usage, output = measure(
        [JOBCAST, "ingest", path, "--site", "bench", "--timezone", "UTC", "--json"], home
    )
    counts = json.loads(output)
    print(
        f"{path.name}: {path.stat().st_size / 1e6:,.0f} MB, {counts['read']:,} read, {counts['stored']:,} stored, "
        f"{counts['quarantined']} quarantined: {seconds:.1f} s, {spent(usage)}"
    )
    return seconds


def adding_seconds(home, paths):
    """CPU seconds in one warm process, since start-up would hide any difference. Each addition is undone afterwards."""
    from jobcast.home import Home
    from jobcast.pipeline.ingest.files import ingest_files
    from jobcast.store.database import open_database
    from jobcast.store.ingests import undo_ingest

    home, seconds = Home(home), []
    for path in paths:
        began = time.process_time()
        (report,) = ingest_files(home, "bench", [path], timezone="UTC")
        seconds.append(time.process_time() - began)
        assert report.stored == ADDED_JOBS
        undo_ingest(open_database(home), "bench")
    return statistics.median(seconds[1:])


def sacct(folder, jobs):
    smaller, home = folder / "smaller-home", folder / "home"
    for count, into in ((jobs // 10, smaller), (jobs, home)):
        path = made(folder / f"sacct-{count}.txt", write_sacct, 1, count)
        seconds = ingest(path, into)
    timed = "import time; {}; began = time.perf_counter(); {}; print(time.perf_counter() - began)"
    read_csv = f"pandas.read_csv({str(path)!r}, sep='|', on_bad_lines='skip')"
    _, usage, output = measure([sys.executable, "-c", timed.format("import pandas", read_csv)], home)
    print(
        f"pandas.read_csv: {float(output):.1f} s, {spent(usage)}; ingest takes {seconds / float(output):.1f} times that"
    )
    imports = (
        "from jobcast.store.jobs import *; from jobcast.store.database import *; db = open_database(Home())"
    )
    _, usage, output = measure([sys.executable, "-c", timed.format(imports, "load_jobs(db, 'bench')")], home)
    print(
        f"load_jobs: {float(output):.1f} s, {spent(usage)}; store {(home / 'jobcast.db').stat().st_size / 1e6:,.0f} MB"
    )
    few = made(folder / "sacct-100-more.txt", write_sacct, 2 * jobs, 100)
    seconds, usage, _ = measure([JOBCAST, "ingest", few, "--site", "bench"], home)
    print(f"100 more jobs, start-up included: {seconds:.1f} s, {spent(usage)}")
    firsts = range(jobs + 1, jobs + 1 + 8 * ADDED_JOBS, ADDED_JOBS)
    extras = [made(folder / f"sacct-from-{first}.txt", write_sacct, first, ADDED_JOBS) for first in firsts]
    small, full = adding_seconds(smaller, extras), adding_seconds(home, extras)
    print(
        f"adding {ADDED_JOBS:,} jobs: {small:.2f} s of CPU to {jobs // 10:,}, {full:.2f} s to {jobs:,} "
        f"({full / small:.2f} times)"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--colmet-gb", type=float, default=2)
    parser.add_argument("--only", choices=["sacct", "colmet"])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.only != "sacct":
        for size in (arguments.colmet_gb * 1e8, arguments.colmet_gb * 1e9):
            path = made(arguments.folder / f"colmet-{size / 1e6:.0f}.hdf5", write_colmet, size)
            ingest(path, arguments.folder / "colmet-home")
    if arguments.only != "colmet":
        sacct(arguments.folder, arguments.jobs)


if __name__ == "__main__":
    main()
