"""The methods that a store shares with a step's `run`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from deltaic import _core
from deltaic._arguments import Columns, Params, Rows, names, parameters, retention, stream
from deltaic._builder import Builder
from deltaic._chain import Chain, ReadOptions, dataset_chain, storage_chain
from deltaic._handle import Handle
from deltaic._result import Delta, Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Tables(Handle):
    """Reads and writes a store's tables.

    Each write creates its table if need be, and returns whether anything changed. A new column or a lossless
    widening in the rows extends the table. `retain_t` and `retain_n` bound its changelog by age or by versions.
    """

    def sql(self, text: str, params: Params | None = None, *, tables: Mapping[str, Rows] | None = None) -> Result:
        """Runs one or more statements, and returns the result of the last.

        `params` is a list for `?` and `$1`, or a dict for `$name`. The statements can read `tables` by name.
        """
        values, row = parameters(params)
        streams = {name: stream(rows) for name, rows in (tables or {}).items()}
        with self._turn:
            return Result(self._native.sql(text, values, row, streams))

    def append_table(
        self,
        name: str,
        rows: Rows,
        *,
        pk: Columns | None = None,
        fail_on_conflict: bool = True,
        retain_t: timedelta | None = None,
        retain_n: int | None = None,
    ) -> bool:
        """Adds rows. With a key, a stored row sent again is skipped, and its key with other values is a conflict.

        `fail_on_conflict=False` leaves the key of a table that this call creates unchecked.
        """
        return self._write(
            self._native.append_table, name, rows, names(pk), retention(retain_t, retain_n), fail_on_conflict
        )

    def merge_table(
        self,
        name: str,
        rows: Rows,
        *,
        pk: Columns | None = None,
        retain_t: timedelta | None = None,
        retain_n: int | None = None,
    ) -> bool:
        """Makes the table hold just `rows`, and stores only the difference. A new table needs `pk`."""
        return self._write(self._native.merge_table, name, rows, names(pk), retention(retain_t, retain_n))

    def write_table(
        self, name: str, rows: Rows, *, retain_t: timedelta | None = None, retain_n: int | None = None
    ) -> bool:
        """Like `merge_table`, for a table that need not have a key."""
        return self._write(self._native.write_table, name, rows, [], retention(retain_t, retain_n))

    def apply_zset(
        self,
        name: str,
        zset: Rows,
        *,
        pk: Columns | None = None,
        retain_t: timedelta | None = None,
        retain_n: int | None = None,
    ) -> bool:
        """Inserts and retracts rows by their `_weight`. Retracting a row that is absent is a conflict."""
        return self._write(self._native.apply_zset, name, zset, names(pk), retention(retain_t, retain_n))

    def _write(self, write: Callable[..., bool], name: str, rows: Rows, *options: object) -> bool:
        with self._turn:
            return write(name, stream(rows), *options)

    def read_table(self, name: str) -> Result:
        """The current rows of a table or view."""
        with self._turn:
            return Result(self._native.read_table(name))

    def read_delta(self, name: str, since: int | None = None) -> Delta:
        """The net change after version `since`. Without it, or past the table's retention, every row."""
        with self._turn:
            return Delta(self._native.read_delta(name, since))

    def trickle(self, name: str, *, p: float | None = None) -> Builder:
        """Starts a chain. Its result is rebuilt when more than the share `p` of this source changed; 1 means never."""
        with self._turn:
            return Builder(self._native.trickle(name, p), self._native, self._turn)

    def read_storage(
        self,
        uri: str | os.PathLike[str],
        *,
        storage_options: Mapping[str, Any] | None = None,
        **options: Unpack[ReadOptions],
    ) -> Chain:
        """Starts a chain over the files of a folder, a glob or an fsspec address, as the column `file`."""
        return storage_chain(self, os.fspath(uri), storage_options, options)

    def read_dataset(self, name: str, version: int | None = None, **options: Unpack[ReadOptions]) -> Chain:
        """Starts a chain over a table, a materialized view, or a dataset that a chain saved."""
        return dataset_chain(self, name, version, options)

    def delete_dataset(self, name: str) -> None:
        """Drops a saved dataset, its versions and the stored results of its functions."""
        with self._turn:
            _core.delete_dataset(self._native, name)
