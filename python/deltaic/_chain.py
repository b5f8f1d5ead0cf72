"""Chains: functions that run only on what is new, changed or failed. The engine decides what that is."""

from __future__ import annotations

import itertools
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeAlias, TypedDict, TypeVar

from deltaic import _core, _file
from deltaic._arguments import Columns, names
from deltaic._backlog import Backlog
from deltaic._caller import USUAL_CONCURRENCY, Caller, Kind, batches, report
from deltaic._function_code import FunctionCode
from deltaic._handle import Handle
from deltaic._result import Result
from deltaic._values import sql_type

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

_Answer = TypeVar("_Answer")
#: One of `deltaic.agg`, or a SQL aggregate.
Metric: TypeAlias = _core.Aggregate | str
Function: TypeAlias = Callable[..., Any]

#: The engine knows callbacks only by number.
_numbers = itertools.count(1)
_PROGRESS = 0


class ReadOptions(TypedDict, total=False):
    """What `read_storage` and `read_dataset` take."""

    #: Whether the functions reuse their stored results.
    delta: bool
    #: The fields that identify a record. By default `file.path`, or the dataset's key.
    delta_on: Columns | None
    #: The same fields in the saved dataset, if they have other names there.
    delta_result_on: Columns | None
    #: The fields that tell whether a record was edited. By default all others.
    delta_compare: Columns | None
    #: Runs again the records that failed or gave no row. A field's name adds those whose result has it set.
    delta_retry: bool | str | None
    #: Changes nothing, since every method is safe.
    delta_unsafe: bool
    #: If false, a listing that the store already has is used as it is.
    update: bool
    keep_deleted: bool


class Counts(NamedTuple):
    """What one function did in a save, in records."""

    done: int
    reused: int
    failed: int


@dataclass(frozen=True)
class _Settings:
    parallel: int | None = None
    batch_size: int | None = None
    concurrency: int | None = None
    executor: str | None = None
    progress: bool | None = None


class _NoStore:
    """Takes the place of a store's lock in a worker process."""

    def __enter__(self) -> NoReturn:
        raise _core.StoreError("a worker process cannot use the store; merge what it needs into the chain")

    def __exit__(self, *exception: object) -> None: ...


def _run(handle: Handle, caller: Caller, settings: _Settings, work: _core.Work) -> None:
    calls = batches(work, caller, settings.batch_size or 1)
    if settings.executor == "ray":
        from deltaic._ray import run_on_ray

        run_on_ray(work, caller, Backlog(calls), settings.parallel)
    elif settings.parallel:
        from deltaic._processes import run_in_processes

        run_in_processes(work, caller, Backlog(calls), settings.parallel, partial(setattr, handle, "_turn", _NoStore()))
    elif caller.is_async:
        from deltaic._event_loop import run_at_once

        most = settings.concurrency or USUAL_CONCURRENCY
        run_at_once(map(caller.call_async, calls), most, partial(report, work), work.keep_up)
    else:
        for batch in calls:
            report(work, caller(batch))


def _match(left: Columns | None, right: Columns | None) -> _core.Match:
    return _core.Match(names(left), names(right))


def _native_options(options: ReadOptions, lister: int) -> _core.ReadOptions:
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)}; there are {', '.join(ReadOptions.__annotations__)}")
    retry = options.get("delta_retry")
    return _core.read_options(
        bool(options.get("delta")),
        names(options.get("delta_on")),
        names(options.get("delta_result_on")),
        names(options.get("delta_compare")),
        bool(retry),
        retry if isinstance(retry, str) else "",
        bool(options.get("keep_deleted")),
        bool(options.get("update", True)),
        lister,
    )


def storage_chain(handle: Handle, uri: str, storage_options: Mapping[str, Any] | None, options: ReadOptions) -> Chain:
    lister = next(_numbers)
    native = _core.read_storage(handle._native, uri, _native_options(options, lister))
    return Chain(handle, native, {lister: _file.Lister(uri, storage_options)})


