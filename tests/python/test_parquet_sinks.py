"""Sinks that write Parquet, read back by DuckDB and pyarrow."""

import random
import shutil
import time
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import deltaic
from jobs import Job, append

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TABLE = "CREATE TABLE t (n INT, k VARCHAR) WITH (append_only); INSERT INTO t VALUES (1, 'a'), (2, 'b/../c')"


def rows(path, columns="*"):
    return duckdb.sql(f"SELECT {columns} FROM '{path}' ORDER BY ALL").fetchall()


def test_one_file_is_its_input_through_any_change(store):
    store.sql("""CREATE TABLE t (k VARCHAR, n BIGINT);
                 CREATE MATERIALIZED VIEW v AS SELECT k, sum(n) AS total FROM t GROUP BY k;
                 CREATE SINK k FROM v TO 'out/v.parquet'; REFRESH""")
    assert pq.read_table("out/v.parquet").to_pydict() == {"k": [], "total": []}
    store.sql(f"INSERT INTO t VALUES ('a', {2**62}), ('a', {2**62}), ('a', 1), ('b', 1); REFRESH")
    assert rows("out/v.parquet") == [("a", Decimal(2**63 + 1)), ("b", 1)]
    written = Path("out/v.parquet").stat()
    store.refresh()
    assert Path("out/v.parquet").stat().st_mtime_ns == written.st_mtime_ns
    store.sql("DELETE FROM t WHERE k = 'a'; REFRESH")
    assert rows("out/v.parquet") == [("b", 1)]
    store.sql("CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT [n] AS list, {'k': k} AS struct FROM t; REFRESH")
    assert rows("out/v.parquet") == [([1], {"k": "b"})]
    store.sql("CREATE OR REPLACE SINK k FROM t TO 'out/v.parquet'; REFRESH")
    assert rows("out/v.parquet") == [("b", 1)]
    store.sql("DROP MATERIALIZED VIEW v; CREATE OR REPLACE TABLE t AS SELECT 7 AS x; REFRESH")
    Path("out/v.parquet").unlink()
    store.refresh()
    assert (rows("out/v.parquet"), list(Path("out").iterdir())) == ([(7,)], [Path("out/v.parquet")])


def test_a_folder_grows_by_partitions_and_its_readers_may_take_files_away(store):
    store.sql(f"{TABLE}; CREATE SINK k FROM t TO 'out' WITH (partition_by = 'k'); REFRESH")
    store.sql("INSERT INTO t VALUES (3, 'a'), (4, NULL); REFRESH; REFRESH")
    expected = store.sql("FROM t ORDER BY n").fetchall()
    assert rows("out/**/*.parquet") == expected
    assert (
        sorted(tuple(row.values()) for row in ds.dataset("out", partitioning="hive").to_table().to_pylist()) == expected
    )
    shutil.rmtree("out/k=a")
    store.sql("INSERT INTO t VALUES (5, 'a'); REFRESH")
    assert rows("out/k=a/*.parquet", "n") == [(5,)]
    assert store.sql("SELECT rows_written FROM deltaic_status() WHERE name = 'k'").fetchall() == [(5,)]


def test_a_folder_holds_the_changes_of_a_view(store):
    store.sql(f"""{TABLE}; CREATE MATERIALIZED VIEW v AS SELECT max(n) AS top FROM t;
                  CREATE SINK k FROM v TO 'weighted/'; CREATE SINK j FROM v TO 'keyed/' WITH (key = 'top');
                  REFRESH; INSERT INTO t VALUES (9, 'a'); REFRESH""")
    assert rows("weighted/*.parquet") == [(2, -1), (2, 1), (9, 1)]
    assert rows("keyed/*.parquet") == [(2, False), (2, True), (9, False)]


