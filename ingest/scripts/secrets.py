"""Takes likely secrets out of scripts. The patterns here run in RE2, so no script can make them slow."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.parsing.cells import strings
from jobcast.ingest.scripts.named_secrets import REDACTED, without_named_secrets
from jobcast.steps import Steps, finish

# `$NAME` only says where a secret is.
_VALUE = r"""(?:"[^$"\n][^"\n]*"|'[^'\n]+'|\\?["']?[^\s$"'`\\\[<>|;&-][^\s"']*)"""
_BARE_VALUE = r"""[^\s$"'\[][^\s"']*"""
# The rest of one command, over continued lines, up to the start of a word.
_THEN = r"\b(?:[^\n|;&]|\\\n)*[ \t\n]"
_FLAGS = r"(?:[ \t]+(?:--host[ \t]+\S+|-\S+))*[ \t]+"

# Each pattern, with the words of which it needs one: most scripts have none, and compiling takes time.
# What the first group matches is kept, and so is `after`.
# A form that may read far ahead and then fail has a pattern to itself. As one of several alternatives, it would
# read that far again after each match of another, which takes quadratic time.
_PATTERNS = {
    r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s*).*?(?P<after>\s*-----END [A-Z ]*-----|\z)": "-----begin",
    # Addresses. In docker://ubuntu:22.04@sha256:..., 22.04 is no password.
    r"(://[^\s/:@]*:)[^\s/$][^\s/]*(?P<after>@(?:[^s]|s[^h]|sh[^a]|sha[^2]))": "://",
    r"(https?://)[A-Za-z0-9]{32,}(?P<after>@|:x-oauth-basic@)": "://",
    r"(?i)([?&](?:sig|signature|x-amz-signature|x-goog-signature)=)[\w%+/=-]{16,}": "sig",
    r"(hooks\.slack\.com/(?:services|workflows|triggers)/|hooks\.zapier\.com/hooks/catch/)[\w/]+": "hooks.",
    r"(?i)(https?://[^\s\"']*/(?:webhooks?|webhookb2|hooks?|with/key)/)[\w/@-]{20,}": "hook with/key",
    r"(/api/webhooks/)\d+/[\w-]+": "webhooks",
    r"(hc-ping\.com/|\bapi\.day\.app/|\bftqq\.com/)[\w-]{20,}": "hc-ping day.app ftqq",
    r"(api\.telegram\.org/(?:file/)?bot)\d+:[\w-]+": "telegram",
    r"""(?i)(authorization\\?["']?:\s*\\?["']?(?:bearer|basic|token)\s+)[\w.~+/=-]+""": "authorization",
    # Commands that take a secret by its place, or after a short option.
    rf"(\bsshpass[ \t]+-p[ \t]*){_VALUE}": "sshpass",
    rf"(\b(?:mysql|mariadb)[\w-]*{_THEN}-p){_VALUE}": "mysql mariadb",
    rf"""(\b(?:wandb|swanlab)[ \t]+login{_FLAGS}["']?)\w[\w-]{{7,}}""": "login",
    rf"(--oauth2-bearer[ \t=]+|\biinit[ \t]+){_VALUE}": "oauth2-bearer iinit",
    rf"(\bngrok\b[ \w-]*authtoken[ \t]+){_VALUE}": "ngrok",
    r"""(\b(?:wandb|swanlab|huggingface_hub)\.login\((?:key=)?\\?["'])[\w-]+""": "login(",
    rf"(\b(?:docker|podman|apptainer|singularity|skopeo|oras|helm|az){_THEN}"
    rf"login(?:{_THEN}|[ \t])-p[ \t]*){_VALUE}": "login",
    rf"(\b(?:mongo[a-z]*|ncftp[a-z]*){_THEN}-p[ \t]+){_VALUE}": "mongo ncftp",
    rf"(\bredis-cli{_THEN}-a[ \t]+){_VALUE}": "redis-cli",
    rf"(\b(?:(?:un)?zip|sqlcmd|ipmitool){_THEN}-P[ \t]+){_VALUE}": "zip sqlcmd ipmitool",
    rf"(\b(?:7z[ar]?|(?:un)?rar){_THEN}-p){_VALUE}": "7z rar",
    rf"(\bopenssl{_THEN}-k[ \t]+){_VALUE}": "openssl",
    rf"(\bquote[ \t]+PASS[ \t]+){_VALUE}": "quote",
    rf"""(\bcurl{_THEN}(?:-[a-zA-Z]*[uU]|--(?:proxy-)?user)[ \t=]*["']?[^\s:"']+:){_BARE_VALUE}""": "curl",
    rf"""(\blftp{_THEN}(?:-u|--user)[ \t=]*["']?[^\s,"']+["']?,["']?){_BARE_VALUE}""": "lftp",
    rf"""(\bopen(?:{_THEN}|[ \t])-u[ \t]*["']?[^\s,"']+["']?,["']?){_BARE_VALUE}""": "lftp",
    rf"(?m)(^[ \t]*user[ \t]+[\w.@-]+[ \t]+){_VALUE}(?P<after>[ \t]*$)": "ftp",
    rf"""(\bsmb[a-z]+{_THEN}(?:-U|--user)[ \t=]*["']?[^\s%"']+%){_BARE_VALUE}""": "smb",
    r"""(\bsqlplus(?:[ \t]+-\w+)*[ \t]+["']?\w+/)[^\s$"'@\[][^\s"'@]*""": "sqlplus",
    rf"(\b(?:echo|printf){_FLAGS}){_VALUE}(?P<after>[ \t]*\|[ \t]*(?:kinit\b|sudo[ \t]+-S|[^\n|;&]*"
    r"--(?:password-stdin|with-token)))": "kinit sudo password-stdin with-token",
    # Tokens that show what they are.
    r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*": "eyj",
    r"()\bsk-[\w-]*[A-Za-z0-9]{20}[\w-]*": "sk-",
    r"()\b(?:A[KS]IA[A-Z0-9]{16}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}"
    r"|xox[abprs]-[\w-]{10,}|AIza[\w-]{35}"
    r"|(?:gsk|npm|r8|sk_live)_[A-Za-z0-9]{24,}|(?:nvapi|pypi|wandb_v1)[_-][\w-]{50,}|\d{8,10}:AA[\w-]{30,})": (
        "akia asia ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- hf_ xox aiza "
        "gsk_ npm_ r8_ sk_live nvapi pypi wandb_v1 :aa"
    ),
}


