"""Iceberg tables as sources and sinks, through `pyiceberg` and one of its catalogs."""

import contextlib
import functools
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyiceberg import expressions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import (
    CommitFailedException,
    CommitStateUnknownException,
    NoSuchNamespaceError,
    NoSuchTableError,
    ServiceUnavailableError,
)
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, ManifestContent
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, Table, TableProperties, Transaction
from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of

from deltaic._arguments import is_a
from deltaic._core import InputError
from deltaic._iceberg_files import begin, columns_of, compact, expire_snapshots, read, replace_files
from deltaic._lake import FOREIGN_ROWS, Format, Overwrite, Selection, with_weight
from deltaic._lake_digest import digest_of
from deltaic.connectors import Change, Connector, Delivery, Sink, Source

_ICEBERG = Format("Iceberg", has_small_integers=False, has_times=True)
_FOREIGN_COLUMNS = "someone else has changed its columns; undo that, or delete all its rows"
#: The file of a SQLite catalog. A copy of that names the same folders.
_HOME = "deltaic.catalog"
#: The table property with a `_Receipt`.
_RECEIPT = "deltaic.sink"


@contextlib.contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (CommitFailedException, CommitStateUnknownException, ServiceUnavailableError) as error:
        raise ConnectionError(str(error)) from error
    except OSError as error:
        if is_a(error, "requests.exceptions", "ConnectionError") or "NETWORK_CONNECTION" in str(error):
            raise ConnectionError(str(error)) from error
        raise


class _Table:
    """The URI is `iceberg://catalog/namespace/table`, or the address or SQLite file of the catalog."""

    def __init__(self, uri: str, table: str = "", catalog: str = "default", **options: str) -> None:
        for name in options:
            if not name.startswith("catalog."):
                raise InputError(
                    f"iceberg has no option {name}; it has table, catalog, catalog.* and for a sink keep_snapshots"
                )
        self._properties = {name.removeprefix("catalog."): value for name, value in options.items()}
        self._name = tuple(table.split("."))
        self._file = Path(uri) if uri.startswith("/") else None
        if uri.startswith("iceberg://"):
            catalog, *names = uri.removeprefix("iceberg://").split("/")
            self._name = tuple(names) or self._name
        elif self._file:
            self._properties = {
                "warehouse": f"file://{self._file.parent}",
                **self._properties,
                "uri": f"sqlite:///{uri}",
            }
        else:
            self._properties["uri"] = uri
        if len(self._name) < 2:
            raise InputError("an Iceberg table needs the option table with its namespace, such as 'shop.orders'")
        self._catalog_name = catalog

    @functools.cached_property
    def _catalog(self) -> Catalog:
        return load_catalog(self._catalog_name, **self._properties)

    def _load(self) -> Table | None:
        if self._file and not self._file.exists():
            return None
        try:
            return self._catalog.load_table(self._name)
        except (NoSuchTableError, NoSuchNamespaceError):
            return None


def _is_compaction(snapshot: Snapshot) -> bool:
    return snapshot.summary is not None and snapshot.summary.operation == Operation.REPLACE


def _snapshots_after(table: Table, snapshot: int | None) -> tuple[list[Snapshot], bool]:
    """Newest first, and whether they are known to reach back to it."""
    later: list[Snapshot] = []
    for each in ancestors_of(table.current_snapshot(), table.metadata):
        if each.snapshot_id == snapshot:
            return later, True
        later.append(each)
    return later, (later[-1].parent_snapshot_id if later else None) == snapshot


