"""Every connector passes the conformance suite, and flawed ones fail it.

The quick form has a few kills of a few connectors. With `DELTAIC_KILLS` all of them get that many.
"""

import csv
import io
import itertools
import json
import os
from collections import Counter
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakes
import log_connector
from deltaic.conformance import check_sink, check_source
from kafka_broker import Broker
from log_connector import SCHEMA

KILLS = int(os.environ.get("DELTAIC_KILLS", 2))
IS_LONG = pytest.mark.skipif("DELTAIC_KILLS" not in os.environ, reason="runs in make torture")
SETUP = f"""import sys; sys.path.append({str(Path(__file__).parent)!r})
import deltaic, log_connector; deltaic.connectors.register("log", log_connector.connector)"""


def long(*values):
    return pytest.param(*values, marks=IS_LONG)


def as_dicts(rows, **more):
    return [{"id": number, "text": text, **more} for number, text in rows]


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in as_dicts(rows))


def check_log_source(**options):
    numbers = itertools.count(1)

    def change(added, removed):
        log_connector.put("log", next(numbers), as_dicts(removed, _weight=-1) + as_dicts(added, _weight=1))

    check_source("log://log", change, options=options, removes="mode" not in options, setup=SETUP, kills=KILLS)


def check_log_sink(kills=KILLS, **options):
    def read():
        return itertools.chain(*log_connector.entries("log").values())

    check_sink("log://log", read, options=options, setup=SETUP, kills=kills)


@pytest.mark.parametrize("options", [{}, long({"mode": "append"})])
def test_a_source_of_a_user(options):
    check_log_source(**options)


@pytest.mark.parametrize("options", [long({}), {"tells": "false"}, long({"key": "id"})])
def test_a_sink_of_a_user(options):
    check_log_sink(**options)


def test_a_source_that_forgets_what_it_gave_fails():
    with pytest.raises(AssertionError, match=r"after kill 1 \(in a change\)"):
        check_log_source(flaw="consumes", mode="append")


def test_a_sink_that_takes_a_change_twice_fails():
    with pytest.raises(AssertionError, match=r"after kill 1 \(after a write\)"):
        check_log_sink(flaw="repeats", tells="false")


def test_a_sink_that_notes_the_number_apart_from_the_rows_fails():
    with pytest.raises(AssertionError, match=r"after kill 3 \(in a write"):
        check_log_sink(kills=3, flaw="two steps")


class Folder:
    """As a bucket."""

    uri = "."

    def put(self, key, body):
        Path(key).parent.mkdir(exist_ok=True)
        Path(key).write_text(body)

    def get(self, key):
        return Path(key).read_bytes()

    def keys(self, prefix):
        return sorted(str(file) for file in Path().rglob("*") if file.is_file() and str(file).startswith(prefix))


@pytest.fixture
def place(request):
    return request.getfixturevalue("bucket") if request.param == "s3" else Folder()


@pytest.mark.parametrize(
    ("place", "mode"),
    [("s3", "append"), long("s3", "mirror"), long("disk", "append"), long("disk", "mirror")],
    indirect=["place"],
)
def test_a_source_of_files(place, mode):
    files = {}

    def change(added, removed):
        left = Counter(removed)
        for name, rows in files.items():
            if gone := left & Counter(rows):
                left -= gone
                files[name] = list((Counter(rows) - gone).elements())
                place.put(name, as_lines(files[name]))
        name = f"in/{len(files)}.ndjson"
        files[name] = added
        place.put(name, as_lines(added))

    check_source(f"{place.uri}/in", change, options={"mode": mode}, removes=mode == "mirror", kills=KILLS)


def records_in(key, content):
    if key.endswith(".parquet"):
        partition = {"id": int(key.split("id=")[1].split("/")[0])} if "id=" in key else {}
        return [row | partition for row in pq.read_table(pa.BufferReader(content)).to_pylist()]
    if key.endswith(".avro"):
        return list(fastavro.reader(io.BytesIO(content)))
    if key.endswith(".csv"):
        rows = csv.DictReader(io.StringIO(content.decode()))
        return [{"id": int(row["id"]), "text": row["text"] or None, "_weight": int(row["_weight"])} for row in rows]
    return map(json.loads, content.splitlines())


