"""From a request's jobs to their plans."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from jobcast.forecast import Range
from jobcast.home import Home
from jobcast.ingest.scripts.directives import ScriptRequest, script_request
from jobcast.job_limits import LAST_MOMENT
from jobcast.jobs import Floats
from jobcast.prediction import LEVELS
from jobcast.serving.answers import Answerer
from jobcast.serving.champions import SiteState
from jobcast.serving.partitions import queue_names
from jobcast.serving.plan import words
from jobcast.serving.plan.begin import begin_moment
from jobcast.serving.plan.places import Columns
from jobcast.serving.plan.ranges import gain_seconds, reported, total
from jobcast.serving.plan.schemas import Alternative, Outlook, Plan, PlanHeading, PlanRequest, Wait
from jobcast.serving.plan.site import SiteNow, Start
from jobcast.serving.schemas import Job
from jobcast.steps import Steps, finish
from jobcast.targets import RUNTIME
from jobcast.units import format_duration

MOST_PARTITIONS = 10


@dataclass(frozen=True)
class _Case:
    """A job with all that the scheduler would fill in. `runtime` is at each of `LEVELS`.

    It may start from `eligible`, unless it first waits for what `obstacle` says.
    """

    job: Columns
    script: ScriptRequest
    runtime: Floats
    advice: Mapping[str, float] | None
    eligible: float
    obstacle: str | None
    states_limit: bool


def plans(home: Home, request: PlanRequest, state: SiteState) -> dict[str, Any]:
    """The whole answer at once, as JSON's values."""
    planner = Planner(home, request, state)
    found = [as_json(finish(planner.plan(job))) for job in request.jobs]
    return planner.heading.model_dump(mode="json") | {"plans": found}


def as_json(plan: Plan) -> dict[str, Any]:
    """The prediction has only the fields that /v1/predict gives."""
    prediction = plan.prediction.model_dump(mode="json", exclude_unset=True)
    return plan.model_dump(mode="json", exclude={"prediction"}) | {"prediction": prediction}