class IcebergSource(_Table, Source):
    """A position is the table's UUID, and the ids of a snapshot and a schema."""

    def _require(self) -> Table:
        if table := self._load():
            return table
        raise InputError(f"the catalog {self._catalog_name} has no table {'.'.join(self._name)}")

    def schema(self) -> pa.Schema:
        with _outages():
            return columns_of(self._require())

    def changes(self, position: str | None) -> Iterator[Change]:
        with _outages():
            table = self._require()
            current = table.current_snapshot()
            now = json.dumps(
                [str(table.metadata.table_uuid), current and current.snapshot_id, table.schema().schema_id]
            )
            if now == position:
                return
            files = self._changed_files(table, *json.loads(position)) if position else None
            tasks = [(task, 1) for task in table.scan().plan_files()] if files is None else files
        weighted = any(weight != 1 for _, weight in tasks)

        def rows() -> Iterator[Any]:
            empty = columns_of(table).empty_table()
            yield with_weight(empty, 1) if weighted else empty
            with _outages():
                for task, weight in tasks:
                    for batch in read(table, [task]):
                        yield with_weight(batch, weight) if weighted else batch

        yield Change(rows(), now, weighted=weighted, whole=files is None)

    @staticmethod
    def _changed_files(
        table: Table, uuid: str, snapshot_id: int | None, schema_id: int
    ) -> list[tuple[FileScanTask, int]] | None:
        """With their weights, by what each snapshot has that its parent lacks. None if that does not tell."""
        later, is_complete = _snapshots_after(table, snapshot_id)
        old_schema = table.schemas().get(schema_id)
        if uuid != str(table.metadata.table_uuid) or not is_complete or old_schema is None:
            return None
        old, new = (
            [(field.field_id, field.name, field.field_type, field.initial_default) for field in schema.fields]
            for schema in (old_schema, table.schema())
        )
        if new[: len(old)] != old or any(default is not None for *_, default in new[len(old) :]):
            return None
        weights: Counter[str] = Counter()
        files: dict[str, DataFile] = {}
        for snapshot in later:
            # One without a parent stands for all those before it, which may have expired.
            if _is_compaction(snapshot) and snapshot.parent_snapshot_id:
                continue
            parent = table.snapshot_by_id(snapshot.parent_snapshot_id) if snapshot.parent_snapshot_id else None
            if snapshot.parent_snapshot_id and not parent:
                return None
            before, after = (set(each.manifests(table.io)) if each else set() for each in (parent, snapshot))
            # Files of deletes say which rows of other files no longer count. They are never for later rows.
            only_appends = parent and snapshot.summary is not None and snapshot.summary.operation == Operation.APPEND
            if not only_appends and any(manifest.content != ManifestContent.DATA for manifest in before | after):
                return None
            for manifests, weight in ((after - before, 1), (before - after, -1)):
                for manifest in manifests:
                    for entry in manifest.fetch_manifest_entry(table.io, discard_deleted=True):
                        weights[entry.data_file.file_path] += weight
                        files[entry.data_file.file_path] = entry.data_file
        needed = {path: weight for path, weight in sorted(weights.items()) if weight}
        if not all(table.io.new_input(path).exists() for path in needed):
            return None
        return [(FileScanTask(files[path]), weight) for path, weight in needed.items()]


class _Receipt(NamedTuple):
    """Of a sink's last change."""

    writer: str = ""
    number: int = 0
    snapshot: int | None = None
    columns: list[str] | None = None
    digest: int = 0


