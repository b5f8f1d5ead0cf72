"""DDL and DML on tables, with DuckDB as the oracle."""

import random
import struct

import pyarrow as pa
import pytest

import deltaic

ALL_TYPES = "SELECT COLUMNS(lambda c: c NOT LIKE '%large_enum' AND c <> 'empty_struct') FROM test_all_types()"


@pytest.mark.parametrize("copies", [1, 1500], ids=["inline", "columns"])
def test_every_type_comes_back_exactly(twin, copies):
    twin.tolerance = 0
    twin.run(f"CREATE TABLE t AS SELECT a.*, i FROM ({ALL_TYPES}) a, range({copies}) r(i)")
    twin.run("DELETE FROM t WHERE i % 3 = 1", "UPDATE t SET i = -1 WHERE i = 0")
    twin.reopen()
    for engine in (twin.store, twin.duck):
        engine.sql("CREATE VIEW sample AS FROM t WHERE i < 5 OR i > 1495")
    twin.check("sample")
    twin.store.sql("CALL compact(); CALL verify()")
    twin.check("sample")


@pytest.mark.parametrize("copies", [1, 5000], ids=["inline", "columns"])
@pytest.mark.parametrize("nans", [[], [0x7FF8000000000000, 0xFFF8000000000001]], ids=["zeros", "nans"])
def test_floats_keep_their_bits(store, copies, nans):
    bits = [0, 1 << 63, 0x7FF0000000000000, *nans] * copies
    raw = struct.pack(f"<{len(bits)}Q", *bits)
    store.append_table("t", pa.table({"x": pa.Array.from_buffers(pa.float64(), len(bits), [None, pa.py_buffer(raw)])}))
    column = pa.table(store.sql("FROM t").arrow())["x"].combine_chunks()
    assert column.view(pa.uint64()).to_pylist() == bits


def test_an_update_from_zero_to_minus_zero_is_a_change(store):
    store.sql("CREATE TABLE t (x DOUBLE PRIMARY KEY); INSERT INTO t VALUES (0.0); UPDATE t SET x = -x")
    assert store.sql("SELECT signbit(x) FROM t WHERE x = 0").fetchall() == [(True,)]
    with pytest.raises(deltaic.ConflictError):
        store.sql("INSERT INTO t VALUES (0.0)")


def test_rows_keep_the_order_of_their_inserts(store):
    store.sql("CREATE TABLE t AS SELECT range AS i FROM range(600000)")
    for start in range(600000, 600400, 10):
        store.sql(f"INSERT INTO t FROM range({start}, {start + 10})")
    assert pa.table(store.sql("FROM t").arrow())["i"].to_pylist() == list(range(600400))


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO t (k) VALUES (7) RETURNING *",
        "INSERT INTO t BY NAME SELECT 'z' AS s, 8 AS k",
        "INSERT OR REPLACE INTO t VALUES (1, 5, 'x'), (9, 9, 'y')",
        "INSERT OR IGNORE INTO t VALUES (1, 5, 'x'), (9, 9, 'y')",
        "INSERT INTO t VALUES (2, 1, 'n'), (3, 1, 'n'), (6, 1, 'n')"
        " ON CONFLICT DO UPDATE SET v = v + excluded.v WHERE v > 20 RETURNING k, v",
        "INSERT INTO t SELECT k + 10, v, s FROM t",
        "UPDATE t SET k = k + 1",
        "UPDATE t SET v = DEFAULT, s = upper(s) WHERE k IN (1, 3, 99) RETURNING s, v",
        "UPDATE t SET v = u.v FROM (VALUES (1, 0), (1, 0), (4, 0)) u(k, v) WHERE t.k = u.k",
        "UPDATE t SET v = (SELECT max(v) FROM t)",
        "DELETE FROM t WHERE k = 2 OR k = 3 RETURNING s, k",
        "DELETE FROM t USING (VALUES (1), (1)) u(k) WHERE t.k = u.k",
        "DELETE FROM t WHERE k NOT IN (SELECT 1)",
        "DELETE FROM t WHERE rowid = (SELECT min(rowid) FROM t)",
        "TRUNCATE t",
        "MERGE INTO t USING (VALUES (1, 0), (2, 7), (5, 5)) u(k, v) ON t.k = u.k"
        " WHEN MATCHED AND u.v = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = u.v"
        " WHEN NOT MATCHED THEN INSERT (k, v) VALUES (u.k, u.v)"
        " WHEN NOT MATCHED BY SOURCE THEN UPDATE SET s = 'gone' RETURNING merge_action, k",
        "ALTER TABLE t ADD COLUMN d DATE DEFAULT '2020-01-02'",
        "ALTER TABLE t ADD COLUMN n INTEGER NOT NULL DEFAULT 4",
        "ALTER TABLE t ADD COLUMN m BIGINT DEFAULT 1 + 2",
        "CREATE OR REPLACE TABLE t AS SELECT k, v * 2 AS w FROM t",
    ],
)
def test_statement_does_what_duckdb_does(twin, statement):
    twin.run(
        "CREATE TABLE t (k INTEGER PRIMARY KEY, v INTEGER DEFAULT 42, s VARCHAR)",
        "INSERT INTO t VALUES (1, 10, 'a'), (2, 20, NULL), (3, 30, 'a string that is not inlined')",
    )
    ours, theirs = twin.store.sql(statement).fetchall(), twin.duck.execute(statement).fetchall()
    assert sorted(ours, key=repr) == sorted(theirs, key=repr)
    twin.check("t")
    twin.reopen()
    twin.store.sql("CALL verify()")
    twin.check("t")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("key", ["", ", PRIMARY KEY (a, b)"], ids=["keyless", "keyed"])
