"""Finds secrets that are given a name, as in `API_TOKEN=...` or `--password ...`.

`token`, `pass` and `key` are also everyday words of machine learning and of signal processing, so the name and
the value are judged together. Each judgement looks at a bounded piece of text, which keeps the time linear.
A script with more such names than are judged loses the values of all the further ones.
"""

import re
import string
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from jobcast.steps import Steps

REDACTED = "[redacted]"

# The end of a name that may be a secret's, in lower case. Searching for this is many times faster than for names.
_HINT_WORDS = "pass|pw|secret|token|credential|key|auth|_pat"
_HINT = re.compile(_HINT_WORDS.encode())
_LONGEST_HINT = len("credential")
_REST_OF_NAME = re.compile(rb"[\w-]*+")
_STEP_CHARACTERS = 4_096
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-"
_NAME = re.compile(
    r"(?P<name>[\w-]{1,100}+)"
    r"""(?:\\?["']?\]?[ \t]{0,80}+(?P<mark>:[=-](?=\S)|[=:])[ \t]{0,80}+|[ \t]{1,80}+(?:\\\n[ \t]{0,80}+)?)"""
)
_VALUE = re.compile(r""""[^$"\n][^"\n]*+"|'[^'\n]++'|\\?["']?[^\s$"'`\\\[][^\s"']*+""")
_JUDGED_CHARACTERS = 200
MAX_JUDGED_NAMES = 5_000
# For RE2, which has no possessive quantifiers and needs none.
_ANY_NAMED_VALUE = (
    rf"""(?i)((?:{_HINT_WORDS})[\w-]*(?:\\?["']?\]?[ \t]*(?::[=-]|[=:])[ \t]*|[ \t]+(?:\\\n[ \t]*)?))"""
    rf"(?:{_VALUE.pattern.replace('*+', '*').replace('++', '+')})"
)

# Switches, paths, other options, placeholders, and code that fetches the value.
_NO_SECRET = re.compile(
    r"(?i)(?:true|false|yes|no|on|off|none|null|auto|[01])(?:[,;)}]|$)|(?:~|\.\.?)/|/[\w.-]{1,19}(?:/|$)"
    r"|--?[a-z]+(?:[=_-]|$)|[=?})(|;&>]|<.*>|\{.*\}|\[redacted\]|[a-z_][\w.]*[(\[]|(?:args|self|config|cfg)\."
)
_RANDOM = re.compile(
    r"[A-Za-z0-9]{20}|(?=[A-Za-z]{0,15}\d)(?=\d{0,15}[A-Za-z])[A-Za-z0-9]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-"
)
# A name that is followed by a space gives a value only as an option, or after one of these.
_SETS = re.compile(r"(?:\b(?:setenv|set)|\b(?:machine|login) +\S+)[ \t]+$")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_KEY_KINDS = _words(
    "api access secret private license licence auth account app client master encryption subscription "
    "wandb comet neptune openai anthropic kaggle groq gemini github gitlab hf aws ncbi"
)
_PASSWORD = re.compile(r"pass(?:word|wd|phrase)$|^secrets?$|secret$|credentials?$|sshpass$")
# Before a word like `token`, these make it a setting.
_SETTING_BEFORE = _words(
    "max min num n per no use ask skip drop add with batch eos bos pad unk mask cls sep start end stop special "
    "class placeholder initializer modifier image first second last next one two single multi low high band "
    "forward backward run by split fastq qc filter"
)
# So do these, after any such word.
_PLACES = _words("file files path dir folder name url env var cmd command")
_SETTING_AFTER = _words(
    "type list len length size count limit num max min id ids dim mode rate ratio prob level budget format "
    "thru through stdin filter policy prompt expiry ttl"
)


class _Name(IntEnum):
    """Which values a name makes secret."""

    NONE = 0
    RANDOM = 1
    MIXED = 2
    NOT_A_WORD = 3
    NOT_A_COUNT = 4
    ANY = 5


