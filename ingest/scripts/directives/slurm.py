"""`#SBATCH` lines, read as sbatch's getopt reads them."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from jobcast.ingest.logs.slurm.hostlists import hosts
from jobcast.ingest.parsing.durations import SLURM
from jobcast.ingest.requests.request import Request
from jobcast.ingest.requests.slurm import slurm_request
from jobcast.ingest.scripts.directives.options import (
    MemoryPer,
    Options,
    ScriptRequest,
    abbreviated,
    first_given,
)

# All of sbatch's long options in 26.05, since any of them can make an abbreviation ambiguous.
_WITH_VALUE = """
account acctg-freq array batch bb bbf begin chdir cluster cluster-constraint clusters comment constraint
container container-id container-type context core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task
deadline delay-boot dependency distribution error exclude export export-file extra extra-node-info gid gpu-bind
gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input job-name kill-on-invalid-dep
licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mem-update mincpus network nodefile
nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket ntasks-per-tres open-mode
output partition prefer priority profile qos reservation resources segment signal sockets-per-node switches
thread-spec threads-per-core time time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap
"""
_FLAGS = """
consolidate-segments contiguous exclusive external get-user-env help hold ignore-pbs nice no-kill no-requeue
oom-kill-step overcommit oversubscribe parsable propagate quiet reboot requeue resv-ports spread-job
spread-segments stepmgr test-only usage use-min-nodes verbose version wait
"""
_OLD_NAMES = {"tasks-per-node": "ntasks-per-node", "ntasks-per-tres": "ntasks-per-gpu", "workdir": "chdir"}
_LONG_FLAGS = frozenset(_FLAGS.split())
_LONG = _LONG_FLAGS.union(_WITH_VALUE.split(), _OLD_NAMES)

_SHORT_FLAGS = "hHkOQsvVW"
_SHORT = {
    "A": "account",
    "a": "array",
    "b": "begin",
    "c": "cpus-per-task",
    "C": "constraint",
    "d": "dependency",
    "D": "chdir",
    "G": "gpus",
    "J": "job-name",
    "n": "ntasks",
    "N": "nodes",
    "p": "partition",
    "q": "qos",
    "t": "time",
    "w": "nodelist",
}
_TEXTS = {
    "name": "job-name",
    "account": "account",
    "queue": "partition",
    "qos": "qos",
    "workdir": "chdir",
    "reservation": "reservation",
    "dependency": "dependency",
}
_MEMORY: dict[str, MemoryPer] = {"mem": "node", "mem-per-cpu": "cpu", "mem-per-gpu": "gpu"}
_RANGES = re.compile(r"\[(\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)\]")
_MOST_NODES = 200_000
_MOST_NAMED_NODES = 2_000


def read_slurm(options: Options) -> ScriptRequest:
    for number, words in options.words():
        if words and words[0].lower() in ("hetjob", "packjob"):
            options.note(number, "the job is heterogeneous, and only its first component is read.")
            break
        _read_line(options, number, iter(words))
    given = options.values
    resources = slurm_request(given | _listed_nodes(given))
    columns = {column: options.text(name) for column, name in _TEXTS.items()}
    request = options.request(
        resources,
        columns | {"requested_seconds": options.time_limit("time", SLURM)},
        first_given(given, _MEMORY, "--"),
        _on_a_node(given, resources),
    )
    has_one_task = resources.cpus is not None and given.get("cpus-per-task") == f"{resources.cpus:.0f}"
    return replace(request, is_one_task=has_one_task and request.node_cpus == resources.cpus)


def _read_line(options: Options, number: int, words: Iterator[str]) -> None:
    for word in words:
        if word.startswith("--") and len(word) > 2:
            spelling, equals, value = word.partition("=")
            names = _long_names(spelling[2:])
            if len(names) > 1:
                options.note(number, f"{spelling} may mean --{names[0]} or --{names[1]}, so it is unknown.")
                for name in set(names) - options.values.keys():
                    options.set(name, "", number, None)
            elif names and names[0] not in _LONG_FLAGS:
                options.set(names[0], value if equals else next(words, ""), number, spelling)
            elif names == ("hold",):
                options.set("hold", "", number, spelling)
        elif word.startswith("-"):
            rest = word[1:].lstrip(_SHORT_FLAGS)
            if "H" in word.removesuffix(rest):
                options.set("hold", "", number, "-H")
            value = rest and (rest[1:].removeprefix("=") or next(words, ""))
            if rest[:1] in _SHORT:
                options.set(_SHORT[rest[0]], value, number, f"-{rest[0]}")


@lru_cache(1024)
def _long_names(prefix: str) -> tuple[str, ...]:
    return tuple(_OLD_NAMES.get(name, name) for name in abbreviated(prefix, _LONG))


def _listed_nodes(given: Mapping[str, str]) -> dict[str, str]:
    """With no other count, a job gets all the nodes in its --nodelist, such as `c[1-3,7],g1`."""
    if "nodes" in given or {"ntasks", "ntasks-per-node"} <= given.keys():
        return {}
    count = _node_count(given.get("nodelist", ""))
    return {"nodes": str(count)} if count else {}


def _node_count(nodelist: str) -> int:
    """A few characters can name millions of nodes, so a long list is only added up, with any repeats."""
    outline = _RANGES.sub("0", nodelist)
    if "[" in outline or not hosts.__wrapped__(outline):
        return 0
    names = re.findall(r"(?:\[[^\]]*\]|[^,])+", nodelist)
    counts = [math.prod(map(_range_count, _RANGES.findall(name))) for name in names]
    if not all(counts) or sum(counts) > _MOST_NODES:
        return 0
    is_short = sum(counts) <= _MOST_NAMED_NODES and max(name.count("[") for name in names) < 10
    # Past the cache, which would keep every user's lists.
    return len(hosts.__wrapped__(nodelist)) if is_short else sum(counts)


def _range_count(ranges: str) -> int:
    bounds = (span.split("-") for span in ranges.split(","))
    return sum(max(int(ends[-1]) - int(ends[0]) + 1, 0) for ends in bounds)


def _on_a_node(given: Mapping[str, str], resources: Request) -> tuple[float | None, float | None]:
    """Slurm spreads the tasks and GPUs of `-N 2 -n 8 --gpus 4` as it likes, perhaps as seven and one."""
    nodes = resources.nodes
    is_range = bool(re.search("[-,]", given.get("nodes", "")))
    if nodes == 1 and not is_range:
        return resources.cpus, resources.gpus
    if "ntasks" in given:
        tasks, each = given["ntasks"], given.get("ntasks-per-node", "1")
        even_tasks = bool(nodes) and each.isdecimal() and tasks == f"{(nodes or 0) * int(each[:9]):.0f}"
    else:
        even_tasks = "gpus" not in given or given.keys().isdisjoint(("gpus-per-task", "ntasks-per-gpu"))
    by_node = not given.keys().isdisjoint(("gres", "gpus-per-node"))
    even_gpus = "gpus" not in given and (by_node or even_tasks)
    even_cpus = even_gpus and even_tasks if "cpus-per-gpu" in given else even_tasks
    return (
        resources.cpus / nodes if even_cpus and nodes and resources.cpus else None,
        resources.gpus / (nodes or 1) if even_gpus and resources.gpus else None,
    )
