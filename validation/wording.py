"""Rules and reasons as a person reads them. Stored reports keep the short names, by which programs know them."""

import re

from jobcast.validation.suites import SUITES

_AMOUNT = re.compile(r"(\w+) is from 0 to (\de\+\d+)")
_LARGE_NUMBERS = ((1e12, "trillion"), (1e9, "billion"), (1e6, "million"))
_YEAR_SECONDS = 365.25 * 86_400
_OF_ITS_JOB = "its job is in quarantine"
_UNREADABLE = "the row, or a value in it, cannot be read"
_FAULTS = {rule.fault for rules in SUITES.values() for rule in rules}
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def rule_in_words(rule: str) -> str:
    if not (found := _AMOUNT.fullmatch(rule)):
        return rule
    name, most = found[1], float(found[2])
    if name.endswith("_bytes_per_second"):
        limit = f"{_spelled(most / 1e12)} terabytes a second"
    elif name.endswith("_bytes"):
        limit = f"{_spelled(most / 1e12)} terabytes"
    elif name.endswith("_seconds"):
        limit = f"about {_spelled(most / _YEAR_SECONDS)} years"
    elif name.endswith("_joules"):
        limit = f"about {_spelled(most / 3.6e6)} kWh"
    else:
        limit = _spelled(most)
    return f"{name} is from 0 to {limit}"


def is_comparison(rule: str) -> bool:
    """Such a rule checks a whole ingest against the past, and not each row."""
    return rule.endswith((" is still recorded", " has its usual scale"))


def reason_kind(reason: str, may_quote: bool) -> str:
    """What rows with like reasons share. Unless it `may_quote` the file, it is one of jobcast's own sentences."""
    if reason.startswith(_OF_ITS_JOB):
        return _OF_ITS_JOB
    if reason in _FAULTS:
        return reason
    if not may_quote:
        return _UNREADABLE
    return re.sub(r"\b\d[\d,]*\b", "N", _QUOTED.sub("\N{HORIZONTAL ELLIPSIS}", reason))


def _spelled(number: float) -> str:
    rounded = float(f"{number:.2g}")
    for size, word in _LARGE_NUMBERS:
        if rounded >= size:
            return f"{rounded / size:,.0f} {word}"
    return f"{rounded:,.0f}"
