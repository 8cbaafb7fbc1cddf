"""Talks to the jobcast service. It needs only the standard library, so a copy of this one file works."""

from __future__ import annotations

import json
import os
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar


class ServiceError(Exception):
    """`status` is the HTTP status, or None if the service could not be reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """The token is `token`, or else the one that `Client.tokens` has for the address, or else JOBCAST_TOKEN."""

    tokens: ClassVar[dict[str, str]] = {}

    def __init__(
        self, url: str = "http://127.0.0.1:3000", timeout_seconds: float = 120, token: str | None = None
    ) -> None:
        self.url, self.timeout_seconds = url.rstrip("/"), timeout_seconds
        self._token = token or self.tokens.get(self.url) or os.environ.get("JOBCAST_TOKEN")
        # Job scripts must never leave the site through a proxy named in the environment.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def predict(self, site: str, jobs: Sequence[Mapping[str, Any]], **options: Any) -> list[dict[str, Any]]:
        """A prediction for each job. `options` are the request's other fields, such as `targets`."""
        answer = self._call("/v1/predict", {"site": site, "jobs": list(jobs), **options})
        return list(answer["predictions"])

    def forecast(self, site: str) -> dict[str, Any]:
        return dict(self._call("/v1/forecast?" + urllib.parse.urlencode({"site": site})))

    def _call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body, allow_nan=False).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with self._opener.open(request, timeout=self.timeout_seconds) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise ServiceError(_cause(error), error.code) from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise ServiceError(f"The service at {self.url} did not answer ({cause}).") from None


def spell_time_limit(seconds: float) -> str:
    """As every scheduler takes it: hours, minutes and seconds."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _cause(error: urllib.error.HTTPError) -> str:
    try:
        return str(json.load(error)["error"])
    except (OSError, ValueError, KeyError, TypeError):
        return f"The service answered {error.code} {error.reason}."
