"""Turns what callers pass into what the extension module takes. Rows cross as Arrow streams."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeAlias

from deltaic._core import InputError, QueryError, Retention

#: A pandas or polars frame, a pyarrow table, a DuckDB relation, a `Result`, anything else with Arrow's stream
#: protocol, a dict of columns or a list of dicts.
Rows: TypeAlias = Any
#: One column's name, or several.
Columns: TypeAlias = str | Iterable[str]
Params: TypeAlias = Sequence[Any] | Mapping[str, Any]

_INT64 = range(-(2**63), 2**63)


def names(columns: Columns | None) -> list[str]:
    if columns is None:
        return []
    return [columns] if isinstance(columns, str) else list(columns)


def retention(retain_t: timedelta | None, retain_n: int | None) -> Retention:
    if retain_n is not None and retain_n < 0:
        raise QueryError(f"retain_n must be a number of versions, not {retain_n}")
    return Retention(retain_t, retain_n)


def is_a(value: object, module: str, name: str) -> bool:
    """Like `isinstance`, without importing a library that the caller has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _converted(rows: Rows) -> Any:
    import pyarrow as pa

    from deltaic._columns import column, with_exact_objects

    try:
        if isinstance(rows, Mapping):
            return pa.table({name: column(str(name), values) for name, values in rows.items()})
        if isinstance(rows, list):
            if not rows:
                raise InputError("an empty list has no columns; pass an empty table or frame that has them")
            # Unlike `Table.from_pylist`, this keeps the keys that the first row lacks.
            return pa.Table.from_struct_array(column("", rows))
        # An index without a name only numbers the rows, also after a filter has left gaps in it.
        keep_index = any(name is not None and name not in rows.columns for name in rows.index.names)
        return pa.Table.from_pandas(with_exact_objects(rows), preserve_index=keep_index)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"cannot read the rows: {'; '.join(map(str, error.args))}") from error


def stream(rows: Rows) -> object:
    """A capsule with an Arrow stream of `rows`."""
    if isinstance(rows, (dict, list)) or is_a(rows, "pandas", "DataFrame"):
        rows = _converted(rows)
    elif is_a(rows, "polars", "LazyFrame"):
        rows = rows.collect()
    if not hasattr(rows, "__arrow_c_stream__"):
        raise InputError(
            f"cannot read rows from a {type(rows).__name__}; "
            "pass a pandas, polars or pyarrow table, a DuckDB relation or a result"
        )
    return rows.__arrow_c_stream__()


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, float, str) or (type(value) is int and value in _INT64)


def _one_cell(name: str, value: Any) -> Any:
    import pyarrow as pa

    from deltaic._columns import column

    try:
        return column(f"${name}", [value])
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"parameter ${name} has no SQL type: {error}") from error


def parameters(params: Params | None) -> tuple[list[Any], object | None]:
    """Plain positional values as they are, and any others as a stream of one row."""
    if isinstance(params, (str, bytes)):
        raise InputError("params must be a list or a dict; write [value] for one value")
    if params is None or len(params) == 0:
        return [], None
    if not isinstance(params, Mapping):
        if all(map(_is_plain, params)):
            return list(params), None
        params = {str(number): value for number, value in enumerate(params, 1)}
    return [], stream({name: _one_cell(name, value) for name, value in params.items()})
