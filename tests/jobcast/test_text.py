import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.errors import InputError
from jobcast.settings import load_settings
from jobcast.text import decode, is_binary, read_text, storable

TEXT = "#!/bin/sh\necho caf\u00e9 \u20ac\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, line_end):
    raw = TEXT.replace("\n", line_end).encode(encoding)
    assert decode(raw) == TEXT
    assert not is_binary(raw)


@given(st.binary())
def test_any_bytes_decode_to_what_can_be_stored(raw):
    assert b"\0" not in storable(decode(raw)).encode()


def test_half_a_surrogate_pair_and_a_nul_are_replaced():
    assert storable("a\udce9\0\u00e9") == "a?\ufffd\u00e9"


@pytest.mark.parametrize("encoding", UNICODE)
def test_valid_text_passes_the_strict_reader(tmp_path, encoding):
    (path := tmp_path / "file").write_bytes(TEXT.encode(encoding))
    assert read_text(path) == TEXT


@pytest.mark.parametrize(
    "raw",
    [
        b'# settings\ndatabase_url = "sqlite:////caf\xe9.db"\n',
        b"\xef\xbb\xbf#\n\xe9 = 1\n",
        '# settings\nmlflow_url = "\ud800"\n'.encode("utf-16", "surrogatepass"),
    ],
)
def test_settings_that_are_not_valid_text_are_refused(tmp_path, raw):
    (path := tmp_path / "jobcast.toml").write_bytes(raw)
    with pytest.raises(InputError, match=r"jobcast\.toml, line 2: .*Save the file as UTF-8"):
        load_settings(path)
