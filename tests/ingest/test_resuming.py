import gzip
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobcast.ingest import resuming
from jobcast.ingest.paths import opened
from jobcast.settings.ingest import ReadSettings
from support.inputs import write


def follow(path, content, bookmarks, grown_from=None):
    """The new lines with their numbers, and the bookmarks after them."""
    with opened(write(path, content), ReadSettings()) as source:
        resuming.resume_after(source, bookmarks, grown_from)
        source.growing = True
        lines = list(source.lines())
        offset, digest = resuming.bookmark(source)
    return lines, {offset: {digest}}


LINES = st.tuples(
    st.sampled_from([b"a", b"caf\xc3\xa9", b"caf\xe9", b"\0 b"]), st.sampled_from([b"\n", b"\r\n", b"\r"])
).map(b"".join)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(LINES, max_size=4).map(b"".join), max_size=5), st.booleans(), st.booleans())
def test_a_log_that_becomes_long_is_read_once_and_numbered_as_a_whole(monkeypatch, parts, bom, compress):
    monkeypatch.setattr(resuming, "LONG_BYTES", 20)
    monkeypatch.setattr(resuming, "_END_BYTES", 8)
    content, bookmarks, found = b"\xef\xbb\xbfthe first line\n" if bom else b"the first line\n", {}, []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        for part in [b"", *parts]:
            content += part
            lines, bookmarks = follow(path, content + b"half", bookmarks)
            found += lines
        content += b"the last line\n"
        found += follow(path, gzip.compress(content) if compress else content, bookmarks)[0]
        assert found == follow(path, content, {})[0]


@pytest.fixture
def long_log(tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "LONG_BYTES", 2**20)
    content = b"".join(b"%0999d\n" % number for number in range(8000))
    return content, follow(tmp_path / "log", content, {})[1]


def test_what_was_read_of_a_long_log_is_not_read_again(tmp_path, long_log, monkeypatch):
    content, bookmarks = long_log
    counts, preadv, pread = [], os.preadv, os.pread
    monkeypatch.setattr("os.pread", lambda *arguments: counts.append(arguments[1]) or pread(*arguments))
    monkeypatch.setattr("os.preadv", lambda *arguments: counts.append(preadv(*arguments)) or counts[-1])
    (digest,) = bookmarks[len(content)]
    assert follow(tmp_path / "log", content + b"new\n", bookmarks, digest)[0] == [(8001, "new")]
    assert sum(counts) < len(content) / 3


def test_a_long_log_that_was_rewritten_is_read_from_its_beginning(tmp_path, long_log):
    content, bookmarks = long_log
    longer_in_the_middle = content[:4_001_500] + b"0" + content[4_001_500:]
    for rewritten, lines in ((longer_in_the_middle, 8000), (content[:-1000], 7999)):
        assert len(follow(tmp_path / "log", rewritten, bookmarks)[0]) == lines


def test_lines_written_to_a_log_that_was_emptied_during_an_ingest_are_not_skipped(tmp_path):
    path = write(tmp_path / "log", "old 1\nold 2\n")
    with opened(path, ReadSettings()) as source:
        list(source.lines())
        path.write_text("new 1\n")
        offset, digest = resuming.bookmark(source)
    assert follow(path, "new 1\n", {offset: {digest}})[0] == [(1, "new 1")]
