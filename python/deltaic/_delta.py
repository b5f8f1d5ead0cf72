"""Delta Lake tables as sources and sinks, through `deltalake`.

That library reads snapshots, reaches the storage and commits. What a version changed is taken from its entry in the
log, so following a table costs what was added to it, however many files it has.
"""

import contextlib
import datetime
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Schema, Transaction, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.fs import DeltaStorageHandler

from deltaic._core import InputError
from deltaic._lake import FOREIGN_ROWS, SMALL_FILE, Format, Overwrite, Selection, conform, count_to_merge, with_weight
from deltaic._lake_digest import digest_of
from deltaic.connectors import Change, Connector, Delivery, Sink, Source

_DELTA = Format("Delta Lake", has_small_integers=True, has_times=False)
_RETRACTIONS = pa.array(["delete", "update_preimage"])
_VERSIONS_BETWEEN_COMPACTIONS = 32


@contextlib.contextmanager
def _outages() -> Iterator[None]:
    """The library tells a server that does not answer from other failures only in words, and colours those."""
    try:
        yield
    except ConnectionError:
        raise
    except (OSError, DeltaError) as error:
        message = re.sub(r"\s*\x1b\[31m↳\x1b\[0m\s*", ": ", str(error)).strip()
        if re.search(r"error sending request|status code: (429|5\d\d)", message):
            raise ConnectionError(message) from error
        if isinstance(error, OSError):
            raise InputError(message) from error
        raise


@dataclass(frozen=True)
class _Commit:
    #: Tells it from a commit of the same number in a table that was made again, or restored.
    digest: str
    actions: list[dict[str, Any]]

    def all(self, kind: str) -> list[Any]:
        return [action[kind] for action in self.actions if action.get(kind)]

    def changed(self, kind: str) -> list[Any]:
        """The files that it adds or removes, other than by a compaction."""
        return [file for file in self.all(kind) if file["dataChange"]]


class _Table:
    def __init__(self, uri: str, **options: str) -> None:
        for name in options:
            if not name.startswith("storage."):
                raise InputError(f"delta has no option {name}; it has storage.*")
        self._uri = uri
        self._options = {name.removeprefix("storage."): value for name, value in options.items()}
        self._storage: DeltaStorageHandler | None = None

    def _load(self, version: int | None = None) -> DeltaTable:
        table = DeltaTable(self._uri, version, self._options)
        self._storage = self._storage or DeltaStorageHandler(self._uri, self._options)
        return table

    def _open(self, path: str) -> pa.NativeFile:
        assert self._storage
        return self._storage.open_input_file(path)

    def _commit(self, version: int) -> _Commit | None:
        try:
            with self._open(f"_delta_log/{version:020}.json") as file:
                text = file.read()
        except FileNotFoundError:
            return None
        actions = [json.loads(line) for line in text.splitlines() if line.strip()]
        return _Commit(hashlib.sha256(text).hexdigest()[:32], actions)


@dataclass(frozen=True)
class _Layout:
    table: str
    schema: pa.Schema
    #: With the names that files have for the columns, if a table with column mapping goes by names.
    stored: pa.Schema | None
    #: Numbers of columns.
    partitions: list[int]

    @staticmethod
    def of(table: Any, schema: str, partitions: list[str], configuration: dict[str, str]) -> "_Layout":
        def columns(text: str) -> pa.Schema:
            return pa.schema([(field.name, field.type) for field in pa.schema(Schema.from_json(text).to_arrow())])

        def renamed(part: dict[str, Any]) -> dict[str, Any]:
            name = (part.get("metadata") or {}).get("delta.columnMapping.physicalName")
            return part | {"name": name} if name else part

        shown = columns(schema)
        mapping = configuration.get("delta.columnMapping.mode", "none")
        stored = columns(json.dumps(json.loads(schema, object_hook=renamed))) if mapping == "name" else None
        numbers = [shown.get_field_index(name) for name in partitions]
        return _Layout(str(table), shown, shown if mapping == "none" else stored, numbers)

    @staticmethod
    def now(table: DeltaTable) -> "_Layout":
        found = table.metadata()
        return _Layout.of(found.id, table.schema().to_json(), found.partition_columns, found.configuration)

    def only_adds_columns_to(self, old: "_Layout") -> bool:
        return (self.table, self.partitions) == (old.table, old.partitions) and all(
            now is not None and then is not None and list(now)[: len(then)] == list(then)
            for now, then in ((self.schema, old.schema), (self.stored, old.stored))
        )

    def partition_values(self, action: dict[str, Any]) -> tuple[str | None, ...]:
        values = action.get("partitionValues") or {}
        if self.stored is None:
            raise _CannotFollowError
        fields = [self.stored.field(number) for number in self.partitions]
        if any(field.name not in values or pa.types.is_binary(field.type) for field in fields):
            raise _CannotFollowError
        return tuple(values[field.name] for field in fields)

    def rows(self, batch: pa.RecordBatch, partition_values: tuple[str | None, ...]) -> pa.RecordBatch:
        columns = conform(batch, self.stored).columns
        for number, text in zip(self.partitions, partition_values, strict=True):
            columns[number] = pa.repeat(_partition_value(text, self.schema.field(number).type), len(batch))
        named = [values.view(field.type) for values, field in zip(columns, self.schema, strict=True)]
        return pa.RecordBatch.from_arrays(named, names=self.schema.names)


