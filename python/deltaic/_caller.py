"""Calls a user's function on records. The same object does so here, in a worker process and on Ray."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

from deltaic import _core
from deltaic._file import File
from deltaic._values import item_of, plain, sql_type, without_none

Kind: TypeAlias = Literal["map", "gen", "agg"]
#: A record's number, and then its arguments.
Record: TypeAlias = tuple[Any, ...]
#: The records of one call.
Batch: TypeAlias = list[Record]
#: A record's number, its result, and why it has none.
Outcome: TypeAlias = tuple[int, Any, str | None]

_FILE_FIELDS = {field.name for field in dataclasses.fields(File)}


def _signature(function: Callable[..., Any]) -> inspect.Signature:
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


def _traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename != __file__]
    return "".join(report.format()).rstrip().encode(errors="backslashreplace").decode()


class Caller:
    def __init__(self, function: Callable[..., Any], kind: Kind, params: list[str] | None, batched: bool) -> None:
        self._function, self._kind, self._batched = function, kind, batched
        signature = _signature(function)
        named = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        #: Each field that it reads, and whether it can do without.
        self.parameters = [(p.name, p.default is not p.empty) for p in named]
        self._keywords = {p.name for p in named if p.kind is p.KEYWORD_ONLY or p.default is not p.empty}
        if params is not None:
            self.parameters, self._keywords = [(field, False) for field in params], set()
        self._models = {field: _model_of(p.annotation) for (field, _), p in zip(self.parameters, named, strict=False)}
        #: Those of the fields that the records have.
        self.fields: list[str] = []

        returned = item_of(signature.return_annotation) if batched else signature.return_annotation
        if kind == "gen":
            returned = item_of(returned)
        elif kind == "agg" and item_of(returned, (list,)) is None:
            returned = item_of(returned) or returned
        self.result_type = sql_type(returned)

    def __call__(self, batch: Batch) -> list[Outcome]:
        """A batch that fails is tried again a record at a time."""
        try:
            results = self._call(batch)
            return [(record[0], plain(self._rows(result)), None) for record, result in zip(batch, results, strict=True)]
        except (Exception, SystemExit) as error:
            if len(batch) == 1:
                return [(batch[0][0], None, _traceback(error))]
        return [outcome for record in batch for outcome in self([record])]

    def _call(self, batch: Batch) -> list[Any]:
        positional: list[Any] = []
        keywords = {}
        for i, field in enumerate(self.fields, 1):
            values = [_argument(record[i], self._models.get(field)) for record in batch]
            value = values if self._batched else values[0]
            if field in self._keywords:
                keywords[field] = value
            else:
                positional.append(value)
        result = self._function(*positional, **keywords)
        if not self._batched:
            return [result]
        results = _items(result)
        if len(results) != len(batch):
            raise ValueError(f"a batch of {len(batch)} records needs as many results, not {len(results)}")
        return results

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
    pages = iter(work.next, None)
    first = next(pages)
    caller.fields = first.columns()[1:]
    records = (record for page in itertools.chain([first], pages) for record in page.fetch())
    return iter(lambda: list(itertools.islice(records, size)), [])


def report(work: _core.Work, outcomes: list[Outcome]) -> None:
    for record, value, failure in outcomes:
        if failure is None:
            work.succeed(record, value)
        else:
            work.fail(record, failure)
