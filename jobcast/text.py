"""Bytes as text, however the file was saved: UTF-8 or UTF-16, with or without a BOM, with any line ends."""

import codecs
import io
import re
from pathlib import Path
from typing import IO

from jobcast.errors import InputError

SNIFFED_BYTES = 1024


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    """Logs mix encodings from line to line, so only the bytes that are not UTF-8 are read as Windows-1252."""
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end


codecs.register_error("jobcast-cp1252", _as_cp1252)


def text_stream(stream: IO[bytes], start: bytes, strict: bool = False) -> IO[str]:
    """`start` is the stream's first `SNIFFED_BYTES`. Lines end in `\\n`. Only a `strict` stream can fail."""
    encoding = encoding_of(start)
    fallback = "jobcast-cp1252" if encoding == "utf-8-sig" else "replace"
    return io.TextIOWrapper(stream, encoding, "strict" if strict else fallback)


def decode(raw: bytes, strict: bool = False) -> str:
    return text_stream(io.BytesIO(raw), raw[:SNIFFED_BYTES], strict).read()


def read_text(path: Path) -> str:
    """For settings, in which a guessed character would be a wrong path or password: invalid text is an error."""
    try:
        return decode(path.read_bytes(), strict=True)
    except UnicodeDecodeError as error:
        line = bytes(error.object[: error.start]).decode(error.encoding, "replace").count("\n") + 1
        raise InputError(str(path), "the text is not valid UTF-8. Save the file as UTF-8.", line) from None


def is_binary(raw: bytes) -> bool:
    """UTF-16 text has zero bytes too, but it does not decode to control characters."""
    return b"\0" in raw and bool(re.search(r"[\x00-\x08\x0e-\x1a]", decode(raw)))


def without_nuls(text: str) -> str:
    """No database takes a NUL."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def storable(text: str) -> str:
    """For text from JSON or from a command, which may also hold half of a surrogate pair."""
    text = without_nuls(text)
    return text if text.isascii() else text.encode(errors="replace").decode()


def encoding_of(start: bytes) -> str:
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    # With no BOM, UTF-16 shows as a zero in every second byte.
    even, odd = start[::2].count(0), start[1::2].count(0)
    if even + odd > len(start) / 3 and min(even, odd) * 10 < max(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8-sig"
