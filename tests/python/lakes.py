"""Tables of Delta Lake and Iceberg behind one face, written and read by their own libraries."""

import functools
import os
import shutil
import struct
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq


class Lake:
    @property
    def address(self):
        """As it follows `FROM` or `TO`, without the closing bracket."""
        return f"'{self.uri}' WITH (" + ", ".join(f"{name} = '{value}'" for name, value in self.options.items())

    def source(self, more=""):
        return f"CREATE OR REPLACE SOURCE s FROM {self.address}{more});"

    def sink(self, of="t", more=""):
        return f"CREATE OR REPLACE SINK k FROM {of} TO {self.address}{more});"


class Delta(Lake):
    def __init__(self, bucket=None, feed=False):
        import deltalake

        self.library, self.options = deltalake, {"format": "delta"}
        self.uri = f"{bucket.uri}/lake" if bucket else str(Path.cwd() / "lake")
        self.configuration = {"delta.enableChangeDataFeed": "true"} if feed else {}

    def table(self):
        return self.library.DeltaTable(self.uri)

    def write(self, rows, **how):
        self.library.write_deltalake(self.uri, pa.table(rows), **how)

    def create(self, rows, partition_by=None):
        self.write(rows, configuration=self.configuration, partition_by=partition_by)

    def append(self, rows):
        self.write(rows, mode="append", schema_mode="merge")

    def overwrite(self, rows):
        self.write(rows, mode="overwrite")

    def replace(self, ids, rows):
        self.write(rows, mode="overwrite", predicate=f"id IN ({', '.join(map(str, ids))})")

    def delete(self, condition):
        self.table().delete(condition)

    def compact(self):
        assert self.table().optimize.compact()["numFilesRemoved"] > 1

    def forget_history(self):
        self.table().vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)

    def clean_log(self):
        self.table().create_checkpoint()
        for version in range(self.mark()):
            Path(f"{self.uri}/_delta_log/{version:020}.json").unlink(missing_ok=True)

    def mark(self):
        return self.table().version()

    def go_back(self, mark):
        self.table().restore(mark)

    def drop(self):
        shutil.rmtree(self.uri)

    def read(self):
        table = self.table()
        return pa.table(table.scan()).cast(pa.schema(table.schema().to_arrow()))


def inline_deletion_vector(rows):
    """`deltalake` reads these, but writes none. It is a magic number and one 32-bit Roaring bitmap, in Z85."""
    from pyroaring import BitMap

    data = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(rows).serialize()
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = struct.iter_unpack(">I", data + bytes(-len(data) % 4))
    text = "".join(digits[word // 85**place % 85] for (word,) in words for place in range(4, -1, -1))
    return {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(data), "cardinality": len(rows)}


class Iceberg(Lake):
    NAME = "shop.orders"

    def __init__(self, bucket=None):
        from pyiceberg.catalog import load_catalog

        self.uri = str(Path.cwd() / "catalog.db")
        properties = {"warehouse": f"file://{Path.cwd()}"}
        self.options = {"format": "iceberg", "table": self.NAME}
        if bucket:
            # Without a region, the library would ask Amazon for it.
            properties = {
                "warehouse": bucket.uri,
                "s3.endpoint": os.environ["AWS_ENDPOINT_URL"],
                "s3.region": "us-east-1",
            }
            self.options |= {f"catalog.{name}": value for name, value in properties.items()}
        self.catalog = load_catalog("default", uri=f"sqlite:///{self.uri}", **properties)

    def table(self):
        return self.catalog.load_table(self.NAME)

    def create(self, rows, partition_by=None):
        rows = pa.table(rows)
        self.catalog.create_namespace_if_not_exists("shop")
        table = self.catalog.create_table(self.NAME, rows.schema)
        with table.update_spec() as update:
            for name in partition_by or []:
                update.add_identity(name)
        table.append(rows)

    def append(self, rows):
        with self.table().update_schema() as update:
            update.union_by_name(pa.table(rows).schema)
        self.table().append(pa.table(rows))

    def overwrite(self, rows):
        self.table().overwrite(pa.table(rows))

    def replace(self, ids, rows):
        self.table().overwrite(rows, f"id IN ({', '.join(map(str, ids))})")

    def delete(self, condition):
        self.table().delete(condition)

    def compact(self):
        """The library has no compaction, so this commits an overwrite with the same rows as what one is."""
        from pyiceberg.io.pyarrow import _dataframe_to_data_files
        from pyiceberg.table.snapshots import Operation, Summary
        from pyiceberg.table.update import AddSnapshotUpdate

        table = self.table()
        transaction = table.transaction()
        with transaction.update_snapshot().overwrite() as rewrite:
            for task in table.scan().plan_files():
                rewrite.delete_data_file(task.file)
            for file in _dataframe_to_data_files(table.metadata, self.read(), table.io):
                rewrite.append_data_file(file)
        added, *others = transaction._updates
        summary = Summary(Operation.REPLACE, **added.snapshot.summary.additional_properties)
        transaction._updates = (
            AddSnapshotUpdate(snapshot=added.snapshot.model_copy(update={"summary": summary})),
            *others,
        )
        transaction.commit_transaction()

    def add_delete_file(self, content, rows):
        """As an engine that merges on read would. The library reads such files, but writes none."""
        from pyiceberg.manifest import DataFile, FileFormat, ManifestContent, ManifestWriterV2
        from pyiceberg.table.snapshots import Operation
        from pyiceberg.table.update.snapshot import _FastAppendFiles
        from pyiceberg.typedef import Record

        path, table = Path("deletes.parquet").absolute(), self.table()
        pq.write_table(pa.table(rows), path)
        file = DataFile.from_args(
            content=content,
            file_path=f"file://{path}",
            file_format=FileFormat.PARQUET,
            partition=Record(),
            record_count=1,
            file_size_in_bytes=path.stat().st_size,
        )
        file.spec_id = 0
        with (
            mock.patch.object(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES),
            table.transaction() as transaction,
            _FastAppendFiles(Operation.DELETE, transaction, table.io) as deletes,
        ):
            deletes.append_data_file(file)

    def forget_history(self):
        table = self.table()
        old = [each.snapshot_id for each in table.snapshots() if each != table.current_snapshot()]
        table.maintenance.expire_snapshots().by_ids(old).commit()

    clean_log = forget_history

    def mark(self):
        return self.table().current_snapshot().snapshot_id

    def go_back(self, mark):
        self.table().manage_snapshots().rollback_to_snapshot(mark).commit()

    def drop(self):
        self.catalog.drop_table(self.NAME)

    def read(self):
        return self.table().scan().to_arrow()


KINDS = {"delta": Delta, "delta with a feed": functools.partial(Delta, feed=True), "iceberg": Iceberg}
