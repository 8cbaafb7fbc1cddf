"""One input, as a reader sees it: decompressed, decoded, with plain line ends, and within the limits."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from jobcast.errors import InputError
from jobcast.ingest import limits
from jobcast.settings.ingest import ReadSettings
from jobcast.text import SNIFFED_BYTES, encoding_of, text_stream, without_nuls

# Each block costs a fifth of a second whatever its size, and memory for each of its characters and lines.
BLOCK_CHARACTERS = 44 * 2**20
_BLOCK_LINES = 120_000
_HEAD_CHARACTERS = 256 * 2**10

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}


@dataclass
class Findings:
    """What a reader learns of its input, besides rows. `passed_over` counts the records that are of no job."""

    notes: list[str] = field(default_factory=list)
    capacity_cpus: int | None = None
    timezone: str | None = None
    passed_over: int = 0

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


class Source:
    """An open file, as long as it was when opened: what is appended meanwhile waits for the next ingest.

    Scheduled ingest sets `offset`, the characters already read, or else the `first_byte` and `first_line` to
    read, with the `checksum` of the bytes before. It also sets `growing`, which leaves a half-written last line
    alone. Afterwards `next_line` is the line at which to resume.
    """

    def __init__(
        self, name: str, file: IO[bytes], settings: ReadSettings | None = None, timezone: str | None = None
    ) -> None:
        self.name, self.settings, self.timezone = name, settings or ReadSettings(), timezone
        self._file = file
        status = os.fstat(file.fileno())
        self.size, self.modified = status.st_size, status.st_mtime
        magic = os.pread(file.fileno(), 6, 0)
        self._decompress = next((how for key, how in _DECOMPRESSORS.items() if magic.startswith(key)), None)
        self._window = _Window(file, self.size)
        self.findings = Findings()
        self.started_at: float | None = None
        self.offset, self.first_byte, self.first_line, self.checksum = 0, 0, 1, 0
        self.growing = False
        self.next_line = 1
        self.at_end = False
        self.unended_line: int | None = None

    @property
    def compressed(self) -> bool:
        return self._decompress is not None

    @property
    def resumed(self) -> bool:
        return bool(self.offset or self.first_byte)

    @property
    def truncated(self) -> bool:
        """Since it was opened."""
        return os.fstat(self._file.fileno()).st_size < self.size

    @property
    def is_utf8(self) -> bool:
        return encoding_of(self.magic).startswith("utf-8")

    @property
    def bytes_read(self) -> int:
        return self._window.position

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(self.name, cause, line)

    @cached_property
    def magic(self) -> bytes:
        return self.bytes_from(0).read(SNIFFED_BYTES)

    @cached_property
    def head(self) -> str:
        """The text's beginning, for telling formats apart and for headers. It may have been read before."""
        return next(self.chunks(_HEAD_CHARACTERS), "")

    @cached_property
    def head_lines(self) -> list[str]:
        return self.head.split("\n")[:2000]

    def chunks(self, size: int = 2**20, first_byte: int = 0) -> Iterator[str]:
        """The text, cut anywhere."""
        start = self.magic
        text = text_stream(self.bytes_from(first_byte), start)
        while chunk := text.read(size):
            yield without_nuls(chunk)

    def blocks(self) -> Iterator[tuple[int, str]]:
        """The text that was not read before, in runs of whole lines, each with the number of its first."""
        skip, self.next_line, self.at_end = self.offset, self.first_line, False
        held: list[str] = []
        length = lines = open_line = 0
        for chunk in self.chunks(first_byte=self.first_byte):
            if skip:
                self.next_line += chunk.count("\n", 0, skip)
                chunk, skip = chunk[skip:], max(0, skip - len(chunk))
            first, last = chunk.find("\n"), chunk.rfind("\n")
            if open_line + (len(chunk) if first < 0 else first) > limits.LINE_CHARACTERS:
                cause = f"the line is longer than the limit of {limits.LINE_CHARACTERS:,} characters"
                raise self.error(cause, self.next_line + lines)
            open_line = open_line + len(chunk) if last < 0 else len(chunk) - last - 1
            length, lines = length + len(chunk), lines + chunk.count("\n")
            if (length >= BLOCK_CHARACTERS or lines >= _BLOCK_LINES) and last >= 0:
                block, held = "".join([*held, chunk[: last + 1]]), []
                yield self._numbered(block, lines)
                length, lines, chunk = open_line, 0, chunk[last + 1 :]
            held.append(chunk)
        rest, self.at_end = "".join(held), True
        if self.growing:
            rest = rest[: len(rest) - open_line]
        elif open_line:
            self.unended_line = self.next_line + lines
            rest, lines = rest + "\n", lines + 1
        if rest:
            yield self._numbered(rest, lines)

    def _numbered(self, block: str, lines: int) -> tuple[int, str]:
        first = self.next_line
        self.next_line += lines
        return first, block

    def lines(self) -> Iterator[tuple[int, str]]:
        for first, block in self.blocks():
            yield from enumerate(block.split("\n")[:-1], first)

    @contextmanager
    def as_path(self) -> Iterator[Path]:
        """A plain file with this content, for libraries that seek."""
        if not self.compressed and isinstance(self._file.name, str):
            yield Path(self._file.name)
            return
        with tempfile.NamedTemporaryFile(prefix="jobcast-") as copy:
            shutil.copyfileobj(self.bytes_from(0), copy)
            copy.flush()
            yield Path(copy.name)

    def bytes_from(self, first_byte: int) -> "io.BufferedReader[Any]":
        """Decompressed, but not decoded."""
        self._window = _Window(self._file, self.size)
        if self._decompress is None:
            self._window.position = first_byte
            return io.BufferedReader(self._window, 2**20)
        stream = io.BufferedReader(_Expanded(self, self._window, self._decompress(self._window)), 2**20)
        _skip(stream, first_byte)
        return stream

    def pieces(self, spans: Iterable[tuple[int, int]]) -> Iterator[bytes]:
        """The bytes from each span's begin to its end, as far as there are any. The spans are in order."""
        stream, position = self.bytes_from(0), 0
        for begin, end in spans:
            if self.compressed:
                _skip(stream, begin - position)
                yield stream.read(end - begin)
            else:
                yield os.pread(self._file.fileno(), max(min(end, self.size) - begin, 0), begin)
            position = end


def _skip(stream: IO[bytes], count: int) -> None:
    while count > 0 and (data := stream.read(min(count, 2**20))):
        count -= len(data)


class _Window(io.RawIOBase):
    """The first `size` bytes of a file, with a position of its own."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._descriptor, self._size, self.position = file.fileno(), size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._descriptor, [memoryview(buffer)[: self._size - self.position]], self.position)
        self.position += count
        return count


class _Expanded(io.RawIOBase):
    def __init__(self, source: Source, window: _Window, stream: Any) -> None:
        self._source, self._window, self._stream, self._total = source, window, stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise self._source.error(f"the compressed data is cut short or damaged ({error})") from None
        self._total += len(data)
        settings = self._source.settings
        if self._total > settings.max_file_bytes:
            raise self._source.error(
                f"the file expands past the limit of {settings.max_file_bytes:,} bytes. "
                "Split it, or raise the setting ingest.max_file_bytes."
            )
        if self._total > max(limits.EXPANSION_FREE_BYTES, settings.max_expansion * self._window.position):
            raise self._source.error(
                f"the file expands past the limit of {settings.max_expansion:,} times its size. "
                "If it is a real log, decompress it first, or raise the setting ingest.max_expansion."
            )
        buffer[: len(data)] = data
        return len(data)
