"""How the engine finds and calls the connectors of `deltaic.connectors`. src/python/connector.cpp is its other half."""

import builtins
import dataclasses
import importlib
import inspect
from collections.abc import Iterator
from importlib import metadata, util
from typing import Any

from deltaic._arguments import stream
from deltaic._core import Error, InputError
from deltaic.connectors import Connector, Delivery, ObjectStore, Sink, Source, StoredObject, _registered, register

#: The extras of this package, and the library that each needs.
_LAKES = {"delta": "deltalake", "iceberg": "pyiceberg"}

Part = tuple[object | None, str | None, bool, bool, int]


def find(name: str) -> None:
    """Registers the connector of this name, if one is installed."""
    for entry in metadata.entry_points(group="deltaic.connectors", name=name):
        connector = entry.load()
        if not isinstance(connector, Connector):
            raise InputError(f"the entry point {name} = {entry.value} is no deltaic.connectors.Connector")
        package = connector.package or (entry.dist.name if entry.dist else "")
        return register(name, dataclasses.replace(connector, package=package))
    if name in _LAKES:
        if util.find_spec(_LAKES[name]):
            register(name, importlib.import_module(f"deltaic._{name}").connector)
    elif util.find_spec("fsspec"):
        from deltaic._objects import connector_for

        if found := connector_for(name):
            register(name, found)
    return None


def explain(error: BaseException) -> tuple[str, bool]:
    """A message, and whether the error is an outage."""
    is_outage = isinstance(error, ConnectionError | TimeoutError)
    is_plain = str(error) and (isinstance(error, Error) or type(error) in (ValueError, ConnectionError))
    return (str(error) if is_plain else f"{type(error).__name__}: {error}"), is_outage


def _make(kind: Any, name: str, uri: str, options: dict[str, str]) -> Any:
    parameters = list(inspect.signature(kind).parameters.values())[1:]
    named = {each.name: each for each in parameters if each.kind != each.VAR_KEYWORD}
    if len(named) == len(parameters) and (unknown := sorted(options.keys() - named.keys())):
        raise InputError(f"{name} has no option {unknown[0]}" + (f"; it has {', '.join(named)}" if named else ""))
    for option, parameter in named.items():
        if parameter.default is parameter.empty and option not in options:
            raise InputError(f"{name} needs the option {option}")
    return kind(uri, **options)


class OpenSource:
    def __init__(self, name: str, uri: str, options: dict[str, str]) -> None:
        self._source: Source = _make(_registered[name].source, name, uri, options)
        self._parts: Iterator[Part] = iter(())

    def schema(self) -> object:
        import pyarrow as pa

        return pa.RecordBatchReader.from_batches(pa.schema(self._source.schema()), []).__arrow_c_stream__()

    def seek(self, position: str) -> None:
        self._parts = _parts(self._source, position or None)

    def next(self) -> Part | None:
        return next(self._parts, None)


def _parts(source: Source, position: str | None) -> Iterator[Part]:
    for change in source.changes(position):
        if not isinstance(change.position, str):
            raise InputError(f"a position must be text, and the connector gave {change.position!r}")
        rows = change.rows
        if rows is None or (isinstance(rows, list) and not rows):
            rows = iter(())
        is_in_parts = isinstance(rows, Iterator) and not hasattr(rows, "__arrow_c_stream__")
        for part in rows if is_in_parts else [rows]:
            yield stream(part), None, change.weighted, change.whole, change.backlog
        yield None, change.position, change.weighted, change.whole, change.backlog


class _Capsule:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._capsule

    def reader(self) -> Any:
        import pyarrow as pa

        return pa.RecordBatchReader.from_stream(self)


class OpenSink:
    def __init__(self, name: str, uri: str, options: dict[str, str]) -> None:
        self.sink: Sink = _make(_registered[name].sink, name, uri, options)

    def check(self, schema: object) -> None:
        self.sink.check(_Capsule(schema).reader().schema)

    def last_completed(self, writer: str) -> int | None:
        number = self.sink.last_completed(writer)
        if number is not None and (not isinstance(number, int) or number < 0):
            raise InputError(f"last_completed must return a number or None, not {number!r}")
        return number

    def write(self, writer: str, number: int, after: int, rows: object, *rest: Any) -> None:
        with _Capsule(rows).reader() as reader:
            self.sink.write(Delivery(writer, number, after, reader, *rest))


class OpenObjects:
    def __init__(self, name: str, uri: str) -> None:
        self._objects: ObjectStore = _make(_registered[name].objects, name, uri, {})
        self.remove = self._objects.remove

    def list(self, uri: str) -> builtins.list[StoredObject] | None:
        found = self._objects.list(uri)
        return None if found is None else [*found]

    def put(self, file: str, uri: str) -> None:
        self._objects.put(file, uri)

    def get(self, uri: str, size: int, version: str, file: str) -> StoredObject | None:
        return self._objects.get(StoredObject(uri, size, version), file)
