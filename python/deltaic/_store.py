"""A folder of tables and views."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from typing import NamedTuple

from deltaic import _core
from deltaic._arguments import Columns, Params, Rows, names, parameters, stream
from deltaic._result import Result


class RefreshReport(NamedTuple):
    """What a refresh did for one object."""

    name: str
    #: `skipped`, `incremental`, `partial` or `full`.
    strategy: str
    reason: str
    rows_in: int
    rows_out: int
    seconds: float


class Store:
    """A folder of tables and views, from `deltaic.open`.

    Calls from several threads take turns. Other Python threads run during a call, and Ctrl-C stops it.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, read_only: bool = False) -> None:
        self._path = None if path is None else os.fspath(path)
        self._native = _core.open(self._path, read_only)
        self._turn = threading.RLock()

    def sql(self, text: str, params: Params | None = None, *, tables: Mapping[str, Rows] | None = None) -> Result:
        """Runs one or more statements, and returns the result of the last.

        `params` is a list for `?` and `$1`, or a dict for `$name`. The statements can read `tables` by name.
        """
        values, row = parameters(params)
        streams = {name: stream(rows) for name, rows in (tables or {}).items()}
        with self._turn:
            return Result(self._native.sql(text, values, row, streams))

    def refresh(self, name: str | None = None, full: bool = False) -> list[RefreshReport]:
        """Brings every view up to date, or only `name` and what it reads. `full` rebuilds it."""
        with self._turn:
            return [RefreshReport(*row) for row in self._native.refresh(name, full)]

    def append_table(self, name: str, rows: Rows, *, pk: Columns | None = None, fail_on_conflict: bool = True) -> bool:
        """Adds rows, creating the table if need be, and returns whether anything changed.

        A stored row sent again is skipped; the same key with other values raises `ConflictError`.
        `fail_on_conflict=False` leaves the key of a table that this call creates unchecked.
        """
        with self._turn:
            return self._native.append_table(name, stream(rows), names(pk), fail_on_conflict)

    @property
    def version(self) -> int:
        """The newest committed version."""
        with self._turn:
            return self._native.version()

    def interrupt(self) -> None:
        """Makes the call that another thread is running raise `Error`. Its unfinished work is not committed."""
        self._native.interrupt()

    def close(self) -> None:
        """Rolls back an open transaction and lets another process write."""
        with self._turn:
            self._native.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<deltaic.Store {'(temporary)' if self._path is None else repr(self._path)}>"


def open(path: str | os.PathLike[str] | None = None, *, read_only: bool = False) -> Store:
    """Opens the store in the folder `path`. A missing or empty folder becomes a store at the first write.

    Without a path the store is temporary. One process writes a store at a time; `read_only` never does.
    """
    return Store(path, read_only=read_only)