def test_random_changes_and_their_history(twin, seed, key):
    print("seed", seed)
    rng = random.Random(seed)
    twin.run(f"CREATE TABLE t (a INTEGER, b VARCHAR, v BIGINT, l INTEGER[]{key})")
    digest = "SELECT count(*), sum(hash(a, b, v, l))::VARCHAR FROM "
    past = {twin.store.version: twin.duck.sql(digest + "t").fetchall()}

    def statement():
        low, size = rng.randrange(20000), rng.choice([1, 3, 50, 50, 7000])
        rows = f"SELECT i, 'key ' || i % 3, {rng.randrange(3)}, [i % 5] FROM range({low}, {low + size}) r(i)"
        some = rng.choice([f"a BETWEEN {low} AND {low + size}", f"a IN ({low}, {low + 1}) AND b = 'key 1'"])
        insert = f"INSERT {'OR REPLACE ' if key else ''}INTO t {rows}"
        return rng.choice([insert, insert, f"DELETE FROM t WHERE {some}", f"UPDATE t SET v = 1 WHERE {some}"])

    for _ in range(45):
        twin.run(*(statement() for _ in range(rng.choice([1, 1, 3, 12]))))
        past[twin.store.version] = twin.duck.sql(digest + "t").fetchall()
        assert twin.store.sql(digest + "t").fetchall() == past[twin.store.version]
        if rng.random() < 0.1:
            twin.reopen()
        if rng.random() < 0.05:
            twin.store.sql("CALL compact()")

    twin.store.sql("CALL verify()")
    for version in rng.sample(sorted(past), 8):
        assert twin.store.sql(f"{digest} t AT (VERSION => {version})").fetchall() == past[version]
        replayed = f"""(SELECT a, b, v, l, 1 AS w FROM t AT (VERSION => {version})
                        UNION ALL SELECT a, b, v, l, -1 FROM t
                        UNION ALL SELECT a, b, v, l, _weight FROM changes('t', since := {version}))"""
        assert twin.store.sql(f"SELECT a FROM {replayed} GROUP BY a, b, v, l HAVING sum(w) <> 0").fetchall() == []


