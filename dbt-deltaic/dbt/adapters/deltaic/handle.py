"""A connection to a store, in the shape of Python's database API, which dbt expects."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import deltaic

_COMMENTS = re.compile(r"/\*.*?\*/|--[^\n]*", re.DOTALL)
_CONTROL = re.compile(r"\s*(begin|start|commit|end|rollback|abort)(\s+(transaction|work))?[\s;]*", re.IGNORECASE)
#: A read that merely has one of these words only waits its turn.
_WRITES = re.compile(
    r"\b(alter|call|comment\s+on|copy|create|delete|drop|execute|import|insert|merge|refresh|sync|truncate|update)\b",
    re.IGNORECASE,
)


class Handle:
    """dbt begins a transaction even to read. Here it begins at its first write, so that readers wait for nobody.

    Writers queue for `turn`, which all handles of a store share, however long the model before them takes.
    """

    def __init__(self, store: deltaic.Store, turn: threading.Lock) -> None:
        self.store = store
        self.turn = turn
        self._is_begun = False
        self._has_turn = False
        self._is_cancelled = False

    def cursor(self) -> Cursor:
        return Cursor(self)

    def execute(self, sql: str, params: Sequence[Any] | None = None) -> deltaic.Result | None:
        if control := _CONTROL.fullmatch(_COMMENTS.sub(" ", sql)):
            actions = {"begin": self.begin, "start": self.begin, "commit": self.commit, "end": self.commit}
            actions.get(control[1].lower(), self.rollback)()
            return None
        if not _WRITES.search(sql):
            return self.store.sql(sql, params)
        with self.writing():
            return self.store.sql(sql, params)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Outside a transaction, it gives the turn up again at the end of the block."""
        is_first = not self._has_turn
        if is_first:
            self.turn.acquire()
        try:
            if self._is_cancelled:
                raise deltaic.Error("interrupted")
            if is_first and self._is_begun:
                self.store.sql("BEGIN READ WRITE")
                self._has_turn = True
            yield
        finally:
            if not self._has_turn:
                self.turn.release()

    def begin(self) -> None:
        self._is_begun = True

    def commit(self) -> None:
        self._end("COMMIT")

    def rollback(self) -> None:
        self._end("ROLLBACK")

    def cancel(self) -> None:
        """Safe from any thread."""
        self._is_cancelled = True
        self.store.interrupt()

    def close(self) -> None:
        try:
            self.rollback()
        finally:
            self.store.close()

    def _end(self, statement: str) -> None:
        self._is_begun = False
        if not self._has_turn:
            return
        try:
            self.store.sql(statement)
        finally:
            self._has_turn = False
            self.turn.release()


class Cursor:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._result: deltaic.Result | None = None
        self._rows: Iterator[tuple[Any, ...]] | None = None

    def execute(self, sql: str, params: Sequence[Any] | None = None) -> None:
        self._result, self._rows = self._handle.execute(sql, params), None

    @property
    def description(self) -> list[tuple[str, str]] | None:
        """The name and the SQL type of each column."""
        return None if self._result is None else list(zip(self._result.columns, self._result.types, strict=True))

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(self._unread(), None)

    def fetchmany(self, size: int) -> list[tuple[Any, ...]]:
        return list(islice(self._unread(), size))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self._unread())

    def _unread(self) -> Iterator[tuple[Any, ...]]:
        if self._rows is None:
            self._rows = iter([] if self._result is None else self._result.fetchall())
        return self._rows
