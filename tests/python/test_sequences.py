"""Sequences give DuckDB's values, and none of them twice."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import deltaic


def one(engine, query):
    return engine.sql(query).fetchall()[0][0]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "START 7 INCREMENT 5",
        "INCREMENT -2",
        "MINVALUE 3 MAXVALUE 9 INCREMENT 4 CYCLE",
        "INCREMENT -1 MINVALUE 1 MAXVALUE 3 CYCLE",
    ],
)
def test_the_values_are_those_of_duckdb(twin, options):
    twin.run(f"CREATE SEQUENCE s {options}", "CREATE TABLE t (id BIGINT DEFAULT nextval('s'), x INT)")
    for step in range(3):
        twin.run(f"INSERT INTO t (x) VALUES ({step})", "INSERT INTO t (x) SELECT i FROM range(100, 5000) r(i)")
        for query in ["SELECT nextval('s')", "SELECT currval('s')", "SELECT last_value FROM duckdb_sequences()"]:
            assert one(twin.store, query) == one(twin.duck, query)
        twin.reopen()
    assert twin.check("t")


def test_a_sequence_ends(store):
    store.sql("CREATE SEQUENCE s MAXVALUE 2")
    with pytest.raises(deltaic.QueryError, match="no value yet"):
        store.sql("SELECT currval('s')")
    assert [one(store, "SELECT nextval('s')") for _ in range(2)] == [1, 2]
    with pytest.raises(deltaic.QueryError, match="s has reached its maximum value, 2"):
        store.sql("SELECT nextval('s')")
    assert one(store, "SELECT setval('s', 1)") == 1
    assert one(store, "SELECT nextval('s')") == 2


def test_a_rollback_gives_no_value_back(store):
    store.sql("CREATE SEQUENCE s; BEGIN; SELECT nextval('s'); ROLLBACK")
    assert one(store, "SELECT nextval('s')") == 2
    store.sql("BEGIN; CREATE SEQUENCE other; SELECT nextval('other'); ROLLBACK; CREATE SEQUENCE other")
    assert one(store, "SELECT nextval('other')") == 1


def test_no_value_comes_again_after_a_kill():
    program = """
import deltaic, os, sys
store = deltaic.open("store")
store.sql("CREATE SEQUENCE IF NOT EXISTS s; BEGIN")
for count in (1, 1, int(sys.argv[1])):
    print(*[value for (value,) in store.sql(f"SELECT nextval('s') FROM range({count})").fetchall()], flush=True)
os.kill(os.getpid(), 9)"""
    runs = [
        subprocess.run([sys.executable, "-c", program, str(n)], capture_output=True, text=True)
        for n in (1, 40, 5000, 1)
    ]
    values = [int(value) for run in runs for value in run.stdout.split()]
    assert len(values) == 5050
    assert values == sorted(set(values))


def test_connections_share_a_sequence(store):
    store.sql("CREATE SEQUENCE s; CREATE TABLE t (id INT PRIMARY KEY DEFAULT nextval('s'), x INT)")

    def work(_):
        with store.connect() as own:
            for x in range(50):
                own.sql("INSERT INTO t (x) VALUES (?)", [x])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert store.sql("SELECT count(*), max(id) FROM t").fetchall() == [(200, 200)]


def test_a_sequence_stays_while_a_table_draws_on_it(store):
    store.sql("CREATE SEQUENCE s; CREATE TABLE t (x INT); INSERT INTO t VALUES (5), (6)")
    store.sql("ALTER TABLE t ADD COLUMN id INT DEFAULT nextval('s'); INSERT INTO t (x) VALUES (7)")
    assert store.sql("FROM t ORDER BY x").fetchall() == [(5, 1), (6, 2), (7, 3)]
    for statement in ["DROP SEQUENCE s", "CREATE OR REPLACE SEQUENCE s"]:
        with pytest.raises(deltaic.ConflictError, match="the table t draws on it"):
            store.sql(statement)
    store.sql("ALTER TABLE t ALTER id DROP DEFAULT; DROP SEQUENCE s")


def test_a_reader_cannot_draw_and_a_backup_goes_on_past_the_original(store, tmp_path):
    store.sql("CREATE SEQUENCE s; CREATE TEMP SEQUENCE own; SELECT nextval('s')")
    assert one(store, "SELECT nextval('own')") == 1
    with (
        deltaic.open(tmp_path / "store", read_only=True) as reader,
        pytest.raises(deltaic.StoreError, match="read-only"),
    ):
        reader.sql("SELECT nextval('s')")
    store.backup(tmp_path / "copy")
    with deltaic.open(tmp_path / "copy") as copy:
        assert one(copy, "SELECT nextval('s')") > 1


def test_a_pipeline_keeps_its_sequences_and_indexes(cli, tmp_path):
    script = """CREATE SEQUENCE s; CREATE TABLE t (id INT DEFAULT nextval('s'), x INT, twice AS (2 * x));
                CREATE INDEX i ON t ({}); INSERT INTO t (x) VALUES (4)"""
    for key in ["x", "x", "id"]:
        (tmp_path / "p.sql").write_text(script.format(key))
        cli("run", "p.sql", "--store", "store")
    with deltaic.open("store") as store:
        assert store.sql("FROM t ORDER BY id").fetchall() == [(1, 4, 8), (2, 4, 8), (3, 4, 8)]
        assert one(store, "SELECT sql FROM duckdb_indexes()") == one(
            duckdb.connect(), "CREATE TABLE t (id INT); CREATE INDEX i ON t (id); SELECT sql FROM duckdb_indexes()"
        )
