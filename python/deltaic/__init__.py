"""Deltaic keeps SQL results current for the price of the change. Start at `deltaic.open`."""

from deltaic import acc, agg, connectors
from deltaic._builder import Builder
from deltaic._chain import Chain
from deltaic._core import ConflictError, Error, InputError, QueryError, ResumeError, StoreError
from deltaic._core import version as __version__
from deltaic._default_store import delete_dataset, read_dataset, read_storage
from deltaic._file import File
from deltaic._pipeline import Run, function, step
from deltaic._query import Stream, query
from deltaic._result import Delta, Result
from deltaic._serving import Server, Subscription
from deltaic._store import ModelReport, RefreshReport, Store, open, prune_backups, restore

__all__ = [
    "Builder",
    "Chain",
    "ConflictError",
    "Delta",
    "Error",
    "File",
    "InputError",
    "ModelReport",
    "QueryError",
    "RefreshReport",
    "Result",
    "ResumeError",
    "Run",
    "Server",
    "Store",
    "StoreError",
    "Stream",
    "Subscription",
    "__version__",
    "acc",
    "agg",
    "connectors",
    "delete_dataset",
    "function",
    "open",
    "prune_backups",
    "query",
    "read_dataset",
    "read_storage",
    "restore",
    "step",
]
