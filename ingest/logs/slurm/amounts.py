"""The counts and amounts that jobs and steps share, from cells under sacct's column names."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.logs.slurm.hostlists import hosts
from jobcast.ingest.parsing.cells import Cells, above_zero, first_known
from jobcast.ingest.parsing.durations import durations
from jobcast.ingest.parsing.sizes import sizes
from jobcast.ingest.parsing.spans import listed_value
from jobcast.ingest.parsing.values import numbers
from jobcast.jobs import Floats


def count(cells: Cells, name: str) -> Floats:
    """Large counts are written `2K`, and a request for nodes may be a range."""
    return above_zero(
        cells.parse(name, lambda values: sizes(pc.replace_substring_regex(values, r"(\d)-.*", r"\1")))
    )


def in_tres(cells: Cells, column: str, name: str) -> Floats:
    """One amount of a list such as `cpu=2,mem=1G`."""
    return cells.parse(column, lambda lists: sizes(listed_value(lists, name)), None)


def tres(cells: Cells, column: str, name: str) -> Floats:
    return above_zero(in_tres(cells, column, name))


def held_cpus(cells: Cells) -> Floats:
    return first_known(tres(cells, "alloctres", "cpu"), count(cells, "alloccpus"), count(cells, "ncpus"))


def held_nodes(cells: Cells) -> Floats:
    nodes = first_known(count(cells, "allocnodes"), count(cells, "nnodes"), tres(cells, "alloctres", "node"))
    unknown = np.isnan(nodes)
    if "nodelist" in cells and unknown.any():
        nodes[unknown] = cells.select(unknown, ["nodelist"]).parse("nodelist", _host_counts, None)
    return nodes


def _host_counts(hostlists: pa.Array) -> Floats:
    return np.array([len(hosts(hostlist or "")) or np.nan for hostlist in hostlists.to_pylist()], dtype=float)


def elapsed_seconds(cells: Cells) -> Floats:
    return first_known(cells.parse("elapsedraw", numbers), cells.parse("elapsed", durations, "a duration"))


def joules(cells: Cells) -> Floats:
    """Of the job's nodes. In ConsumedEnergy alone, a K is 1,000."""

    def metric(values: pa.Array) -> Floats:
        for letter, exponent in zip("KMGTP", range(3, 18, 3), strict=True):
            values = pc.replace_substring(values, letter, f"e{exponent}")
        return numbers(values)

    return first_known(
        above_zero(cells.parse("consumedenergyraw", numbers, None)),
        tres(cells, "alloctres", "energy"),
        above_zero(cells.parse("consumedenergy", metric, None)),
    )


def cpu_seconds(cells: Cells) -> Floats:
    """Never CPUTime, which is only the elapsed time times the CPUs."""
    if "totalcpu" in cells:
        return cells.parse("totalcpu", durations, "a duration")
    return cells.parse("usercpu", durations, "a duration") + cells.parse("systemcpu", durations, "a duration")
