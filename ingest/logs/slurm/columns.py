"""Slurm's jobs and steps, from cells under sacct's column names. Every Slurm format comes through here."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import STEPS, Batch, typed_rows
from jobcast.ingest.logs.energy import own_energy
from jobcast.ingest.logs.queues import scheduler_batch, with_tasks_apart
from jobcast.ingest.logs.slurm.amounts import (
    count,
    cpu_seconds,
    elapsed_seconds,
    held_cpus,
    held_nodes,
    joules,
    tres,
)
from jobcast.ingest.logs.slurm.gpus import gpu_counts, gpu_types, requested_gpus
from jobcast.ingest.logs.slurm.jobstats import add_summaries
from jobcast.ingest.logs.slurm.steps import Steps, step_times
from jobcast.ingest.parsing.cells import Cells, above_zero, first_known
from jobcast.ingest.parsing.durations import durations
from jobcast.ingest.parsing.sizes import sizes
from jobcast.ingest.parsing.states import read_states
from jobcast.ingest.parsing.times import Clock
from jobcast.ingest.parsing.values import captured, floats, matches, numbers
from jobcast.ingest.source import Source
from jobcast.jobs import Floats, Mask, Rows

JOB_COLUMNS = frozenset(
    {"jobid", "jobidraw", "cluster", "user", "uid", "account", "partition", "qos", "jobname", "workdir"}
    | {"state", "submit", "eligible", "start", "end", "elapsed", "elapsedraw", "suspended"}
    | {"timelimit", "timelimitraw", "reqcpus", "ncpus", "alloccpus", "reqnodes", "nnodes", "allocnodes"}
    | {"reqmem", "reqtres", "alloctres", "reqgres", "allocgres", "nodelist", "reservation", "priority"}
    | {"reason", "dependency", "submitline", "interactive", "totalcpu", "usercpu", "systemcpu", "ntasks"}
    | {"tresperjob", "trespernode", "trespersocket", "trespertask", "socketspernode"}
    | {"mempertres", "minmemory", "tresinforce", "gresdetail"}
    | {"consumedenergyraw", "consumedenergy", "exclusive", "admincomment"}
)

_NOTHING = ("(null)", "None", "N/A", "n/a")
_MIB = 2.0**20
# The type of a MIG slice, such as `a100_3g.20gb`. NVIDIA's library cannot say how busy one is.
_MIG_TYPE = r"\dg\.\d+gb"

# Before 17.02, a request per CPU could be printed as one per node, with its flag bit left in the number.
_PER_CPU_FLAG = 2.0**31 * _MIB


class SlurmJobs:
    """Reads the batches of one file."""

    def __init__(self, source: Source) -> None:
        self._source, self.clock = source, Clock(source)
        self._clusters: set[str] = set()

    def batches(
        self,
        cells: Cells,
        steps: Cells | None = None,
        owners: Rows | None = None,
        folded: Mask | None = None,
    ) -> Iterator[Batch]:
        """`owners` has, for each step, its job's row in `cells`. `folded` marks the steps to count as rows."""
        held = held_nodes(cells), held_cpus(cells)
        rows, origin = self._jobs(cells, *held), None
        nodes, findings = (
            first_known(held[0], np.where(held[1] == 1, 1, rows["nodes"])),
            self._source.findings,
        )
        if steps is not None and owners is not None and len(steps):
            of_jobs = Steps(steps, owners, nodes, held[1], self.clock)
            usage = of_jobs.usage(rows["gpus"].to_numpy(), findings)
            rows[usage.columns] = usage.assign(cpu_seconds=rows["cpu_seconds"].fillna(usage["cpu_seconds"]))
            if "gpu_peak_share" in usage:
                rows.loc[matches(cells.raw("alloctres", "reqtres"), _MIG_TYPE), "gpu_peak_share"] = np.nan
            if rows["energy_joules"].notna().any():
                seconds = (rows["end"] - rows["start"]).to_numpy()
                rows.loc[of_jobs.miscount(rows["energy_joules"].to_numpy(), seconds), "energy_joules"] = (
                    np.nan
                )
        add_summaries(rows, cells, held[0], findings)
        if rows["energy_joules"].notna().any():
            rows["energy_joules"] = own_energy(rows, _is_exclusive(cells), held[0], self._source)
        if steps is not None and owners is not None and len(steps) and folded is not None:
            bad = pd.notna(steps.faults)
            origin = _origin(steps, owners)[folded & ~bad]
            if (folded & bad).any():
                rows = pd.concat([rows, steps.select(folded & bad).jobs({})], ignore_index=True)
        yield from with_tasks_apart(scheduler_batch(Batch("jobs", rows, origin)), self._source)

    def usage_of(self, steps: Cells) -> Iterator[Batch]:
        """For steps whose jobs are in another file. Each job's first step stands for them all."""
        ids = steps.text("jobidraw", "jobid").str.strip()
        owners, jobs = pd.factorize(ids.str.replace(r"\..*", "", regex=True))
        first, unknown = np.unique(owners, return_index=True)[1], np.full(len(jobs), np.nan)
        nodes = pd.Series(first_known(held_nodes(steps), count(steps, "reqnodes"))).groupby(owners).max()
        whole = ~matches(steps.raw("alloctres"), _MIG_TYPE)
        by_step = pd.Series(tres(steps, "alloctres", "gres/gpu")).where(whole)
        gpus = np.asarray(by_step.groupby(owners).max(), dtype=np.float64)
        usage = Steps(steps, owners, np.asarray(nodes), unknown, self.clock).usage(
            gpus, self._source.findings
        )
        origin = _origin(steps, owners)
        rows = usage.assign(
            source=STEPS,
            monitor_id=jobs,
            part=ids.groupby(owners).min(),
            moment=pd.Series(step_times(steps, self.clock)[0]).groupby(owners).min(),
            fault=pd.Series(steps.faults).groupby(owners).first(),
            **origin.take(first).reset_index(drop=True),
        )
        useless = rows["moment"].isna() | usage.isna().all(axis=1)
        rows.loc[useless & rows["fault"].isna(), "fault"] = (
            "this step belongs to a job that is not in the file"
        )
        yield Batch("usage", typed_rows("usage", rows), origin.drop(first))

    def _jobs(self, cells: Cells, nodes_held: Floats, cpus_held: Floats) -> pd.DataFrame:
        id_column = "jobid" if "jobid" in cells else "jobidraw"
        ids = pc.utf8_trim_whitespace(cells.raw(id_column))
        cells.blame(id_column, ~matches(ids, r"^\d+(_\d+|\+\d+|_\[.*)?$"), "a job id")
        task = captured(ids, r"^(?P<array>\d+)_(?P<index>\d+)$")
        state = read_states(cells)
        times = self._times(cells, state)
        nodes = first_known(count(cells, "reqnodes"), tres(cells, "reqtres", "node"), nodes_held)
        cpus = first_known(count(cells, "reqcpus"), tres(cells, "reqtres", "cpu"), cpus_held)
        # A waiting job that asks for a range of nodes is listed with one CPU.
        cpus = np.where(cpus < nodes, nodes, cpus)
        limit = first_known(
            cells.parse("timelimit", durations, "a duration"), cells.parse("timelimitraw", numbers) * 60
        )
        unlimited = matches(cells.raw("timelimit", "timelimitraw"), r"(?i)^\s*(unlimited|infinite)")
        gpus = requested_gpus(cells, first_known(nodes_held, nodes))
        self._clusters.update(cells.text("cluster").dropna().unique()[:2])
        if len(self._clusters) > 1:
            self._source.findings.note(
                "The file has jobs from several clusters, but a site should be one cluster. "
                "Export each cluster separately with sacct -M."
            )
        return cells.jobs(
            {
                **times,
                "job_id": ids.to_pandas(),
                "raw_id": cells.text("jobidraw").str.strip(),
                "array_id": task["array"].to_pandas(),
                "array_index": floats(task["index"]),
                "user": cells.text("user", "uid").str.strip(),
                "account": cells.text("account", unknown=["(null)"]).str.strip(),
                "queue": cells.text("partition").str.strip(),
                "qos": cells.text("qos", unknown=["(null)"]).str.strip(),
                "name": cells.text("jobname"),
                "workdir": cells.text("workdir"),
                "reservation": cells.text("reservation", unknown=_NOTHING),
                "dependency": _dependency(cells),
                "interactive": first_known(
                    cells.parse("interactive", numbers), cells.parse("submitline", _interactive, None)
                ),
                "state": state,
                "priority": cells.parse("priority", numbers),
                "pending_reason": cells.text("reason", unknown=_NOTHING),
                "cpus": cpus,
                "nodes": nodes,
                "gpus": gpus,
                **gpu_types(cells, gpus, ~np.isnan(times["start"]) & (state != "pending").to_numpy()),
                "allocated_cpus": np.where(np.isnan(times["start"]), np.nan, cpus_held),
                "requested_seconds": limit,
                "limit_seconds": np.where(unlimited, np.inf, np.nan),
                "requested_memory_bytes": _requested_memory(
                    cells, cpus, first_known(nodes_held, nodes), gpus
                ),
                "cpu_seconds": above_zero(cpu_seconds(cells)),
                "energy_joules": joules(cells),
            }
        )

    def _times(self, cells: Cells, state: "pd.Series[str]") -> dict[str, Floats]:
        elapsed = elapsed_seconds(cells)
        wall = elapsed + np.nan_to_num(cells.parse("suspended", durations, "a duration"))
        times = self.clock.read(cells, {name: name for name in ("submit", "eligible", "start", "end")}, wall)
        start, end = times["start"], times["end"]
        end = first_known(end, np.where(state.notna(), start + wall, np.nan))
        if "start" not in cells:
            start = end - wall
        shifted = (np.abs(end - start - wall) == 3600) & ~state.isin(["pending", "running"]).to_numpy()
        if self._source.timezone is None and (shifted & matches(cells.raw("end"), r"\D")).any():
            end = np.where(shifted, start + wall, end)
            self._source.findings.note(
                "Some jobs ran across a daylight saving change, so their end times were computed from Elapsed."
            )
        # Before 22.05, a job cancelled while it waited was given its end as its start.
        no_nodes = cells.text("nodelist").isin(["None assigned", "(null)"]).to_numpy()
        if "nodelist" not in cells:
            no_nodes = (state == "cancelled").to_numpy()
        start = np.where((start == end) & no_nodes, np.nan, start)
        span = np.where(state.isin(["pending", "running"]), np.nan, end - start)
        suspended = np.where(np.isnan(start), np.nan, _suspended(cells, span, elapsed))
        return times | {"start": start, "end": end, "suspended_seconds": suspended}


