"""What every reader must do, whatever its format."""

import bz2
import gzip
import json
import lzma
import random
import re

import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from sqlalchemy import func, select

from jobcast.errors import InputError, JobcastError
from jobcast.ingest import limits
from jobcast.ingest import source as source_module
from jobcast.ingest.formats import FORMATS
from jobcast.store.database import open_database
from jobcast.store.schema.jobs import metadata
from support.inputs import EVERY_FORMAT, ingest, read, sacct, stored

TEXT_FORMATS = [name for name, content in EVERY_FORMAT.items() if isinstance(content, str)]
COMPRESSORS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    lambda data: pa.compress(data, "zstd", asbytes=True),
]


def as_bytes(name):
    content = EVERY_FORMAT[name]
    return content.encode() if isinstance(content, str) else content


def values(result):
    return result.rows.drop(columns=["line", "text", "moment"], errors="ignore")


def damaged(content, seed):
    chance = random.Random(seed)
    data, at = bytearray(content), chance.randrange(len(content))
    if seed % 4 == 0:
        del data[at:]
    elif seed % 4 == 1:
        del data[at : at + chance.randint(1, 30)]
    elif seed % 4 == 2:
        data[at:at] = chance.randbytes(chance.randint(1, 12))
    else:
        for _ in range(6):
            data[chance.randrange(len(data))] = chance.choice(b'09|,;:"{}[]=-. \n\x00\xffx')
    return bytes(data)


def test_the_suite_covers_every_format_but_darshan_which_has_its_own():
    assert set(EVERY_FORMAT) == set(FORMATS) - {"darshan"}


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_it_is_detected_and_reads_the_same_compressed(name):
    plain = read(as_bytes(name))
    assert plain.format == name
    assert len(plain.rows) == 5
    assert not plain.faults
    for compress in COMPRESSORS:
        assert_frame_equal(values(read(compress(as_bytes(name)))), values(plain))


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_it_reads_the_same_as_people_save_it(name):
    text = EVERY_FORMAT[name]
    saved = [text.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "latin-1")]
    saved += [text.replace("\n", "\r\n"), text.replace("\n", "\r"), text.rstrip("\n"), f"\n{text}\n\n"]
    for content in saved:
        assert_frame_equal(values(read(content)), values(read(text)))


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_where_blocks_are_cut_does_not_matter(name, monkeypatch):
    whole = read(EVERY_FORMAT[name])
    chunks = source_module.Source.chunks
    monkeypatch.setattr(source_module, "BLOCK_CHARACTERS", 90)
    monkeypatch.setattr(
        source_module.Source, "chunks", lambda self, size=37, **rest: chunks(self, size, **rest)
    )
    cut = read(EVERY_FORMAT[name])
    assert_frame_equal(values(cut), values(whole))
    assert cut.rows["line"].tolist() == whole.rows["line"].tolist()


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_damage_gives_faults_or_an_error_that_names_the_file(name):
    noticed = 0
    for seed in range(24):
        try:
            noticed += bool(
                read(damaged(as_bytes(name), seed), "log", format=name if seed % 3 else None).faults
            )
        except InputError as error:
            assert error.file.endswith("log") and error.cause
            noticed += 1
    assert noticed or name == "scripts"


def test_empty_cut_and_garbled_files_are_refused_and_change_nothing(home):
    def everything():
        with open_database(home).connect() as connection:
            counts = {
                name: connection.scalar(select(func.count()).select_from(t))
                for name, t in metadata.tables.items()
            }
        return counts, stored(home).to_csv()

    ingest(home, EVERY_FORMAT["csv"])
    before = everything()
    for name in FORMATS:
        whole = gzip.compress(as_bytes(name if name in EVERY_FORMAT else "csv"))
        for content in (b"", b" \n\n", whole[:-12], random.Random(0).randbytes(600)):
            with pytest.raises(JobcastError, match="inputs/input"):
                ingest(home, content, format=name, site="s" if content else "new")
    assert everything() == before


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compressed_data_that_is_cut_short_is_refused(compress):
    with pytest.raises(InputError, match="cut short"):
        read(compress(as_bytes("sacct"))[:-9])


def test_a_line_past_the_limit_is_refused_by_number():
    with pytest.raises(InputError, match="line 3: the line is longer than the limit"):
        read(sacct({}) + "x" * (limits.LINE_CHARACTERS + 1))


def test_expansion_and_size_have_limits(monkeypatch):
    packed = lzma.compress(sacct(*[{}] * 20_000).encode())
    monkeypatch.setattr(limits, "EXPANSION_FREE_BYTES", 1000)
    with pytest.raises(InputError, match="500 times its size"):
        read(packed)
    with pytest.raises(InputError, match="max_file_bytes"):
        read(packed, max_expansion=10**6, max_file_bytes=10_000)
    assert len(read(packed, max_expansion=10**6).rows) == 20_000


@pytest.mark.parametrize("depth", [limits.JSON_DEPTH + 1, 100_000])
def test_json_has_a_limit_on_depth(depth):
    nested = "[" * depth + "]" * depth
    with pytest.raises(InputError, match="deeper than the limit"):
        read(EVERY_FORMAT["squeue-json"].replace('"ann"', nested))
    assert "deeper than the limit" in read(EVERY_FORMAT["jsonl"] + f'{{"name": {nested}}}\n').faults[6]


def test_brackets_in_text_are_not_depth():
    assert read(json.dumps({"job_id": 1, "submit": 5, "name": "[" * 200})).job["name"] == "[" * 200


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Dear all,\nthe cluster is down.\n", "no known format"),
        (b"PK\x03\x04abc", "workbook"),
        ("1|a|b\n", "--columns"),
    ],
)
def test_an_unknown_format_says_what_to_do(content, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(content)
