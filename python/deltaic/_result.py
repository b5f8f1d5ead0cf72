"""The rows of a statement, in the forms that Python programs want."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from deltaic import _core

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

_ROWS_SHOWN = 40
_CELL_WIDTH = 100


class Result:
    """The rows of one statement. It can be read any number of times, also after its store has closed."""

    __slots__ = ("_native",)

    def __init__(self, native: _core.Result) -> None:
        self._native = native

    @property
    def columns(self) -> list[str]:
        """The name of each column."""
        return self._native.columns()

    @property
    def types(self) -> list[str]:
        """The SQL type of each column."""
        return self._native.types()

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows as tuples of the values that DuckDB's client gives. A `TIMESTAMPTZ` comes in UTC."""
        return self._native.fetch()

    def arrow(self) -> pa.Table:
        """A pyarrow table. A column that Arrow's plain types cannot hold exactly comes as its SQL text."""
        import pyarrow as pa

        return pa.RecordBatchReader.from_stream(self).read_all()

    def df(self) -> pd.DataFrame:
        """A pandas frame. Integer columns with NULLs get pandas' nullable types, so that none is rounded."""
        import pandas as pd
        import pyarrow as pa

        table = self._for_frames()
        frame = table.to_pandas(date_as_object=False)
        for i, column in enumerate(table.columns):
            if pa.types.is_integer(column.type) and column.null_count:
                nullable = pd.api.types.pandas_dtype(str(column.type).title().replace("Uint", "UInt"))
                frame.isetitem(i, column.to_pandas(types_mapper={column.type: nullable}.get))
        return frame

    def pl(self) -> pl.DataFrame:
        """A polars frame."""
        import polars as pl

        return pl.DataFrame(self._for_frames())

    def _for_frames(self) -> pa.Table:
        """Sums of integers as 64-bit integers where they fit, and intervals as durations."""
        import pyarrow as pa

        table = self.arrow()
        for i, (column, sql_type) in enumerate(zip(table.columns, self.types, strict=True)):
            if sql_type in ("HUGEINT", "UHUGEINT"):
                with contextlib.suppress(pa.ArrowInvalid):
                    table = table.set_column(i, table.column_names[i], column.cast(pa.int64()))
            elif pa.types.is_interval(column.type):
                spans = [
                    span and timedelta(days=30 * span.months + span.days, microseconds=span.nanoseconds // 1000)
                    for span in column.to_pylist()
                ]
                table = table.set_column(i, table.column_names[i], pa.array(spans, pa.duration("us")))
        return table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """The rows as Arrow batches."""
        import pyarrow as pa

        yield from pa.RecordBatchReader.from_stream(self)

    def __len__(self) -> int:
        return self._native.row_count()

    def __repr__(self) -> str:
        return self._native.as_table(_ROWS_SHOWN, _CELL_WIDTH).rstrip("\n")

    def _repr_html_(self) -> str:
        from html import escape

        def cell(value: object) -> str:
            text = str(value)
            return escape(text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 1] + "…")

        columns = zip(self.columns, self.types, strict=True)
        head = "".join(f"<th>{escape(name)}<br><small>{escape(kind)}</small></th>" for name, kind in columns)
        body = "".join(
            "<tr>" + "".join(f"<td>{'<i>NULL</i>' if v is None else cell(v)}</td>" for v in row) + "</tr>"
            for row in self._native.fetch(_ROWS_SHOWN)
        )
        shown = f"first {_ROWS_SHOWN} of " if len(self) > _ROWS_SHOWN else ""
        count = f"{shown}{len(self)} {'row' if len(self) == 1 else 'rows'}"
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table><p>{count}</p>"


class Delta:
    """The net change to a table or materialized view since some version."""

    __slots__ = ("deletes", "is_full", "upserts", "version", "zset")

    def __init__(self, native: _core.Delta) -> None:
        #: The table's columns and `_weight`: +1 for a row that came, -1 for one that went.
        self.zset = Result(native.zset)
        #: The rows that came.
        self.upserts = Result(native.upserts)
        #: The keys that are gone; without a key, the rows that went.
        self.deletes = Result(native.deletes)
        #: Whether this is all of the current rows instead, so that whatever was read before must be forgotten.
        self.is_full = native.is_full
        #: The `since` of the next read.
        self.version = native.version

    def __repr__(self) -> str:
        return f"{'All rows at' if self.is_full else 'Changes up to'} version {self.version}:\n{self.zset!r}"