def _origin(steps: Cells, owners: Rows) -> pd.DataFrame:
    return pd.DataFrame({"line": steps.lines, "text": steps.texts.to_pandas(), "row": owners})


def _is_exclusive(cells: Cells) -> Mask:
    """Slurm records it from 26.05. Before that, only the submit line may show it, ahead of the script's name."""
    options = pc.replace_substring_regex(cells.raw("submitline"), r"(?s)\s--wrap\b.*", "")
    asked = matches(options, r"^\S+(\s+-\S+(\s+[^-\s]\S*)?)*\s+--exclusive(\s|$)")
    return asked | matches(cells.raw("exclusive"), r"(?i)^\s*(node|topo)\s*$")


def _suspended(cells: Cells, span: Floats, elapsed: Floats) -> Floats:
    """Elapsed leaves out the time for which a job was suspended, so it stands in for that column."""
    stated = cells.parse("suspended", durations, "a duration")
    implied = np.maximum(span - above_zero(elapsed), 0)
    return first_known(np.where(stated > span, np.nan, stated), implied)


def _requested_memory(cells: Cells, cpus: Floats, nodes: Floats, gpus: Floats) -> Floats:
    """Up to 20.11 ReqMem ends in `c` for each CPU or `n` for each node. Since then it is the job's."""
    amount = cells.parse("reqmem", lambda values: sizes(pc.utf8_rtrim(values, "cn?")), "a size")
    per_cpu, per_node = (matches(cells.raw("reqmem"), rf"{letter}\s*$") for letter in "cn")
    flagged = per_node & (amount >= _PER_CPU_FLAG)
    amount = np.where(flagged, amount - _PER_CPU_FLAG, amount)
    scale = np.where(per_cpu | flagged, cpus, np.where(per_node, nodes, 1))
    # squeue does not say whether MIN_MEMORY is for a CPU, a node or a GPU, so it counts only where all agree.
    either = np.where((cpus == nodes) & ~((gpus > 0) & (gpus != nodes)), nodes, np.nan)
    return first_known(
        above_zero(amount * scale),
        tres(cells, "reqtres", "mem"),
        above_zero(cells.parse("mempertres", gpu_counts, None) * _MIB * gpus),
        above_zero(cells.parse("minmemory", lambda values: sizes(values, _MIB), None) * either),
    )


def _dependency(cells: Cells) -> "pd.Series[str]":
    """sacct keeps it only in the submit line. What squeue adds, as in `afterok:7(unfulfilled)`, is dropped."""
    if "dependency" in cells:
        return cells.text("dependency", unknown=_NOTHING).str.replace(r"\(\w+\)", "", regex=True)
    option = r"\s(?:-d\s*|--dependency[= ])(?P<on>(?:after|singleton)\S*)"
    found: pd.Series[str] = captured(cells.raw("submitline"), option)["on"].to_pandas()
    return found


def _interactive(submit_lines: pa.Array) -> Floats:
    batch, shell = (matches(submit_lines, rf"^(\S*/)?({name})\b") for name in ("sbatch", "srun|salloc"))
    return np.where(shell, 1.0, np.where(batch, 0.0, np.nan))
