"""The resource lists of PBS Pro, OpenPBS and Torque, with Cray's `mpp` resources."""

import re
from collections.abc import Callable, Iterator, Mapping

from jobcast.ingest.requests.request import Request, Resources, groups_of, memory_size, times

# PBS has no resource of its own for a GPU's type. These are the names that sites give theirs.
_GPU_TYPES = ("gpu_type", "gputype", "gpu_model")
# The resources that `pbs_request` reads.
RESOURCES = (
    *("select", "nodes", "nodect", "ncpus", "procs", "ngpus", "gpu", "gpus", "mem", "pmem", "vmem", "pvmem"),
    *("mppwidth", "mppdepth", "mppnppn", "mppnodect", "mppmem", "size"),
    *_GPU_TYPES,
)

Chunk = dict[str, str]


def pbs_request(resources: Mapping[str, str], default_cpus: float | None = 1) -> Request:
    """`resources` are what `-l` gives, or a record's `Resource_List`. `default_cpus` is for one with no count."""
    given = Resources(resources)
    # Some of Torque's logs have the chunks in `nodect`.
    listed = next((name for name in ("select", "nodes") if name in resources), "nodect")

    def over_chunks(each: Callable[[Chunk], float | None]) -> float | None:
        return given.read(listed, lambda text: sum(n * (each(chunk) or 0) for n, chunk in pbs_chunks(text)))

    # On a Cray, Torque's `size` is a number of cores. Elsewhere it may be an amount of disk.
    width = given.read("mppwidth") or given.read("size", lambda text: int(text) if text.isdecimal() else None)
    chunks = over_chunks(lambda _: 1) if listed != "nodect" else None
    nodes = (
        given.read("mppnodect")
        or groups_of(width, given.read("mppnppn"))
        or (None if width else given.read("nodect", lambda text: int(text.partition(":")[0])) or chunks)
    )
    # Torque's `nodes=2:ppn=8` is the request, whatever `ncpus` says beside it.
    cpus = (
        times(width or None, given.read("mppdepth") or 1)
        or (
            over_chunks(lambda chunk: _count(chunk, "ppn") or 1) if "ppn=" in resources.get(listed, "") else 0
        )
        or _larger(
            given.read("ncpus") or given.read("procs"),
            over_chunks(lambda chunk: _count(chunk, "ncpus") or 1) if chunks else None,
        )
        or default_cpus
    )
    gpus = (
        given.read("ngpus")
        or given.read("gpu")
        or over_chunks(lambda chunk: _count(chunk, "ngpus", "gpus", "ngpu", "gpu", "naccelerators"))
        or times(given.read("gpus"), nodes or 1)
    )
    if gpus is None and resources.keys() & {"ngpus", "gpu"}:
        gpus = 0

    def memory(whole: str, per_process: str) -> float | None:
        return _larger(
            given.size(whole), over_chunks(lambda chunk: memory_size(chunk.get(whole, "0")))
        ) or times(given.size(per_process), cpus)

    # A site that enforces only virtual memory has its users ask for that.
    wanted = memory("mem", "pmem") or times(given.size("mppmem"), width) or memory("vmem", "pvmem")
    in_chunks = re.findall(rf"\b(?:{'|'.join(_GPU_TYPES)})=([^:+#]+)", resources.get(listed, ""))
    gpu_types = in_chunks or [resources[name] for name in _GPU_TYPES if name in resources]
    return given.request(nodes, cpus, gpus, wanted, gpu_types)


def pbs_chunks(text: str) -> Iterator[tuple[int, Chunk]]:
    """PBS's `2:ncpus=8:mem=4gb+1:ncpus=1`, or Torque's `2:ppn=8`: how many of each, and what each holds."""
    for chunk in text.partition("#")[0].split("+"):
        parts = chunk.split(":")
        # Where there is no count, Torque's chunk may begin with a host's name.
        count = 1 if re.fullmatch(r"[A-Za-z][\w.-]*(=.*)?|\d+[A-Za-z.][\w.-]*", parts[0]) else int(parts[0])
        yield count, dict(part.split("=", 1) for part in parts if "=" in part)


def _count(chunk: Chunk, *names: str) -> int | None:
    return next((int(chunk[name]) for name in names if name in chunk), None)


def _larger(total: float | None, over_chunks: float | None) -> float | None:
    """The server's total includes its defaults for chunks that state nothing."""
    return max(over_chunks, total) if total and over_chunks else total or over_chunks
