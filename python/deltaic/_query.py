"""`deltaic --from`, in process."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, TypeAlias, overload

from deltaic import _core
from deltaic._arguments import Rows, stream
from deltaic._result import Result

if TYPE_CHECKING:
    import pyarrow as pa

Path: TypeAlias = str | os.PathLike[str]
#: A URI, or a mapping with `uri` and the options of a source.
Source: TypeAlias = Path | Mapping[str, object]


class Stream:
    """The rows of a query that follows its input, as Arrow batches. It reads only while it is iterated.

    With a checkpoint, a batch counts as taken when the next is asked for, so none is lost and the last may come again.
    """

    def __init__(self, native: _core.QueryStream) -> None:
        self._native: _core.QueryStream | None = native
        self._batches: Iterator[pa.RecordBatch] = iter(())

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> pa.RecordBatch:
        while (batch := next(self._batches, None)) is None:
            rows = self._next_rows()
            if rows is None:
                self.close()
                raise StopIteration
            self._batches = iter(Result(rows))
        return batch

    def _next_rows(self) -> _core.Result | None:
        try:
            return self._native.next() if self._native else None
        except _core.Error:
            if self._native is None:  # closed by another thread
                return None
            self.close()
            raise

    def close(self) -> None:
        """Ends the iteration, also one that is waiting on another thread, and lets go of the checkpoint."""
        native, self._native = self._native, None
        if native:
            native.interrupt()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)} microseconds"
    return ",".join(value) if isinstance(value, list | tuple) else str(value)


def _endpoint(source: Source) -> tuple[str, dict[str, str]]:
    options = (
        {name: _text(value) for name, value in source.items()}
        if isinstance(source, Mapping)
        else {"uri": os.fspath(source)}
    )
    if "uri" not in options:
        raise _core.InputError("a source that is given as a mapping needs the key 'uri'")
    return options.pop("uri"), options


@overload
def query(
    sql: str,
    source: Source | None = None,
    *,
    tables: Mapping[str, Rows] | None = None,
    dimensions: Mapping[str, Source] | None = None,
    follow: Literal[False] = False,
    checkpoint: Path | None = None,
    final: bool = False,
) -> Result: ...
@overload
def query(
    sql: str,
    source: Source,
    *,
    tables: Mapping[str, Rows] | None = None,
    dimensions: Mapping[str, Source] | None = None,
    follow: Literal[True],
    checkpoint: Path | None = None,
) -> Stream: ...
def query(
    sql: str,
    source: Source | None = None,
    *,
    tables: Mapping[str, Rows] | None = None,
    dimensions: Mapping[str, Source] | None = None,
    follow: bool = False,
    checkpoint: Path | None = None,
    final: bool = False,
) -> Result | Stream:
    """Runs one query over a file, glob, folder or topic, which it calls by that name.

    `dimensions` are further files or topics, and `tables` further frames. Without `follow` or `checkpoint` the result
    is the batch answer. With a `checkpoint` it is what is new since the last call, and `final` closes all windows.
    """
    native = _core.open_query(
        sql,
        None if source is None else _endpoint(source),
        {name: _endpoint(dimension) for name, dimension in (dimensions or {}).items()},
        {name: stream(rows) for name, rows in (tables or {}).items()},
        follow,
        None if checkpoint is None else os.fspath(checkpoint),
        final,
    )
    if follow:
        return Stream(native)
    try:
        return Result(native.all())
    finally:
        del native  # a traceback would keep the checkpoint locked
