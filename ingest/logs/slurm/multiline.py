"""Joins the lines of sacct rows whose free text holds a newline.

There is one parser for each place where the newline can be. Each looks at `pieces[at]`, and returns the row
that starts there with the number of pieces that it took, or None.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jobcast.ingest.logs.slurm.layout import MOST_EXTRA_FIELDS, Layout
from jobcast.ingest.logs.slurm.messages import message_in

MOST_LINES = 2000


class Piece(NamedTuple):
    """A row, which has `fields` and may have several lines, or else one line that is not a row."""

    line: int
    text: str
    fields: list[str] | None


Joined = tuple[Piece, int] | None
Parser = Callable[[Layout, Sequence[Piece], int], Joined]


def join_lines(layout: Layout, first: int, lines: Sequence[str]) -> list[Piece]:
    """Every line ends up in exactly one piece. `first` is the number of the first line."""
    pieces = [
        Piece(number, line, None if message_in(line) else layout.align(line))
        for number, line in enumerate(lines, first)
    ]
    pieces = list(_scan(layout, pieces, newline_in_middle))
    return list(_scan(layout, pieces, _newline_at_edge))


def _scan(layout: Layout, pieces: Sequence[Piece], parser: Parser) -> Iterator[Piece]:
    at = 0
    while at < len(pieces):
        piece, taken = parser(layout, pieces, at) or (pieces[at], 1)
        yield piece
        at += taken


def _newline_at_edge(layout: Layout, pieces: Sequence[Piece], at: int) -> Joined:
    return newline_in_last_column(layout, pieces, at) or newline_in_first_column(layout, pieces, at)


def newline_in_middle(layout: Layout, pieces: Sequence[Piece], at: int) -> Joined:
    """A line that starts a row but has too few fields takes the fewest further lines that complete it."""
    start = pieces[at]
    delimiters = start.text.count(layout.delimiter)
    if start.fields or not delimiters or not layout.may_start_row(start.text):
        return None
    for end in range(at + 1, min(at + MOST_LINES, len(pieces))):
        following = pieces[end]
        if following.fields or (layout.id_place == 0 and layout.surely_starts_row(following.text)):
            break
        if layout.is_another_row(following.text, start.text):
            break
        delimiters += following.text.count(layout.delimiter)
        if delimiters >= layout.width - 1 and (row := _as_row(layout, pieces[at : end + 1])):
            return row
        if delimiters > layout.width + MOST_EXTRA_FIELDS:
            break
    return None


def newline_in_last_column(layout: Layout, pieces: Sequence[Piece], at: int) -> Joined:
    """A whole row takes the stray lines after it, except blank lines and comments at their end."""
    if not pieces[at].fields:
        return None
    last = at + _count_stray(layout, pieces, at + 1)
    last = next((end for end in range(at, last) if _is_cut_row(layout, pieces[end + 1], pieces[at])), last)
    while last > at and is_blank_or_comment(pieces[last].text):
        last -= 1
    return _as_row(layout, pieces[at : last + 1]) if last > at else None


def newline_in_first_column(layout: Layout, pieces: Sequence[Piece], at: int) -> Joined:
    """Stray lines join the row after them, if the first column is free text."""
    if not layout.starts_with_free_text or is_blank_or_comment(pieces[at].text):
        return None
    last = at + _count_stray(layout, pieces, at)
    return _as_row(layout, pieces[at : last + 1]) if at < last < len(pieces) and pieces[last].fields else None


def is_blank_or_comment(line: str) -> bool:
    return line.startswith("#") or not line.strip(" \t|;,\x1f")


def is_stray(layout: Layout, piece: Piece) -> bool:
    """Whether it is neither a row, nor a damaged row, nor a header, and so may be part of some free text."""
    if piece.fields or layout.surely_starts_row(piece.text) or layout.is_header(piece.text):
        return False
    if message_in(piece.text) or (layout.id_place and layout.id_in(piece.text)):
        return False
    return piece.text.count(layout.delimiter) < max(layout.width - 2, 3)


def _is_cut_row(layout: Layout, piece: Piece, row: Piece) -> bool:
    """Whether a stray line is a row that broke off just after its id."""
    if layout.delimiter in piece.text and layout.id_in(piece.text):
        return True
    return layout.is_another_row(piece.text, row.text)


def _count_stray(layout: Layout, pieces: Sequence[Piece], at: int) -> int:
    end = min(at + MOST_LINES, len(pieces))
    return next((place for place in range(at, end) if not is_stray(layout, pieces[place])), end) - at


def _as_row(layout: Layout, pieces: Sequence[Piece]) -> Joined:
    if any(message_in(piece.text) for piece in pieces):
        return None
    text = "\n".join(piece.text for piece in pieces)
    fields = layout.align(text)
    return (Piece(pieces[0].line, text, fields), len(pieces)) if fields else None