class IcebergSink(_Table, Sink):
    mirrors = True

    def __init__(self, uri: str, keep_snapshots: str = "100", **options: str) -> None:
        super().__init__(uri, **options)
        if not keep_snapshots.isdecimal() or int(keep_snapshots) == 0:
            raise InputError(f"keep_snapshots must be a positive number, not {keep_snapshots}")
        self._kept_snapshots = int(keep_snapshots)
        #: As `last_completed` found them. A commit fails if there has been another since.
        self._table: Table | None = None
        self._receipt = _Receipt()
        #: The snapshot whose rows were last compared with a digest, by that digest.
        self._compared: dict[int, int | None] = {}

    def check(self, schema: pa.Schema) -> None:
        _ICEBERG.schema_for(schema)

    def last_completed(self, writer: str) -> int:
        with _outages():
            table = self._table = self._load()
            if not table:
                return 0
            home = Path(table.properties.get(_HOME, self._file or ""))
            if self._file and home.exists() and not home.samefile(self._file):
                raise InputError(f"it is a copy of {home}, and its table is among that one's files; name a new catalog")
            receipt = self._receipt = _Receipt(*json.loads(table.properties.get(_RECEIPT, "[]")))
            has_its_rows = receipt.writer == writer and self._has_its_rows(table)
            if has_its_rows and receipt.columns == _described(table.schema()):
                return receipt.number
            if any(map(len, read(table, table.scan().plan_files()))):
                raise InputError(_FOREIGN_COLUMNS if has_its_rows else FOREIGN_ROWS)
            return 0

    def _has_its_rows(self, table: Table) -> bool:
        digest = self._receipt.digest
        later, is_complete = _snapshots_after(table, self._receipt.snapshot)
        current = table.metadata.current_snapshot_id
        if not all(map(_is_compaction, later)):
            return False
        if is_complete or self._compared == {digest: current}:
            return True
        # Snapshots have expired, so only the rows can tell.
        if digest_of(read(table, table.scan().plan_files())) != digest:
            return False
        self._compared = {digest: current}
        return True

    def write(self, delivery: Delivery) -> None:
        overwrite = Overwrite(delivery, _ICEBERG, self._receipt.digest)
        with _outages():
            table = self._table
            transaction = self._replace_rows(table, overwrite, delivery.whole) if table else self._create(overwrite)
            after = transaction.table_metadata
            receipt = _Receipt(
                delivery.writer,
                delivery.number,
                after.current_snapshot_id,
                _described(after.schema()),
                overwrite.digest,
            )
            home = {_HOME: str(self._file)} if self._file else {}
            table = transaction.set_properties({_RECEIPT: json.dumps(receipt), **home}).commit_transaction()
            expire_snapshots(table, self._kept_snapshots)
            compact(table)

    def _create(self, overwrite: Overwrite) -> Transaction:
        rows = overwrite.rows()
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
        self._catalog.create_namespace_if_not_exists(self._name[:-1])
        properties = {TableProperties.METADATA_DELETE_AFTER_COMMIT_ENABLED: "true"}
        transaction = self._catalog.create_table_transaction(self._name, overwrite.schema, properties=properties)
        transaction.append(rows)
        return transaction

    @staticmethod
    def _replace_rows(table: Table, overwrite: Overwrite, whole: bool) -> Transaction:
        transaction = begin(table)
        old = list(table.scan().plan_files()) if whole else []
        if overwrite.removes:
            # The library takes a dot for a step into a struct.
            names = [each.name for each in table.schema().fields if "." not in each.name]
            selected = _expression(overwrite.selection(names))
            old = [task for task in table.scan(selected).plan_files() if any(map(len, read(table, [task], selected)))]
        rows = overwrite.rows(read(table, old))
        _take_columns(transaction, overwrite.schema)
        # Rows that have just changed are likely to do so again, which then rewrites only their small file.
        replace_files(transaction, old, [rows.slice(0, overwrite.kept), rows.slice(overwrite.kept)])
        return transaction


def _described(schema: Schema) -> list[str]:
    """A catalog may give a new table's fields other ids, so those are left out."""
    return [f"{field.name} {field.type}" for field in schema_to_pyarrow(schema, include_field_ids=False)]


def _take_columns(transaction: Transaction, schema: pa.Schema) -> None:
    """Keeps the first columns that are as they should be, and makes the others anew."""
    old = transaction.table_metadata.schema()
    kept = 0
    for was, wanted in zip(schema_to_pyarrow(old, include_field_ids=False), schema, strict=False):
        if was.name != wanted.name or not was.nullable or not _ICEBERG.holds_as(was.type, wanted.type):
            break
        kept += 1
    if kept < len(old.fields):
        with transaction.update_schema(allow_incompatible_changes=True) as update:
            for field in old.fields[kept:]:
                update.delete_column((field.name,))
    if kept < len(schema):
        with transaction.update_schema() as update:
            update.union_by_name(pa.schema(list(schema)[kept:]))


def _expression(selection: Selection | None) -> Any:
    if not selection:
        return expressions.AlwaysTrue()
    make: Any = expressions
    column, values = selection.column, selection.values
    if selection.is_range:
        chosen = make.GreaterThanOrEqual(column, values[0]) & make.LessThanOrEqual(column, values[1])
    else:
        chosen = make.In(column, values)
    return chosen | make.IsNull(column) if selection.has_null else chosen


connector = Connector(source=IcebergSource, sink=IcebergSink, package="deltaic[iceberg]")