def dataset_chain(handle: Handle, name: str, version: int | None, options: ReadOptions) -> Chain:
    if version is not None and (not isinstance(version, int) or version < 1):
        raise _core.QueryError(f"the versions of a dataset are numbered from 1, so {name} has no {version!r}")
    with handle._turn:
        return Chain(handle, _core.read_dataset(handle._native, name, version, _native_options(options, 0)), {})


@dataclass(frozen=True, eq=False, repr=False)
class Chain:
    """A recipe for rows, from `read_storage` or `read_dataset`.

    Each method returns a new chain, and only `save` and the result methods do any work. A field is a column, a
    path into one such as `file.path`, or a SQL expression.
    """

    _handle: Handle
    _native: _core.Chain
    _callbacks: Mapping[int, Function]
    _settings: _Settings = _Settings()
    #: Those of a `group_by` that left its metrics to `agg`, and the chain before it.
    _groups: tuple[list[str], Chain] | None = None
    #: Of the chain that `save` returns: the dataset's version, and what each function did.
    version: int | None = None
    counts: Mapping[str, Counts] = field(default_factory=dict)

    def _then(self, native: _core.Chain, callbacks: Mapping[int, Function] | None = None) -> Chain:
        return Chain(self._handle, native, {**self._callbacks, **(callbacks or {})}, self._settings)

    def _with(self, method: Callable[..., _core.Chain], other: Chain, *arguments: object) -> Chain:
        if not isinstance(other, Chain):
            raise _core.QueryError(f"a chain meets another, such as read_dataset('name'), not {other!r}")
        return self._then(method(other._native, *arguments), other._callbacks)

    def settings(
        self,
        *,
        parallel: int | bool | None = None,
        batch_size: int | None = None,
        concurrency: int | None = None,
        executor: Literal["local", "ray"] | None = None,
        progress: bool | None = None,
    ) -> Chain:
        """Says how the functions after it run. What is not given stays as it was.

        `parallel` is a number of processes, or True for one a core; on Ray it bounds the tasks in flight. With
        `batch_size` each argument is a list, and the function returns as many results. `concurrency` bounds the
        calls of an `async` function that are in flight.
        """
        if parallel is True or parallel == -1:
            parallel = os.cpu_count() or 1
        for name, number in (("parallel", parallel), ("batch_size", batch_size), ("concurrency", concurrency)):
            if number is not None and (not isinstance(number, int) or number < 0):
                raise _core.QueryError(f"{name} must be a whole number, or 0 for none, not {number!r}")
        if executor not in (None, "local", "ray"):
            raise _core.QueryError(f"executor must be 'local' or 'ray', not {executor!r}")
        given: dict[str, Any] = {
            "parallel": parallel,
            "batch_size": batch_size,
            "concurrency": concurrency,
            "executor": executor,
            "progress": progress,
        }
        changed = {name: value for name, value in given.items() if value is not None}
        return replace(self, _settings=replace(self._settings, **changed))

    def _call(
        self,
        kind: Kind,
        functions: Mapping[str, Any],
        params: Columns | None,
        output: Any,
        version: object,
        *by: list[str],
    ) -> Chain:
        if not functions and callable(output) and not isinstance(output, type):  # a column of that name
            functions, output = {"output": output}, None
        if not functions or not all(map(callable, functions.values())):
            raise _core.QueryError(f"{kind} takes a function under its column's name, as in {kind}(words=count_words)")
        chain = self
        for column, function in functions.items():
            caller = Caller(function, kind, None if params is None else names(params), bool(self._settings.batch_size))
            declared = output if isinstance(output, str) else caller.result_type if output is None else sql_type(output)
            number, identifier = next(_numbers), next(_numbers)
            native = getattr(chain._native, kind)(
                column, _core.function(identifier, caller.parameters, declared, number), *by
            )
            run = partial(_run, self._handle, caller, self._settings)
            chain = chain._then(native, {number: run, identifier: FunctionCode(caller, version)})
        return chain

    def map(
        self, /, *, params: Columns | None = None, output: Any = None, version: object = None, **functions: Function
    ) -> Chain:
        """Adds each function's result as a column.

        Its parameters' names pick its columns, unless `params` does. Its return annotation or its results give the
        type, unless `output` does. A change to its code, or to a value that it uses, runs it on everything again. So
        does a value that cannot be compared. With `version`, only a change of that label does.
        """
        return self._call("map", functions, params, output, version)

    def gen(
        self, /, *, params: Columns | None = None, output: Any = None, version: object = None, **functions: Function
    ) -> Chain:
        """Like `map`, but a record becomes a row for each value that the function yields."""
        return self._call("gen", functions, params, output, version)

    def agg(
        self,
        /,
        *,
        partition_by: Columns | None = None,
        params: Columns | None = None,
        output: Any = None,
        version: object = None,
        **columns: Function | Metric,
    ) -> Chain:
        """Calls one function for each group, with a list for each argument. Given metrics, it is `group_by`."""
        by, chain = self._groups if self._groups and partition_by is None else (names(partition_by), self)
        metrics = {name: metric for name, metric in columns.items() if not callable(metric)}
        if len(metrics) == len(columns):
            return chain.group_by(partition_by=by, **metrics)
        if len(columns) > 1:
            raise _core.QueryError("agg takes one function, or only metrics; the function may return a dict")
        return chain._call("agg", columns, params, output, version, by)

    def group_by(self, /, *fields: str, partition_by: Columns | None = None, **metrics: Metric) -> Chain:
        """One row for each group, with metrics such as `deltaic.agg.sum("n")` or `"median(n)"`."""
        if not all(isinstance(metric, (str, _core.Aggregate)) for metric in metrics.values()):
            raise _core.QueryError("group_by takes metrics of deltaic.agg, or SQL; for a function, use agg")
        by = [*fields, *names(partition_by)]
        sql = [
            (name, metric if isinstance(metric, str) else _core.metric_sql(metric)) for name, metric in metrics.items()
        ]
        return replace(self._then(self._native.group_by(by, sql)), _groups=None if metrics else (by, self))

    def filter(self, *predicates: str) -> Chain:
        """Keeps the rows for which each SQL expression is true."""
        native = self._native
        for predicate in predicates:
            native = native.filter(predicate)
        return self._then(native)

    def mutate(self, /, **columns: str) -> Chain:
        """Adds or replaces columns with SQL expressions, each of which sees those before it."""
        native = self._native
        for name, expression in columns.items():
            native = native.mutate(name, expression)
        return self._then(native)

    def select(self, *fields: str) -> Chain:
        """Keeps only these fields. `file.path` becomes the column `path`."""
        return self._then(self._native.select(list(fields)))

    def distinct(self, *fields: str) -> Chain:
        """One row for each value of these fields: the least, column by column. Without fields, each row once."""
        return self._then(self._native.distinct(list(fields)))

    def limit(self, count: int) -> Chain:
        """The least `count` rows, column by column. Before a function, it tries that on the first few files."""
        if not isinstance(count, int) or not 0 <= count < 2**63:
            raise _core.QueryError(f"limit takes a number of rows, not {count!r}")
        return self._then(self._native.limit(count))

    def merge(
        self,
        right: Chain,
        on: Columns,
        right_on: Columns | None = None,
        *,
        inner: bool = False,
        full: bool = False,
        how: Literal["inner", "left", "right", "full"] = "left",
    ) -> Chain:
        """A join, by default a left one. A right column whose name is taken gets the prefix `right_`."""
        if how not in ("inner", "left", "right", "full") or inner + full + (how != "left") > 1:
            raise _core.QueryError(
                "merge takes one of inner=True, full=True and how='inner', 'left', 'right' or 'full'"
            )
        kind = _core.JoinKind["inner" if inner else "full" if full else how]
        return self._with(self._native.merge, right, _match(on, right_on), kind)

    def union(self, other: Chain) -> Chain:
        """The rows of both, repeats too. Columns are matched by name."""
        return self._with(self._native.union_all, other)

    def subtract(self, other: Chain, on: Columns | None = None, right_on: Columns | None = None) -> Chain:
        """The rows that match none of `other`; by default, on all columns that both have."""
        return self._with(self._native.subtract, other, _match(on, right_on))

    def diff(
        self,
        other: Chain,
        on: Columns,
        right_on: Columns | None = None,
        compare: Columns | None = None,
        right_compare: Columns | None = None,
        *,
        added: bool = True,
        deleted: bool = True,
        modified: bool = True,
        same: bool = False,
        status_col: str | None = None,
    ) -> Chain:
        """How these rows differ from the older ones of `other`. `status_col` holds `A`, `D`, `M` or `S`."""
        matches = _match(on, right_on), _match(compare, right_compare)
        options = _core.DiffOptions(*matches, added, deleted, modified, same, status_col or "")
        return self._with(self._native.diff, other, options)

    def file_diff(
        self,
        other: Chain,
        on: str = "file",
        right_on: str | None = None,
        *,
        added: bool = True,
        deleted: bool = False,
        modified: bool = True,
        same: bool = False,
        status_col: str | None = None,
    ) -> Chain:
        """`diff` for columns of files, which are matched by `path` and compared by `etag`."""
        fields = (f"{column}.{name}" for name in ("path", "etag") for column in (on, right_on or on))
        return self.diff(
            other, *fields, added=added, deleted=deleted, modified=modified, same=same, status_col=status_col
        )

    def _end(self, end: Callable[..., tuple[_Answer, list[str]]]) -> tuple[_Answer, dict[str, Counts]]:
        counts: dict[str, Counts] = {}
        shows = self._settings.progress
        if shows is None:
            shows = sys.stderr is not None and sys.stderr.isatty()

        def on_progress(now: tuple[str, int, int, int], line: str, finished: bool) -> None:
            if finished:
                before = counts.get(now[0], (0, 0, 0))
                counts[now[0]] = Counts(*(a + b for a, b in zip(before, now[1:], strict=True)))
            if shows:
                print(f"\r{line}", end="\n" if finished else "", file=sys.stderr, flush=True)

        with self._handle._turn:
            _file.use_options(each for each in self._callbacks.values() if isinstance(each, _file.Lister))
            try:
                answer, notes = end(self._handle._native, {**self._callbacks, _PROGRESS: on_progress}, _PROGRESS)
            finally:
                for each in self._callbacks.values():
                    if isinstance(each, FunctionCode):
                        each.end_save()
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return answer, counts

    def save(self, name: str) -> Chain:
        """Runs the functions where they have to, makes the dataset `name` hold the rows, and returns that version.

        It warns while records are missing because a function failed. `rejects(name)` lists those.
        """
        version, counts = self._end(partial(self._native.save, name))
        return replace(dataset_chain(self._handle, name, version, {}), version=version, counts=counts)

    def count(self) -> int:
        """The number of rows. Like the methods below, it runs any function on every record, and stores nothing."""
        return self._end(self._native.count)[0]

    def result(self) -> Result:
        """The rows, to read any number of times."""
        return Result(self._end(self._native.fetch)[0])

    @property
    def columns(self) -> list[str]:
        """The name of each column."""
        return self.result().columns

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows as tuples."""
        return self.result().fetchall()

    def arrow(self) -> pa.Table:
        """A pyarrow table."""
        return self.result().arrow()

    def df(self) -> pd.DataFrame:
        """A pandas frame."""
        return self.result().df()

    def pl(self) -> pl.DataFrame:
        """A polars frame."""
        return self.result().pl()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.result().__arrow_c_stream__()
