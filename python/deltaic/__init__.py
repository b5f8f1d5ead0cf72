"""Deltaic keeps SQL results current for the price of the change. Start at `deltaic.open`."""

from deltaic import acc, agg
from deltaic._builder import Builder
from deltaic._core import ConflictError, Error, InputError, QueryError, StoreError
from deltaic._core import version as __version__
from deltaic._pipeline import Run, step
from deltaic._result import Delta, Result
from deltaic._store import RefreshReport, Store, open

__all__ = [
    "Builder",
    "ConflictError",
    "Delta",
    "Error",
    "InputError",
    "QueryError",
    "RefreshReport",
    "Result",
    "Run",
    "Store",
    "StoreError",
    "__version__",
    "acc",
    "agg",
    "open",
    "step",
]
