"""What functions return, as values and types that a store takes."""

import dataclasses
import enum
import os
import types
import typing
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from datetime import date, time, timedelta
from typing import Any

from deltaic._arguments import is_a
from deltaic._file import File

_DEEPEST = 32
_AS_THEY_ARE = {type(None), bool, int, float, bytes}
_SERIES = (list, Sequence, Iterable, Iterator, Generator, AsyncIterable, AsyncIterator, AsyncGenerator)
_SQL_TYPES = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    str: "VARCHAR",
    bytes: "BLOB",
    date: "DATE",
    timedelta: "INTERVAL",
    File: "STRUCT(path VARCHAR, size BIGINT, mtime TIMESTAMPTZ, etag VARCHAR, source VARCHAR)",
}


class _Single(float):
    """A number that had single precision."""

    __slots__ = ()


def _singles(value: Any) -> Any:
    return [_singles(item) for item in value] if type(value) is list else value if value is None else _Single(value)


def _from_array(value: Any, depth: int) -> Any:
    """NumPy's arrays and scalars, and tensors."""
    dtype = str(getattr(value, "dtype", ""))
    if dtype.endswith(("float16", "float32")):
        return _singles(value.tolist())
    if dtype.endswith("64[ns]") and hasattr(value, "astype"):  # `tolist` would give plain numbers
        exact = value.astype(dtype.replace("[ns]", "[us]"))
        if ((exact != value) & (value == value)).any():
            raise TypeError("a time with nanoseconds cannot be stored; round it to microseconds")
        value = exact
    return plain(value.tolist(), depth + 1)


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("_asdict", "model_dump"):  # named tuples, and pydantic's models
        if hasattr(value, method):
            return dict(getattr(value, method)())
    return None


def plain(value: Any, depth: int = 0) -> Any:
    """`value` as lists, dicts and scalars, which any process with this package can unpickle."""
    kind = type(value)
    if kind in _AS_THEY_ARE:
        return value
    if kind is str:
        value.encode()  # a lone surrogate fails here, and so costs only its record
        return value
    if depth > _DEEPEST:
        raise TypeError(f"a result cannot be nested more than {_DEEPEST} deep")
    if kind is not list and (fields := _fields_of(value)) is not None:
        return {plain(name, depth + 1): plain(item, depth + 1) for name, item in fields.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, depth + 1) for item in value]
    if kind.__name__ == "NaTType":
        return None
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):  # pandas
        raise TypeError("a time with nanoseconds cannot be stored; round it to microseconds")
    if isinstance(value, (date, time, timedelta)) or is_a(value, "decimal", "Decimal") or is_a(value, "uuid", "UUID"):
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value, depth + 1)
    if isinstance(value, os.PathLike):
        return plain(os.fspath(value), depth + 1)
    if hasattr(value, "tolist") and not isinstance(value, memoryview):
        return _from_array(value, depth)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    for base in (int, float, str):
        if isinstance(value, base):
            return plain(base(value), depth + 1)
    raise TypeError(f"a result of the type {kind.__name__} cannot be stored")


def without_none(annotation: Any) -> Any:
    """`T` for `T | None`."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        others = [member for member in typing.get_args(annotation) if member is not type(None)]
        return others[0] if len(others) == 1 else None
    return annotation


def item_of(annotation: Any, kinds: tuple[type, ...] = _SERIES) -> Any:
    """`T` for `list[T]` and its like, and otherwise None."""
    annotation = without_none(annotation)
    return next(iter(typing.get_args(annotation)), None) if typing.get_origin(annotation) in kinds else None


def sql_type(annotation: Any, depth: int = 0) -> str:
    """Empty unless the annotation settles all of the type."""
    annotation = without_none(annotation)
    if depth > _DEEPEST:
        return ""
    if (item := item_of(annotation)) is not None:
        inner = sql_type(item, depth + 1)
        return inner and f"{inner}[]"
    if typing.get_origin(annotation) or not isinstance(annotation, type):
        return ""
    if annotation in _SQL_TYPES:
        return _SQL_TYPES[annotation]
    if not (dataclasses.is_dataclass(annotation) or typing.is_typeddict(annotation) or hasattr(annotation, "_fields")):
        return ""
    try:
        fields = {name: sql_type(hint, depth + 1) for name, hint in typing.get_type_hints(annotation).items()}
    except NameError:
        return ""
    if not fields or not all(fields.values()):
        return ""
    return "STRUCT({})".format(
        ", ".join('"{}" {}'.format(name.replace('"', '""'), sql) for name, sql in fields.items())
    )
