"""What stands around a page's own content: where its links lead, who is looking, and on which clock."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode

from jobcast.forecast import clock

# A weekday names a day this near without doubt.
_NEAR_SECONDS = 3 * 86_400


class Link(NamedTuple):
    label: str
    href: str
    is_current: bool = False


@dataclass(frozen=True)
class Shell:
    """With no `page`, it is an export: one file that holds its styles and scripts, and has no service behind it.

    `page` is the address without its slash, so that of the overview is empty. Every link is relative, and so works
    under any prefix that a proxy adds. `root` leads from the page's address to the service's.
    `alerts` are a few words each, such as "Stale", which stay in sight beside the date.
    """

    site: str | None = None
    timezone: str | None = None
    links: Sequence[Link] = ()
    alerts: Sequence[str] = ()
    now: float = field(default_factory=time.time)
    page: str | None = None
    root: str = ""
    query: Mapping[str, str] = field(default_factory=dict)
    sites: Sequence[Link] = ()
    who: str | None = None
    can_sign_out: bool = False
    has_search: bool = False
    refresh_seconds: float | None = None

    @property
    def is_export(self) -> bool:
        return self.page is None

    def url(self, page: str, **query: object) -> str:
        """Of a page about this site, unless `site` names another one or is None."""
        return self._address(page, ({"site": self.site} if page else {}) | query)

    def here(self, changes: Mapping[str, object] | None = None) -> str:
        """This page with some parameters changed. None takes one away."""
        return self._address(self.page or "", {**self.query, **(changes or {})})

    def when(self, moment: float, beside: float | None = None) -> str:
        """As short as leaves no doubt. An export is read on other days, so it always has the date."""
        if not self.is_export and abs(moment - self.now) < _NEAR_SECONDS:
            return clock(moment, self.timezone, "%a %H:%M")
        is_this_year = abs(moment - (beside or self.now)) < 150 * 86_400
        return clock(moment, self.timezone, "%d %b %H:%M" if is_this_year else "%d %b %Y %H:%M")

    def span(self, first: float, last: float, near: float) -> tuple[str, str]:
        """Two moments beside `near`, which is written out. Those on its day need no date."""

        def short(moment: float) -> str:
            is_same_day = clock(moment, self.timezone, "%F") == clock(near, self.timezone, "%F")
            return clock(moment, self.timezone, "%H:%M") if is_same_day else self.when(moment, near)

        # After another day's date, a bare time would be read as of that day.
        return short(first), short(last) if " " not in short(first) else self.when(last, near)

    def moment(self, moment: float) -> str:
        return clock(moment, self.timezone)

    def _address(self, page: str, query: Mapping[str, object]) -> str:
        encoded = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return (self.root + page or "./") + (f"?{encoded}" if encoded else "")
