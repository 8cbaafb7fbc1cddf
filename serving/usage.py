"""`GET /v1/usage`, and what each viewer may ask of it."""

import io
import json
from dataclasses import fields
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field, create_model

from jobcast.home import Home
from jobcast.reports.usage.export import usage_json, write_usage_csv
from jobcast.reports.usage.periods import STEPS, RangeError, day_of, parse_range, zone_of
from jobcast.reports.usage.rows import UsageRow
from jobcast.reports.usage.summary import GROUPINGS, GROUPS, Usage, site_timezone, site_usage
from jobcast.serving.access import Viewer, viewer_of
from jobcast.serving.forecast import Name, check_site_exists
from jobcast.serving.priority import giving_way
from jobcast.serving.turns import one_at_a_time
from jobcast.store.database import open_database
from jobcast.store.sites import site_info

_TEXT: dict[str, Any] = {"max_length": 200, "pattern": r"^[^\x00]*$"}
_FIGURES: dict[str, Any] = {
    field.name: (field.type, ...) for field in fields(UsageRow) if field.name != "name"
}
_NAMES: dict[str, Any] = dict.fromkeys((*GROUPINGS, "from", "to"), (str | None, None))
_SHARES: dict[str, Any] = dict.fromkeys(("in_use", "utilisation"), (float | None, None))
_Row: Any = create_model("UsageRow", **_NAMES, **_FIGURES, **_SHARES)


class UsageResponse(BaseModel):
    """`from` and `to` are the part of the range that the log covers. Null is unknown."""

    site: str
    by: str
    user: str | None
    timezone: str
    main_unit: Literal["gpu_hours", "node_hours", "core_hours"]
    currency: str | None
    since: str | None = Field(alias="from")
    to: str | None
    in_use: float | None
    utilisation: float | None
    capacity: float | None
    capacity_is_estimate: bool
    summary: str
    notes: list[str]
    total: _Row
    rows: list[_Row]
    step: str
    over_time: list[_Row]


def groups_for(viewer: Viewer) -> tuple[str, ...]:
    """The first is the default."""
    return GROUPS if viewer.sees_all_users or viewer.user is not None else ("queue",)


def allowed_question(viewer: Viewer, site: str, by: str, user: str) -> tuple[str, str | None]:
    """The grouping, and whose jobs count. A user gets only their own. The shared token gets no names."""
    viewer.check_site(site)
    by = by or groups_for(viewer)[0]
    names_someone = user or viewer.user is not None or (by in GROUPS and by not in groups_for(viewer))
    return by, viewer.chosen_user(user) if names_someone else None


def usage_between(
    home: Home, site: str, since: str, until: str, by: str, owner: str | None, with_evalix: bool = False
) -> Usage:
    """`by` and `owner` come from `allowed_question`."""
    try:
        bounds = parse_range(since, until, site_timezone(home, site_info(open_database(home), site)))
        return site_usage(home, site, by, *bounds, owner, with_evalix=with_evalix)
    except RangeError as error:
        raise HTTPException(422, str(error)) from None


def csv_response(usage: Usage) -> Response:
    text, zone = io.StringIO(), zone_of(usage.timezone)
    write_usage_csv(usage, text)
    days = [day_of(moment, zone).isoformat() for moment in (usage.since, usage.until - 1) if usage.hours]
    name = "_".join([usage.site.name, "usage", "by", usage.by, *days])
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"', "Cache-Control": "no-store"}
    return Response(text.getvalue(), headers=headers, media_type="text/csv")


def usage_routes(home: Home) -> APIRouter:
    router = APIRouter()

    @router.get(
        "/v1/usage",
        response_model=UsageResponse,
        responses={200: {"content": {"text/csv": {}}}},
        dependencies=[Depends(one_at_a_time(), scope="function")],
    )
    def usage(
        http: Request,
        site: Name,
        by: Annotated[str, Query(description=f"One of {', '.join((*GROUPS, *STEPS))}.", **_TEXT)] = "",
        since: Annotated[
            str, Query(alias="from", description="The first day or month, or a time.", **_TEXT)
        ] = "",
        to: Annotated[str, Query(description="The last day or month, included, or a time.", **_TEXT)] = "",
        user: Annotated[str, Query(**_TEXT)] = "",
        format: Literal["json", "csv"] = "json",
    ) -> Response:
        """Hours, waste, waits, energy and cost over a range of dates, by user, account, queue or time."""
        viewer = viewer_of(http)
        viewer.check_site(site)
        check_site_exists(home, site)
        with giving_way():
            found = usage_between(home, site, since, to, *allowed_question(viewer, site, by, user))
            if format == "csv":
                return csv_response(found)
            return Response(json.dumps(usage_json(found), allow_nan=False), media_type="application/json")

    return router
