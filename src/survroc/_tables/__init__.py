"""Files as they come become columns and marker matrices, or a ValueError that names the fix."""

from survroc._tables.matrix import JoinedMatrix, read_matrix
from survroc._tables.table import Table, read_table

__all__ = ["JoinedMatrix", "Table", "read_matrix", "read_table"]
