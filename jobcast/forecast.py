"""A forecast, as it is stored, served and shown. Moments are seconds since the epoch, and ISO 8601 in JSON."""

import math
from collections import Counter
from collections.abc import Container
from datetime import UTC, datetime
from statistics import median_low
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, PlainSerializer

from jobcast.main_unit import UNITS, UnitName
from jobcast.units import format_bytes, format_chance, format_duration, iso, parse_moment

Moment = Annotated[
    float,
    BeforeValidator(lambda value: parse_moment(value) if isinstance(value, str) else value),
    PlainSerializer(iso, when_used="json"),
]

# A site is live if something has happened in it this recently.
LIVE_WITHIN_SECONDS = 3 * 86_400

NO_FORECAST = "{site} has no forecast yet. Make one with: jobcast forecast --site {site}"
NO_IO = "This site has no IO data to learn from, so there is no IO forecast."


class Range(BaseModel):
    p10: Moment
    p50: Moment
    p90: Moment


class JobForecast(BaseModel):
    """A job that is `blocked`, or can `never` start, has a `reason` and no times."""

    job_id: str
    status: Literal["running", "waiting", "blocked", "never"]
    reason: str | None = None
    start: Range | None = None
    end: Range | None = None
    submit: Moment
    user: str | None
    name: str | None
    cpus: float
    gpus: float | None = None
    nodes: float | None = None

    def size(self, unit: UnitName) -> float:
        """In the forecast's `unit`. A job with no count has no GPU, and at least one node."""
        return {"core": self.cpus, "gpu": self.gpus or 0, "node": self.nodes or 1}[unit]

    @property
    def next_event(self) -> float:
        """When it should end if it is running, or else start."""
        event = self.end if self.status == "running" else self.start
        return event.p50 if event else math.inf


class Band(BaseModel):
    """Bytes a second, for each minute."""

    p10: list[float]
    p50: list[float]
    p90: list[float]


class Cause(BaseModel):
    job_id: str
    share: float
    user: str | None = None
    name: str | None = None
    in_sweep: bool = False


class UserCause(BaseModel):
    """All the queued jobs of one user that move bytes in a burst. `user` is None for the jobs that have none."""

    user: str | None
    share: float
    running_jobs: int
    waiting_jobs: int


class SweepCause(BaseModel):
    """The queued jobs of an array, or of a run of similar jobs of one user. `name` is that of the first."""

    user: str | None
    name: str | None
    array_id: str | None
    first_job_id: str
    last_job_id: str
    jobs: int
    share: float


class Hold(BaseModel):
    """Waiting jobs to hold `until` a moment, and the burst's `probability` and `expected_minutes` if that is done.

    In `job_ids`, `7_[1-20]` stands for twenty tasks. `recurs` says that the jobs make a burst on their own.
    """

    job_ids: list[str]
    jobs: int
    users: list[str]
    until: Moment
    probability: float
    expected_minutes: float
    recurs: bool
    command: str | None = None
    release_command: str | None = None


class Burst(BaseModel):
    """`probability` is that of passing the threshold at some minute of it. Shares are of its bytes.

    `causes` are single jobs. `running_share` is that of the jobs that already run. `expected_minutes` is how many
    should be over the threshold. Those two are None in a forecast that an older version stored.
    """

    start: Moment
    end: Moment
    probability: float
    peak_bytes_per_second: float
    causes: list[Cause]
    unsubmitted_share: float
    background_share: float
    users: list[UserCause] = []
    sweeps: list[SweepCause] = []
    running_share: float | None = None
    expected_minutes: float | None = None
    hold: Hold | None = None

    @property
    def other_jobs_share(self) -> float:
        return 1 - sum(cause.share for cause in self.causes) - self.unsubmitted_share - self.background_share

    @property
    def other_users_share(self) -> float:
        return 1 - sum(user.share for user in self.users) - self.unsubmitted_share - self.background_share

    def without_user(self, user: str, job_ids: Container[str]) -> Self:
        """The same, with nothing that names this user or their jobs. Older versions stored only the ids."""
        rest = {
            "users": [each for each in self.users if each.user != user],
            "sweeps": [each for each in self.sweeps if each.user != user],
            "causes": [each for each in self.causes if each.user != user and each.job_id not in job_ids],
            "hold": None if self.hold and user in self.hold.users else self.hold,
        }
        return self.model_copy(update=rest)

    @property
    def length(self) -> str:
        """A long burst is seldom over the threshold all the time."""
        seconds, over = self.end - self.start, 60 * (self.expected_minutes or math.inf)
        if seconds > 3600 and over < 0.8 * seconds:
            return f"{format_duration(seconds)} (about {format_duration(over)} of it over the threshold)"
        return format_duration(seconds)

    def format(self, timezone: str | None) -> str:
        return (
            f"{clock(self.start, timezone)} for {self.length}, "
            f"{format_chance(self.probability)} likely, peaking near {format_bytes(self.peak_bytes_per_second)}/s"
        )


