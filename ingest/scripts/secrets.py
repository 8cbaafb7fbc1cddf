"""Takes likely secrets out of scripts. The patterns run in RE2, so no script can make them slow."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.parsing.cells import strings

REDACTED = "[redacted]"

# `tokens` and `tokenizer` are a model's settings, and `$NAME` only says where a secret is.
_WORD = (
    r"(?:pass(?:word|wd|phrase)|[_-]pass|[_-]pwd|secrets?|token|credentials?"
    r"|(?:api|access|secret|private|license|auth|account)[_-]?key)(?:[_-][\w-]*|\d*)"
)
_VALUE = r"""(?:"[^$"\n][^"\n]*"|'[^'\n]+'|\\?["']?[^\s$"'\\\[][^\s"']*)"""

# What the first group matches is kept.
_PATTERNS = (
    r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s*).*?(?P<after>\s*-----END [A-Z ]*-----|\z)",
    r"(://[^\s/:@]*:)[^\s/$][^\s/]*(?P<after>@)",
    r"(?i)(authorization:\s*(?:bearer|basic|token)\s+)[\w.~+/=-]+",
    rf"""(?i)((?:{_WORD}|\bpass)\\?["']?\]?[ \t]*[=:][ \t]*){_VALUE}""",
    rf"(?i)(\s--[\w-]*{_WORD}[ \t]+|\bsetenv[ \t]+\w*{_WORD}[ \t]+){_VALUE}",
    rf"(\bsshpass[ \t]+-p[ \t]*|\bmysql\w*\b[^\n|;]*[ \t]-p|\bwandb[ \t]+login[ \t]+){_VALUE}",
    rf"(\b(?:docker|podman|apptainer|singularity)\b[^\n|;]*\blogin\b[^\n|;]*[ \t]-p[ \t]*){_VALUE}",
    r"""(\bcurl\b[^\n|;]*[ \t](?:-u|--user)[ \t=]*["']?[^\s:"']+:)[^\s$"'][^\s"']*""",
    r"(hooks\.slack\.com/services/)[\w/]+",
    r"()\b(?:A[KS]IA[A-Z0-9]{16}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}"
    r"|sk-[\w-]{20,}|xox[abprs]-[\w-]{10,}|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
)
# Each pattern needs one of these. Most scripts have none, and compiling the patterns costs a request 3 ms.
_HINTS = (
    *(
        "pass",
        "pwd",
        "secret",
        "token",
        "credential",
        "key",
        "://",
        "authorization",
        "mysql",
        "login",
        "curl",
        "slack",
    ),
    *(
        "akia",
        "asia",
        "ghp_",
        "gho_",
        "ghu_",
        "ghs_",
        "ghr_",
        "github_pat_",
        "glpat-",
        "hf_",
        "sk-",
        "xox",
        "aiza",
        "eyj",
    ),
)


def redact_all(texts: "pd.Series[str]") -> "pd.Series[str]":
    encoded = strings(texts).dictionary_encode()
    distinct = pa.array(redacted(encoded.dictionary.to_pylist()), encoded.dictionary.type)
    cleaned: pd.Series[str] = distinct.take(encoded.indices).to_pandas()
    return cleaned.set_axis(texts.index)


def redacted(scripts: Sequence[str]) -> list[str]:
    suspects = [script for script in scripts if any(map(script.casefold().__contains__, _HINTS))]
    if not suspects:
        return list(scripts)
    texts = pa.array(suspects, pa.large_string())
    for pattern in _PATTERNS:
        kept_after = r"\2" if "<after>" in pattern else ""
        texts = pc.replace_substring_regex(texts, pattern, rf"\1{REDACTED}{kept_after}")
    cleaned = dict(zip(suspects, texts.to_pylist(), strict=True))
    return [cleaned.get(script, script) for script in scripts]
