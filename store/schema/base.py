"""What the tables share."""

from typing import Any

from sqlalchemy import Column, ForeignKey, Integer, MetaData

metadata = MetaData()


def part_of(table: str, name: str, **options: Any) -> Column[int]:
    """A row is deleted with the row of `table` that it belongs to."""
    return Column(name, Integer, ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)


def site_column(**options: Any) -> Column[int]:
    return part_of("sites", "site_id", nullable=False, **options)
