"""Asks a Prometheus server for the file system's traffic. No message of this module holds a token or a password."""

import base64
import hashlib
import json
import os
import ssl
import time
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode

import numpy as np
import pandas as pd

from jobcast.errors import InputError, JobcastError
from jobcast.ingest import limits
from jobcast.ingest.batches import RowError
from jobcast.ingest.monitors.prometheus import READ, WRITE, series_of, total_of
from jobcast.ingest.source import Findings
from jobcast.settings.ingest import SourceSettings
from jobcast.text import read_text

# Prometheus refuses over 11,000. Fewer leave room for a query of many series.
PAGE_POINTS = 2_880
# The newest scrapes may not be stored yet.
SETTLING_SECONDS = 10
# With no value for this long, or for three steps, the series has stopped.
SILENT_SECONDS = 900

_CURES = {
    400: "Correct the query in jobcast.toml.",
    401: "Check the source's token, or its username and password.",
    403: "Check the source's token, or its username and password.",
    404: "Check prometheus_url: it is the address without /api/v1/query_range.",
    422: "Correct the query in jobcast.toml, or make it lighter with a recording rule.",
}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would send the credentials on to the other address."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Prometheus:
    """One poll, which has the source's `timeout_seconds` in all. Its errors are `InputError`s."""

    def __init__(self, source: SourceSettings, folder: Path) -> None:
        self._source, self._folder, self._url = source, folder, (source.prometheus_url or "").rstrip("/")
        self.name = f"Prometheus at {self._url}"
        self.findings = Findings()
        queries = {READ: source.read_query, WRITE: source.write_query}
        self._queries = {name: query for name, query in queries.items() if query}
        self._deadline = time.monotonic() + source.timeout_seconds
        self._secrets: set[str] = set()

    @property
    def key(self) -> str:
        """Of its bookmark. After a change of query, the history is read again."""
        asked = json.dumps([self._url, self._queries, self._source.step_seconds])
        return f"prometheus {hashlib.sha256(asked.encode()).hexdigest()}"

    def pages(self, after: float, now: float) -> Iterator[pd.DataFrame]:
        """The rates at each step later than `after`, oldest first, and NaN where Prometheus has none."""
        step = self._source.step_seconds
        first = max(after, now - self._source.backfill_days * 86_400) // step + 1
        times = step * np.arange(first, (now - SETTLING_SECONDS) // step + 1)
        for begin in range(0, len(times), PAGE_POINTS):
            page = times[begin : begin + PAGE_POINTS]
            totals = {name: self._total(query, page[0], page[-1]) for name, query in self._queries.items()}
            rates = pd.DataFrame({name: total.reindex(page) for name, total in totals.items()})
            # Without one direction the total is unknown, and the other must not pass for it.
            yield rates.dropna().reindex(page)

    def require_values(self, latest: float, now: float) -> None:
        """`latest` is the last time at which every query had a value."""
        if now - latest > self._silent_seconds:
            queries = " or ".join(map(repr, self._queries.values()))
            raise self._error(
                f"{queries} has had no value for over {self._silent_seconds // 60} minutes. "
                "Check the metric's name, and that its exporter is up."
            )

    def probe(self) -> None:
        now = time.time()
        known = pd.concat(self.pages(now - self._silent_seconds, now)).dropna()
        self.require_values(max(known.index, default=-np.inf), now)

    @property
    def _silent_seconds(self) -> int:
        return max(SILENT_SECONDS, 3 * self._source.step_seconds)

    def _error(self, cause: str) -> InputError:
        for secret in self._secrets:
            cause = cause.replace(secret, "[redacted]")
        return InputError(self.name, cause)

    def _total(self, query: str, start: float, end: float) -> "pd.Series[float]":
        asked = {"query": query, "start": int(start), "end": int(end), "step": self._source.step_seconds}
        try:
            answer = self._get(f"{self._url}/api/v1/query_range?{urlencode(asked)}", query)
            series = series_of(answer)
        except TimeoutError:
            raise self._error(
                f"the poll took over {self._source.timeout_seconds:g} s (timeout_seconds). "
                "The next one goes on where it stopped."
            ) from None
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            is_untrusted = isinstance(cause, ssl.SSLCertVerificationError)
            cure = "Give its authority's certificate as ca_file." if is_untrusted else "Check prometheus_url."
            raise self._error(f"it cannot be reached ({str(cause)[:200]}). {cure}") from None
        except RowError as error:
            raise self._error(f"{error}. Check prometheus_url and the query {query!r}.") from None
        if warnings := answer.get("warnings"):
            self.findings.note(f"Prometheus warned: {self._error(str(warnings)).cause[:300]}")
        return total_of([values for _, values in series])

    def _get(self, url: str, query: str) -> Any:
        request = urllib.request.Request(url, headers=self._authorization())
        opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=self._trust()))
        try:
            with opener.open(request, timeout=self._seconds_left()) as response:
                return self._json(response)
        except HTTPError as error:
            with error:
                said = self._json(error.fp)
            if isinstance(said, dict) and said.get("error"):
                cause = f"{query!r} failed: {self._error(str(said['error'])).cause[:300]}"
            else:
                cause = f"it answered {error.code} {error.reason}"
            moved = "Give the address that it redirects to as prometheus_url." if error.code < 400 else None
            cure = moved or _CURES.get(error.code, "The next poll will try again.")
            raise self._error(f"{cause}. {cure}") from None

    def _json(self, response: Any) -> Any:
        """None if it is not JSON."""
        body = bytearray()
        while piece := response.read1(2**20):
            body += piece
            self._seconds_left()
            if len(body) > limits.ANSWER_BYTES:
                raise self._error(
                    f"an answer is longer than the limit of {limits.ANSWER_BYTES:,} bytes. "
                    "Add the series up in the query, with sum()."
                )
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            return None

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _trust(self) -> ssl.SSLContext | None:
        if not self._source.ca_file:
            return None
        try:
            return ssl.create_default_context(cafile=self._path(self._source.ca_file))
        except OSError as error:
            raise self._error(f"ca_file {self._source.ca_file} cannot be used ({error.strerror}).") from None

    def _authorization(self) -> dict[str, str]:
        source = self._source
        if source.username:
            password = self._secret("password", source.password_file, source.password_variable)
            scheme, credentials = "Basic", base64.b64encode(f"{source.username}:{password}".encode()).decode()
        elif source.token_file or source.token_variable:
            scheme, credentials = "Bearer", self._secret("token", source.token_file, source.token_variable)
            if not (credentials.isascii() and credentials.isprintable()):
                raise self._error("the token is not one line of ASCII.")
        else:
            return {}
        self._secrets.add(credentials)
        return {"Authorization": f"{scheme} {credentials}"}

    def _secret(self, what: str, file: str | None, variable: str | None) -> str:
        """Read at each request, so that it may be replaced while `jobcast up` runs."""
        try:
            secret = (read_text(self._path(file)) if file else os.environ.get(variable or "", "")).strip()
        except (OSError, JobcastError):
            # The setting's value is left out: the secret itself may have been put there.
            raise self._error(f"the file that {what}_file names cannot be read.") from None
        if not secret:
            where = f"the file that {what}_file names" if file else f"the variable that {what}_variable names"
            raise self._error(f"{where} is empty or not set.")
        self._secrets.add(secret)
        return secret

    def _path(self, name: str) -> Path:
        return self._folder / os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on an unknown user)