@pytest.mark.parametrize(
    ("place", "name", "options"),
    [
        ("s3", "out/", {}),
        long("s3", "out/", {"partition_by": "id"}),
        long("s3", "out/", {"format": "ndjson", "key": "id"}),
        long("s3", "out/", {"format": "avro"}),
        long("s3", "out.csv", {}),
        long("s3", "out.parquet", {}),
        long("disk", "out/", {}),
        long("disk", "out.ndjson", {}),
        long("disk", "out.csv", {}),
        long("disk", "out.avro", {}),
        long("disk", "out.parquet", {}),
    ],
    indirect=["place"],
)
def test_a_sink_of_files(place, name, options):
    def read():
        keys = [key for key in place.keys(name) if "/." not in key]
        return [record for key in keys for record in records_in(key, place.get(key))]

    # A partition for each row makes many objects.
    kills = min(KILLS, 6) if "partition_by" in options else KILLS
    check_sink(f"{place.uri}/{name}", read, options=options, kills=kills)


@pytest.fixture
def lake(request):
    kind, _, place = request.param.partition(" on ")
    return lakes.KINDS[kind](request.getfixturevalue("bucket") if place else None)


@pytest.mark.parametrize(
    "lake", ["delta", long("delta with a feed on s3"), long("iceberg"), long("iceberg on s3")], indirect=True
)
def test_a_source_of_a_lake(lake):
    lake.create(SCHEMA.empty_table())
    rows = Counter()

    def change(added, removed):
        rows.update(added)
        rows.subtract(removed)
        touched = {number for number, _ in added + removed}
        lake.replace(
            touched, pa.Table.from_pylist(as_dicts(row for row in rows.elements() if row[0] in touched), SCHEMA)
        )

    check_source(lake.uri, change, options=lake.options, removes=True, kills=KILLS)


@pytest.mark.parametrize(
    ("lake", "options"),
    [("delta", {}), ("iceberg", {}), long("delta on s3", {"key": "id"}), long("iceberg on s3", {"key": "id"})],
    indirect=["lake"],
)
def test_a_sink_to_a_lake(lake, options):
    check_sink(lake.uri, lambda: lake.read().to_pylist(), options=lake.options | options, kills=KILLS)


@IS_LONG
def test_a_mirror_of_another_store(store, tmp_path):
    store.sql("CREATE TABLE t (id BIGINT, text VARCHAR)")

    def change(added, removed):
        with store.transaction():
            for row in removed:
                first = "SELECT min(rowid) FROM t WHERE id = ? AND text IS NOT DISTINCT FROM ?"
                store.sql(f"DELETE FROM t WHERE rowid = ({first})", list(row))
            for row in added:
                store.sql("INSERT INTO t VALUES (?, ?)", list(row))

    options = {"format": "deltaic", "table": "t"}
    check_source(str(tmp_path / "store"), change, options=options, removes=True, lists_columns=False, kills=KILLS)


@IS_LONG
def test_postgres(pg):
    pg("CREATE TABLE t (id bigint, text text); ALTER TABLE t REPLICA IDENTITY FULL")

    def change(added, removed):
        for row in removed:
            pg(
                "DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE id = %s AND text IS NOT DISTINCT FROM %s)",
                *row,
            )
        for row in added:
            pg("INSERT INTO t VALUES (%s, %s)", *row)

    check_source(pg.uri, change, options={"table": "t"}, removes=True, kills=KILLS)
    check_sink(pg.uri, lambda: as_dicts(pg("SELECT id, text FROM copy")), options={"table": "copy"}, kills=KILLS)


@IS_LONG
def test_kafka(tmp_path):
    broker = Broker(tmp_path)
    try:
        broker.create("in", 2)
        broker.create("out")
        producer = broker.producer()

        def change(added, removed):
            for row in as_dicts(added):
                producer.produce("in", json.dumps(row))
            producer.flush()

        check_source(broker.uri("in"), change, kills=KILLS)
        check_sink(
            broker.uri("out"), lambda: [json.loads(each.value()) for each in broker.messages("out")], kills=KILLS
        )
    finally:
        broker.stop()
