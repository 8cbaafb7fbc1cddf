"""Finds the place in a growing log up to which it has been read, whatever the log is called now.

A bookmark is an offset with a digest of what comes before it. In a short log, that is of all the characters.
In a long one it is of samples of the bytes, so that what was read before is never read again.
"""

import hashlib
from collections.abc import Mapping

from jobcast.ingest.source import Source

LONG_BYTES = 16 * 2**20
_END_BYTES, _SAMPLE_BYTES, _SAMPLES = 2**16, 2**10, 256


def resume_after(source: Source, bookmarks: Mapping[int, set[str]]) -> None:
    """Makes the source skip its longest beginning that was read before. `bookmarks` has each offset's digests."""
    beginning = _digest_of(source, [(0, _END_BYTES)])
    for offset in sorted(bookmarks, reverse=True):
        for lines, *digests in (mark.split() for mark in bookmarks[offset]):
            if digests[:1] == [beginning] and digests[1] == _sampled_digest(source, offset):
                source.first_byte, source.first_line = offset, int(lines) + 1
                return
    ahead = sorted(offset for offset, marks in bookmarks.items() if any(" " not in mark for mark in marks))[
        ::-1
    ]
    digest, position = hashlib.sha256(), 0
    for chunk in source.chunks() if ahead else ():
        while ahead and ahead[-1] <= position + len(chunk):
            cut = ahead.pop() - position
            digest.update(chunk[:cut].encode())
            chunk, position = chunk[cut:], position + cut
            if digest.hexdigest() in bookmarks[position]:
                source.offset = position
        if not ahead:
            break
        digest.update(chunk.encode())
        position += len(chunk)


def bookmark(source: Source) -> tuple[int, str]:
    """The offset and digest of what comes before `source.next_line`."""
    lines = min(source.next_line, source.unended_line or 2**62) - 1
    if source.is_utf8 and (offset := _bytes_in(source, lines)) >= LONG_BYTES:
        return offset, f"{lines} {_digest_of(source, [(0, _END_BYTES)])} {_sampled_digest(source, offset)}"
    digest, position = hashlib.sha256(), 0
    for chunk in source.chunks():
        if chunk.count("\n") >= lines:
            chunk = chunk[: len(chunk) - len(chunk.split("\n", lines)[-1])]
        digest.update(chunk.encode())
        position += len(chunk)
        lines -= chunk.count("\n")
        if not lines:
            break
    return position, digest.hexdigest()


def _bytes_in(source: Source, lines: int) -> int:
    """The length of the first `lines` lines, whichever way they end."""
    position, left = source.first_byte, lines - (source.first_line - 1)
    stream = source.bytes_from(position)
    while left > 0 and (chunk := stream.read(2**20)):
        if chunk.endswith(b"\r") and stream.peek(1).startswith(b"\n"):
            chunk += stream.read(1)
        count = chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")
        position += len(chunk) if count < left else sum(map(len, chunk.splitlines(keepends=True)[:left]))
        left -= count
    return position


def _sampled_digest(source: Source, length: int) -> str:
    """A change that adds or removes a byte moves everything after it, so the end alone shows that."""
    end = max(length - _END_BYTES, 0)
    step = max(end // _SAMPLES, _SAMPLE_BYTES)
    samples = [(begin, min(begin + _SAMPLE_BYTES, end)) for begin in range(0, end, step)]
    return _digest_of(source, [*samples, (end, length)])


def _digest_of(source: Source, spans: list[tuple[int, int]]) -> str:
    return hashlib.sha256(b"".join(source.pieces(spans))).hexdigest()
