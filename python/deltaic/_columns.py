"""Python's values as Arrow arrays.

pyarrow takes a column's type from its first value of a kind, and then cuts the others to fit: a time after a date, a
nanosecond, an offset. So the types of those values are chosen here, at any depth.
"""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

#: pyarrow would take a number beside one of these for the same kind.
_NO_NUMBERS = (bool, date, time, timedelta)


def column(path: str, values: Any, from_pandas: bool = False) -> Any:
    """What `pyarrow.table` takes for a column. A value that no type would hold exactly is a `ValueError`."""
    if getattr(values, "dtype", None) == "object":
        return _array(path, list(values), from_pandas or hasattr(values, "iloc"))
    return _array(path, values, from_pandas) if isinstance(values, (list, tuple)) else values


def with_exact_objects(frame: Any) -> Any:
    """A pandas frame whose columns of Python objects have been converted."""
    import pandas as pd

    frame = frame.copy(deep=False)
    for number, dtype in enumerate(frame.dtypes):
        if dtype == "object":
            converted = column(str(frame.columns[number]), frame.iloc[:, number])
            frame.isetitem(number, pd.arrays.ArrowExtensionArray(converted))
    return frame


def _array(path: str, values: Sequence[Any], from_pandas: bool) -> Any:
    kinds = set(map(type, values)) - {type(None)}
    if any(kind.__name__ == "ndarray" for kind in kinds):
        values = [value.tolist() if getattr(value, "dtype", None) == "object" else value for value in values]
        kinds = set(map(type, values)) - {type(None)}
    if from_pandas and any(issubclass(kind, (dict, list, tuple, *_NO_NUMBERS)) for kind in kinds):
        import pandas as pd

        values = [None if pd.api.types.is_scalar(value) and pd.isna(value) else value for value in values]
        kinds = set(map(type, values)) - {type(None)}

    def all_are(*wanted: type) -> bool:
        return bool(kinds) and all(issubclass(kind, wanted) for kind in kinds)

    if all_are(dict):
        return _structs(path, values, from_pandas)
    if all_are(list, tuple):
        offsets = [0, *accumulate(len(value or ()) for value in values)]
        elements = _array(f"{path}[]", list(chain.from_iterable(filter(None, values))), from_pandas)
        return pa.ListArray.from_arrays(offsets, elements, mask=_nulls(values))
    if all_are(date) and kinds != {date}:
        return _timestamps(path, values)
    if all_are(timedelta) and any(getattr(value, "nanoseconds", 0) for value in values):
        return pa.array(values, pa.duration("ns"))
    if all_are(time) and any(value is not None and value.tzinfo is not None for value in values):
        raise ValueError(f"{path} has a time of day with a zone, which Arrow cannot carry; pass it as text")
    if kinds & {int, float} and any(issubclass(kind, _NO_NUMBERS) for kind in kinds):
        raise ValueError(f"{path} mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}; choose one")
    try:
        return pa.array(values, from_pandas=from_pandas)
    except (pa.ArrowException, OverflowError) as error:
        if all_are(int) and all(abs(value or 0) < 10**38 for value in values):
            return pa.array(values, pa.decimal128(38, 0))
        raise ValueError(f"column {path}: {error}") from error


def _nulls(values: Sequence[Any]) -> Any:
    return pa.array([value is None for value in values], pa.bool_())


def _structs(path: str, values: Sequence[Any], from_pandas: bool) -> Any:
    keys = list(dict.fromkeys(chain.from_iterable(filter(None, values))))
    if not keys or not all(isinstance(key, str) for key in keys):
        return pa.array(values, from_pandas=from_pandas)
    fields = [
        _array(f"{path}.{key}" if path else key, [value.get(key) if value else None for value in values], from_pandas)
        for key in keys
    ]
    # Over 2 GB of text comes in chunks, which a struct cannot hold.
    if any(isinstance(field, pa.ChunkedArray) for field in fields):
        return pa.table(fields, keys).to_struct_array() if not path else pa.array(values, from_pandas=from_pandas)
    return pa.StructArray.from_arrays(fields, keys, mask=_nulls(values))


def _timestamps(path: str, values: Sequence[Any]) -> Any:
    values = [
        value if value is None or isinstance(value, datetime) else datetime.combine(value, time()) for value in values
    ]
    zoned = {value.tzinfo is not None for value in values if value is not None}
    if len(zoned) > 1:
        raise ValueError(f"{path} has times with and without a zone; give a zone to all of them, or to none")
    unit = "ns" if any(getattr(value, "nanosecond", 0) for value in values) else "us"
    return pa.array(values, pa.timestamp(unit, "UTC" if True in zoned else None))
