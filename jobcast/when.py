"""The answer to "when will my job start?". Anyone may see it, so it has no names."""

from typing import Literal

from pydantic import BaseModel, Field

from jobcast.forecast import Moment, Range


class JobStatus(BaseModel):
    """A time that has happened is a range with one value. `reason` is for people, and the rest for programs.

    A job that is `blocked`, or can `never` start, has no times. One that is `unknown` is not in the queue, and no
    log tells of its end.
    """

    job_id: str
    status: Literal["running", "waiting", "blocked", "never", "finished", "unknown"]
    reason: str | None = None
    start: Range | None = None
    end: Range | None = None
    submit: Moment
    state: str | None = Field(None, description="How a finished job ended, such as completed or timeout.")
    waited_seconds: float | None = Field(
        None, description="Since it became eligible; so far, if it still waits."
    )
    ran_seconds: float | None = Field(None, description="So far, if it still runs.")
    place: int | None = Field(None, description="Among the jobs in line for its partition. The first is 1.")
    short_of: list[str] = Field(
        default_factory=list, description="Of cpus, memory and gpus, what is not free."
    )
    reason_code: str | None = Field(None, description="The scheduler's own code, if it is a known one.")


class When(BaseModel):
    """No estimate lies before `moment`, which is now. If not `live`, jobs are as they were when the data ended.

    `polled_at` is when the queue was last listed, or the last logged event if that is later. `notes` say why the
    answer is `stale`, or less sure than usual.
    """

    moment: Moment
    timezone: str | None
    stale: bool
    jobs: list[JobStatus]
    live: bool
    polled_at: Moment
    age_seconds: float
    models: dict[str, str]
    notes: list[str]
