"""Python functions that SQL can call."""

from __future__ import annotations

import inspect
import itertools
import threading
import typing
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime, time
from functools import partial
from typing import Any, Literal

from deltaic import _core
from deltaic._caller import USUAL_CONCURRENCY, Caller, report, signature_of, traceback_of
from deltaic._function_code import FunctionCode
from deltaic._opened import OpenedFiles
from deltaic._result import Result
from deltaic._values import sql_type, without_none

#: The engine knows a function only by its number: see src/python/function.cpp.
by_number: weakref.WeakValueDictionary[int, SqlFunction] = weakref.WeakValueDictionary()
_numbers = itertools.count(1)
#: For a chain, the results decide these.
_FURTHER_TYPES = {datetime: "TIMESTAMP", time: "TIME", uuid.UUID: "UUID"}


@dataclass(frozen=True)
class Declaration:
    """The arguments of `Store.create_function`."""

    name: str
    function: Callable[..., Any]
    parameters: Sequence[Any] | None = None
    return_type: Any = None
    type: Literal["native", "arrow"] = "native"
    version: object = None
    concurrency: int = USUAL_CONCURRENCY


def _type_of(annotation: Any) -> str:
    """Empty if it says none."""
    if isinstance(annotation, str):
        return ""
    annotation = without_none(annotation)
    if typing.get_origin(annotation) in (dict, Mapping):
        parts = [_type_of(part) for part in typing.get_args(annotation)]
        return f"MAP({', '.join(parts)})" if parts and all(parts) else ""
    return sql_type(annotation) or _FURTHER_TYPES.get(annotation, "")


def _given_type(given: Any) -> str:
    """SQL, a Python type, or a type of DuckDB's client."""
    return _type_of(given) or str(given)


class SqlFunction:
    def __init__(self, declared: Declaration) -> None:
        name, function = declared.name, declared.function
        if not callable(function):
            raise _core.QueryError(f"{name}: create_function takes a function, not {function!r}")
        if declared.type not in ("native", "arrow"):
            raise _core.QueryError(f"{name}: type must be 'native' or 'arrow', not {declared.type!r}")
        if not isinstance(declared.concurrency, int) or declared.concurrency < 1:
            raise _core.QueryError(f"{name}: concurrency must be at least 1, not {declared.concurrency!r}")
        signature = signature_of(function)
        if declared.parameters is None:
            if any(each.kind is inspect.Parameter.VAR_POSITIONAL for each in signature.parameters.values()):
                raise _core.QueryError(f"{name} takes any number of arguments, so give their types in parameters")
            positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
            annotations = [each.annotation for each in signature.parameters.values() if each.kind in positional]
            self.parameters = [_type_of(annotation) or "ANY" for annotation in annotations]
        else:
            self.parameters = [_given_type(given) for given in declared.parameters]
        given = declared.return_type
        self.return_type = _type_of(signature.return_annotation) if given is None else _given_type(given)
        if not self.return_type:
            raise _core.QueryError(f"{name} needs a return_type, or a return annotation such as int or list[str]")

        self._declared = declared
        fields = [str(number) for number in range(len(self.parameters))]
        self._caller = Caller(function, "map", fields, batched=False)
        self._caller.fields = fields
        self._code = FunctionCode(self._caller, declared.version)
        #: The threads that are inside it.
        self.threads: set[int] = set()
        self._has_read_files = False
        self.number = next(_numbers)
        by_number[self.number] = self

    def identify(self) -> tuple[str, str, str]:
        self._code.end_save()
        code, unknown, origin = self._code()
        return code if self._declared.type == "native" else f"{code} on Arrow", unknown, origin

    def settle(self) -> None:
        """What it has changed by running, such as a cache, is no new code. What changes after this is."""
        if self._caller.has_run and not self.threads and self._declared.version is None:
            self.identify()

    @contextmanager
    def _running(self) -> Iterator[None]:
        self._caller.has_run = True
        self.threads.add(threading.get_ident())
        try:
            yield
        finally:
            self.threads.discard(threading.get_ident())

    def run(self, work: _core.Work) -> None:
        calls = ([record] for page in iter(work.next, None) for record in page.fetch())
        files = self._caller.other_files
        with self._running(), OpenedFiles(hears_tests=bool(files and files.tests_files)) as opened:
            try:
                if self._caller.is_async:
                    from deltaic._event_loop import run_at_once

                    most = self._declared.concurrency
                    run_at_once(map(self._caller.attempt_async, calls), most, partial(report, work), work.keep_up)
                else:
                    for call in calls:
                        report(work, self._caller.attempt(call))
            finally:
                # Another call may use what this one has read.
                if files and files.may_concern(opened):
                    self._has_read_files = True
                if self._has_read_files:
                    work.note_file(None, "")

    def run_on_arrow(self, arguments: _core.Result) -> object:
        import pyarrow as pa

        with self._running():
            try:
                results = self._declared.function(*Result(arguments).arrow().columns)
                if self._caller.is_async:
                    from deltaic._event_loop import start

                    results = start(results).result()
                table = results if isinstance(results, pa.Table) else pa.table({"result": results})
                return table.__arrow_c_stream__()
            except (Exception, SystemExit) as error:
                raise _core.QueryError(traceback_of(error, __file__)) from None


class GuardedTurn:
    """Takes the place of the lock of a connection that has functions. One of those would wait for it for ever."""

    def __init__(self, lock: AbstractContextManager[Any]) -> None:
        self._lock = lock
        self.functions: dict[str, SqlFunction] = {}

    def __enter__(self) -> None:
        for name, function in list(self.functions.items()):
            if threading.get_ident() in function.threads:
                raise _core.StoreError(f"the function {name} cannot use its store; give it what it needs as arguments")
        self._lock.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._lock.__exit__(*exception)
        for function in list(self.functions.values()):
            function.settle()

    def add(self, store: _core.Store, declared: Declaration) -> None:
        with self:
            added = SqlFunction(declared)
            takes_arrow = declared.type == "arrow"
            _core.create_function(store, declared.name, added.parameters, added.return_type, takes_arrow, added.number)
            self.functions[declared.name.lower()] = added