def redact_all(texts: "pd.Series[str]") -> "pd.Series[str]":
    encoded = strings(texts).dictionary_encode()
    distinct = pa.array(redacted(encoded.dictionary.to_pylist()), encoded.dictionary.type)
    cleaned: pd.Series[str] = distinct.take(encoded.indices).to_pandas()
    return cleaned.set_axis(texts.index)


def redacted(scripts: Sequence[str]) -> list[str]:
    return finish(redacting(scripts))


def redacting(scripts: Sequence[str]) -> Steps[list[str]]:
    cleaned, folded = list(scripts), [script.lower() for script in scripts]

    def holding(hints: str) -> list[int]:
        return sorted({place for hint in hints.split() for place, text in enumerate(folded) if hint in text})

    for pattern, hints in _PATTERNS.items():
        yield
        if places := holding(hints):
            kept_after = r"\2" if "<after>" in pattern else ""
            texts = pa.array([cleaned[place] for place in places], pa.large_string())
            texts = pc.replace_substring_regex(texts, pattern, rf"\1{REDACTED}{kept_after}")
            for place, text in zip(places, texts.to_pylist(), strict=True):
                cleaned[place] = text
    for place, script in enumerate(cleaned):
        cleaned[place] = yield from without_named_secrets(script)
    return cleaned
