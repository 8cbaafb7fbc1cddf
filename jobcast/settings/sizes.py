"""The size of one partition, which decides whether a job can run there at all."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from jobcast.settings.base import Section


class PartitionSize(Section):
    """Down nodes count too. `node_` values are those of the largest node. What is not given is not checked."""

    nodes: PositiveInt | None = None
    cpus: PositiveInt | None = None
    gpus: NonNegativeInt | None = None
    max_seconds: PositiveFloat | None = None
    node_cpus: PositiveInt | None = None
    node_gpus: NonNegativeInt | None = None
    node_memory_bytes: PositiveFloat | None = None
    gpu_types: dict[str, NonNegativeInt] | None = None
    default_seconds: PositiveFloat | None = None
    is_default: bool = False
    is_up: bool = True
    # Whether it may give the same CPUs to several jobs, whatever they ask for.
    is_oversubscribed: bool = False
    # Whether every user may submit to it.
    is_open: bool | None = None