@pytest.mark.parametrize(
    "condition",
    ["i = 70000", "i IN (5, 299999, NULL)", "i > 299990", "d < DATE '2020-01-02'", "s = 'v7' AND i < 99", "x <= 0.25"],
)
def test_filters_that_prune_lose_no_row(twin, condition):
    rows = "SELECT i, DATE '2020-01-01' + (i // 9)::INT AS d, 'v' || i % 10 AS s, i / 8 AS x FROM range(300000) r(i)"
    twin.run(f"CREATE TABLE t AS {rows}", "DELETE FROM t WHERE i % 4 = 2")
    twin.run(f"CREATE VIEW v AS FROM t WHERE {condition}")
    assert twin.check("v")


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT v FROM t WHERE k = 5",
        "UPDATE t SET v = -1 WHERE k IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10)",
        "DELETE FROM t WHERE k = 5 OR k = 6",
        "DELETE FROM t WHERE k IN (SELECT 5 UNION ALL SELECT 6)",
        "UPDATE t SET v = u.v FROM (VALUES (1, 0), (4, 0)) u(k, v) WHERE t.k = u.k",
        "INSERT OR REPLACE INTO t VALUES (1, 0), (-1, 0)",
        "INSERT INTO t VALUES (1, 0) ON CONFLICT DO NOTHING",
    ],
)
def test_a_change_by_key_reads_no_other_segment(tmp_path, statement):
    with deltaic.open("s") as store:
        store.sql(
            "CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT); INSERT INTO t SELECT i, i FROM range(99, 99999) r(i)"
        )
        others = list((tmp_path / "s" / "data").glob("*.cols"))
        store.sql("INSERT INTO t SELECT i, i FROM range(99) r(i)")
    for file in others:
        file.unlink()
    with deltaic.open("s") as store:
        assert len(store.sql(statement).fetchall()) == 1
        with pytest.raises(deltaic.StoreError, match="cols"):
            store.sql("SELECT sum(v) FROM t")


@pytest.mark.parametrize(
    ("statement", "params"),
    [
        ("UPDATE t SET v = v + 1, s = DEFAULT WHERE k IN (1, 1 + 1, NULL, 99, 1)", []),
        ("UPDATE t SET k = k + 100 WHERE k = 3 OR k = 4", []),
        ("UPDATE t SET v = s::INTEGER WHERE k IN (0, 5) AND s <> 'none'", []),
        ("UPDATE t SET v = v WHERE k = 3", []),
        ("UPDATE t AS u SET s = list_transform([1], lambda x: x + u.v)::VARCHAR WHERE u.k = '3'", []),
        ("UPDATE t SET v = ? WHERE k = ? AND v > ?", [7, 3, 0]),
        ("UPDATE t SET v = $v WHERE k = $k", {"v": None, "k": 3}),
        ("UPDATE t SET v = (SELECT max(k) FROM t) WHERE k = 3", []),
        ("UPDATE t SET v = (random() < 2)::INTEGER WHERE k = 3", []),
        ("DELETE FROM t WHERE k IN (1, 2, 3) AND v % 20 = 0", []),
        ("DELETE FROM t WHERE k = 3 AND false", []),
        ("DELETE FROM t WHERE k = 3.5 OR k = 5000000000", []),
        ("DELETE FROM t WHERE k = 3 OR v = 50", []),
        ("DELETE FROM t WHERE k = NULL", []),
        ("DELETE FROM t WHERE k = 3 RETURNING v", []),
        ("WITH gone AS (DELETE FROM t WHERE k = 4) DELETE FROM t WHERE k = 99", []),
    ],
)
def test_a_write_that_names_keys_does_what_duckdb_does(twin, statement, params):
    twin.run(
        "CREATE TABLE t (s VARCHAR DEFAULT 'new', k INTEGER PRIMARY KEY, v INTEGER)",
        "INSERT INTO t SELECT if(i = 0, 'none', i::VARCHAR), i, 10 * i FROM range(9) r(i)",
    )
    assert twin.store.sql(statement, params).fetchall() == twin.duck.execute(statement, params).fetchall()
    twin.check("t")


