"""Reads JSON a record at a time, so that a file of any size fits, and repairs what schedulers get wrong."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jobcast.errors import InputError
from jobcast.ingest import limits
from jobcast.ingest.batches import Record, RowError
from jobcast.ingest.source import Source

_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[\s,]*")
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"', re.DOTALL)
_OPENING = re.compile(r'(?m)^[ \t]*(\{\s*["}]|\[\s*[{\]])')
_TOO_DEEP = f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels"
_MOST_REPAIRS = 1000


def opens_json(source: Source) -> bool:
    return source.head.lstrip()[:1] in ("{", "[")


def has_keys(source: Source, *keys: str) -> bool:
    """Whether the beginning of a JSON file has all of these keys; each may be a choice, `a|b`."""
    found = all(re.search(rf'"(?:{key})"\s*:', source.head) for key in keys)
    return found and bool(_OPENING.search(source.head))


def is_json_lines(source: Source) -> bool:
    lines = [line.strip() for line in source.head_lines[:50]]
    return any(len(line) > 2 and line[0] == "{" and line[-1] == "}" for line in lines) and not any(
        line in ("{", "[") or line.startswith("[") for line in lines
    )


def line_records(source: Source) -> Iterator[Record]:
    """One JSON value a line. A line that is not one has a `RowError` for its value."""
    for number, line in source.lines():
        if line.strip():
            try:
                value = json.loads(line, strict=False)
                if _too_deep(line):
                    value = RowError(_TOO_DEEP)
            except RecursionError:
                value = RowError(_TOO_DEEP)
            except ValueError as error:
                value = RowError(f"not valid JSON: {getattr(error, 'msg', 'a number is too long')}")
            yield number, line, value


def _too_deep(text: str) -> bool:
    if text.count("{") + text.count("[") <= limits.JSON_DEPTH:
        return False
    codes = np.frombuffer(_STRING.sub("", text).encode(), dtype=np.uint8) | 0x20
    return bool(
        np.cumsum((codes == ord("{")).astype(np.int32) - (codes == ord("}"))).max() > limits.JSON_DEPTH
    )


class Document:
    """A cursor in a JSON text. Text before the first bracket, such as a warning, is passed over."""

    def __init__(self, source: Source) -> None:
        self._source = source
        opening = None if opens_json(source) else _OPENING.search(source.head)
        self._chunks = source.chunks()
        self._text, self._at, self._line = "", 0, 1
        self._more()
        self._advance(opening.start() if opening else 0)

    def peek(self) -> str:
        """The next character that is not a space or a comma; empty at the end."""
        while True:
            gap = _SPACE.match(self._text, self._at)
            self._advance(gap.end() if gap else self._at)
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def keys(self) -> Iterator[str]:
        """Walks an object. After each key the caller takes its value: by `record`, `keys` or `items`."""
        self._expect("{")
        while self.peek() != "}":
            key = self.record()[2]
            self._expect(":")
            yield str(key)
        self._expect("}")

    def items(self) -> Iterator[Record]:
        """The elements of an array, or the values of an object."""
        if self.peek() == "{":
            yield from (self.record() for _ in self.keys())
            return
        self._expect("[")
        while self.peek() != "]":
            yield self.record()
        self._expect("]")

    def record(self) -> Record:
        self.peek()
        repairs = 0
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if end < len(self._text) or not self._more():
                    break
            except RecursionError:
                raise self._source.error(_TOO_DEEP, self._line) from None
            except json.JSONDecodeError as error:
                at_end = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if at_end and self._more():
                    continue
                repairs += 1
                if repairs > _MOST_REPAIRS or not self._repair(error):
                    line = self._line + self._text.count("\n", self._at, error.pos)
                    cause = "the JSON is cut short or damaged" if at_end else "not valid JSON"
                    raise self._source.error(f"{cause} ({error.msg}). Export it again.", line) from None
            except ValueError:
                raise self._source.error("a JSON number is too long", self._line) from None
        record = self._line, self._text[self._at : end], value
        if _too_deep(record[1]):
            raise self._source.error(_TOO_DEEP, self._line)
        self._advance(end)
        return record

    def record_ending(self, ending: re.Pattern[str]) -> Record:
        """Like `record`, but one that is beyond repair has a `RowError`, and is passed over up to `ending`."""
        try:
            return self.record()
        except InputError as error:
            if "not valid JSON" not in error.cause:
                raise
            while self._more() and not ending.search(self._text, self._at):
                pass
            if not (found := ending.search(self._text, self._at)):
                raise
        record = self._line, self._text[self._at : found.end()], RowError("the record is not valid JSON")
        self._advance(found.end())
        return record

    def _repair(self, error: json.JSONDecodeError) -> bool:
        """PBS leaves backslashes and quotes in values unescaped, and OAR leaves a comma before a brace."""
        text, at = self._text, error.pos
        before = text[self._at : at].rstrip()
        if error.msg.startswith("Invalid \\"):
            at = text.rindex("\\", 0, at + 1)
            self._text = f"{text[:at]}\\{text[at:]}"
        elif quote := _unclosing_quote(text, self._at, error):
            self._text = f"{text[:quote]}\\{text[quote:]}"
        elif text[at : at + 1] in ("}", "]") and before.endswith(","):
            at = self._at + len(before) - 1
            self._text = text[:at] + text[at + 1 :]
        elif error.msg.startswith("Illegal trailing comma"):
            self._text = text[:at] + text[at + 1 :]
        else:
            # What is left is the value on this line, if the line is one `"key": value`.
            begin, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
            member = re.fullmatch(r'(\s*"[\w.-]+"\s*:\s*)([^{\[\s].*?)(,?\s*)', text[begin:end])
            if end < 0 or begin < self._at or not member or at < begin + member.end(1):
                return False
            value = json.dumps(member[2].removeprefix('"').removesuffix('"'))
            self._text = text[:begin] + member[1] + value + member[3] + text[end:]
        self._source.findings.note("The JSON had syntax errors, which were repaired while reading it.")
        return self._text != text

    def _expect(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            cause = f"not valid JSON (expected {mark}, found {found})" if found else "the JSON is cut short"
            raise self._source.error(f"{cause}. Export it again.", self._line)
        self._advance(self._at + 1)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        """At least doubles what is held, so that a long record is parsed only a few times."""
        pieces = [self._text[self._at :]]
        if len(pieces[0]) > limits.JSON_RECORD_CHARACTERS:
            limit = f"{limits.JSON_RECORD_CHARACTERS:,} characters"
            raise self._source.error(f"a JSON record is longer than the limit of {limit}", self._line)
        for chunk in self._chunks:
            pieces.append(chunk)
            if sum(map(len, pieces)) >= 2 * len(pieces[0]):
                break
        if len(pieces) > 1:
            self._text, self._at = "".join(pieces), 0
        return len(pieces) > 1


def _unclosing_quote(text: str, begin: int, error: json.JSONDecodeError) -> int | None:
    """Where a value ends in a backslash, which hides its closing quote, so that it runs on to the next key."""
    if error.msg.startswith("Unterminated"):
        quote, after = text.rfind('"'), r"\s*(\}\s*)+"
        end = len(text)
    else:
        end = text.rfind('"', begin, error.pos)
        quote, after = text.rfind('"', begin, max(end, begin)), r"[\s}\]]*,[\s{]*"
    hidden = quote > begin and (quote - len(text[:quote].rstrip("\\"))) % 2
    return quote if hidden and re.fullmatch(after, text[quote + 1 : end]) else None


def records_under(source: Source, key: str, others: dict[str, Any]) -> Iterator[Record]:
    """The records under `key`, in one object or several in a row. The remaining members go in `others`.

    `others[key]` is set too, to True, once that member has been met.
    """
    document = Document(source)
    while document.peek():
        for name in document.keys():  # noqa: SIM118
            if name == key and document.peek() in ("[", "{"):
                others[key] = True
                yield from document.items()
            else:
                others[name] = document.record()[2]


def loose_records(source: Source) -> Iterator[Record]:
    """Records given one a line, in an array, or simply one after another."""
    if is_json_lines(source):
        yield from line_records(source)
        return
    document = Document(source)
    while mark := document.peek():
        yield from document.items() if mark == "[" else [document.record()]
