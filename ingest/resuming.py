"""Finds the place in a growing log up to which it has been read, whatever the log is called now.

A bookmark is an offset with a digest of what comes before it. In a short log, that is of all the characters.
In a long one it has samples of the bytes, which are enough for a file that has grown in place, and a checksum
of them all, which can be extended without reading them again.
"""

import hashlib
import zlib
from collections.abc import Mapping

from jobcast.ingest.source import Source

LONG_BYTES = 16 * 2**20
_END_BYTES, _SAMPLE_BYTES, _SAMPLES = 2**16, 2**10, 256


def resume_after(source: Source, bookmarks: Mapping[int, set[str]], grown_from: str | None = None) -> None:
    """Makes the source skip its longest beginning that was read before. `bookmarks` has each offset's digests.

    `grown_from` is the digest that this very file had when it was shorter.
    """
    beginning = _digest_of(source, [(0, _END_BYTES)])
    for offset in sorted(bookmarks, reverse=True):
        for mark in filter(_is_long, bookmarks[offset]):
            lines, head, samples, checksum = mark.split()
            if (
                head == beginning
                and samples == _sampled_digest(source, offset)
                and (mark == grown_from or int(checksum) == _checksum_of(source, offset))
            ):
                source.first_byte, source.first_line, source.checksum = offset, int(lines) + 1, int(checksum)
                return
    short = (offset for offset, marks in bookmarks.items() if not all(map(_is_long, marks)))
    ahead = sorted(short, reverse=True)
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


def _is_long(digest: str) -> bool:
    return digest.count(" ") == 3


def bookmark(source: Source) -> tuple[int, str]:
    """The offset and digest of what comes before `source.next_line`."""
    place = _place(source)
    # A log that was emptied meanwhile, as by logrotate's `copytruncate`, may hold lines that were not read.
    return (0, "") if source.truncated else place


def _place(source: Source) -> tuple[int, str]:
    lines = min(source.next_line, source.unended_line or 2**62) - 1
    offset, checksum = _bytes_in(source, lines) if source.is_utf8 else (0, 0)
    if offset >= LONG_BYTES:
        head, samples = _digest_of(source, [(0, _END_BYTES)]), _sampled_digest(source, offset)
        return offset, f"{lines} {head} {samples} {checksum}"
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


def _bytes_in(source: Source, lines: int) -> tuple[int, int]:
    """The length and checksum of the first `lines` lines, whichever way they end."""
    position, checksum, left = source.first_byte, source.checksum, lines - (source.first_line - 1)
    stream = source.bytes_from(position)
    while left > 0 and (chunk := stream.read(2**20)):
        if chunk.endswith(b"\r") and stream.peek(1).startswith(b"\n"):
            chunk += stream.read(1)
        count = chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")
        if count >= left:
            chunk = b"".join(chunk.splitlines(keepends=True)[:left])
        position, checksum, left = position + len(chunk), zlib.crc32(chunk, checksum), left - count
    return position, checksum


def _checksum_of(source: Source, length: int) -> int:
    checksum = 0
    for piece in source.pieces((begin, min(begin + 2**20, length)) for begin in range(0, length, 2**20)):
        checksum = zlib.crc32(piece, checksum)
    return checksum


def _sampled_digest(source: Source, length: int) -> str:
    """A change that adds or removes a byte moves everything after it, so the end alone shows that."""
    end = max(length - _END_BYTES, 0)
    step = max(end // _SAMPLES, _SAMPLE_BYTES)
    samples = [(begin, min(begin + _SAMPLE_BYTES, end)) for begin in range(0, end, step)]
    return _digest_of(source, [*samples, (end, length)])


def _digest_of(source: Source, spans: list[tuple[int, int]]) -> str:
    return hashlib.sha256(b"".join(source.pieces(spans))).hexdigest()
