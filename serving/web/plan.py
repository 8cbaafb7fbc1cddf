"""The form that plans a pasted script. The script is read as text, and neither run nor kept."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request, Response

from jobcast.errors import InputError
from jobcast.ingest.scripts.directives import script_request
from jobcast.serving.advice_words import advice_lines, doubts
from jobcast.serving.plan.planner import Planner, as_json
from jobcast.serving.plan.schemas import PlanRequest
from jobcast.serving.predictions import limit_to
from jobcast.serving.web.pages import Page, Web
from jobcast.steps import finish
from jobcast.targets import TARGETS
from jobcast.text import without_nuls

LONGEST_SCRIPT, LONGEST_FIELD = 100_000, 200
# A browser sends one character as up to 12 bytes.
_LARGEST_BODY = 12 * (LONGEST_SCRIPT + 4 * LONGEST_FIELD)
_SHOWN_TARGETS = ("runtime", "cpu", "mem_max", "mem_max_node", "gpu", "gpu_mem_max", "power")
_TOO_LONG = (
    f"The script is over this page's limit of {LONGEST_SCRIPT:,} characters. Paste its beginning only."
)


class _FormError(Exception):
    def __init__(self, message: str, status: int = 422) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class _Form:
    script: str = ""
    name: str = ""
    user: str = ""
    options: str = ""

    @classmethod
    def of(cls, body: bytes) -> Self:
        if len(body) > _LARGEST_BODY:
            raise _FormError(_TOO_LONG, 413)
        try:
            given = dict(parse_qsl(body.decode(errors="replace"), max_num_fields=20))
        except ValueError:
            raise _FormError("That was not this page's form. Paste the script below.") from None
        texts = {field.name: without_nuls(given.get(field.name, "")) for field in fields(cls)}
        script = texts.pop("script").replace("\r\n", "\n")
        if len(script) > LONGEST_SCRIPT:
            raise _FormError(_TOO_LONG, 413)
        if max(map(len, texts.values())) > LONGEST_FIELD:
            raise _FormError(f"The name, the user and the options may each have {LONGEST_FIELD} characters.")
        return cls(script, **{name: text.strip() for name, text in texts.items()})


async def _body(http: Request) -> bytes:
    return await http.body()


def routes(web: Web) -> APIRouter:
    # A plan's simulation cannot pause, so two at once would leave predictions no core on a small machine.
    router = web.router(is_alone=True)

    def respond(page: Page, form: _Form, status: int = 200, **values: Any) -> Response:
        shown = {
            "plan": None,
            "fault": None,
            "longest_script": LONGEST_SCRIPT,
            "longest_field": LONGEST_FIELD,
        }
        return page.respond("plan_page.html", False, status, form=form, **shown | values)

    @router.get("/plan")
    def empty_form(http: Request) -> Response:
        return respond(web.page(http), _Form())

    @router.post("/plan")
    def planned(http: Request, body: Annotated[bytes, Depends(_body)]) -> Response:
        page, form = web.page(http), _Form()
        try:
            form = _Form.of(body)
            return respond(page, form, **_plan(web, page, form))
        except _FormError as error:
            return respond(page, form, error.status, fault=str(error))
        except InputError as error:
            return respond(page, form, 422, fault=f"This cannot be planned: {error}")

    return router


def _plan(web: Web, page: Page, form: _Form) -> dict[str, Any]:
    if not form.script.strip():
        raise _FormError("Paste a job script first.")
    unit = web.home.settings.site(page.site).ingest.lsf_memory_unit
    script = script_request(form.script, "script", unit, form.options or None)
    job = {"user": form.user, "script": form.script} | (
        {} if "name" in script.columns else {"name": form.name}
    )
    request = PlanRequest.model_validate(
        {"site": page.site, "jobs": [job], "targets": _SHOWN_TARGETS, "sbatch_options": form.options or None}
    )
    limit_to(page.viewer, request)
    planner = Planner(web.home, request, page.state)
    plan = finish(planner.plan(request.jobs[0]))
    if planner.heading.stale:
        page.alert("Stale")
    prediction = as_json(plan)["prediction"]
    targets = (TARGETS[name] for name in _SHOWN_TARGETS if name in prediction)
    return {
        "plan": plan,
        "script": script,
        "now": planner.heading.moment,
        "is_anonymous": request.jobs[0].user is None,
        "uses": [
            {"label": target.label}
            | {level: target.format(prediction[target.name][level]) for level in ("estimate", "p10", "p90")}
            for target in targets
        ],
        "advice": list(advice_lines(script.columns, prediction, script.marker)),
        "doubts": list(doubts(prediction["runtime"])),
    }