@pytest.mark.parametrize(
    ("statement", "params", "message"),
    [
        ("UPDATE t SET v = s::INTEGER WHERE k IN (1, 2)", [], r"(?s)Could not convert string 'x'.*LINE 1"),
        ("UPDATE t SET v = 0 WHERE k = 1 AND absent", [], r"(?s)absent.*LINE 1"),
        ("DELETE FROM t WHERE k = ?", [], "Values were not provided"),
        ("DELETE FROM t WHERE k = ?", [1, 2], "excess"),
        ("UPDATE t SET k = 2 WHERE k = 1", [], "duplicate key k = 2"),
    ],
)
def test_a_write_that_names_keys_and_fails_changes_nothing(store, statement, params, message):
    store.sql("CREATE TABLE t (k INTEGER PRIMARY KEY, v INTEGER, s VARCHAR)")
    store.sql("INSERT INTO t VALUES (1, 1, '7'), (2, 2, 'x')")
    with pytest.raises(deltaic.Error, match=message):
        store.sql(statement, params)
    assert store.sql("SELECT k, v FROM t ORDER BY k").fetchall() == [(1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("INSERT INTO t VALUES (2, 2), (1, 9)", "t: duplicate key k = 1"),
        ("INSERT INTO t VALUES (2, 2), (2, 2)", "duplicate key k = 2"),
        ("INSERT INTO t SELECT range % 99999 + 2, 1 FROM range(100000)", "duplicate key k = 2"),
        ("INSERT INTO t VALUES (NULL, 1)", "k cannot be NULL"),
        ("UPDATE t SET v = NULL", "v cannot be NULL"),
        ("UPDATE t SET v = -1", r"\(1, -1\) fails CHECK"),
        ("DELETE FROM log", "log is append_only"),
        ("ALTER TABLE t ADD COLUMN n INTEGER NOT NULL", "n holds a NULL"),
    ],
)
def test_a_broken_constraint_changes_nothing(store, tmp_path, statement, message):
    store.sql("""CREATE TABLE t (k INTEGER PRIMARY KEY, v INTEGER NOT NULL CHECK (v > 0)); INSERT INTO t VALUES (1, 1);
                 CREATE TABLE log WITH (append_only = true) AS SELECT 1""")
    version = store.version
    with pytest.raises(deltaic.ConflictError, match=message):
        store.sql(statement)
    assert (store.sql("FROM t").fetchall(), store.version) == ([(1, 1)], version)
    assert not list((tmp_path / "store" / "data").iterdir())


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE TABLE u (a INTEGER REFERENCES t (k))", "FOREIGN KEY is not supported"),
        ("CREATE TABLE u (a INTEGER) WITH (p = 1)", "a table has no option p"),
        ("CREATE TABLE u (a INTEGER) WITH (retain_n = 1.5)", "retain_n must be a whole number"),
        ("CREATE TABLE T (a INTEGER)", "already exists"),
        ("ALTER TABLE t ALTER v TYPE SMALLINT", "can only be widened"),
        ("ALTER TABLE t SET (append_only = 'perhaps')", "must be true or false"),
        ("CREATE MATERIALIZED VIEW w WITH (p = 2) AS FROM t", "p must be a number from 0 to 1"),
        ("CREATE MATERIALIZED VIEW w FROM t", "expected AS"),
        ("CREATE MATERIALIZED VIEW w AS DELETE FROM t", "expected a query"),
        ("INSERT INTO m VALUES (1, 1)", "m is a materialized view"),
        ("DROP TABLE m", "m is a materialized view, not a table"),
        ("REFRESH t", "t is a table, not a materialized view"),
        ("REFRESH nothing", "no table or view named nothing"),
        ("INSERT INTO t VALUES (1, 1); SELEC 1", "syntax error"),
        ("SELECT 'unterminated; DROP TABLE t", "(?i)unterminated"),
        ("COMMIT", "no transaction"),
        ("ATTACH ':memory:' AS m; USE m; DETACH store", "cannot be detached"),
        ("ATTACH ':memory:' AS m; USE m; CREATE MATERIALIZED VIEW w AS FROM t", "default search path"),
    ],
)
def test_what_is_refused_says_why(store, statement, message):
    store.sql("CREATE TABLE t (k INTEGER PRIMARY KEY, v INTEGER); CREATE MATERIALIZED VIEW m AS FROM t")
    version = store.version
    with pytest.raises(deltaic.QueryError, match=message):
        store.sql(statement)
    assert store.version == version


def test_only_a_change_makes_a_version(store):
    store.sql("CREATE TABLE t (k INTEGER PRIMARY KEY, v INTEGER); INSERT INTO t VALUES (1, 1)")
    store.sql("""UPDATE t SET v = 1; DELETE FROM t WHERE k = 2; INSERT OR REPLACE INTO t VALUES (1, 1); REFRESH;
                 CREATE TABLE IF NOT EXISTS t (x INTEGER); CREATE TEMP TABLE u AS FROM t; CALL compact()""")
    assert store.version == 2


def test_added_and_widened_columns_rewrite_no_file(store, tmp_path):
    store.sql("CREATE TABLE t (k INTEGER PRIMARY KEY, x FLOAT); INSERT INTO t SELECT range, 0.5 FROM range(9000)")
    files = set((tmp_path / "store" / "data").glob("*.cols"))
    store.sql("""ALTER TABLE t ADD COLUMN n SMALLINT DEFAULT 7; ALTER TABLE t ALTER n TYPE DECIMAL(9, 2);
                 ALTER TABLE t ALTER k TYPE BIGINT; ALTER TABLE t ALTER x TYPE DOUBLE;
                 UPDATE t SET n = 1.25, k = 1e10 WHERE k = 3""")
    assert set((tmp_path / "store" / "data").glob("*.cols")) == files
    assert store.sql("SELECT max(k), sum(x), sum(n)::DOUBLE FROM t").fetchall() == [(10**10, 4500, 8999 * 7 + 1.25)]
    store.sql("CALL verify()")


