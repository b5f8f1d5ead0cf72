"""Each mistake gives a clear error and leaves the store as it was."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

import deltaic

SHOP = """CREATE TABLE t (id INTEGER PRIMARY KEY, s VARCHAR NOT NULL); INSERT INTO t VALUES (1, '10'), (2, 'x');
          CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM t"""


def contents(store):
    return store.version, [store.sql(query).fetchall() for query in ("SHOW TABLES", "FROM t ORDER BY id", "FROM n")]


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("INSERT INTO t VALUES (3, 'y'); SELEKT 1", deltaic.QueryError, "(?i)syntax error"),
        ("CREATE MATERIALIZED VIEW v AS SELECT FROM WHERE", deltaic.QueryError, "(?i)syntax error"),
        ("CREATE MATERIALIZED VIEW v WITH (speed = 11) AS FROM t", deltaic.QueryError, "speed"),
        ("CREATE MATERIALIZED VIEW v AS FROM nowhere", deltaic.QueryError, "nowhere"),
        ("CREATE MATERIALIZED VIEW v AS SELECT nothing_here FROM t", deltaic.QueryError, "nothing_here"),
        ("REFRESH nowhere", deltaic.QueryError, "nowhere"),
        ("INSERT INTO t VALUES (3, 'y'), (1, 'z')", deltaic.ConflictError, r"\bt\b.*1"),
        ("UPDATE t SET id = 5", deltaic.ConflictError, r"\bt\b.*5"),
        ("INSERT INTO t VALUES (3, NULL)", deltaic.ConflictError, "(?i)null"),
        ("DROP TABLE t", deltaic.ConflictError, r"\bn\b"),
        ("UPDATE t SET id = s::INTEGER", deltaic.QueryError, "'x'"),
        ("CREATE MATERIALIZED VIEW v AS SELECT s::INTEGER FROM t", deltaic.QueryError, "'x'"),
        ("INSERT INTO t FROM 'missing.csv'", deltaic.InputError, "missing.csv"),
        ("CREATE TABLE u AS FROM 'missing.parquet'", deltaic.InputError, "missing.parquet"),
    ],
)
def test_a_bad_statement_changes_nothing(store, statement, error, message):
    store.sql(SHOP)
    before = contents(store)
    with pytest.raises(error, match=message):
        store.sql(statement)
    assert contents(store) == before
    store.close()
    with deltaic.open("store") as again:
        assert contents(again) == before


def test_a_folder_with_other_files_is_not_a_store(cli):
    Path("photos").mkdir()
    Path("photos/cat.jpg").write_text("cat")
    for path in ("photos", "photos/cat.jpg"):
        with pytest.raises(deltaic.StoreError, match="photos"):
            deltaic.open(path).sql("CREATE TABLE t (v INTEGER)")
        assert "photos" in cli("sql", "--store", path, "CREATE TABLE t (v INTEGER)", status=1).stderr
    assert [path.name for path in Path("photos").iterdir()] == ["cat.jpg"]


def test_a_second_writer_is_told_who_holds_the_store(store, cli):
    store.sql(SHOP)
    assert str(os.getpid()) in cli("sql", "--store", "store", "DELETE FROM t", status=1).stderr
    assert cli("sql", "--store", "store", "--format", "csv", "SELECT count(*) AS n FROM t").stdout == "n\n2\n"
    store.close()
    cli("sql", "--store", "store", "DELETE FROM t")


def test_a_closed_or_read_only_store_refuses_writes(store):
    store.sql(SHOP)
    store.close()
    with pytest.raises(deltaic.StoreError, match="closed"):
        store.sql("DELETE FROM t")
    with deltaic.open("store", read_only=True) as reader, pytest.raises(deltaic.StoreError, match=r"read.only"):
        reader.sql("DELETE FROM t")


WRITER = """
import deltaic, random, sys
random.seed(sys.argv[1])
store = deltaic.open("store")
(batch,), = store.sql("SELECT coalesce(max(batch), 0) FROM t").fetchall()
while True:
    batch += 1
    size = random.choice([1, 1, 50, 20000])
    store.sql(f"INSERT INTO t SELECT {batch}, i, {size} FROM range({size}) r(i)")
    print(batch, flush=True)
    store.refresh()
"""


def test_a_commit_that_returned_survives_kill(store):
    store.sql("""CREATE TABLE t (batch INTEGER, i BIGINT, size INTEGER, PRIMARY KEY (batch, i));
                 CREATE MATERIALIZED VIEW batches WITH (p = 1) AS
                 SELECT batch, count(*) = max(size) AS whole FROM t GROUP BY batch""")
    store.close()
    for seed in range(6):
        with subprocess.Popen([sys.executable, "-c", WRITER, str(seed)], stdout=subprocess.PIPE, text=True) as child:
            printed = child.stdout.readline()
            time.sleep(random.Random(seed).uniform(0, 0.2))
            child.kill()
            returned = int((printed + child.stdout.read()).split()[-1])
        with deltaic.open("store") as survivor:
            survivor.sql("REFRESH; CALL verify()")
            [(count, last, whole)] = survivor.sql(
                "SELECT count(*), max(batch), bool_and(whole) FROM batches"
            ).fetchall()
        assert whole, f"seed {seed}"
        assert count == last, f"seed {seed}"
        assert last in (returned, returned + 1), f"seed {seed}"
