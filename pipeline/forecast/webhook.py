"""Tells a site's webhook of each burst, once."""

import json
import urllib.request
from http.client import HTTPException

from pydantic import HttpUrl

from jobcast.forecast import Forecast
from jobcast.store.database import Database
from jobcast.store.forecasts import record_announcement, was_announced

TIMEOUT_SECONDS = 10


def announce_bursts(engine: Database, forecast: Forecast, url: HttpUrl | None) -> list[str]:
    """Returns what went wrong. A burst that could not be sent is tried again with the next forecast."""
    if url is None or forecast.io is None:
        return []
    for burst in [burst for burst in forecast.io.bursts if not was_announced(engine, forecast.site, burst)]:
        message = {
            # Chat services show `text`.
            "text": f"IO burst expected at {forecast.site}: {burst.format(forecast.timezone)}.",
            "site": forecast.site,
            "threshold_bytes_per_second": forecast.io.threshold_bytes_per_second,
            "burst": burst.model_dump(mode="json"),
        }
        request = urllib.request.Request(
            str(url), json.dumps(message).encode(), {"Content-Type": "application/json"}
        )
        try:
            urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS).close()
        except (OSError, HTTPException) as error:
            # The address is left out, since it is often the secret.
            cause = getattr(error, "reason", type(error).__name__)
            return [f"Sending a burst to the webhook failed ({cause}). The next forecast will try again."]
        record_announcement(engine, forecast.site, burst)
    return []
