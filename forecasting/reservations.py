"""A snapshot's partitions, and the reservations that take from them."""

import numpy as np

from jobcast.jobs import Floats, Mask, Submissions
from jobcast.settings.forecast import Cluster, Reservation
from jobcast.simulation.cluster import UNKNOWN_QUEUE, in_service
from jobcast.simulation.resources import Resources
from jobcast.simulation.workload import Records, job_records, partition_records


def lay_out(
    records: Records, jobs: Submissions, resources: Resources, cluster: Cluster, moment: float
) -> tuple[Records, Records, Mask]:
    """The partitions, the reservations as jobs of a fixed start, and which jobs run inside a reservation.

    Those are moved to a partition of the reservation's own. Jobs of unknown queues go to a boundless one.
    """
    sizes: list[tuple[float, float, float]] = [(*in_service(p), np.inf) for p in cluster.partitions.values()]
    records["partition"][records["partition"] == UNKNOWN_QUEUE] = len(sizes)
    sizes.append((np.inf, np.inf, np.inf))
    capacities = [*resources.capacities, np.full(len(resources.columns), np.inf)]
    taken, reserved = [records[:0]], np.zeros(len(records), dtype=bool)
    for reservation in cluster.reservations:
        opens, closes = reservation.start.timestamp(), reservation.end.timestamp()
        if closes <= moment:
            continue
        held, inside = held_by(reservation, resources, cluster), jobs.reservation == reservation.name
        records["partition"][inside] = len(sizes)
        records["release"][inside] = np.maximum(records["release"][inside], opens)
        sizes.append((held["cpus"].sum(), held["gpus"].sum(), closes))
        capacities.append(_inside(held, records[inside], resources))
        taken.append(held)
        reserved |= inside
    return partition_records(sizes, np.array(capacities)), np.concatenate(taken), reserved


def held_by(reservation: Reservation, resources: Resources, cluster: Cluster) -> Records:
    """A job for each partition that it takes from. With part of the CPUs, it takes that part of the memory.

    Its GPUs have a type only if it has all that the partition has.
    """
    numbers = [n for n, name in enumerate(cluster.partitions) if reservation.partition in (None, name)]
    partitions = list(cluster.partitions.values())
    has_cpus, has_gpus = np.array([in_service(partitions[n]) for n in numbers], dtype=np.float64).T
    cpus, gpus = (reservation.cpus, reservation.gpus) if reservation.cpus else (has_cpus, has_gpus)
    parts = np.minimum(cpus / np.maximum(has_cpus, 1), 1)[:, None] * resources.of_kind("memory", "slots")
    parts += (gpus >= has_gpus)[:, None] * resources.of_kind("gpu_type")
    amounts = np.floor(parts * np.nan_to_num(resources.capacities[numbers], posinf=0))
    opens, seconds = reservation.start.timestamp(), (reservation.end - reservation.start).total_seconds()
    times = dict.fromkeys(("estimate", "request", "runtime"), seconds)
    return job_records(len(numbers), amounts, partition=numbers, cpus=cpus, gpus=gpus, start=opens, **times)


def _inside(held: Records, jobs: Records, resources: Resources) -> Floats:
    """Which nodes a reservation has is not known. So its memory is never too little for one of its jobs alone."""
    has = held["resources"].sum(axis=0)
    counted = resources.of_kind("memory", "slots", "gpu_type") & (has > 0)
    capacities: Floats = np.where(counted, np.maximum(has, jobs["resources"].max(axis=0, initial=0)), np.inf)
    return capacities