class IoForecast(BaseModel):
    """`base_rate` is the share of past minutes over the threshold. `burst_probability` is each minute's.

    `skill_horizon_hours` is how far ahead the site's earlier forecasts beat the base rate: 0 if at no lead, and None
    if too few have been checked. `checked_forecasts` is how many that, and the calibration, rest on.
    """

    first_minute: Moment
    threshold_bytes_per_second: float
    threshold_source: Literal["settings", "measured series", "job log"]
    base_rate: float
    read: Band
    write: Band
    total: Band
    burst_probability: list[float]
    bursts: list[Burst]
    skill_horizon_hours: float | None = None
    checked_forecasts: int = 0

    @property
    def skill(self) -> str:
        """The skill horizon, as a sentence."""
        checked = f"({self.checked_forecasts:,} checked)"
        if self.skill_horizon_hours is None:
            return (
                f"It is too early to say how far ahead this site's forecasts are worth believing {checked}."
            )
        if not self.skill_horizon_hours:
            return f"So far this site's forecasts have been no better than the base rate {checked}."
        ahead = format_duration(3600 * self.skill_horizon_hours)
        return f"This site's forecasts have been worth believing up to {ahead} ahead {checked}."


class Score(BaseModel):
    """How the forecast made for `moment` turned out."""

    moment: Moment
    figures: dict[str, float]
    actual_bytes_per_second: list[float | None] = []


class Forecast(BaseModel):
    """`score` is its own once it has one, and until then that of the last forecast that was scored.

    `unit` is the site's main unit if the simulation counted it, and `capacity` is the cluster's size in it.
    """

    site: str
    moment: Moment
    made_at: Moment
    live: bool
    generated: bool
    timezone: str | None
    horizon_hours: int
    futures: int
    policy: str
    capacity_cpus: int
    capacity_source: Literal["settings", "scheduler", "log"]
    models: dict[str, str]
    notes: list[str]
    jobs: list[JobForecast]
    io: IoForecast | None
    stale: bool = False
    stale_reason: str | None = None
    score: Score | None = None
    unit: UnitName = "core"
    capacity: int | None = None

    @property
    def size_label(self) -> str:
        """What the jobs' sizes count: "CPUs", "GPUs" or "nodes"."""
        return "CPUs" if self.unit == "core" else UNITS[self.unit].plural

    @property
    def capacity_text(self) -> str:
        return f"{self.capacity or self.capacity_cpus:,} {self.size_label}"

    @property
    def counts(self) -> Counter[str]:
        return Counter(job.status for job in self.jobs)

    @property
    def median_wait_seconds(self) -> float | None:
        """How much longer the median waiting job should wait."""
        starts = [job.next_event for job in self.jobs if job.status == "waiting"]
        return max(median_low(starts) - self.moment, 0) if starts else None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def summary(self) -> list[str]:
        counts, wait = self.counts, self.median_wait_seconds
        queue = f"At {clock(self.moment, self.timezone)}: {counts['running']:,} running"
        if self.unit != "core":
            held = sum(job.size(self.unit) for job in self.jobs if job.status == "running")
            queue += f" on {held:,.0f} of {self.capacity_text}"
        queue += f", {counts['waiting']:,} waiting"
        if wait is not None:
            queue += f", half of which should start within {format_duration(wait)}"
        if stuck := counts["blocked"] + counts["never"]:
            queue += f"; {stuck:,} are blocked or can never start"
        return [f"{queue}.", self._io_summary(), *([f"Stale: {self.stale_reason}"] if self.stale else [])]

    def _io_summary(self) -> str:
        if self.io is None:
            return NO_IO
        scope = (
            f"over {format_bytes(self.io.threshold_bytes_per_second)}/s in the next {self.horizon_hours} h"
        )
        if not self.io.bursts:
            return f"No IO burst {scope} is likely. {self.io.skill}"
        first = self.io.bursts[0].format(self.timezone)
        return f"IO bursts {scope}: {len(self.io.bursts)}. The first: {first}. {self.io.skill}"


def clock(moment: float, timezone: str | None, pattern: str = "%a %d %b %Y %H:%M %Z") -> str:
    """A moment on the site's own clocks."""
    return datetime.fromtimestamp(moment, ZoneInfo(timezone) if timezone else UTC).strftime(pattern)
