"""A job's usage, from its steps."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from jobcast.ingest.logs.slurm import amounts
from jobcast.ingest.logs.slurm.gpu_use import gpu_peaks, gpu_readings
from jobcast.ingest.logs.slurm.peaks import most_on_one_node, peak_at_once, peak_by_node
from jobcast.ingest.parsing.cells import Cells, above_zero, first_known
from jobcast.ingest.parsing.sizes import sizes
from jobcast.ingest.parsing.spans import after, position
from jobcast.ingest.parsing.times import Clock
from jobcast.ingest.parsing.values import matches, numbers
from jobcast.ingest.source import Findings
from jobcast.jobs import Floats, Mask, Rows

_TIMES = frozenset({"start", "end", "elapsed", "elapsedraw", "suspended"})
_TASK_PEAKS = frozenset({"tresusageinmax", "tresusageinmin", "maxrss"})
STEP_COLUMNS = frozenset(
    {"jobid", "jobidraw", "totalcpu", "usercpu", "systemcpu", "tresusageintot", "tresusageouttot", "averss"}
    | {"maxdiskread", "avediskread", "maxdiskwrite", "avediskwrite", "ntasks", "nodelist", "alloctres"}
    | {"alloccpus", "ncpus", "reqcpus", "allocnodes", "nnodes", "reqnodes", *_TIMES, *_TASK_PEAKS}
    | {"tresusageinave", "consumedenergyraw"}
)

# A job's start and end may take this long outside its steps.
_UNMETERED_SECONDS = 30
# A step this short often ends before Slurm has measured it.
_UNMEASURED_SECONDS = 5


class Steps:
    """The steps of some jobs. `owners` has each step's job, as a place in `job_nodes` and `job_cpus`."""

    def __init__(self, cells: Cells, owners: Rows, job_nodes: Floats, job_cpus: Floats, clock: Clock) -> None:
        self._cells, self._owners, self._clock = cells, owners, clock
        ids = cells.raw("jobid", "jobidraw")
        names = pc.utf8_trim(after(ids, "."), " ").dictionary_encode("encode")
        self._names = names.indices.to_numpy()
        # These last as long as the job. Their names may be cut, as in `1234567.ext+`.
        self._is_script = matches(names.dictionary, "^[bi]")[self._names]
        self._is_extern = matches(names.dictionary, "^e")[self._names]
        self._numbered = ~self._is_script & ~self._is_extern
        # The parts of a heterogeneous job share one series of numbers.
        self._numbers = np.where(position(ids, "+") >= 0, np.nan, numbers(names.dictionary)[self._names])
        # The batch step has the job's CPUs on its first node. If that is all of them, the job had one node.
        cpus = first_known(amounts.held_cpus(cells), amounts.count(cells, "reqcpus"))
        self._first_node_cpus, self._job_cpus = np.full(len(job_nodes), np.nan), job_cpus
        self._first_node_cpus[owners[self._is_script]] = cpus[self._is_script]
        self._job_nodes = first_known(job_nodes, np.where(self._first_node_cpus == job_cpus, 1, np.nan))
        implied = np.where(self._is_script, 1, np.where(self._is_extern, self._job_nodes[owners], np.nan))
        self._nodes = first_known(amounts.held_nodes(cells), amounts.count(cells, "reqnodes"), implied)
        self._tasks = first_known(amounts.count(cells, "ntasks"), implied)

    def usage(self, job_gpus: Floats, findings: Findings) -> pd.DataFrame:
        """A row for each job. Zeros all round mean that nothing measured it."""
        memory, whole = self._total("tresusageintot", "mem", "rss", findings)
        steps = pd.DataFrame(
            {
                "job": self._owners,
                "name": self._names,
                "cpu_seconds": amounts.cpu_seconds(self._cells),
                "read_bytes": self._total("tresusageintot", "fs/disk", "diskread", findings)[0],
                "write_bytes": self._total("tresusageouttot", "fs/disk", "diskwrite", findings)[0],
            }
        )
        # Exports that overlap repeat a step.
        once = ~steps.assign(memory=memory).duplicated().to_numpy()
        usage = steps[once].drop(columns="name").groupby("job").sum(min_count=1)
        usage = usage.reindex(range(len(self._job_nodes)))
        usage["cpu_seconds"] = above_zero(usage["cpu_seconds"].to_numpy())
        measured = (usage["read_bytes"] > 0) | (usage["write_bytes"] > 0)
        usage.loc[~measured, ["read_bytes", "write_bytes"]] = np.nan
        usage["mem_max_bytes"], usage["mem_max_node_bytes"] = self._peaks(memory, whole, once, findings)
        usage = usage.assign(**self._gpu_peaks(above_zero(job_gpus), once))
        usage[self._any(pd.notna(self._cells.faults))] = np.nan
        return usage

    def miscount(self, joules: Floats, seconds: Floats) -> Mask:
        """The jobs whose `joules` are a sum of steps that did not cover each of their nodes once for `seconds`.

        Only an extern step meters the whole job. Without one, Slurm adds up the others, even if they share a node.
        """
        wanted = ((joules > 0) & ~self._any(self._is_extern))[self._owners]
        cells, owners, count = self._cells.select(wanted), self._owners[wanted], len(joules)
        own = first_known(amounts.joules(cells), amounts.tres(cells, "tresusageintot", "energy"))
        start, end = step_times(cells, self._clock)
        node_seconds = self._nodes[wanted] * first_known(end - start, amounts.elapsed_seconds(cells))
        steps = pd.DataFrame({"job": owners, "name": self._names[wanted]})
        metered, found = (own > 0) & ~steps.duplicated().to_numpy(), np.full(count, False)
        for summed in metered, metered & self._numbered[wanted]:
            total, covered = (
                np.bincount(owners[summed], each[summed], count) for each in (own, node_seconds)
            )
            is_off = np.abs(covered / self._job_nodes - seconds) > np.fmax(0.1 * seconds, _UNMETERED_SECONDS)
            found = np.where(np.isclose(total, joules, rtol=0.01), is_off, found)
        return found

    def _gpu_peaks(self, job_gpus: Floats, once: Mask) -> dict[str, Floats]:
        wanted = once & (job_gpus > 0)[self._owners]
        cells, tasks, owners = self._cells.select(wanted), self._tasks[wanted], self._owners[wanted]
        steps = pd.DataFrame(gpu_readings(cells, tasks))
        if steps.isna().all(axis=None):
            return {}
        start, end = step_times(cells, self._clock)
        seconds = first_known(end - start, amounts.elapsed_seconds(cells))
        timed = self._numbered[wanted] & ~np.isnan(start + end)
        share_of_nodes = np.fmin(self._nodes[wanted] / self._job_nodes[owners], 1)
        steps = steps.assign(
            job=owners,
            tasks=tasks,
            gpus=first_known(amounts.tres(cells, "alloctres", "gres/gpu"), job_gpus[owners] * share_of_nodes),
            seconds=seconds,
            start=np.where(timed, start, -np.inf),
            end=np.where(timed, end, np.inf),
        )
        # The extern step has only what was started from outside Slurm, which is mostly nothing.
        nothing = self._is_extern[wanted] & ~(steps[["busy", "memory"]] > 0).any(axis=1).to_numpy()
        unseen_nodes = (self._job_nodes > 1) & ~self._any(self._numbered)
        job_gpus = np.where(unseen_nodes | self._lacks_steps(once), np.nan, job_gpus)
        return gpu_peaks(steps[~nothing], job_gpus)

    def _total(self, tres_column: str, tres_name: str, stem: str, findings: Findings) -> tuple[Floats, Mask]:
        """Each step's total, and where that covers all its tasks."""
        mean, largest = (self._cells.parse(f"{kind}{stem}", sizes, "a size") for kind in ("ave", "max"))
        total = amounts.in_tres(self._cells, tres_column, tres_name)
        total = first_known(total, mean * self._tasks)
        if stem == "rss":
            if np.isnan(largest).any():
                largest = first_known(largest, amounts.in_tres(self._cells, "tresusageinmax", "mem"))
            # A total below one task's peak is of some other moment. The margin is for rounded sizes.
            total = np.where(total < 0.99 * largest, np.nan, np.maximum(total, np.nan_to_num(largest)))
        total = first_known(total, largest * self._tasks)
        one_task = first_known(largest, mean)
        if (np.isnan(total) & (one_task > 0)).any():
            findings.note(
                "The export has no TRESUsageInTot, TRESUsageOutTot or NTasks, "
                "so memory and IO count only one task of each step."
            )
        return first_known(total, one_task), ~np.isnan(total)

    def _peaks(self, memory: Floats, whole: Mask, once: Mask, findings: Findings) -> tuple[Floats, Floats]:
        count, measured = len(self._job_nodes), memory > 0
        unmeasured = ~measured & ~self._is_extern & self._any(measured)[self._owners]
        in_turn = self._numbered & (self._sum(self._numbered & once) > 1)[self._owners]
        start, end = self._times(in_turn | unmeasured)
        brief = end - start <= _UNMEASURED_SECONDS
        untimed = in_turn & measured & np.isnan(start + end)
        # Steps with no times are taken to have run one after another, which supports no bound for a node.
        start = np.where(untimed, -2.0 - np.arange(len(start)), np.where(in_turn, start, -np.inf))
        end = np.where(untimed, start, np.where(in_turn, end, np.inf))
        counted = measured & once
        total = peak_at_once(self._owners[counted], start[counted], end[counted], memory[counted], count)
        on_node = total.copy()
        spread = counted & (self._job_nodes != 1)[self._owners]
        if spread.any():
            steps = {"job": self._owners, "start": start, "end": end, "on_node": self._on_one_node(memory)}
            nodelists = self._cells.text("nodelist").mask(self._nodes >= self._job_nodes[self._owners])
            by_node = peak_by_node(pd.DataFrame(steps).assign(nodelist=nodelists)[spread], count)
            on_node = np.where(self._job_nodes == 1, total, by_node)
        lacks_steps = self._lacks_steps(once)
        if lacks_steps.any():
            findings.note(
                "Some jobs lack steps, so their usage may be too low. "
                "sacct leaves out the steps that ended before its --starttime."
            )
        # With only a batch step, whatever ran on the job's other nodes was not measured.
        unseen_nodes = (self._job_nodes != 1) & ~self._any(measured & ~self._is_script)
        unsupported = self._any(untimed | (unmeasured & ~brief) | (measured & ~whole))
        return above_zero(total), above_zero(np.where(unsupported | lacks_steps | unseen_nodes, 0, on_node))

    def _on_one_node(self, memory: Floats) -> Floats:
        """Every node of a step has a task, and a node has no more tasks than CPUs."""
        split = (self._nodes > 1) & (memory > 0)
        cells, tasks, owners = self._cells.select(split, _TASK_PEAKS), self._tasks[split], self._owners[split]
        largest = first_known(amounts.in_tres(cells, "tresusageinmax", "mem"), cells.parse("maxrss", sizes))
        most_tasks = np.maximum(tasks - (self._nodes[split] - 1), 1)
        within_cpus = np.where(tasks <= self._job_cpus[owners], self._most_cpus()[owners], np.nan)
        most_tasks = np.where(
            within_cpus * self._nodes[split] >= tasks, np.fmin(most_tasks, within_cpus), most_tasks
        )
        least = amounts.in_tres(cells, "tresusageinmin", "mem")
        # A largest task that is below the mean was not measured with the total.
        largest = np.where(largest * tasks >= 0.99 * memory[split], largest, np.nan)
        on_node = memory.copy()
        on_node[split] = most_on_one_node(memory[split], largest, least, tasks, most_tasks)
        return on_node

    def _most_cpus(self) -> Floats:
        """The most that a job can have held on one node: the first, or another with all but a few of the rest."""
        first = self._first_node_cpus
        return np.asarray(np.maximum(first, self._job_cpus - first - (self._job_nodes - 2)))

    def _times(self, wanted: Mask) -> tuple[Floats, Floats]:
        start, end = np.full((2, len(wanted)), np.nan)
        if wanted.any():
            start[wanted], end[wanted] = step_times(self._cells.select(wanted, _TIMES), self._clock)
        return start, end

    def _lacks_steps(self, once: Mask) -> Mask:
        """Steps are numbered from 0."""
        known = once & ~np.isnan(self._numbers)
        last = np.full(len(self._job_nodes), -1.0)
        np.maximum.at(last, self._owners[known], self._numbers[known])
        return np.asarray(last + 1 > self._sum(known))

    def _sum(self, steps: Mask) -> Rows:
        return np.bincount(self._owners[steps], minlength=len(self._job_nodes))

    def _any(self, steps: Mask) -> Mask:
        return self._sum(steps) > 0


def step_times(cells: Cells, clock: Clock) -> tuple[Floats, Floats]:
    elapsed = amounts.elapsed_seconds(cells)
    times = clock.read(cells, {"start": "start", "end": "end"}, elapsed)
    return first_known(times["start"], times["end"] - elapsed), first_known(
        times["end"], times["start"] + elapsed
    )
