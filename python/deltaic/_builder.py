"""Queries as chains of calls. The chain is compiled in C++; this only spells it for Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypeVar

from deltaic import _core
from deltaic._arguments import Columns, names, retention

How: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti"]
_Metric = TypeVar("_Metric")


def _metrics(metrics: Mapping[str, _Metric], kind: type[_Metric], module: str) -> list[tuple[str, _Metric]]:
    for name, metric in metrics.items():
        if not isinstance(metric, kind):
            raise _core.QueryError(f"{name} must be a metric of deltaic.{module}, such as {module}.sum('amount')")
    return list(metrics.items())


class Builder:
    """A query, from `Store.trickle`.

    Each method leaves this builder as it is and returns another, or raises a `QueryError` that says how to
    mend the call. Nothing is written until `merge` or `append`.
    """

    __slots__ = ("_native", "_store", "_turn")

    def __init__(self, native: _core.Builder, store: _core.Store, turn: AbstractContextManager[Any]) -> None:
        self._native, self._store, self._turn = native, store, turn

    def _then(self, method: Callable[..., _core.Builder], *arguments: object) -> Builder:
        with self._turn:
            return Builder(method(*arguments), self._store, self._turn)

    def alias(self, name: str) -> Builder:
        """Names these rows for later expressions and for `sql`. Sources are also called `s0`, `s1` and so on."""
        return self._then(self._native.alias, name)

    def join(self, other: Builder, on: Columns | Mapping[str, str], how: How = "inner") -> Builder:
        """Joins on shared column names, or on `{left: right}`. Keys of the same name come out as one column."""
        if not isinstance(other, Builder):
            raise _core.QueryError(f"join takes a builder such as store.trickle('name'), not {other!r}")
        if how not in _core.JoinKind.__members__:
            raise _core.QueryError(f"how must be one of {', '.join(_core.JoinKind.__members__)}, not {how!r}")
        keys = list(on.items()) if isinstance(on, Mapping) else [(name, name) for name in names(on)]
        return self._then(self._native.join, other._native, keys, _core.JoinKind[how])

    def filter(self, predicate: str) -> Builder:
        """Keeps the rows for which a SQL expression is true."""
        return self._then(self._native.filter, predicate)

    def mutate(self, /, **columns: str) -> Builder:
        """Adds or replaces columns with SQL expressions, which see the input and not each other."""
        return self._then(self._native.mutate, list(columns.items()))

    def select(self, projection: str) -> Builder:
        """Chooses the columns with a SQL select list."""
        return self._then(self._native.select, projection)

    def group_by(self, by: Columns) -> Builder:
        """Sets the groups of the next `aggregate` or `accumulate`."""
        return self._then(self._native.group_by, names(by))

    def aggregate(self, /, by: Columns | None = None, **metrics: _core.Aggregate) -> Builder:
        """One row for each group, with a column for each metric of `deltaic.agg`."""
        return self._then(self._native.aggregate, names(by), _metrics(metrics, _core.Aggregate, "agg"))

    def along(self, col: str) -> Builder:
        """Sets the order of `accumulate`. Ties are broken by the other columns, from left to right."""
        return self._then(self._native.along, col)

    def accumulate(self, /, by: Columns | None = None, **metrics: _core.Running) -> Builder:
        """Adds to each row a column for each running metric of `deltaic.acc`."""
        return self._then(self._native.accumulate, names(by), _metrics(metrics, _core.Running, "acc"))

    def sql(self, query: Any) -> Builder:
        """Any query, as text or as an Ibis expression, in which these rows go by their alias."""
        if not isinstance(query, str):
            import ibis

            query = str(ibis.to_sql(query, dialect="duckdb"))
        return self._then(self._native.sql, query)

    def schema(self) -> dict[str, str]:
        """Each column's SQL type."""
        with self._turn:
            return dict(self._native.schema())

    def to_ibis_schema(self) -> dict[str, str]:
        """The schema as `ibis.table` takes it. Needs Ibis."""
        from ibis.backends.sql.datatypes import DuckDBType

        return {name: str(DuckDBType.from_string(kind)) for name, kind in self.schema().items()}

    def count(self) -> int:
        """The number of rows, computed now."""
        with self._turn:
            return self._native.count(self._store)

    def to_sql(self) -> str:
        """The query that this chain compiles to."""
        return self._native.to_sql()

    def merge(
        self,
        name: str,
        *,
        pk: Columns | None = None,
        ivm: bool = True,
        key_filter: bool = True,
        retain_t: timedelta | None = None,
        retain_n: int | None = None,
    ) -> Builder:
        """Defines the view `name`, or refreshes it if it has this definition. Returns a builder that reads it.

        `pk` is enforced; after `aggregate` it defaults to the grouping columns. `ivm=False` keeps no state, and
        recomputes. `key_filter` changes nothing, as joins always look rows up by key.
        """
        options = _core.OutputOptions(names(pk), ivm, retention(retain_t, retain_n), True, True)
        return self._then(self._native.merge, self._store, name, options)

    def append(
        self,
        name: str,
        *,
        pk: Columns | None = None,
        fail_on_conflict: bool = True,
        log_drops: bool = True,
        ivm: bool = True,
        key_filter: bool = True,
        retain_t: timedelta | None = None,
        retain_n: int | None = None,
    ) -> Builder:
        """Like `merge`, for an insert-only output whose rows never change once they are written.

        A change to the past raises `ConflictError`. With `fail_on_conflict=False` it is dropped instead, and
        kept in `rejects(name)` unless `log_drops` is false.
        """
        options = _core.OutputOptions(names(pk), ivm, retention(retain_t, retain_n), fail_on_conflict, log_drops)
        return self._then(self._native.append, self._store, name, options)

    def was_changed(self) -> bool:
        """Whether the `merge` or `append` that returned this builder changed its output."""
        return self._native.was_changed()

    def __repr__(self) -> str:
        try:
            return f"<deltaic.Builder {self.to_sql()}>"
        except _core.QueryError as error:
            return f"<deltaic.Builder: {error}>"