class Planner:
    def __init__(self, home: Home, request: PlanRequest, state: SiteState) -> None:
        self._request, self._site = request, SiteNow(home, request, state)
        self._places, site = self._site.places, self._site
        self._lsf_memory_unit = home.settings.site(request.site).ingest.lsf_memory_unit
        self.heading = PlanHeading(moment=site.moment, timezone=site.timezone, stale=site.stale)
        asked = {"targets": [RUNTIME.name, *(request.targets or ())], "as_of": site.moment}
        asked |= {"quantiles": [*request.quantiles, *LEVELS.tolist()], "check_partition": False}
        self._answerer = Answerer(
            home, request.model_copy(update=asked), state.models, state.history, state.info
        )

    def plan(self, job: Job) -> Steps[Plan]:
        text = job.script if self._request.read_directives else None
        script = script_request(text or "", "script", self._lsf_memory_unit, self._request.sbatch_options)
        stated = {name: value for name, value in script.columns.items() if getattr(job, name) is None}
        job = job.model_copy(update=stated | {"elapsed_seconds": None})
        yield
        (prediction,) = yield from self._answerer.answers([job])
        prediction.pop("notes", None)
        runtime = self._take_levels(prediction)[RUNTIME.name]
        case = self._case(job, script, runtime, prediction[RUNTIME.name].get("advice"))
        yield
        changed = list(self._changes(case)) if case.obstacle is None else []
        own, *others = yield from self._starts(case, [case.job, *changed])
        yield
        outlook = self._outlook(case, case.job, own)
        tried = [
            (self._outlook(case, each, start), start) for each, start in zip(changed, others, strict=True)
        ]
        champion, partitions = self._site.champion, self._places.partitions
        warnings = partitions.warnings(case.job, script) if self._request.check_partition else []
        return Plan(
            **vars(outlook),
            job_id=job.job_id,
            summary=words.summary(outlook),
            alternatives=self._offers(case, outlook, own, tried),
            compared=[other for other, _ in tried],
            notes=[*self._site.notes(), *self._assumptions(job, case, outlook), *script.notes],
            warnings=[line for line in warnings if line not in (outlook.reason or "")],
            model=champion.model.name if champion else None,
            version=champion.version if champion else None,
            prediction=prediction,
        )

    def _take_levels(self, prediction: dict[str, Any]) -> dict[str, Floats]:
        """Each amount's quantiles at `LEVELS`. Those that the request asked for stay in the prediction."""
        taken, count = {}, len(self._request.quantiles)
        for name, answer in prediction.items():
            if isinstance(answer, dict) and (values := answer.pop("quantiles", None)):
                taken[name] = np.array(values[count:])
                answer.update({"quantiles": values[:count]} if count else {})
        return taken

    def _case(
        self, job: Job, script: ScriptRequest, runtime: Floats, advice: Mapping[str, float] | None
    ) -> _Case:
        site, columns = self._site, vars(job).copy()
        columns |= {
            name: text for name, text in self._places.usage.usual(job.user).items() if not columns[name]
        }
        columns["queue"] = ",".join(queue_names(job.queue)) or self._places.default(columns, script)
        columns["requested_seconds"] = job.requested_seconds or self._places.limit_seconds(columns["queue"])
        begin: float | None = site.moment
        if "begin" in script.conditions:
            is_read = script.marker == "SBATCH"
            begin = begin_moment(script.conditions["begin"], site.moment, site.timezone) if is_read else None
        obstacle = None
        if "hold" in script.conditions:
            obstacle = "It is held until someone releases it."
        elif job.dependency:
            obstacle = "It first waits for its dependency."
        elif job.reservation:
            obstacle = self._in_reservation(job.reservation)
        elif begin is None:
            obstacle = "It first waits for its begin time."
        eligible = max(site.moment, begin or 0, job.submit or 0, job.eligible or 0)
        eligible = site.moment if obstacle else eligible
        return _Case(columns, script, runtime, advice, eligible, obstacle, bool(job.requested_seconds))

    def _in_reservation(self, name: str) -> str:
        moment = self._site.moment
        for each in self._site.cluster.reservations:
            if each.name == name and each.end.timestamp() > moment:
                opens_in = each.start.timestamp() - moment
                opens = f"opens in {format_duration(opens_in)}" if opens_in > 0 else "is open"
                return f"It starts when its reservation has room. That reservation {opens}."
        return "It names a reservation that is over, or that the site's description does not have."

    def _changes(self, case: _Case) -> Iterator[Columns]:
        """The advised limit, and each other partition. One that needs the advised limit is tried with it."""
        job, limits = case.job, [case.job["requested_seconds"]]
        if case.advice and case.advice["limit"] < (limits[0] or np.inf):
            limits.append(case.advice["limit"])
            yield {**job, "requested_seconds": limits[1]}
        if not self._request.compare_partitions or "nodes" in case.script.conditions:
            return

        def fitted(name: str) -> Columns | None:
            own = limits
            if not case.states_limit:
                # The job would get that partition's default, and nobody has advised a shorter one.
                is_shorter = self._places.gives_less_time(name, job["queue"])
                own = limits[1:] if is_shorter else [self._places.limit_seconds(name), *limits[1:]]
            moved = [{**job, "queue": name, "requested_seconds": limit} for limit in own]
            return next((each for each in moved if self._places.takes(name, each, case.script)), None)

        yield from islice(filter(None, map(fitted, self._places.others(job, case.script))), MOST_PARTITIONS)

    def _starts(self, case: _Case, jobs: list[Columns]) -> Steps[list[Start]]:
        found, asked = {}, {}
        for row, job in enumerate(jobs):
            usable, found[row] = self._usable(job, case.script)
            if usable is not None:
                asked[row] = {**job, "queue": usable}
        if asked:
            starts = yield from self._site.starts(list(asked.values()), case.eligible)
            found |= zip(asked, starts, strict=True)
        return [found[row] for row in range(len(jobs))]

    def _usable(self, job: Columns, script: ScriptRequest) -> tuple[str | None, Start]:
        """Those of the job's partitions that may run it. With none, the second value says why."""
        partitions, names = self._places.partitions, queue_names(job["queue"])
        refusals = {name: partitions.refusal(name, job, script) for name in names}
        reasons = list(filter(None, refusals.values())) if names else partitions.warnings(job, script)
        if reasons and len(reasons) >= len(names):
            return None, Start("never", reason=" ".join(reasons))
        usable = [name for name in names if not refusals[name] and self._places.size(name).is_up]
        stopped = Start("blocked", reason="Its partition starts no jobs at present.")
        return (",".join(usable) if usable or not names else None), stopped

    def _outlook(self, case: _Case, job: Columns, start: Start) -> Outlook:
        limit, seconds = job["requested_seconds"], start.seconds
        outlook = Outlook(
            status=start.status,
            little_evidence=start.little_evidence,
            reason=start.reason,
            queue=job["queue"],
            requested_seconds=limit,
        )
        if case.obstacle and start.status == "planned":
            outlook.status, outlook.reason = "blocked", case.obstacle
        if seconds is None or job["reservation"]:
            return outlook
        outlook.wait_seconds = Wait(**{name: round(each) for name, each in reported(seconds).items()})
        if not case.obstacle:
            runtime = np.minimum(case.runtime, limit or np.inf)
            outlook.start, outlook.end = self._range(seconds), self._range(total(seconds, runtime))
        return outlook

    def _range(self, seconds: Floats) -> Range:
        times = {name: self._site.moment + round(each) for name, each in reported(seconds).items()}
        return Range(**{name: min(each, LAST_MOMENT) for name, each in times.items()})

    def _offers(
        self, case: _Case, outlook: Outlook, own: Start, tried: list[tuple[Outlook, Start]]
    ) -> list[Alternative]:
        offers = []
        for other, start in tried:
            sooner = _sooner_seconds(own, start)
            only_way = own.status != "planned" and start.status == "planned"
            if sooner or only_way:
                is_open = other.queue is None or self._places.is_surely_open(other.queue, case.job)
                risk = case.advice["risk"] if case.advice else 0
                sentence = words.offer(outlook, other, sooner, risk, is_open)
                lines = words.directives(outlook, other, case.script.marker)
                offers.append(
                    Alternative(**vars(other), sooner_seconds=sooner, sentence=sentence, directives=lines)
                )
        return sorted(offers, key=lambda offer: offer.wait_seconds.p50 if offer.wait_seconds else np.inf)

    def _assumptions(self, job: Job, case: _Case, outlook: Outlook) -> Iterator[str]:
        if outlook.queue and not job.queue:
            yield f"The job names no partition, so the plan is for {outlook.queue}."
        if outlook.requested_seconds and not job.requested_seconds:
            yield f"The job has no time limit, so it gets its partition's {format_duration(outlook.requested_seconds)}."
            if reported(case.runtime)["p50"] > outlook.requested_seconds:
                yield words.NEEDS_LONGER
        if outlook.wait_seconds is None:
            return
        if "array" in case.script.conditions or job.array_id:
            yield words.ARRAY
        if "nodes" in case.script.conditions:
            yield words.CERTAIN_NODES
        if case.eligible > self._site.moment:
            yield words.LATER_QUEUE
        elif outlook.little_evidence:
            yield words.LITTLE_EVIDENCE


def _sooner_seconds(own: Start, other: Start) -> float | None:
    """On little evidence there is no gain, unless it comes from a reservation, whose times are certain."""
    if own.seconds is None or other.seconds is None:
        return None
    if (own.little_evidence or other.little_evidence) and not own.meets_reservation:
        return None
    gain = gain_seconds(other.seconds, own.seconds)
    return None if gain is None else float(round(gain))
