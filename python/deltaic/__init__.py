"""Deltaic keeps SQL results current for the price of the change. Start at `deltaic.open`."""

from deltaic._core import ConflictError, Error, InputError, QueryError, StoreError
from deltaic._core import version as __version__
from deltaic._result import Result
from deltaic._store import RefreshReport, Store, open

__all__ = [
    "ConflictError",
    "Error",
    "InputError",
    "QueryError",
    "RefreshReport",
    "Result",
    "Store",
    "StoreError",
    "__version__",
    "open",
]
