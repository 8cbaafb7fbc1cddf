import re

from hypothesis import given
from hypothesis import strategies as st

from jobcast.ingest.parsing.cells import strings
from jobcast.ingest.parsing.spans import after, before, listed_value

TEXTS = st.lists(st.sampled_from(["mem=", "vmem=", ",", ".", "é", "7"]), max_size=6).map("".join)


@given(st.lists(st.none() | TEXTS, max_size=10))
def test_text_is_cut_as_python_cuts_it(texts):
    def each(cut):
        return [None if text is None else cut(text) for text in texts]

    # A slice of a column shares the text before it.
    column = strings(["mem=1.é", *texts])[1:]
    assert before(column, ".").to_pylist() == each(lambda text: text.split(".", 1)[0])
    assert after(column, ".").to_pylist() == each(lambda text: text.split(".", 1)[-1])
    assert listed_value(column, "mem").to_pylist() == each(
        lambda text: next(iter(re.findall(r"(?:^|,)mem=([^,]*)", text)), None)
    )
