import textwrap

import pytest

from support.inputs import MIB, T0, has, read

WIDTHS = {"JobID": -12, "JobName": 10, "State": 10, "Submit": 10, "MaxRSS": 8}


def table(*rows):
    """As sacct pads and cuts."""

    def cell(value, width):
        data = str(value).encode()
        data = data if len(data) <= abs(width) else data[: abs(width) - 1] + b"+"
        return (data.ljust(-width) if width < 0 else data.rjust(width)).decode() + " "

    lines = [WIDTHS, ["-" * abs(width) for width in WIDTHS.values()], *rows]
    return "".join("".join(map(cell, line, WIDTHS.values())) + "\n" for line in lines)


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: text.replace(" \n", "\n"),
        lambda text: text + text,
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: textwrap.indent(text, "    "),
    ],
)
def test_names_may_have_spaces_and_accents(save):
    result = read(save(table([7, "é b  c++", "FAILED", T0, ""])))
    assert not result.faults
    assert set(result.table["name"]) == {"é b  c++"}


def test_a_value_that_is_cut_is_unknown_unless_its_beginning_is_enough():
    result = read(
        table([1234567, "a-very-long-name", "OUT_OF_MEMORY", T0, ""], ["1234567.batch", "", "", T0, "1M"])
    )
    has(result.job, name=None, state="out_of_memory", mem_max_bytes=MIB)
    assert "Some values of JobName were cut short" in result.notes[0]


def test_a_cut_id_or_a_shifted_row_is_a_fault():
    result = read(table(["123456789_1000", "a", "FAILED", T0, ""]) + f"8 b FAILED {T0}\n")
    assert "JobID '123456789_1+' is cut short" in result.faults[3]
    assert "not under the columns" in result.faults[4]
