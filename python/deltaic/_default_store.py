"""The chain functions of the module, which work on the store that the command line would use."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from deltaic._chain import Chain, ReadOptions
from deltaic._store import Store

if TYPE_CHECKING:
    from typing_extensions import Unpack

#: A store closes, and lets other processes write, once no chain refers to it.
_open_stores: WeakValueDictionary[Path, Store] = WeakValueDictionary()
os.register_at_fork(after_in_child=_open_stores.clear)


def _default_store() -> Store:
    folder = Path(os.environ.get("DELTAIC_STORE") or ".deltaic").absolute()
    return _open_stores.get(folder) or _open_stores.setdefault(folder, Store(folder))


def read_storage(
    uri: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None, **options: Unpack[ReadOptions]
) -> Chain:
    """`Store.read_storage` on `$DELTAIC_STORE`, or else `./.deltaic`."""
    return _default_store().read_storage(uri, storage_options=storage_options, **options)


def read_dataset(name: str, version: int | None = None, **options: Unpack[ReadOptions]) -> Chain:
    """`Store.read_dataset` on `$DELTAIC_STORE`, or else `./.deltaic`."""
    return _default_store().read_dataset(name, version, **options)


def delete_dataset(name: str) -> None:
    """`Store.delete_dataset` on `$DELTAIC_STORE`, or else `./.deltaic`."""
    _default_store().delete_dataset(name)