class _CannotFollowError(Exception):
    """The log does not tell what has changed."""


#: A file's path, its partition values, and whether it is of the change feed.
_File = tuple[str, tuple[str | None, ...], bool]


class DeltaSource(_Table, Source):
    """A position is a version, and the digest of its commit."""

    def __init__(self, uri: str, **options: str) -> None:
        super().__init__(uri, **options)
        self._known: tuple[str, _Layout] | None = None

    def _load(self, version: int | None = None) -> DeltaTable:
        try:
            return super()._load(version)
        except TableNotFoundError:
            raise InputError("there is no Delta table") from None

    def schema(self) -> pa.Schema:
        with _outages():
            return _Layout.now(self._load()).schema

    def changes(self, position: str | None) -> Iterator[Change]:
        with _outages():
            try:
                change = self._follow(position) if position else self._whole()
            except _CannotFollowError:
                change = self._whole()
        if change:
            yield change

    def _position(self, version: int, commit: _Commit | None, layout: _Layout) -> str:
        position = f"{layout.table} {version} {commit.digest if commit else '-'}"
        self._known = position, layout
        return position

    def _whole(self) -> Change:
        table = self._load()
        layout = _Layout.now(table)

        def rows() -> Iterator[Any]:
            yield layout.schema.empty_table()
            with _outages():
                for batch in table.scan():
                    yield conform(pa.record_batch(batch), layout.schema)

        return Change(rows(), self._position(table.version(), self._commit(table.version()), layout), whole=True)

    def _layout_at(self, position: str) -> _Layout:
        """That of the position's version, if the table still has that very version."""
        table_id, number, digest = position.split()
        version = int(number)
        if self._known and self._known[0] == position and (commit := self._commit(version)) and commit.digest == digest:
            return self._known[1]
        table = self._load()
        if table.version() < version or str(table.metadata().id) != table_id:
            raise _CannotFollowError
        # The log is cleaned from its start, so the entry may be gone though the version is the newest.
        if (commit := self._commit(version)) and commit.digest != digest:
            raise _CannotFollowError
        if table.version() > version:
            try:
                table.load_as_version(version)
            except DeltaError:
                raise _CannotFollowError from None
            if not self._commit(version + 1):
                raise _CannotFollowError
        self._known = position, _Layout.now(table)
        return self._known[1]

    def _follow(self, position: str) -> Change | None:
        layout = self._layout_at(position)
        version = int(position.split()[1])
        files: Counter[_File] = Counter()
        last = None
        while commit := self._commit(version + 1):
            version, last = version + 1, commit
            if commit.all("protocol"):
                self._load(version)  # which refuses what the library cannot read
            for action in commit.all("metaData"):
                new = _Layout.of(
                    action["id"], action["schemaString"], action["partitionColumns"], action["configuration"]
                )
                if not new.only_adds_columns_to(layout):
                    raise _CannotFollowError
                layout = new
            self._count_files(commit, layout, files)
        if not last:
            return None
        needed = {file: weight for file, weight in files.items() if weight}
        assert self._storage
        found = self._storage.get_file_info([path for path, _, _ in needed])
        # A vacuum has taken it.
        if any(info.type != pyarrow.fs.FileType.File for info in found):
            raise _CannotFollowError
        weighted = any(weight != 1 or is_feed for (_, _, is_feed), weight in needed.items())
        return Change(self._read(needed, layout, weighted), self._position(version, last, layout), weighted=weighted)

    @staticmethod
    def _count_files(commit: _Commit, layout: _Layout, files: Counter[_File]) -> None:
        # A commit with files for the change feed has all its changes in those.
        feed = commit.all("cdc")
        listed = [(feed, 1)] if feed else [(commit.changed("add"), 1), (commit.changed("remove"), -1)]
        for actions, weight in listed:
            for action in actions:
                is_elsewhere = "://" in action["path"] or action["path"].startswith(("/", "file:"))
                if action.get("deletionVector") or is_elsewhere:
                    raise _CannotFollowError
                files[unquote(action["path"]), layout.partition_values(action), bool(feed)] += weight

    def _read(self, files: dict[_File, int], layout: _Layout, weighted: bool) -> Iterator[Any]:
        empty = layout.schema.empty_table()
        yield with_weight(empty, 1) if weighted else empty
        for (path, values, is_feed), weight in files.items():
            with _outages(), self._open(path) as file:
                parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="us", pre_buffer=False)
                for batch in parquet.iter_batches(use_threads=False):
                    rows = layout.rows(batch, values)
                    if is_feed:
                        yield with_weight(rows, pc.if_else(pc.is_in(batch["_change_type"], _RETRACTIONS), -1, 1))
                    else:
                        yield with_weight(rows, weight) if weighted else rows


