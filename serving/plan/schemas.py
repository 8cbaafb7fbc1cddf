"""What `POST /v1/plan` takes and gives."""

from typing import Literal

from pydantic import BaseModel, Field

from jobcast.forecast import Moment, Range
from jobcast.serving.schemas import JobPrediction, PredictRequest, TargetName

Status = Literal["planned", "blocked", "never"]


class PlanRequest(PredictRequest):
    """The body of /v1/predict. Each job is planned as if it were submitted at `as_of`."""

    targets: list[TargetName] | None = Field(
        None, description="The targets of each plan's prediction, besides the runtime."
    )
    read_directives: bool = Field(True, description="Fill in missing columns from the script's directives.")
    check_partition: bool = Field(True, description="Add warnings that say whether a partition is too small.")
    compare_partitions: bool = Field(True, description="Also plan the job in other partitions.")
    sbatch_options: str | None = Field(
        None, max_length=4_096, description="Options of sbatch's command line, which override the directives."
    )


class Wait(BaseModel):
    p10: float
    p50: float
    p90: float


class Outlook(BaseModel):
    """What happens to the job in one partition, with one time limit."""

    status: Status = Field(
        description="Only a job that is `planned` has a start and an end. One that is `blocked` first waits for "
        "something with no known time."
    )
    little_evidence: bool = Field(description="True if too few jobs have started to rely on the times.")
    wait_seconds: Wait | None = Field(
        None, description="From now until the start. For a blocked job: from when it is free to start."
    )
    start: Range | None = None
    end: Range | None = None
    reason: str | None = Field(None, description="Why the job has no start, or what sets it back.")
    queue: str | None = Field(description="The partition.")
    requested_seconds: float | None = Field(description="The time limit.")


class Alternative(Outlook):
    """A change that is worth making."""

    sooner_seconds: float | None = Field(
        description="How much earlier the median start is. It is null if the job cannot start as it is."
    )
    sentence: str
    directives: list[str] = Field(description="The lines to change in the script.")


class Plan(Outlook):
    """The job as it is, and what would start it sooner."""

    job_id: str | None
    summary: str
    alternatives: list[Alternative] = Field(description="The soonest comes first.")
    compared: list[Outlook] = Field(description="Every change that was tried, whether it gains or not.")
    notes: list[str] = Field(description="What the plan assumes, and what could not be read in the script.")
    warnings: list[str] = Field(description="Why the job may not be able to run.")
    model: str | None = Field(description="The model of waits.")
    version: int | None
    prediction: JobPrediction = Field(description="What /v1/predict answers for the job.")


class PlanHeading(BaseModel):
    moment: Moment = Field(description="When the jobs are taken to be submitted.")
    timezone: str | None
    stale: bool = Field(description="True if the site's queue was last seen long before that moment.")


class PlanResponse(PlanHeading):
    plans: list[Plan]