def without_named_secrets(script: str) -> Steps[str]:
    pieces: list[str] = []
    kept_until = judged = 0
    for hint in _hints(script.encode("ascii", "replace").lower()):
        yield
        if hint is None:
            continue
        if (judged := judged + 1) > MAX_JUDGED_NAMES:
            begin = max(hint, kept_until)
            rest = pc.replace_substring_regex(pa.scalar(script[begin:]), _ANY_NAMED_VALUE, rf"\1{REDACTED}")
            return "".join([*pieces, script[kept_until:begin], rest.as_py()])
        before = script[max(0, hint - 80) : hint]
        begin = hint - len(before) + len(before.rstrip(_NAME_CHARACTERS))
        named = _NAME.match(script, begin) if begin >= kept_until else None
        if named and _is_secret(named) and (value := _VALUE.match(script, named.end())):
            pieces += [script[kept_until : named.end()], REDACTED]
            kept_until = value.end()
    return "".join([*pieces, script[kept_until:]])


def _hints(folded: bytes) -> Iterator[int | None]:
    """Where each name has its first hint, and None for each stretch without one, so that no search is long."""
    position = 0
    while position < len(folded):
        hint = _HINT.search(folded, position, position + _STEP_CHARACTERS + _LONGEST_HINT)
        rest = hint and _REST_OF_NAME.match(folded, hint.end())
        yield hint.start() if hint else None
        position = rest.end() if rest else position + _STEP_CHARACTERS


def _is_secret(named: re.Match[str]) -> bool:
    kind, text = _kind_of(named["name"]), named.string
    found = _VALUE.match(text, named.end(), named.end() + _JUDGED_CHARACTERS) if kind else None
    if found is None or _NO_SECRET.match(value := found[0].strip("\\\"'")):
        return False
    before = text[max(0, named.start() - 80) : named.start()].rpartition("\n")[2]
    if not (named["mark"] or named["name"].startswith("-") or _SETS.search(before)):
        return False
    if named["mark"] == ":" and _is_prose_or_path(before, named["name"], found[0], kind):
        kind = _Name.RANDOM
    if kind == _Name.NOT_A_WORD and named["name"].islower() and re.fullmatch("[A-Za-z]{1,5}", value):
        return False
    if kind in (_Name.NOT_A_WORD, _Name.NOT_A_COUNT):
        return not re.fullmatch(r"[\d.]{1,7}[kKM]?[,;)}]?|\d+e-?\d+", value)
    if kind == _Name.MIXED and re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[^\s/._-]{8,}", value):
        return True
    return kind == _Name.ANY or bool(_RANDOM.search(value) and not re.search(r"\.\w{1,5}$", value))


def _is_prose_or_path(before: str, name: str, value: str, kind: _Name) -> bool:
    """`# second pass: align`, or `/etc/passwd:x`; but not YAML's `pass: word`, nor `# password: word`."""
    if before.endswith("/"):
        return True
    in_sentence = re.search(r"\w +$", before) or (kind < _Name.ANY and before.strip(" \t-"))
    return bool(in_sentence and name.isalpha() and re.fullmatch(r"[A-Za-z-]+[.,]?|\d{1,3}(?:/\d+)?", value))


@lru_cache(4096)
def _kind_of(name: str) -> _Name:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if not words or words[-1] in _PLACES:
        return _Name.NONE
    return max(_kind_at(words, place) for place in range(len(words)))


def _kind_at(words: list[str], place: int) -> _Name:
    before, word, after = words[:place], words[place], words[place + 1 :]
    last = before[-1] if before else ""
    is_key = word.endswith("key")
    if _PASSWORD.search(word) or (is_key and (word[:-3] or last) in _KEY_KINDS):
        is_setting = last in ("no", "ask", "use") or _SETTING_AFTER.intersection(after[-1:])
        return _Name.RANDOM if is_setting else _Name.ANY
    if word.endswith("token") or word == "pass" or (word in ("pwd", "pw") and before):
        if _SETTING_BEFORE.intersection([*before[:1], last]) or _SETTING_AFTER.intersection(after):
            return _Name.RANDOM
        if after:
            return _Name.MIXED
        # A service's password may well be a number.
        if word != "token" and last in ("db", "ftp", "sql", "mysql"):
            return _Name.ANY
        return _Name.NOT_A_WORD if last and last not in _KEY_KINDS else _Name.NOT_A_COUNT
    return _Name.RANDOM if is_key or word in ("auth", "authorization", "pat", "pw") else _Name.NONE
