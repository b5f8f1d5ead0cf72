"""Delta Lake and Iceberg as sources and sinks. The oracle is each format's own library."""

import datetime
import decimal
import json
import random
import shutil
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

import deltaic
import lakes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EVERY_SOURCE = pytest.mark.parametrize("lake", lakes.KINDS, indirect=True)


@pytest.fixture(params=["delta", "iceberg"])
def lake(request):
    return lakes.KINDS[request.param]()


def assert_equal(store, relation, lake):
    """Values are compared as text, which tells any two apart."""
    theirs = lake.read()
    ours = store.sql(f"FROM {relation}").arrow()
    assert ours.schema.names == theirs.schema.names
    assert Counter(map(repr, ours.cast(theirs.schema).to_pylist())) == Counter(map(repr, theirs.to_pylist()))


def follow(store, lake):
    """Returns how the source was refreshed, how many rows it read, and how many it changed."""
    report = next(report for report in store.refresh() if report.name == "s")
    assert_equal(store, "s", lake)
    return report.strategy, report.rows_in, report.rows_out


def forget_who_wrote(lake, rows):
    """Gives the table these rows, and leaves a compaction as the only commit that is still known."""
    lake.overwrite(rows.slice(0, 1))
    lake.append(rows.slice(1))
    lake.compact()
    lake.clean_log()


def numbered(*ids):
    return {"id": list(ids), "text": [f"row {number}" for number in ids]}


@EVERY_SOURCE
def test_a_source_follows_every_kind_of_change(store, lake):
    lake.create(numbered(1, 2, 3, 3))
    store.sql(lake.source() + "CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT sum(id) FROM s")
    assert follow(store, lake) == ("full", 4, 4)
    assert follow(store, lake) == ("skipped", 0, 0)
    lake.append(numbered(4, 5))
    assert follow(store, lake) == ("incremental", 2, 2)
    lake.delete("id = 2")
    assert follow(store, lake) == ("incremental", 1 if getattr(lake, "configuration", None) else 7, 1)
    lake.replace([4], pa.table({"id": [4], "text": ["changed"]}))
    assert follow(store, lake)[::2] == ("incremental", 2)
    lake.compact()
    assert follow(store, lake) == ("skipped", 0, 0)
    lake.append(numbered(6))
    lake.compact()
    lake.delete("id = 1")
    lake.append(numbered(7) | {"extra": [1.5]})
    assert follow(store, lake)[::2] == ("incremental", 3)
    assert store.sql("FROM v").fetchall() == [(28,)]
    lake.delete("id = 3")
    assert follow(store, lake)[::2] == ("incremental", 2)
    lake.overwrite(numbered(7, 8) | {"extra": [1.5, None]})
    reports = {report.name: report.strategy for report in store.refresh()}
    assert reports == {"s": "incremental", "v": "incremental"}
    assert store.sql("FROM v").fetchall() == [(15,)]


@EVERY_SOURCE
def test_without_history_the_table_is_read_again_and_the_difference_stored(store, lake):
    lake.create(numbered(*range(10)))
    store.sql(lake.source() + "REFRESH")
    lake.delete("id = 1")
    lake.delete("id = 2")
    lake.forget_history()
    assert follow(store, lake)[2] == 2
    mark = lake.mark()
    lake.append(numbered(20))
    follow(store, lake)
    lake.go_back(mark)
    assert follow(store, lake)[2] == 1
    lake.drop()
    with pytest.raises(deltaic.InputError, match=r"no (Delta )?table"):
        store.refresh()
    lake.create({"name": ["other"]})
    assert follow(store, lake)[0] == "full"


@EVERY_SOURCE
def test_partitions_and_types(store, lake):
    moment = datetime.datetime(2026, 3, 1, 10, 0, 0, 123456)

    def rows(number, place):
        return {
            "id": [number, number + 1],
            "place": pa.array([place, None], pa.string()),
            "day": [moment.date(), None],
            "at": pa.array([moment, None], pa.timestamp("us", "UTC")),
            "local": [moment, None],
            "price": [decimal.Decimal("-1.50"), None],
            "real": [float("nan"), -0.0],
            "nested": [{"a": [1, None], "b": b"\x00"}, None],
            "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())),
        }

    lake.create(rows(0, "north"), partition_by=["place", "day", "at"])
    store.sql(lake.source() + "REFRESH")
    lake.append(rows(2, "a/b c%20=é"))
    assert follow(store, lake) == ("incremental", 2, 2)
    lake.delete("id = 0 OR id = 2 OR id = 3")
    assert follow(store, lake) == ("incremental", 3, 3)