def _partition_value(text: str | None, kind: pa.DataType) -> pa.Scalar:
    """The log may have the NULL of another type as an empty text, and a time in UTC with or without its zone."""
    if kind == pa.string():
        return pa.scalar(text, kind)
    if text and pa.types.is_timestamp(kind):
        return pa.scalar(text.removesuffix("Z")).cast(pa.timestamp(kind.unit)).cast(kind)
    return pa.scalar(text or None, pa.string()).cast(kind)


class DeltaSink(_Table, Sink):
    """Each commit notes three numbers as transactions of the writer: its change, its version, and the rows' digest."""

    mirrors = True

    def __init__(self, uri: str, **options: str) -> None:
        super().__init__(uri, **options)
        #: As `last_completed` found it. A commit fails if there has been another since.
        self._table: DeltaTable | None = None
        #: The version whose rows were last compared with a digest, by the table's id and that digest.
        self._compared: dict[tuple[str, int], int] = {}

    def check(self, schema: pa.Schema) -> None:
        _DELTA.schema_for(schema)

    def last_completed(self, writer: str) -> int:
        with _outages():
            try:
                table = self._table = self._load()
            except TableNotFoundError:
                self._table = None
                return 0
            number = table.transaction_version(f"deltaic-{writer}")
            if number is not None and self._has_its_rows(table, writer):
                return number
            if any(batch.num_rows for batch in table.scan()):
                raise InputError(FOREIGN_ROWS)
            return 0

    def _has_its_rows(self, table: DeltaTable, writer: str) -> bool:
        layout, digest = _Layout.now(table), _noted(table, writer, "digest")
        known = max(_noted(table, writer, "version"), self._compared.get((layout.table, digest), 0))
        later = list(map(self._commit, range(known + 1, table.version() + 1)))
        if any(commit.changed("add") or commit.changed("remove") for commit in filter(None, later)):
            return False
        if all(later):
            return True
        # The log has been cleaned, so only the rows can tell.
        if digest_of(conform(pa.record_batch(batch), layout.schema) for batch in table.scan()) != digest:
            return False
        self._compared = {(layout.table, digest): table.version()}
        return True

    def write(self, delivery: Delivery) -> None:
        table = self._table
        how: dict[str, Any] = {"mode": "append", "schema_mode": "merge"}
        old: Any = ()
        with _outages():
            overwrite = Overwrite(delivery, _DELTA, _noted(table, delivery.writer, "digest") if table else 0)
            if not table:
                how = {"mode": "error"}
            elif delivery.whole:
                how = {"mode": "overwrite", "schema_mode": "overwrite"}
            elif overwrite.removes:
                predicate = _predicate(overwrite.selection([field.name for field in table.schema().fields]))
                how |= {"mode": "overwrite", "predicate": predicate}
                old = map(pa.record_batch, table.scan(predicate=predicate))
            rows = overwrite.rows(old)
            version = table.version() + 1 if table else 0
            numbers = {"": delivery.number, "-version": version, "-digest": overwrite.digest}
            transactions = [Transaction(f"deltaic-{delivery.writer}{end}", number) for end, number in numbers.items()]
            try:
                write_deltalake(
                    table or self._uri,
                    rows,
                    storage_options=self._options,
                    commit_properties=CommitProperties(max_commit_retries=0, app_transactions=transactions),
                    **how,
                )
            except CommitFailedError as error:
                if self._load().version() >= version:
                    raise ConnectionError("another commit came first") from error
                raise
            if table and version % _VERSIONS_BETWEEN_COMPACTIONS == 0:
                _compact(table)


def _compact(table: DeltaTable) -> None:
    """Each commit reads the list of all files. The library merges only those that are smaller than its target."""
    sizes = sorted(size for size in pa.table(table.get_add_actions())["size_bytes"].to_pylist() if size < SMALL_FILE)
    if count := count_to_merge(sizes):
        with contextlib.suppress(CommitFailedError):
            table.optimize.compact(target_size=min(sum(sizes[:count]), 2 * SMALL_FILE))


def _noted(table: DeltaTable, writer: str, what: str) -> int:
    return table.transaction_version(f"deltaic-{writer}-{what}") or 0


def _predicate(selection: Selection | None) -> str | None:
    if not selection:
        return None
    column = '"' + selection.column.replace('"', '""') + '"'
    values = [
        str(value)
        if isinstance(value, int)
        else ("DATE '" if isinstance(value, datetime.date) else "'") + str(value).replace("'", "''") + "'"
        for value in selection.values
    ]
    terms = [f"{column} IS NULL"] if selection.has_null else []
    if selection.is_range:
        terms.append(f"({column} IS NOT NULL AND {column} >= {values[0]} AND {column} <= {values[1]})")
    elif values:
        terms.append(f"({column} IS NOT NULL AND {column} IN ({', '.join(values)}))")
    return " OR ".join(terms)


connector = Connector(source=DeltaSource, sink=DeltaSink, package="deltaic[delta]")
