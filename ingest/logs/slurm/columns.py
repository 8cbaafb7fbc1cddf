"""Slurm's jobs and steps, from cells under sacct's column names. Every Slurm format comes through here."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import Batch
from jobcast.ingest.logs.queues import with_tasks_apart, without_forecasts
from jobcast.ingest.parsing.cells import Cells, above_zero, first_known
from jobcast.ingest.parsing.durations import durations
from jobcast.ingest.parsing.sizes import sizes
from jobcast.ingest.parsing.states import read_states
from jobcast.ingest.parsing.times import Clock
from jobcast.ingest.parsing.values import Parser, captured, floats, matches, numbers
from jobcast.ingest.source import Source
from jobcast.jobs import Floats, Rows

JOB_COLUMNS = frozenset(
    {"jobid", "jobidraw", "cluster", "user", "uid", "account", "partition", "qos", "jobname", "workdir"}
    | {"state", "submit", "eligible", "start", "end", "elapsed", "elapsedraw", "suspended"}
    | {"timelimit", "timelimitraw", "reqcpus", "ncpus", "alloccpus", "reqnodes", "nnodes", "allocnodes"}
    | {"reqmem", "reqtres", "alloctres", "reqgres", "nodelist", "reservation", "priority", "reason"}
    | {"dependency", "submitline", "interactive", "totalcpu", "usercpu", "systemcpu"}
)
STEP_COLUMNS = frozenset(
    {"totalcpu", "usercpu", "systemcpu", "ntasks", "tresusageintot", "tresusageouttot", "maxrss", "averss"}
    | {"maxdiskread", "avediskread", "maxdiskwrite", "avediskwrite"}
)

_NOTHING = ("(null)", "None", "N/A", "n/a")
_MIB = 2.0**20

# Before 17.02, a request per CPU could be printed as one per node, with its flag bit left in the number.
_PER_CPU_FLAG = 2.0**31 * _MIB


class SlurmJobs:
    """Reads the batches of one file."""

    def __init__(self, source: Source) -> None:
        self._source, self._clock = source, Clock(source)
        self._clusters: set[str] = set()

    def batches(
        self,
        cells: Cells,
        steps: Cells | None = None,
        owners: Rows | None = None,
        steps_are_rows: bool = True,
    ) -> Iterator[Batch]:
        """`owners` has, for each step, its job's row in `cells`, or -1."""
        rows, folded = self._jobs(cells), None
        if steps is not None and owners is not None and len(steps):
            _add_usage(rows, self._step_usage(steps), owners, pd.notna(steps.faults))
            if steps_are_rows:
                origin = pd.DataFrame({"line": steps.lines, "text": steps.texts.to_pandas(), "row": owners})
                steps.faults[(owners < 0) & pd.isna(steps.faults)] = (
                    "this step belongs to a job that is not in the file"
                )
                bad = pd.notna(steps.faults)
                folded = origin[~bad]
                if bad.any():
                    rows = pd.concat([rows, steps.select(bad).jobs({})], ignore_index=True)
        yield from with_tasks_apart(Batch("jobs", without_forecasts(rows), folded), self._source)

    def _jobs(self, cells: Cells) -> pd.DataFrame:
        id_column = "jobid" if "jobid" in cells else "jobidraw"
        ids = pc.utf8_trim_whitespace(cells.raw(id_column))
        cells.blame(id_column, ~matches(ids, r"^\d+(_\d+|\+\d+|_\[.*)?$"), "a job id")
        task = captured(ids, r"^(?P<array>\d+)_(?P<index>\d+)$")
        state = read_states(cells)
        times = self._times(cells, state)
        held_cpus = first_known(
            _tres(cells, "alloctres", "cpu"), _count(cells, "alloccpus"), _count(cells, "ncpus")
        )
        held_nodes = first_known(
            _count(cells, "allocnodes"), _count(cells, "nnodes"), _tres(cells, "alloctres", "node")
        )
        cpus = first_known(_count(cells, "reqcpus"), _tres(cells, "reqtres", "cpu"), held_cpus)
        nodes = first_known(_count(cells, "reqnodes"), _tres(cells, "reqtres", "node"), held_nodes)
        limit = first_known(
            cells.parse("timelimit", durations, "a duration"), cells.parse("timelimitraw", numbers) * 60
        )
        gpus = np.fmax.reduce(
            [cells.parse(name, _gpus, None) for name in ("reqtres", "alloctres", "reqgres")]
        )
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
                "allocated_cpus": np.where(np.isnan(times["start"]), np.nan, held_cpus),
                "requested_seconds": limit,
                "requested_memory_bytes": _requested_memory(cells, cpus, first_known(held_nodes, nodes)),
                "cpu_seconds": above_zero(_cpu_seconds(cells)),
            }
        )

    def _times(self, cells: Cells, state: "pd.Series[str]") -> dict[str, Floats]:
        elapsed = first_known(
            cells.parse("elapsedraw", numbers), cells.parse("elapsed", durations, "a duration")
        )
        wall = elapsed + np.nan_to_num(cells.parse("suspended", durations, "a duration"))
        times = self._clock.read(cells, {name: name for name in ("submit", "eligible", "start", "end")}, wall)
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
        return times | {"start": np.where((start == end) & no_nodes, np.nan, start), "end": end}

    def _step_usage(self, steps: Cells) -> pd.DataFrame:
        tasks = _count(steps, "ntasks")

        def total(tres_column: str, tres_name: str, stem: str) -> Floats:
            mean, largest = (steps.parse(f"{kind}{stem}", sizes, "a size") for kind in ("ave", "max"))
            whole = first_known(
                steps.parse(tres_column, _in_tres(tres_name), None), mean * tasks, largest * tasks
            )
            one_task = first_known(largest, mean)
            if (np.isnan(whole) & (one_task > 0)).any():
                self._source.findings.note(
                    "The export has no TRESUsageInTot, TRESUsageOutTot or NTasks, "
                    "so memory and IO count only one task of each step."
                )
            return first_known(whole, one_task)

        return pd.DataFrame(
            {
                "cpu_seconds": _cpu_seconds(steps),
                "mem_max_bytes": total("tresusageintot", "mem", "rss"),
                "read_bytes": total("tresusageintot", "fs/disk", "diskread"),
                "write_bytes": total("tresusageouttot", "fs/disk", "diskwrite"),
            }
        )