def test_a_source_that_only_appends(store, lake):
    lake.create(numbered(1))
    store.sql(lake.source(", mode = 'append'") + "CREATE SINK k FROM s TO 'out.csv'; REFRESH")
    lake.append(numbered(2))
    lake.compact()
    store.refresh()
    assert Path("out.csv").read_text() == "id,text\n1,row 1\n2,row 2\n"
    lake.delete("id = 1")
    with pytest.raises(deltaic.InputError, match="has taken rows back"):
        store.refresh()


def test_delta_updates_merges_and_a_cleaned_log(tmp_path):
    lake = lakes.Delta(feed=True)
    lake.create(numbered(*range(100)))
    with deltaic.open(tmp_path / "store") as store:
        store.sql(lake.source() + "REFRESH")
        lake.table().update({"text": "'new'"}, predicate="id < 2")
        merge = lake.table().merge(pa.table(numbered(1, 100)), "s.id = t.id", source_alias="s", target_alias="t")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()
        assert follow(store, lake) == ("incremental", 7, 3)
        lake.append(numbered(101))
        lake.append(numbered(102))
        lake.clean_log()
        assert follow(store, lake) == ("full", 103, 2)
    lake.append(numbered(103))
    with deltaic.open(tmp_path / "store") as store:
        assert follow(store, lake) == ("incremental", 1, 1)
        lake.write({"text": [1]}, mode="overwrite", schema_mode="overwrite")
        follow(store, lake)


def test_a_delta_table_that_was_put_back_and_went_another_way(store):
    lake = lakes.Delta()
    lake.create(numbered(1))
    lake.append(numbered(2))
    store.sql(lake.source() + "REFRESH")
    Path(f"lake/_delta_log/{1:020}.json").unlink()
    lake.append(numbered(3))
    assert follow(store, lake) == ("full", 2, 2)


