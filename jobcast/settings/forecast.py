"""How a site's queue is forecast, and the cluster that the simulator stands in for."""

from typing import Annotated, Literal, Self

from pydantic import (
    AwareDatetime,
    Field,
    HttpUrl,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from jobcast.settings.base import Section
from jobcast.settings.sizes import PartitionSize

_Bytes = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Partition(Section):
    """It runs the jobs of the queue of its name, and those of `queues`, where "*" stands for all others.

    GPUs are counted only if `gpus` is given, and memory only if `memory_bytes` is. `gpu_types` says how many of
    the GPUs are of each type. Totals include what is down. With `whole_node_cpus`, a job takes whole nodes of that
    size. `node_memory_bytes` is the largest node's memory.
    """

    cpus: PositiveInt
    gpus: NonNegativeInt | None = None
    down_cpus: NonNegativeInt = 0
    down_gpus: NonNegativeInt = 0
    whole_node_cpus: PositiveInt | None = None
    max_seconds: PositiveFloat | None = None
    queues: list[str] = Field(default_factory=list)
    memory_bytes: _Bytes | None = None
    down_memory_bytes: _Amount = 0
    node_memory_bytes: _Bytes | None = None
    default_memory_per_cpu_bytes: _Bytes | None = None
    gpu_types: dict[str, NonNegativeInt] = Field(default_factory=dict)
    down_gpu_types: dict[str, NonNegativeInt] = Field(default_factory=dict)


class RunningLimit(Section):
    """What may run at once for each `per`, among the jobs that match every name that is given."""

    per: Literal["user", "account", "qos", "queue"] = "user"
    user: str | None = None
    account: str | None = None
    qos: str | None = None
    queue: str | None = None
    jobs: NonNegativeInt | None = None
    cpus: NonNegativeInt | None = None
    gpus: NonNegativeInt | None = None


class Reservation(Section):
    """Set aside for the jobs that name it. Without `cpus` it is all of `partition`, or of the cluster."""

    name: str
    start: AwareDatetime
    end: AwareDatetime
    partition: str | None = None
    cpus: PositiveInt | None = None
    gpus: NonNegativeInt = 0

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.end <= self.start:
            raise ValueError(f"the reservation {self.name!r} must end after it starts")
        return self


class FairShare(Section):
    """Of the jobs that match each name that is given. The most specific match counts.

    `share` is their part of the cluster. `factor` is their present fair-share factor, where 1 is the best.
    """

    account: str | None = None
    user: str | None = None
    share: float | None = Field(None, ge=0, le=1)
    factor: float | None = Field(None, ge=0, le=1)


class Priority(Section):
    """What a job gains by waiting, and by its owner's fair share. With no weights, priorities stay as they are.

    A job has all of `age_weight` once it has been eligible for `max_age_seconds`. Past usage counts half after
    `half_life_seconds`, and for ever if that is 0.
    """

    age_weight: _Amount = 0
    max_age_seconds: PositiveFloat = 7 * 86_400
    fair_share_weight: _Amount = 0
    half_life_seconds: NonNegativeFloat = 7 * 86_400
    fair_shares: list[FairShare] = Field(default_factory=list)


class Cluster(Section):
    """With no partitions, all CPUs are one pool. `array_throttles` is how many tasks may run, by array id.

    Jobs whose QOS is in `qos_over_max_seconds` may ask for more time than their partition's `max_seconds`.
    `sizes` has each of the scheduler's own partitions, several of which may be one of `partitions`.
    """

    partitions: dict[str, Partition] = Field(default_factory=dict)
    limits: list[RunningLimit] = Field(default_factory=list)
    reservations: list[Reservation] = Field(default_factory=list)
    array_throttles: dict[str, PositiveInt] = Field(default_factory=dict)
    qos_over_max_seconds: list[str] = Field(default_factory=list)
    sizes: dict[str, PartitionSize] = Field(default_factory=dict)
    priority: Priority = Field(default_factory=Priority)

    @property
    def cpus(self) -> int:
        return sum(partition.cpus for partition in self.partitions.values())

    def node_cpus(self) -> dict[str, int]:
        """By queue, how many CPUs on each node show that a job had whole nodes: 1 if all do, 0 if none can."""
        whole = {
            queue: 1
            for name, partition in self.partitions.items()
            for queue in (name, *partition.queues)
            if partition.whole_node_cpus
        }
        # It would also stand for the partitions that share their nodes.
        if not all(partition.whole_node_cpus for partition in self.partitions.values()):
            whole.pop("*", None)
        largest = {name: size.node_cpus for name, size in self.sizes.items() if size.node_cpus}
        return largest | whole | {name: 0 for name, size in self.sizes.items() if size.is_oversubscribed}

    def without_user(self, user: str) -> Self:
        """The same, with nothing that names this user."""
        shares = [each for each in self.priority.fair_shares if each.user != user]
        limits = [each for each in self.limits if each.user != user]
        priority = self.priority.model_copy(update={"fair_shares": shares})
        return self.model_copy(update={"limits": limits, "priority": priority})

    @model_validator(mode="after")
    def _reserves_what_it_has(self) -> Self:
        for reservation in self.reservations:
            if reservation.partition is None and reservation.cpus and len(self.partitions) > 1:
                raise ValueError(f"the reservation {reservation.name!r} must name the partition of its CPUs")
            if reservation.partition is not None and reservation.partition not in self.partitions:
                raise ValueError(f"the reservation {reservation.name!r} names a partition that is not there")
        return self


class ForecastSettings(Section):
    horizon_hours: int = Field(24, ge=1, le=168)
    futures: int = Field(200, ge=10, le=2_000)
    policy: Literal["fcfs", "easy", "sjbf", "conservative", "io-aware"] = "easy"
    threshold_bytes_per_second: PositiveFloat | None = None
    burst_probability: float = Field(0.5, gt=0, le=1)
    isolate_heavy_jobs: bool = False
    stale_after_hours: PositiveFloat = 2.5
    webhook_url: HttpUrl | None = None
    webhook_min_minutes: NonNegativeFloat = 5
    seed: NonNegativeInt = 0
    cluster: Cluster | None = None