def test_views_macros_types_and_schemas_are_stored(twin):
    twin.run(
        "CREATE SCHEMA s",
        "CREATE TYPE mood AS ENUM ('sad', 'it''s; fine')",
        "CREATE MACRO twice(x, factor := 2) AS x * factor",
        "CREATE MACRO named(m mood) AS m::VARCHAR",
        "CREATE MACRO s.upto(n) AS TABLE FROM range(n)",
        'CREATE TABLE s."a ""b" AS SELECT range AS i, enum_last(NULL::mood)::mood AS m FROM s.upto(3)',
        'CREATE VIEW v (j) AS SELECT twice(i), named(m), m, (SELECT count(*) FROM s.upto(2)) FROM s."a ""b" -- ;',
    )
    twin.reopen()
    assert len(twin.check("v")) == 3
    for listing in (
        "SHOW TABLES",
        "DESCRIBE v",
        "SELECT table_schema, table_name FROM information_schema.tables ORDER BY 2",
    ):
        assert twin.store.sql(listing).fetchall() == twin.duck.sql(listing).fetchall()
    with pytest.raises(deltaic.ConflictError, match="cannot drop s"):
        twin.store.sql("DROP SCHEMA s")
    twin.store.sql("DROP SCHEMA s CASCADE; DROP VIEW v; DROP MACRO twice; DROP TYPE mood")
    assert twin.store.sql("SHOW ALL TABLES").fetchall() == []


def test_a_schema_is_made_on_demand(store):
    store.sql("CREATE TABLE a.t AS SELECT 1; CREATE MATERIALIZED VIEW b.v AS FROM a.t")
    assert store.sql("SELECT name FROM deltaic_objects()").fetchall() == [("a.t",), ("b.v",)]


def test_duckdbs_other_statements_work(twin):
    twin.run(
        "CREATE TABLE t AS SELECT range AS i, range % 2 AS g FROM range(5)",
        "COPY t TO 't.csv'",
        "COPY t FROM 't.csv'",
        "PREPARE add AS INSERT INTO t VALUES ($1, 0)",
        "EXECUTE add(7)",
        "EXECUTE add(8)",
    )
    twin.check("t")
    for query in ("PIVOT t ON g USING sum(i)", "SELECT min FROM (SUMMARIZE t)", "PRAGMA table_info('t')"):
        assert twin.store.sql(query).fetchall() == twin.duck.sql(query).fetchall()
    with pytest.raises(deltaic.InputError, match=r"missing\.csv"):
        twin.store.sql("COPY t FROM 'missing.csv'")


def test_a_failed_statement_aborts_its_transaction(store):
    store.sql("CREATE TABLE t (k INTEGER PRIMARY KEY); BEGIN; INSERT INTO t VALUES (1); CREATE TABLE u AS FROM t")
    assert store.sql("FROM u").fetchall() == [(1,)]
    with pytest.raises(deltaic.ConflictError):
        store.sql("INSERT INTO t VALUES (1)")
    with pytest.raises(deltaic.QueryError, match="ROLLBACK"):
        store.sql("FROM t")
    with pytest.raises(deltaic.QueryError, match="rolled back"):
        store.sql("COMMIT")
    assert store.sql("SELECT name, rows FROM deltaic_objects()").fetchall() == [("t", 0)]


def test_a_result_outlives_its_store(store):
    result = store.sql("SET binary_as_string = true; CREATE TABLE t AS SELECT '\\xff'::BLOB FROM range(9999); FROM t")
    store.close()
    assert result.fetchall() == [(b"\xff",)] * 9999


def test_a_delete_returns_row_ids_whatever_the_number_of_columns(store):
    for count in range(1, 20):
        store.sql(f"CREATE OR REPLACE TABLE t AS SELECT {', '.join(['7::BIGINT'] * count)} FROM range(2)")
        assert store.sql("DELETE FROM t RETURNING rowid").fetchall() == [(0,), (1,)]