def _add_usage(rows: pd.DataFrame, steps: pd.DataFrame, owners: Rows, faulty: np.ndarray) -> None:
    """A job's memory is its largest step's, and its IO the sum. Zeros all round mean that nothing measured."""
    by_job = steps.groupby(owners)
    usage = by_job.sum(min_count=1).assign(mem_max_bytes=by_job["mem_max_bytes"].max())
    usage = usage.drop(np.unique(owners[faulty])).reindex(rows.index)
    rows["cpu_seconds"] = rows["cpu_seconds"].fillna(usage["cpu_seconds"].where(usage["cpu_seconds"] > 0))
    rows["mem_max_bytes"] = usage["mem_max_bytes"].where(usage["mem_max_bytes"] > 0)
    measured = (usage["read_bytes"] > 0) | (usage["write_bytes"] > 0)
    for name in ("read_bytes", "write_bytes"):
        rows[name] = usage[name].where(measured)


def _cpu_seconds(cells: Cells) -> Floats:
    """Never CPUTime, which is only the elapsed time times the CPUs."""
    if "totalcpu" in cells:
        return cells.parse("totalcpu", durations, "a duration")
    return cells.parse("usercpu", durations, "a duration") + cells.parse("systemcpu", durations, "a duration")


def _count(cells: Cells, name: str) -> Floats:
    """Large counts are written `2K`, and a request for nodes may be a range."""
    return above_zero(
        cells.parse(name, lambda values: sizes(pc.replace_substring_regex(values, r"(\d)-.*", r"\1")))
    )


def _in_tres(name: str) -> Parser:
    return lambda values: sizes(captured(values, rf"(?:^|,){re.escape(name)}=(?P<amount>[^,]*)")["amount"])


def _tres(cells: Cells, column: str, name: str) -> Floats:
    return above_zero(cells.parse(column, _in_tres(name), None))


def _gpus(values: pa.Array) -> Floats:
    """`gres/gpu:a100=1,gres/gpu=1` is one GPU. A list that names none has none."""
    counts = []
    for tres in values.to_pylist():
        found = re.findall(r"(?:^|,)(?:gres[/:])?gpu(:[A-Za-z\d][^=:,]*(?=[=:]))?[=:](\d{1,9})\b", tres or "")
        plain = [int(count) for kind, count in found if not kind]
        counts.append(
            np.nan if tres is None else max(plain) if plain else sum(int(count) for _, count in found)
        )
    return np.array(counts, dtype=np.float64)


def _requested_memory(cells: Cells, cpus: Floats, nodes: Floats) -> Floats:
    """Up to 20.11 ReqMem ends in `c` for each CPU or `n` for each node. Since then it is the job's."""
    amount = cells.parse("reqmem", lambda values: sizes(pc.utf8_rtrim(values, "cn?")), "a size")
    per_cpu, per_node = (matches(cells.raw("reqmem"), rf"{letter}\s*$") for letter in "cn")
    flagged = per_node & (amount >= _PER_CPU_FLAG)
    amount = np.where(flagged, amount - _PER_CPU_FLAG, amount)
    scale = np.where(per_cpu | flagged, cpus, np.where(per_node, nodes, 1))
    return first_known(above_zero(amount * scale), _tres(cells, "reqtres", "mem"))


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
