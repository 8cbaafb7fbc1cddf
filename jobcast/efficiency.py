"""The answer to "how efficient were my jobs?": what they asked for, what they used, and what to ask for next time.

A figure that was not measured is None. A share is of what the job held, and 1 is all of it.
"""

from typing import Literal

from pydantic import BaseModel, Field

from jobcast.forecast import Moment

Resource = Literal["time", "cpu", "memory", "gpu"]

NOT_MEASURED = "not measured"


def format_use(share: float | None) -> str:
    if share is None:
        return NOT_MEASURED
    return "under 1 %" if 0 < share < 0.005 else f"{100 * share:,.0f} %"


class JobUse(BaseModel):
    """One attempt of a job. Memory and CPU time are the whole job's."""

    job_id: str
    state: str | None
    start: Moment | None
    end: Moment | None
    nodes: float | None
    cores: float | None
    gpus: float | None
    requested_seconds: float | None
    ran_seconds: float | None
    time_share: float | None = Field(description="Of the time limit with which it ran.")
    cpu_seconds: float | None
    cpu_share: float | None = Field(description="CPU time, over the cores times the runtime.")
    requested_memory_bytes: float | None
    mem_max_bytes: float | None
    mem_max_node_bytes: float | None
    memory_share: float | None = Field(description="Peak memory, over the request.")
    gpu_busy_share: float | None = Field(description="A mean.")
    gpu_peak_share: float | None
    gpu_mem_max_bytes: float | None
    energy_joules: float | None


class Totals(BaseModel):
    """The shares and the idle hours are of the measured jobs. Shares are weighted by what each job held."""

    jobs: int
    core_hours: float | None = None
    idle_core_hours: float | None = None
    gpu_hours: float | None = None
    idle_gpu_hours: float | None = None
    energy_joules: float | None = None
    time_share: float | None = None
    cpu_share: float | None = None
    memory_share: float | None = None
    gpu_busy_share: float | None = None


class Line(BaseModel):
    """A line of the report, for people. `share` is the figure in it that matters most."""

    label: str
    text: str
    share: float | None = None


class Suggestion(BaseModel):
    resource: Resource
    change: Literal["raise", "lower", "keep"] = Field(
        description="`keep` is a line that holds a total where it is, while another line changes."
    )
    amount: float = Field(description="Seconds, cores, or the bytes of each node.")
    directive: str | None = Field(description="The script's line. Null if no line is known to be safe.")
    reason: str


class Sweep(BaseModel):
    """Jobs with the same request, submitted together. A job on its own is a sweep of one."""

    job_id: str = Field(description="Of its array, if it is one, and else of its first job.")
    user: str | None
    name: str | None
    title: str
    end: Moment | None = Field(description="Of the job that ended last.")
    states: dict[str, int]
    totals: Totals
    lines: list[Line]
    findings: list[str]
    next_time: list[Suggestion] = Field(description="They are meant to be used together.")
    jobs: list[JobUse]


class Efficiency(BaseModel):
    """The sweep that ended last comes first."""

    summary: str
    timezone: str | None
    totals: Totals
    sweeps: list[Sweep]
    notes: list[str]
