"""Reading and replacing the files of an Iceberg table, and the upkeep that keeps a commit's cost from growing.

PyIceberg has no compaction, and its overwrite takes three snapshots. So this stands on its inner classes, which is why
the extra asks for one minor release of it.
"""

import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import pyarrow as arrow_io
from pyiceberg.manifest import ManifestContent, ManifestFile
from pyiceberg.table import FileScanTask, Table, TableProperties, Transaction
from pyiceberg.table.snapshots import Operation, Summary, ancestors_of
from pyiceberg.table.update.snapshot import _ManifestMergeManager, _OverwriteFiles

from deltaic._lake import SMALL_FILE, conform, count_to_merge, spooled

#: With this many manifests, a table is compacted.
_MOST_MANIFESTS = 16
#: This many snapshots expire together.
_EXPIRED_AT_ONCE = 16


def _with_nulls_of(given: Any, projected: Any) -> Any:
    if projected is None or projected.null_count == given.null_count:
        return projected
    return projected.take(pc.if_else(given.is_valid(), pa.array(range(len(given)), pa.int64()), None))


class _Projection(arrow_io.ArrowProjectionVisitor):
    """The library's own makes an empty list or map of a NULL one, if it is of structs, in reading and in writing."""

    def list(self, list_type: Any, list_array: Any, value_array: Any) -> Any:
        return _with_nulls_of(list_array, super().list(list_type, list_array, value_array))

    def map(self, map_type: Any, map_array: Any, key_result: Any, value_result: Any) -> Any:
        return _with_nulls_of(map_array, super().map(map_type, map_array, key_result, value_result))


# The library takes no other in a call.
arrow_io.ArrowProjectionVisitor = _Projection  # type: ignore[misc]


def columns_of(table: Table) -> pa.Schema:
    schema = arrow_io.schema_to_pyarrow(table.schema(), include_field_ids=False)
    return pa.schema([(field.name, field.type) for field in schema])


def read(table: Table, tasks: Iterable[FileScanTask], rows: Any = None) -> Iterator[pa.RecordBatch]:
    scan = arrow_io.ArrowScan(table.metadata, table.io, table.schema(), rows or AlwaysTrue())
    schema = columns_of(table)
    # Given them all, the library would hold them all in memory.
    for task in tasks:
        for batch in scan.to_record_batches([task]):
            yield conform(batch, schema)


def begin(table: Table) -> Transaction:
    """One that fails if another commit comes first, where the library would add its rows again on top of that."""
    # The library also copies all snapshots many times. This changes only our handle: the catalog applies a commit to
    # its own metadata.
    properties = {**table.properties, TableProperties.COMMIT_NUM_RETRIES: "0"}
    current = [each for each in table.snapshots() if each.snapshot_id == table.metadata.current_snapshot_id]
    table.metadata = table.metadata.model_copy(
        update={"properties": properties, "snapshots": current, "snapshot_log": []}
    )
    return table.transaction()


class _Replacement(_OverwriteFiles):
    def _process_manifests(self, manifests: list[ManifestFile]) -> list[ManifestFile]:
        """Leaves out those that only tell what earlier snapshots removed."""
        return [
            each
            for each in manifests
            if each.has_added_files() or each.has_existing_files() or each.added_snapshot_id == self.snapshot_id
        ]


class _Compaction(_Replacement):
    def _process_manifests(self, manifests: list[ManifestFile]) -> list[ManifestFile]:
        manifests = super()._process_manifests(manifests)
        of_data = [each for each in manifests if each.content == ManifestContent.DATA]
        merged = _ManifestMergeManager(SMALL_FILE, 2, True, self).merge_manifests(of_data)
        return merged + [each for each in manifests if each.content != ManifestContent.DATA]

    def _summary(self, *arguments: Any) -> Summary:
        return Summary(Operation.REPLACE, **super()._summary(*arguments).additional_properties)


def replace_files(
    transaction: Transaction,
    old: list[FileScanTask],
    new: Iterable[pa.Table],
    kind: type[_Replacement] | None = None,
) -> None:
    """In one snapshot. Each of `new` gets files of its own."""
    io = transaction._table.io
    is_append = not old and not kind
    snapshot = (
        transaction.update_snapshot().fast_append()
        if is_append
        else (kind or _Replacement)(Operation.OVERWRITE, transaction, io)
    )
    with snapshot:
        snapshot.delete_by_predicate(AlwaysTrue())  # which only says in which manifests to look
        for task in old:
            snapshot.delete_data_file(task.file)
        for rows in filter(len, new):
            for file in arrow_io._dataframe_to_data_files(transaction.table_metadata, rows, io):
                snapshot.append_data_file(file)


def expire_snapshots(table: Table, keep: int) -> None:
    """Each commit reads and writes the list of them all. A table's own properties may ask for more than `keep`."""
    keep = max(keep, int(table.properties.get(TableProperties.MIN_SNAPSHOTS_TO_KEEP, 0)))
    until = time.time() * 1000 - int(table.properties.get(TableProperties.MAX_SNAPSHOT_AGE_MS, 0))
    if len(table.snapshots()) < keep + _EXPIRED_AT_ONCE:
        return
    named = {reference.snapshot_id for reference in table.refs().values()}
    earlier = itertools.islice(ancestors_of(table.current_snapshot(), table.metadata), keep, None)
    if old := [each.snapshot_id for each in earlier if each.snapshot_id not in named and each.timestamp_ms <= until]:
        table.maintenance.expire_snapshots().by_ids(old).commit()


def compact(table: Table) -> None:
    """Merges the manifests, and some small files of each partition."""
    current = table.current_snapshot()
    if not current or len(current.manifests(table.io)) < _MOST_MANIFESTS:
        return
    partitions: dict[Any, list[FileScanTask]] = {}
    for task in sorted(table.scan().plan_files(), key=lambda task: task.file.record_count):
        if task.file.file_size_in_bytes < SMALL_FILE:
            partitions.setdefault((task.file.spec_id, task.file.partition), []).append(task)
    merged: list[FileScanTask] = []
    for tasks in partitions.values():
        merged += tasks[: count_to_merge([task.file.record_count for task in tasks])]
    transaction = begin(table)
    replace_files(transaction, merged, [spooled(columns_of(table), read(table, merged))], _Compaction)
    transaction.commit_transaction()