@pytest.mark.parametrize(
    ("sink", "message"),
    [
        ("'mine/a.parquet'", "is not this sink's file"),
        ("'mine/'", "mine is not empty"),
        ("'out' WITH (partition_by = 'day')", "partition_by names day"),
        ("'out' WITH (partition_by = 'n, k')", "leaves no column"),
        ("'out.parquet' WITH (key = 'n')", "name a folder"),
        ("'out.csv' WITH (mode = 'replace')", "for Parquet only"),
        ("'-' WITH (format = 'parquet')", "a file or a folder"),
        ("'mine/a.parquet/b.parquet'", "mine/a.parquet"),
    ],
)
def test_mistakes_are_refused_and_spoil_nothing(store, sink, message):
    Path("mine").mkdir()
    Path("mine/a.parquet").write_text("precious")
    with pytest.raises(deltaic.Error, match=message):
        store.sql(f"{TABLE}; CREATE SINK k FROM t TO {sink}; REFRESH")
    assert Path("mine/a.parquet").read_text() == "precious"


def test_a_restored_store_does_not_write_its_rows_again(store):
    store.sql(f"{TABLE}; CREATE SINK k FROM t TO 'out/'; REFRESH")
    store.backup("backup")
    store.sql("INSERT INTO t VALUES (3, 'a'); REFRESH")
    store.close()
    shutil.rmtree("store")
    Path("backup").rename("store")
    with deltaic.open("store") as restored, pytest.raises(deltaic.InputError, match="not as the sink left it"):
        restored.sql("INSERT INTO t VALUES (3, 'a'); REFRESH")
    assert rows("out/*.parquet", "n") == [(1,), (2,), (3,)]


def test_a_delivery_that_stopped_between_its_files_is_finished_once(store):
    store.sql(f"{TABLE}; CREATE SINK k FROM t TO 'out' WITH (partition_by = 'k'); REFRESH")
    Path("out/k=m").touch()
    with pytest.raises(deltaic.InputError, match="k=m"):
        store.sql("INSERT INTO t VALUES (3, 'a'), (4, 'm'), (5, 'z'); REFRESH")
    Path("out/k=m").unlink()
    store.sql("INSERT INTO t VALUES (6, 'a'); REFRESH")
    assert rows("out/**/*.parquet", "n") == [(n,) for n in range(1, 7)]
    assert store.sql("SELECT rows_written FROM deltaic_status() WHERE name = 'k'").fetchall() == [(6,)]


def test_each_row_arrives_once_through_kills_and_no_reader_sees_half_a_file(cli):
    rng = random.Random(7)
    append("in.csv", "n,k\n-1,0\n")
    Path("p.sql").write_text("""CREATE SOURCE s FROM 'in.csv'; CREATE SINK whole FROM s TO 'whole.parquet';
                                CREATE SINK parts FROM s TO 'parts' WITH (partition_by = 'k');""")
    cli("run", "p.sql")
    count = 0

    def add_rows():
        nonlocal count
        append("in.csv", *(f"{n},{n % 5}\n" for n in range(count, count + 200)))
        count += 200

    def has(path):
        return duckdb.sql(f"SELECT count(*), count(DISTINCT n), max(n) + 2 FROM '{path}'").fetchall()[0]

    for _ in range(12):
        add_rows()
        with Job("run", "p.sql", "--follow") as job:
            job.wait_for(lambda: pq.read_table("whole.parquet").num_rows > count)
            for _ in range(rng.randint(1, 3)):
                add_rows()
                time.sleep(rng.uniform(0, 0.04))
        assert len(set(has("whole.parquet"))) == 1
        assert len(set(has("parts/**/*.parquet")[:2])) == 1
    cli("run", "p.sql")
    assert has("whole.parquet") == has("parts/**/*.parquet") == (count + 1,) * 3


def test_one_query_writes_parquet(cli):
    append("s.csv", "k,n\na,1\na,2\nb,5\n")
    for flags in ([], ["--checkpoint", "state"]):
        cli("--from", "s.csv", *flags, "--sink", "out.parquet", "SELECT k, sum(n) FROM s GROUP BY k")
        assert rows("out.parquet") == [("a", 3), ("b", 5)]
        Path("out.parquet").unlink()
