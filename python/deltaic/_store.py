"""A folder of tables and views."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, Literal, NamedTuple
from weakref import WeakSet

from deltaic import _core
from deltaic._caller import USUAL_CONCURRENCY
from deltaic._functions import Declaration, GuardedTurn
from deltaic._serving import Server, Subscription
from deltaic._tables import Tables


class RefreshReport(NamedTuple):
    """What a refresh did for one object."""

    name: str
    #: `skipped`, `incremental`, `partial` or `full`.
    strategy: str
    reason: str
    rows_in: int
    rows_out: int
    seconds: float


class ModelReport(NamedTuple):
    """What `Store.define` did with one statement, or in one refresh."""

    name: str
    kind: str
    #: Such as `created`, `replaced`, `unchanged`, `incremental` or `rebuilt`.
    outcome: str
    reason: str
    rows: int
    seconds: float


class Store(Tables):
    """A connection to a folder of tables and views, from `deltaic.open` or `connect`.

    Calls on it from several threads take turns. Other Python threads run during a call, and Ctrl-C stops it.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        read_only: bool = False,
        timeout: float | None = None,
        shards: int | None = None,
    ) -> None:
        self._path = None if path is None else os.fspath(path)
        super().__init__(_core.open(self._path, read_only, timeout, shards), threading.RLock())
        self._dependents: WeakSet[Subscription | Server] = WeakSet()

    def connect(self) -> Store:
        """Another connection to this store, with its own transaction, settings and temporary objects."""
        other = copy(self)
        Tables.__init__(other, self._native.connect(), threading.RLock())
        other._dependents = WeakSet()
        return other

    def refresh(self, name: str | None = None, full: bool = False) -> list[RefreshReport]:
        """Brings sources, materialized views and sinks up to date, or `name` and what it reads. `full` rebuilds it."""
        with self._turn:
            return [RefreshReport(*row) for row in self._native.refresh(name, full)]

    def create_function(
        self,
        name: str,
        fn: Callable[..., Any],
        parameters: Sequence[Any] | None = None,
        return_type: Any = None,
        type: Literal["native", "arrow"] = "native",
        *,
        version: object = None,
        concurrency: int = USUAL_CONCURRENCY,
    ) -> Store:
        """Lets SQL call `fn`, until this connection closes. A materialized view calls it once for each new argument.

        Its annotations give the types, unless `parameters` and `return_type` do, as SQL or as Python types. With
        `type="arrow"` it takes and gives pyarrow arrays. A change to its code, or to a value that it uses, runs it
        again; with `version`, only a change of that label does. `concurrency` bounds the calls of an `async` one.
        """
        self._add_function(Declaration(name, fn, parameters, return_type, type, version, concurrency))
        return self

    def _add_function(self, declared: Declaration) -> None:
        if not isinstance(self._turn, GuardedTurn):
            self._turn = GuardedTurn(self._turn)
        self._turn.add(self._native, declared)

    def define(self, script: str, *, dry_run: bool = False) -> list[ModelReport]:
        """Makes one model what `script` says, as `deltaic run` would, and brings it and its inputs up to date.

        It may replace any table. A view that was defined in this way, and cannot follow the change, is a plain table
        until it is defined again.
        """
        with self._turn:
            return [ModelReport(*row) for row in _core.define(self._native, script, dry_run)]

    def follow(self, stop: threading.Event | None = None) -> None:
        """Refreshes whenever a source has more or the clock makes a view due.

        It ends when `stop` is set, the store is closed or every source has ended. Without a source, it goes on while
        anything waits for the clock. Other threads can read meanwhile, and write between its rounds.
        """
        _core.follow(self._native, (stop or threading.Event()).is_set)

    def subscribe(self, name: str, since: int | None = None) -> Subscription:
        """The current rows as a full delta, or the changes after version `since`, and then each later commit's."""
        with self._turn:
            subscription = Subscription(_core.Subscription(self._native, name, since))
            self._dependents.add(subscription)
            return subscription

    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 8421,
        sql_port: int | None = None,
        write: bool = False,
        token: str | None = None,
        read_token: str | None = None,
        tls_cert: str | os.PathLike[str] = "",
        tls_key: str | os.PathLike[str] = "",
        allow_hosts: Sequence[str] = (),
        allow_paths: Sequence[str | os.PathLike[str]] = (),
        max_connections: int = 200,
        login_timeout: float = 10,
        idle_timeout: float = 20,
    ) -> Server:
        """Does what `deltaic serve` does, in the background."""
        access = (token or os.environ.get("DELTAIC_TOKEN", ""), allow_hosts, sql_port, write, read_token or "")
        limits = (max_connections, float(login_timeout), float(idle_timeout))
        options = _core.ServeOptions(host, port, *access, tls_cert, tls_key, allow_paths, *limits)
        with self._turn:
            server = Server(_core.start_server(self._native, options))
            self._dependents.add(server)
            return server

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        """Commits the writes of a `with` block together, or none of them if it raises.

        Other threads on this connection wait. With `write`, so do other writers from the start, and the block can
        read and then write without a conflict.
        """
        with self._turn:
            self.sql("BEGIN READ WRITE" if write else "BEGIN")
            try:
                yield
            except BaseException:
                with suppress(_core.Error):  # the block may have ended it already
                    self.sql("ROLLBACK")
                raise
            self.sql("COMMIT")

    def backup(self, folder: str | os.PathLike[str]) -> int:
        """Copies the newest version and its history to a new folder or an object store, and returns that version."""
        with self._turn:
            return self._native.backup(os.fspath(folder))

    @property
    def version(self) -> int:
        """The newest committed version."""
        with self._turn:
            return self._native.version()

    def interrupt(self) -> None:
        """Makes the call that another thread is running raise `Error`. Its unfinished work is not committed."""
        self._native.interrupt()

    def close(self) -> None:
        """Ends `follow`, its servers and its subscriptions, and rolls back an open transaction.

        The last connection to close lets other processes write.
        """
        with self._turn:
            for dependent in list(self._dependents):
                dependent.close()
            self._native.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<deltaic.Store {'(temporary)' if self._path is None else repr(self._path)}>"


def open(
    path: str | os.PathLike[str] | None = None,
    *,
    read_only: bool = False,
    timeout: float | None = None,
    shards: int | None = None,
) -> Store:
    """Opens the store in the folder `path`. A missing or empty folder becomes a store at the first write.

    Without a path the store is temporary. One process writes a store at a time; `read_only` never does. A write waits
    up to `timeout` seconds for another process's writer, or for another connection's open transaction.
    With `shards`, a new store is spread over that many Ray actors.
    """
    return Store(path, read_only=read_only, timeout=timeout, shards=shards)


def restore(
    uri: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    version: int | None = None,
    reuse: str | os.PathLike[str] = "",
    shards: int | None = None,
) -> int:
    """Makes a new store of a backup in an object store, by default the last, and returns its version.

    The files that the store `reuse` has unchanged are taken from there. With `shards`, the backup is a folder, and the
    new store has that many.
    """
    return _core.restore(os.fspath(uri), os.fspath(folder), version, os.fspath(reuse), shards)


def prune_backups(uri: str, keep: int) -> int:
    """Removes all but the last `keep` backups at a place in an object store, and returns how many it removed."""
    return _core.prune_backups(uri, max(keep, 0))
