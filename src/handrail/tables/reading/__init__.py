"""Reading tables as people really save them."""

from handrail.tables.reading.reader import read_table

__all__ = ["read_table"]
