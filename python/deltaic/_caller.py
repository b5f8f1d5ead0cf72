"""Calls a user's function on records. The same object does so here, in a worker process and on Ray."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import AsyncGeneratorType, CoroutineType
from typing import Any, Literal, NamedTuple, TypeAlias

from deltaic import _core
from deltaic._file import File
from deltaic._opened import OpenedFiles
from deltaic._other_files import OtherFiles
from deltaic._values import item_of, plain, sql_type, without_none

Kind: TypeAlias = Literal["map", "gen", "agg"]
#: A record's number, and then its arguments.
Record: TypeAlias = tuple[Any, ...]
#: The records of one call.
Batch: TypeAlias = list[Record]

_FILE_FIELDS = {field.name for field in dataclasses.fields(File)}
_PENDING = (CoroutineType, AsyncGeneratorType)
#: How many calls of an `async` function are in flight, unless its user says.
USUAL_CONCURRENCY = 16


class Outcome(NamedTuple):
    record: int
    value: Any
    #: Why it has no value.
    failure: str | None
    #: The other files that were read for this record alone, and those that any result may depend on.
    own_files: tuple[str, ...] = ()
    shared_files: tuple[str, ...] = ()


def files_in(values: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """The listed files among arguments, as the engine gives them."""
    for value in values:
        if type(value) is dict and value.keys() == _FILE_FIELDS:
            yield value
        elif type(value) is dict:
            yield from files_in(value.values())
        elif type(value) is list and value and type(value[0]) in (dict, list):
            yield from files_in(value)


def _texts_of(record: Record) -> list[str]:
    return [value for value in record if type(value) is str] + [file["path"] for file in files_in(record)]


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except NameError:  # the annotations name something local, so the results decide
        return inspect.signature(function)
    except ValueError:  # a built-in function, whose fields only `params` can give
        return inspect.Signature()


def _argument(value: Any, model: type | None) -> Any:
    """A struct becomes a `File` if it is one, or else the dataclass that the parameter is annotated with."""
    if type(value) is dict:
        return File(**value) if value.keys() == _FILE_FIELDS else model(**value) if model else value
    if type(value) is list and value and type(value[0]) is dict:
        return [_argument(item, model) for item in value]
    return value


def _model_of(annotation: Any) -> type | None:
    inner = without_none(item_of(annotation) or annotation)
    return inner if isinstance(inner, type) and dataclasses.is_dataclass(inner) else None


def traceback_of(error: BaseException, caller: str = __file__) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename != caller]
    return "".join(report.format()).rstrip().encode(errors="backslashreplace").decode()


async def _awaited(result: Any) -> Any:
    return iter([item async for item in result]) if isinstance(result, AsyncGeneratorType) else await result


def _is_async(function: Callable[..., Any]) -> bool:
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )


def _with_files(outcomes: list[Outcome], batch: Batch, opened: OpenedFiles, files: OtherFiles) -> list[Outcome]:
    if not files.may_concern(opened):
        return outcomes
    # What only a failing call has asked about is its own, since no result was made from it.
    asked = set() if any(each.failure is None for each in outcomes) else opened.take_looked_at()
    own, shared = files.share_out(opened, [_texts_of(record) for record in batch])
    outcomes = [each._replace(own_files=(*paths | asked,)) for each, paths in zip(outcomes, own, strict=True)]
    outcomes[0] = outcomes[0]._replace(shared_files=tuple(shared))
    return outcomes


class Caller:
    def __init__(self, function: Callable[..., Any], kind: Kind, params: list[str] | None, batched: bool) -> None:
        self._function, self._kind, self._batched = function, kind, batched
        self.is_async = _is_async(function)
        signature = signature_of(function)
        named = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        #: Each field that it reads, and whether it can do without.
        self.parameters = [(p.name, p.default is not p.empty) for p in named]
        self._keywords = {p.name for p in named if p.kind is p.KEYWORD_ONLY or p.default is not p.empty}
        if params is not None:
            self.parameters, self._keywords = [(field, False) for field in params], set()
        self._models = {field: _model_of(p.annotation) for (field, _), p in zip(self.parameters, named, strict=False)}
        #: Those of the fields that the records have.
        self.fields: list[str] = []
        self.has_run = False
        #: Set during a save, unless the function has a version.
        self.other_files: OtherFiles | None = None

        returned = item_of(signature.return_annotation) if batched else signature.return_annotation
        if kind == "gen":
            returned = item_of(returned)
        elif kind == "agg" and item_of(returned, (list,)) is None:
            returned = item_of(returned) or returned
        self.result_type = sql_type(returned)

    @property
    def function(self) -> Callable[..., Any]:
        return self._function

    def parts(self) -> tuple[Any, ...]:
        """All that decides its results."""
        return self._function, list(self._models.values()), self._batched

    def __call__(self, batch: Batch) -> list[Outcome]:
        if self.other_files is None:
            return self.attempt(batch)
        with self._watch(batch, self.other_files) as opened:
            outcomes = self.attempt(batch)
        return _with_files(outcomes, batch, opened, self.other_files)

    async def call_async(self, batch: Batch) -> list[Outcome]:
        if (files := self.other_files) is None:
            return await self.attempt_async(batch)
        with self._watch(batch, files, is_for_task=True) as opened:
            outcomes = await self.attempt_async(batch)
        return _with_files(outcomes, batch, opened, files)

    @staticmethod
    def _watch(batch: Batch, files: OtherFiles, is_for_task: bool = False) -> OpenedFiles:
        listed = {f"{file['source']}/{file['path']}" for record in batch for file in files_in(record)}
        return OpenedFiles(listed, files.tests_files, is_for_task)

    def attempt(self, batch: Batch) -> list[Outcome]:
        """A batch that fails is tried again a record at a time."""
        try:
            result = self._call(batch)
            if isinstance(result, _PENDING):
                from deltaic._event_loop import start

                result = start(_awaited(result)).result()
            return self._outcomes(batch, result)
        except (Exception, SystemExit) as error:
            if len(batch) == 1:
                return [Outcome(batch[0][0], None, traceback_of(error))]
        return [outcome for record in batch for outcome in self.attempt([record])]

    async def attempt_async(self, batch: Batch) -> list[Outcome]:
        try:
            return self._outcomes(batch, await _awaited(self._call(batch)))
        except (Exception, SystemExit) as error:
            if len(batch) == 1:
                return [Outcome(batch[0][0], None, traceback_of(error))]
        return [outcome for record in batch for outcome in await self.attempt_async([record])]

    def _call(self, batch: Batch) -> Any:
        positional: list[Any] = []
        keywords = {}
        for i, field in enumerate(self.fields, 1):
            values = [_argument(record[i], self._models.get(field)) for record in batch]
            value = values if self._batched else values[0]
            if field in self._keywords:
                keywords[field] = value
            else:
                positional.append(value)
        return self._function(*positional, **keywords)

    def _outcomes(self, batch: Batch, result: Any) -> list[Outcome]:
        results = _items(result) if self._batched else [result]
        if len(results) != len(batch):
            raise ValueError(f"a batch of {len(batch)} records needs as many results, not {len(results)}")
        return [Outcome(record[0], plain(self._rows(each)), None) for record, each in zip(batch, results, strict=True)]

    def _rows(self, result: Any) -> Any:
        if isinstance(result, Iterator):
            return list(result)
        if self._kind == "gen":
            return [] if result is None else _items(result)
        return [result] if self._kind == "agg" else result


def _items(result: Any) -> list[Any]:
    if isinstance(result, (str, bytes, Mapping)):
        raise TypeError(f"the function must yield, or return a list, not a {type(result).__name__}")
    return list(result)


def batches(work: _core.Work, caller: Caller, size: int) -> Iterator[Batch]:
    """All the records. The caller knows their fields once this has returned."""
    caller.has_run = True
    for path in caller.other_files.shared if caller.other_files else ():
        work.note_file(None, path)
    pages = iter(work.next, None)
    first = next(pages)
    caller.fields = first.columns()[1:]
    records = (record for page in itertools.chain([first], pages) for record in page.fetch())
    return iter(lambda: list(itertools.islice(records, size)), [])


def report(work: _core.Work, outcomes: list[Outcome]) -> None:
    for record, value, failure, own_files, shared_files in outcomes:
        for path in own_files:
            work.note_file(record, path)
        for path in shared_files:
            work.note_file(None, path)
        if failure is None:
            work.succeed(record, value)
        else:
            work.fail(record, failure)
