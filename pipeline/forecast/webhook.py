"""Tells a site's webhook of each burst, once."""

import json
import urllib.request
from http.client import HTTPException

from jobcast.burst_text import advice, caution, commands, one_line, parts_of
from jobcast.forecast import Burst, Forecast, IoForecast
from jobcast.settings.forecast import ForecastSettings
from jobcast.store.announcements import recognise, record_announcement
from jobcast.store.database import Database
from jobcast.units import format_bytes, format_duration, iso

TIMEOUT_SECONDS = 10
# Chat services cut long messages, and half a command could name another job.
LONGEST_COMMAND = 600

# Even in a code span, a chat service may read these as a mention, a link or the span's end. They get look-alikes.
_INERT = str.maketrans(
    {
        "`": "'",
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "&": "\N{FULLWIDTH AMPERSAND}",
        ":": "\N{MODIFIER LETTER COLON}",
    }
)


def announce_bursts(engine: Database, forecast: Forecast, settings: ForecastSettings) -> list[str]:
    """Returns what went wrong. A burst that could not be sent is tried again with the next forecast."""
    if (url := settings.webhook_url) is None or (io := forecast.io) is None:
        return []
    lasting = [burst for burst in io.bursts if (burst.expected_minutes or 0) >= settings.webhook_min_minutes]
    # All are looked up first, so that one sweep's two bursts in one forecast are both told.
    for burst in [burst for burst in lasting if not recognise(engine, forecast.site, burst)]:
        message = {
            # Chat services show `text`.
            "text": _text(burst, forecast, io),
            "site": forecast.site,
            "moment": iso(forecast.moment),
            "threshold_bytes_per_second": io.threshold_bytes_per_second,
            "skill_horizon_hours": io.skill_horizon_hours,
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


def _text(burst: Burst, forecast: Forecast, io: IoForecast) -> str:
    lead = burst.start - forecast.moment
    when = f"in {format_duration(lead)}" if lead >= 60 else "now"
    lines = [
        f"IO burst expected at {forecast.site} {when}: {burst.format(forecast.timezone)}. "
        f"The threshold is {format_bytes(io.threshold_bytes_per_second)}/s.",
        *(f"\N{BULLET} {part}" for part in parts_of(burst, _code)),
        advice(burst, forecast, _code),
    ]
    if all(len(command) <= LONGEST_COMMAND for _, command in commands(burst)):
        lines += [f"{label} `{command}`" for label, command in commands(burst)]
    else:
        lines.append("The commands are on the forecast's page.")
    lines.append(f"{io.skill} {caution(burst, forecast)}".strip())
    return "\n".join(line for line in lines if line)


def _code(text: str) -> str:
    return f"`{one_line(text).translate(_INERT)}`"