def test_a_deletion_vector_of_another_writer(store):
    lake = lakes.Delta()
    lake.configuration = {"delta.enableDeletionVectors": "true"}
    lake.create(numbered(*range(5)))
    store.sql(lake.source() + "REFRESH")
    entries = map(json.loads, Path(f"lake/_delta_log/{0:020}.json").read_text().splitlines())
    file = next(entry["add"] for entry in entries if "add" in entry)
    vector = lakes.inline_deletion_vector([1, 3])
    actions = [{"remove": {"path": file["path"], "dataChange": True}}, {"add": file | {"deletionVector": vector}}]
    Path(f"lake/_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    follow(store, lake)
    assert store.sql("SELECT id FROM s ORDER BY id").fetchall() == [(0,), (2,), (4,)]


@pytest.mark.parametrize("feed", [False, True])
def test_a_delta_table_with_column_mapping(store, feed):
    def rows(*ids):
        return numbered(*ids) | {"place": ["north"] * len(ids), "nested": [[{"a": number}] for number in ids]}

    lake = lakes.Delta(feed=feed)
    lake.configuration["delta.columnMapping.mode"] = "name"
    lake.create(rows(1, 2), partition_by=["place"])
    store.sql(lake.source() + "REFRESH")
    lake.write(rows(3), mode="append")
    assert follow(store, lake) == ("incremental", 1, 1)
    lake.delete("id = 1")
    assert follow(store, lake) == ("incremental", 1 if feed else 3, 1)


def test_iceberg_delete_files_are_never_skipped(store):
    from pyiceberg.manifest import DataFileContent

    lake = lakes.Iceberg()
    lake.create(numbered(0, 1, 2))
    store.sql(lake.source() + "REFRESH")
    (task,) = lake.table().scan().plan_files()
    lake.add_delete_file(DataFileContent.POSITION_DELETES, {"file_path": [task.file.file_path], "pos": [1]})
    assert follow(store, lake) == ("full", 2, 1)
    lake.append(numbered(3))
    assert follow(store, lake) == ("incremental", 1, 1)
    lake.add_delete_file(DataFileContent.EQUALITY_DELETES, {"id": [0]})
    with pytest.raises(deltaic.InputError, match="equality deletes"):
        store.refresh()
    assert store.sql("SELECT id FROM s ORDER BY id").fetchall() == [(0,), (2,), (3,)]


def test_iceberg_columns_go_by_their_ids(store):
    lake = lakes.Iceberg()
    lake.create(numbered(1, 2))
    store.sql(lake.source() + "REFRESH")
    lake.table().update_schema().delete_column("text").commit()
    lake.append(numbered(3))
    follow(store, lake)
    assert store.sql("SELECT count(text) FROM s").fetchall() == [(1,)]
    lake.table().update_schema().rename_column("text", "label").commit()
    follow(store, lake)


ODD_TEXTS = ["it's", 'a "b"', "back\\slash\\", "", "%_", "é" * 70, "two\nlines"]


@pytest.mark.parametrize(
    ("first", "name"), [("INTEGER", "a.b"), ("VARCHAR", 'A ""b'), ("DATE", "day"), ("DOUBLE", "x")]
)
def test_a_sink_equals_its_input_through_random_changes(store, lake, first, name):
    chance = random.Random(first)
    values = {
        "INTEGER": list(range(-2, 5)),
        "VARCHAR": ODD_TEXTS,
        "DATE": ["0001-01-01", "1969-12-31", "2026-03-01", "9999-12-31"],
        "DOUBLE": ["nan", "inf", "-0.0", "0.1"],
    }[first] + [None]
    store.sql(f"""CREATE TABLE t ("{name}" {first}, real DOUBLE, nested STRUCT(x DOUBLE[]));""" + lake.sink())
    for _ in range(5):
        store.sql(f"DELETE FROM t WHERE hash(rowid, {chance.random()}) % 3 = 0")
        for _ in range(6):
            real = chance.choice(["nan", "1.5", None])
            store.sql(
                "INSERT INTO t SELECT $1, $2, {x: [$2::DOUBLE]} FROM range($3)",
                [chance.choice(values), real, chance.randint(1, 3)],
            )
        store.refresh()
        assert_equal(store, "t", lake)


@pytest.mark.parametrize("key", ["", ", key = 'id'"])
def test_a_sink_follows_large_changes_and_new_columns(store, lake, key):
    store.sql("CREATE TABLE t AS SELECT i::INTEGER AS id, 'a' AS v FROM range(3000) r(i);" + lake.sink(more=key))
    for statement in [
        "UPDATE t SET v = 'b' WHERE id % 7 = 0 AND id > 500; INSERT INTO t VALUES (NULL, 'null')",
        "ALTER TABLE t ADD COLUMN extra DATE; UPDATE t SET extra = '2026-01-01' WHERE id < 3 OR id IS NULL",
        "ALTER TABLE t ADD COLUMN more INTEGER",
        "ALTER TABLE t ALTER id TYPE BIGINT; INSERT INTO t (id) VALUES (1e12)",
        "DELETE FROM t",
    ]:
        store.sql(f"REFRESH; {statement}; REFRESH")
        assert_equal(store, "t", lake)
    store.sql("CREATE TABLE u AS SELECT 1 AS id, [1] AS v;" + lake.sink("u", key) + "REFRESH")
    assert_equal(store, "u", lake)


def test_a_sink_keeps_every_value_or_names_the_column(store, lake):
    store.sql(
        """CREATE TABLE t AS SELECT 255::UTINYINT AS a, 65535::USMALLINT AS b, 4294967295::UINTEGER AS c,
        18446744073709551615::UBIGINT AS d, -128 AS e, 1::TINYINT AS f, 1000::HUGEINT AS g, 1.5::FLOAT AS h,
        TIMESTAMP_S '2026-01-01 10:00:01' AS i, TIMESTAMPTZ '2026-01-01 10:00:00.000001+02' AS j, uuid() AS k,
        'x'::ENUM('x', 'y') AS l, [1, 2]::INTEGER[2] AS m, MAP {'k': [1::UTINYINT]} AS n, '\\x00'::BLOB AS o,
        '{"a": 1}'::JSON AS p, 1.25::DECIMAL(4, 2) AS q, true AS r, 1 AS id;"""
        + lake.sink()
    )
    store.sql("REFRESH; UPDATE t SET id = 2; REFRESH; INSERT INTO t (id, h) VALUES (3, 'nan'); REFRESH")
    # The sink must know its rows of every type again.
    forget_who_wrote(lake, lake.read())
    store.sql("DELETE FROM t WHERE id = 3; REFRESH")
    assert_equal(store, "t", lake)
    for kind in ["TIMESTAMP_NS", "INTERVAL", "TIMETZ", "BIT", "STRUCT(x TIMESTAMP_NS[])", "UNION(a INTEGER)"]:
        with pytest.raises(deltaic.QueryError, match="cannot hold the column odd"):
            store.sql(f"CREATE OR REPLACE TABLE u (odd {kind});" + lake.sink("u"))
    with pytest.raises(deltaic.InputError, match="a value of the column j"):
        store.sql("UPDATE t SET j = 'infinity'; REFRESH")
    store.sql("UPDATE t SET j = NULL; REFRESH")
    assert_equal(store, "t", lake)


def test_a_sink_shares_its_table_only_with_upkeep(store, lake):
    lake.create(numbered(9))
    store.sql("CREATE TABLE t AS SELECT 1::BIGINT AS id, 'a' AS text;" + lake.sink())
    with pytest.raises(deltaic.InputError, match="someone else"):
        store.refresh()
    lake.delete("id = 9")
    store.sql("REFRESH; INSERT INTO t VALUES (2, 'b'); REFRESH")
    lake.compact()
    lake.forget_history()
    store.sql("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 'c')")
    assert store.refresh()[-1].rows_out == 2
    assert_equal(store, "t", lake)
    lake.append(numbered(9))
    with pytest.raises(deltaic.InputError, match="someone else"):
        store.sql("INSERT INTO t VALUES (4, 'd'); REFRESH")
    lake.drop()
    store.refresh()
    assert_equal(store, "t", lake)
    with pytest.raises(deltaic.QueryError, match="would read those rows again"):
        store.sql(lake.source() + lake.sink("s"))


def test_a_sink_takes_an_empty_table_with_partitions(store, lake):
    lake.create(numbered(9), partition_by=["text"])
    lake.delete("id = 9")
    store.sql("CREATE TABLE t AS SELECT i AS id, 'p' || i % 3 AS text FROM range(20) r(i);" + lake.sink() + "REFRESH")
    store.sql("DELETE FROM t WHERE id IN (3, 4); INSERT INTO t VALUES (50, NULL); REFRESH")
    assert_equal(store, "t", lake)
    assert list(Path().rglob("text=p1/*.parquet"))


def test_an_iceberg_sink_makes_one_snapshot_of_each_change(store):
    lake = lakes.Iceberg()
    store.sql("CREATE TABLE t AS SELECT 0 AS id;" + lake.sink() + "REFRESH; INSERT INTO t VALUES (1);" * 3 + "REFRESH")
    table = lake.table()
    assert [len(table.scan(snapshot_id=each.snapshot_id).to_arrow()) for each in table.history()] == [1, 2, 3, 4]
    assert "commit.retry.num-retries" not in table.properties


def test_a_commit_that_comes_first_never_doubles_rows(store, lake, monkeypatch):
    """The same change lands from elsewhere, as from a process that was thought dead, between the look and the write."""
    store.sql("CREATE TABLE t AS SELECT 1 AS id;" + lake.sink() + "REFRESH; INSERT INTO t VALUES (2)")
    kind = deltaic.connectors._registered[lake.options["format"]].sink
    write = kind.write

    def race(sink, delivery):
        rows = delivery.rows.read_all()
        twin = kind(lake.uri, **{name: value for name, value in lake.options.items() if name != "format"})
        twin.last_completed(delivery.writer)
        for each in (twin, sink):
            write(each, deltaic.connectors.Delivery(**vars(delivery) | {"rows": rows.to_reader()}))

    monkeypatch.setattr(kind, "write", race)
    store.refresh()
    assert_equal(store, "t", lake)


def test_the_command_goes_from_one_lake_to_the_other():
    delta, iceberg = lakes.Delta(), lakes.Iceberg()
    delta.create(numbered(1, 2, 3))
    words = ["--from", "lake", "--input-format", "delta", "--checkpoint", "state", "--sink", iceberg.uri]
    words += [word for option in iceberg.options.items() for word in ("--sink-option", "=".join(option))]
    for total in (6, 3):
        subprocess.run([sys.executable, "-m", "deltaic", *words, "SELECT sum(id) AS total FROM lake"], check=True)
        assert iceberg.read().to_pylist() == [{"total": total}]
        delta.delete("id = 3")
    source = ["--from", "iceberg://default/shop/orders", "--source-option", f"catalog.uri=sqlite:///{iceberg.uri}"]
    assert subprocess.check_output([sys.executable, "-m", "deltaic", *source, "FROM orders"]) == b'{"total":3}\n'


def test_an_empty_partition_value_is_read_as_the_library_reads_it(store):
    lake = lakes.Delta()
    rows = {"id": [1, 2, 3], "part": ["", "x", None]}
    lake.create(rows, partition_by=["part"])
    store.sql(lake.source())
    follow(store, lake)
    lake.append(rows)
    assert follow(store, lake) == ("incremental", 3, 3)


def test_an_iceberg_sink_takes_an_empty_table_and_stops_while_others_have_moved_its_columns(store):
    lake = lakes.Iceberg()
    lake.create(pa.schema([pa.field("id", pa.int32(), nullable=False)]).empty_table())
    store.sql(f"CREATE TABLE t AS SELECT 1 AS id, 'a' AS text, [{{'x': 1}}] AS nested; {lake.sink()} REFRESH")
    with lake.table().update_schema() as update:
        update.move_first("text")
    with pytest.raises(deltaic.InputError, match="changed its columns"):
        store.sql("INSERT INTO t VALUES (2, 'b', []); REFRESH")
    with lake.table().update_schema() as update:
        update.move_first("id")
    store.refresh()
    assert_equal(store, "t", lake)


def test_a_sink_tells_by_the_rows_what_a_forgotten_commit_did(store, lake):
    store.sql(f"CREATE TABLE t AS SELECT 1::BIGINT AS id, 'a' AS text; {lake.sink()} REFRESH")
    store.sql("UPDATE t SET text = 'c'; REFRESH; INSERT INTO t VALUES (2, 'b'), (5, NULL); REFRESH")

    forget_who_wrote(lake, lake.read())
    store.sql("INSERT INTO t VALUES (3, 'd')")
    assert store.refresh()[-1].rows_out == 1
    own = lake.read()
    # Each column has the values that it had.
    forget_who_wrote(lake, own.set_column(1, "text", own["text"].take([1, 0, 2, 3])))
    with pytest.raises(deltaic.InputError, match="someone else"):
        store.sql("INSERT INTO t VALUES (4, 'e'); REFRESH")
    forget_who_wrote(lake, own)
    assert store.refresh()[-1].rows_out == 1
    assert_equal(store, "t", lake)


def test_an_emptied_table_is_written_again_though_nothing_has_changed(store, lake):
    store.sql(f"CREATE TABLE t AS SELECT i AS id FROM range(3) r(i); {lake.sink()} REFRESH")
    for empty in (lambda: lake.delete("id >= 0"), lake.drop):
        empty()
        assert store.refresh()[-1].rows_out == 3
        assert_equal(store, "t", lake)
    before = lake.mark(), store.version
    assert store.refresh()[-1].strategy == "skipped"
    assert (lake.mark(), store.version) == before


@EVERY_SOURCE
def test_rejects_are_the_rows_of_the_table_that_do_not_fit(store, lake):
    def rejects():
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            store.refresh()
        listed = store.sql("SELECT (record->'id')::INT, _version FROM rejects('s') ORDER BY ALL").fetchall()
        return listed, any("left out" in str(each.message) for each in said)

    lake.create(numbered(1, 2, 3, 300, 300, 400))
    store.sql(f"CREATE SOURCE s (id TINYINT) FROM {lake.address}, on_error = 'skip')")
    first, was_told = rejects()
    assert ([number for number, _ in first], was_told) == ([300, 300, 400], True)
    lake.append(numbered(4) | {"extra": [1]})
    lake.delete("id = 1")
    assert rejects() == (first, False)
    lake.compact()
    lake.delete("id = 400")
    assert rejects() == (first[:2], False)
    lake.delete("id = 2")
    lake.append(numbered(300))
    lake.append(numbered(5))
    lake.clean_log()
    assert rejects() == ([*first[:2], (300, store.version)], True)
    assert store.sql("FROM s ORDER BY id").fetchall() == [(3,), (4,), (5,)]


def test_null_lists_and_maps_of_structs_stay_null_in_iceberg(store):
    """PyIceberg alone would lose them, so the oracle is the Parquet file."""
    lake = lakes.Iceberg()
    store.sql("""CREATE TABLE t (id INT, list STRUCT(x INT)[], map MAP(TEXT, STRUCT(x INT)),
            deep STRUCT(y STRUCT(x INT)[])[]);
        INSERT INTO t VALUES (1, NULL, NULL, [{y: NULL}, NULL, {y: []}]), (2, [], MAP {}, NULL),
            (3, [{x: 1}, NULL], MAP {'k': {x: 2}}, []), (4, NULL, NULL, NULL)""")
    store.sql(f"{lake.sink()} REFRESH; DELETE FROM t WHERE id = 4; REFRESH; DROP SINK k; {lake.source()} REFRESH")
    (task,) = lake.table().scan().plan_files()
    written = store.sql("FROM read_parquet(?) ORDER BY id", [task.file.file_path]).fetchall()
    assert written == store.sql("FROM t ORDER BY id").fetchall() == store.sql("FROM s ORDER BY id").fetchall()
    assert written[0][1:3] == (None, None)


def test_an_iceberg_source_of_an_empty_table_takes_a_compaction_that_is_all_the_history(store):
    lake = lakes.Iceberg()
    lake.catalog.create_namespace("shop")
    lake.catalog.create_table(lake.NAME, pa.table(numbered(1)).schema)
    store.sql(lake.source() + "REFRESH")
    lake.append(numbered(1))
    lake.compact()
    lake.forget_history()
    assert follow(store, lake)[2] == 1


def test_an_iceberg_sink_keeps_what_each_commit_reads_small(store):
    lake = lakes.Iceberg()
    store.sql("CREATE TABLE t AS SELECT 0 AS id;" + lake.sink(more=", keep_snapshots = '5'") + "REFRESH")
    lake.table().manage_snapshots().create_tag(lake.mark(), "first").commit()
    with deltaic.open("reader") as reader:
        reader.sql(lake.source(", mode = 'append'"))
        for number in range(1, 36):
            store.sql(f"INSERT INTO t VALUES ({number}); REFRESH")
            if number % 3 == 0:
                assert follow(reader, lake)[1] == (4 if number == 3 else 3)
    store.sql("DELETE FROM t WHERE id % 10 = 1; REFRESH")
    assert_equal(store, "t", lake)
    table = lake.table()
    assert len(table.snapshots()) <= 21 and len(table.current_snapshot().manifests(table.io)) < 16
    assert int(table.current_snapshot().summary["total-data-files"]) == len(list(table.scan().plan_files())) < 16
    assert len(table.scan().use_ref("first").to_arrow()) == 1
    table.transaction().set_properties({"history.expire.max-snapshot-age-ms": "3600000"}).commit_transaction()
    store.sql("INSERT INTO t VALUES (0); REFRESH;" * 17)
    assert len(lake.table().snapshots()) >= len(table.snapshots()) + 17


@pytest.mark.parametrize(
    "configuration", [{}, {"delta.enableChangeDataFeed": "true", "delta.enableDeletionVectors": "true"}]
)
def test_a_delta_sink_merges_its_small_files(store, configuration):
    lake = lakes.Delta()
    lake.configuration = configuration
    lake.create(pa.table({"id": [0]}).slice(0, 0))
    store.sql("CREATE TABLE t (id BIGINT);" + lake.sink() + lake.source(", mode = 'append'"))
    for number in range(34):
        store.sql(f"INSERT INTO t VALUES ({number}); REFRESH k")
        if number == 0:
            store.refresh("s")
    assert follow(store, lake) == ("incremental", 33, 33)
    assert_equal(store, "t", lake)
    assert len(lake.table().file_uris()) == 3


def test_a_copied_project_writes_nothing_into_the_iceberg_table_of_its_original():
    with deltaic.open("first/store") as store:
        store.sql("""CREATE TABLE t AS SELECT 1 AS id;
                     CREATE SINK k FROM t TO 'first/c.db' WITH (format = 'iceberg', table = 'a.t'); REFRESH""")
    files = set(Path("first/a").rglob("*"))
    shutil.copytree("first", "copy")
    with deltaic.open("copy/store") as copy, pytest.raises(deltaic.InputError, match="copy of"):
        copy.sql("INSERT INTO t VALUES (2); REFRESH")
    assert set(Path("first/a").rglob("*")) == files != set()


@pytest.mark.parametrize("option", ["storage.azure_storage_account_key = 'k'", "catalog.uri = 'postgresql://u:p@h/d'"])
def test_no_credential_is_stored(store, option):
    with pytest.raises(deltaic.QueryError, match="env:NAME"):
        store.sql(f"CREATE SOURCE s FROM 'table' WITH (format = 'delta', {option})")
