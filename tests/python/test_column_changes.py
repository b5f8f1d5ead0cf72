"""Dropped, renamed and generated columns, and comments."""

import random

import pyarrow as pa
import pytest

import deltaic

ROWS = "INSERT INTO t SELECT i, i % 7, 'b' || i, i / 2 FROM range({}, {}) r(i)"


def stored_bytes(tmp_path):
    return b"".join(file.read_bytes() for file in (tmp_path / "store").rglob("*") if file.is_file())


@pytest.fixture
def filled(twin):
    twin.run("CREATE TABLE t (id INT, a INT, b VARCHAR, c DOUBLE, PRIMARY KEY (id))", ROWS.format(0, 20000))
    return twin


def test_dropping_and_renaming_rewrite_no_row_and_rebuild_no_view(filled, tmp_path):
    filled.view("v", "SELECT t.id % 5 AS g, sum(t.c), max(o.c) FROM t JOIN t o ON o.id = t.id + 1 GROUP BY ALL")
    filled.store.sql("CALL compact()")
    files = set((tmp_path / "store" / "data").iterdir())
    filled.run("ALTER TABLE t DROP COLUMN a", "ALTER TABLE t RENAME b TO text", "ALTER TABLE t ADD COLUMN a DATE")
    assert set((tmp_path / "store" / "data").iterdir()) == files
    for _ in range(2):
        filled.run("UPDATE t SET c = c + 1, a = DATE '2020-01-02' WHERE id % 100 = 0")
        assert filled.refresh("v") == "incremental"
        assert filled.check("v")
        assert filled.check("t")
        filled.reopen()
    assert filled.store.sql("FROM t AT (VERSION => 1) WHERE id = 100").fetchall() == [(100, "b100", 50.0, None)]


@pytest.mark.parametrize("change", ["DROP COLUMN a", "RENAME COLUMN a TO z"])
@pytest.mark.parametrize(
    "reader",
    [
        "MATERIALIZED VIEW r AS SELECT id FROM t WHERE a > 1",
        "MATERIALIZED VIEW r AS FROM t",
        "MATERIALIZED VIEW r AS SELECT to_json(t) FROM t",
        "MATERIALIZED VIEW r AS SELECT sum(x) FROM plain",
        "MATERIALIZED VIEW r AS SELECT (SELECT max(a) FROM t) FROM (VALUES (1)) o(a)",
        "MATERIALIZED VIEW r WITH (ivm = false) AS SELECT a FROM t LIMIT 5%",
        "SINK r FROM t TO 'out.csv' WITH (weights = true)",
    ],
)
def test_a_column_in_use_stays(store, reader, change):
    store.sql(f"CREATE TABLE t (id INT, a INT, b INT); CREATE VIEW plain AS SELECT a AS x FROM t; CREATE {reader}")
    with pytest.raises(deltaic.ConflictError, match=r"(view|sink) r uses the column a of t"):
        store.sql(f"ALTER TABLE t {change}")
    assert store.sql("FROM t").columns == ["id", "a", "b"]


def test_a_change_that_gives_a_view_another_meaning_is_refused(store):
    store.sql("""CREATE TABLE t (a INT, b INT, c INT); CREATE TABLE o (k INT, x INT);
                 CREATE MATERIALIZED VIEW by_place AS SELECT y FROM t u(x, y);
                 CREATE MATERIALIZED VIEW by_name AS SELECT k FROM o WHERE EXISTS (FROM t WHERE b = x)""")
    with pytest.raises(deltaic.ConflictError, match="by_place"):
        store.sql("ALTER TABLE t DROP COLUMN a")
    with pytest.raises(deltaic.ConflictError, match="by_name"):
        store.sql("ALTER TABLE t RENAME c TO x")


def test_a_table_keeps_the_columns_that_its_own_rules_need(store):
    store.sql("""CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE, i INT, lo INT, hi INT, own INT CHECK (own > 0),
                                 ts TIMESTAMP, x INT, g AS (x + 1), CHECK (lo < hi)) WITH (event_time = 'ts');
                 CREATE UNIQUE INDEX by_i ON t ((i % 10))""")
    causes = {"id": "primary key", "u": "UNIQUE", "i": "by_i", "lo": "CHECK", "ts": "event_time", "x": "g is generated"}
    for column, cause in causes.items():
        with pytest.raises(deltaic.ConflictError, match=cause):
            store.sql(f"ALTER TABLE t DROP COLUMN {column}")
    store.sql("ALTER TABLE t DROP COLUMN own; INSERT INTO t VALUES (1, 1, 1, 1, 2, '2020-01-01', 5)")
    for column in causes:
        store.sql(f'ALTER TABLE t RENAME {column} TO "{column} now"')
    for row in ["1, 2, 2, 1, 2", "2, 1, 2, 1, 2", "2, 2, 11, 1, 2", "2, 2, 2, 3, 2"]:
        with pytest.raises(deltaic.ConflictError):
            store.sql(f"INSERT INTO t VALUES ({row}, NULL, 0)")
    assert store.sql("SELECT g FROM t").fetchall() == [(6,)]
    store.sql("""ALTER TABLE t DROP COLUMN "x now" CASCADE; CALL verify()""")
    assert store.sql("FROM t").columns == ["id now", "u now", "i now", "lo now", "hi", "ts now"]


def test_compacting_removes_a_dropped_column_from_rows_and_history(store, tmp_path):
    store.sql("CREATE TABLE t (id INT, card VARCHAR); INSERT INTO t SELECT i, 'secret' || i FROM range(20) r(i)")
    store.apply_zset("t", pa.table({"id": pa.array([3], pa.int32()), "card": ["secret3"], "_weight": [-1]}))
    store.sql("DELETE FROM t WHERE id < 9; CALL compact(); DELETE FROM t WHERE id = 12")
    assert b"secret" in stored_bytes(tmp_path)
    store.sql("ALTER TABLE t DROP COLUMN card; CALL compact()")
    assert b"secret" not in stored_bytes(tmp_path)
    assert store.sql("SELECT sum(id) FROM t AT (VERSION => 2)").fetchall() == [(190,)]


@pytest.mark.parametrize("seed", range(3))
def test_every_version_reads_right_through_changes_of_rows_and_columns(filled, seed):
    print("seed", seed)
    rng = random.Random(seed)
    twin, past, names = filled, {}, ["a", "b"]
    summary = "SELECT count(*), sum(id), sum(c) FROM t"
    for step in range(45):
        first = rng.randrange(20000)
        some = f"id BETWEEN {first} AND {first + rng.choice([0, 5, 300, 6000])}"
        action = rng.choices(["update", "delete", "insert", "drop", "add", "compact", "reopen"], [8, 3, 3, 1, 1, 1, 1])[
            0
        ]
        if action == "update":
            twin.run(f"UPDATE t SET c = c + 1 WHERE {some}")
        elif action == "delete":
            twin.run(f"DELETE FROM t WHERE {some} AND id % 3 = 0")
        elif action == "insert":
            twin.run(f"INSERT OR IGNORE INTO t (id, c) SELECT id, 1 FROM range(20000) r(id) WHERE {some}")
        elif action == "drop" and names:
            twin.run(f"ALTER TABLE t DROP COLUMN {names.pop(rng.randrange(len(names)))}")
        elif action == "add":
            names.append(f"n{step}")
            twin.run(f"ALTER TABLE t ADD COLUMN n{step} INT[] DEFAULT [{step}]")
        elif action == "compact":
            twin.store.sql("CALL compact()")
        else:
            twin.reopen()
        past[twin.store.version] = twin.duck.sql(summary).fetchall()
    for version, expected in past.items():
        assert twin.store.sql(f"{summary} AT (VERSION => {version})").fetchall() == expected
    assert twin.check("t")
    twin.store.sql("CALL verify()")


def test_generated_columns_are_those_of_duckdb_for_every_reader(twin):
    twin.run(
        """CREATE TABLE t (total AS (net + tax), id INT PRIMARY KEY, tax DECIMAL(9, 2) AS (net * 0.2), net INT,
                           note VARCHAR DEFAULT 'none', CHECK (net >= 0))""",
        "INSERT INTO t VALUES (1, 10, 'a'), (2, NULL, 'b')",
        "INSERT INTO t (net, id) SELECT i, i FROM range(3, 6000) r(i)",
    )
    twin.view("v", "SELECT id % 3, sum(total) FROM t GROUP BY ALL")
    for statement in [
        "UPDATE t SET net = net + 1 WHERE total < 13 RETURNING *",
        "DELETE FROM t WHERE id = 5 RETURNING tax, note",
        "INSERT INTO t VALUES (1, 50, 'c') ON CONFLICT DO UPDATE SET net = excluded.net RETURNING total",
    ]:
        assert sorted(twin.store.sql(statement).fetchall()) == sorted(twin.duck.sql(statement).fetchall()) != []
    twin.reopen()
    assert twin.refresh("v") == "incremental"
    assert twin.check("v")
    replayed = "SELECT COLUMNS(* EXCLUDE (_weight, _version)) FROM changes('t') GROUP BY ALL HAVING sum(_weight) > 0"
    assert set(twin.store.sql(replayed).fetchall()) == set(twin.duck.sql("FROM t").fetchall())


def test_whole_rows_may_leave_a_generated_column_out_but_not_contradict_it(store):
    store.sql("CREATE TABLE t (twice BIGINT AS (2 * x), x BIGINT)")
    store.append_table("t", pa.table({"x": [1]}))
    store.append_table("t", pa.table({"x": [2], "twice": [4]}))
    with pytest.raises(deltaic.InputError, match="twice is generated, and the rows have 7 where it is 6"):
        store.append_table("t", pa.table({"x": [3], "twice": [7]}))
    assert store.sql("SELECT twice, x FROM changes('t') ORDER BY x").fetchall() == [(2, 1), (4, 2)]
    assert store.sql("SYNC t FROM (SELECT 2 AS x UNION SELECT 9); FROM t ORDER BY x").fetchall() == [(4, 2), (18, 9)]


def test_comments_are_kept_and_listed_as_in_duckdb(twin):
    twin.run(
        "CREATE TABLE t (a INT, b INT, c INT)",
        "CREATE TABLE indexed (a INT)",
        "CREATE VIEW plain AS SELECT 1 AS one",
        "CREATE MACRO m(x) AS x",
        "CREATE TYPE mood AS ENUM ('ok')",
        "CREATE SEQUENCE s",
        "COMMENT ON TABLE indexed IS 'gone'",
        "COMMENT ON TABLE indexed IS NULL",
        "CREATE INDEX i ON indexed (a)",
    )
    for subject in [
        "TABLE t",
        "COLUMN t.A",
        "COLUMN t.b",
        "VIEW plain",
        "COLUMN plain.one",
        "MACRO m",
        "TYPE mood",
        "SEQUENCE s",
        "INDEX i",
    ]:
        twin.run(f"COMMENT ON {subject} IS 'it''s {subject}'")
    twin.run("ALTER TABLE t RENAME a TO z", "ALTER TABLE t DROP b", "ALTER TABLE t ADD b INT")
    twin.reopen()
    for listing in ["tables", "columns", "views", "functions", "types", "sequences", "indexes"]:
        query = f"SELECT comment FROM duckdb_{listing}() WHERE comment LIKE 'it''s%' OR comment = 'gone' ORDER BY ALL"
        assert twin.store.sql(query).fetchall() == twin.duck.sql(query).fetchall() != []


def test_a_comment_does_not_rebuild_a_view(store):
    view = "CREATE OR REPLACE MATERIALIZED VIEW v WITH (p = 1) AS SELECT sum(x) AS s FROM t"
    store.sql(f"""CREATE TABLE t (x INT); {view};
                  COMMENT ON MATERIALIZED VIEW v IS 'all'; COMMENT ON COLUMN v.s IS 'sum';
                  COMMENT ON COLUMN t.x IS 'part'; INSERT INTO t VALUES (1); {view}""")
    assert [report.strategy for report in store.refresh()] == ["incremental"]
    assert store.sql("SELECT comment FROM duckdb_columns() WHERE table_name = 'v'").fetchall() == [("sum",)]
    assert store.sql("SELECT comment FROM duckdb_tables() WHERE table_name = 'v'").fetchall() == [("all",)]


@pytest.mark.parametrize("value", ["random()", "now()", "ts::DATE", "nextval('s')"])
def test_a_generated_column_cannot_have_another_value_at_another_time(store, value):
    with pytest.raises(deltaic.QueryError, match="g cannot be generated"):
        store.sql(f"CREATE SEQUENCE s; CREATE TABLE w (ts TIMESTAMPTZ, g AS ({value}))")


def test_what_a_generated_column_is_made_of_stays(store):
    store.sql("CREATE MACRO f(x) AS x + 1; CREATE TABLE w (a INT, b AS (f(a))); INSERT INTO w VALUES (1)")
    for statement in ("DROP MACRO f", "CREATE OR REPLACE MACRO f(x) AS x + 2"):
        with pytest.raises(deltaic.ConflictError, match=r"\bw\b"):
            store.sql(statement)
    with pytest.raises(deltaic.InputError, match="a must stay INTEGER"):
        store.append_table("w", pa.table({"a": [0.5]}))
    store.sql("CREATE OR REPLACE MACRO f(x) AS x + 1; SYNC w FROM (FROM w UNION ALL SELECT 5, 6)")
    assert store.sql("FROM w ORDER BY a").fetchall() == [(1, 2), (5, 6)]
    store.sql("ALTER TABLE w DROP COLUMN b; DROP MACRO f")


def test_a_type_that_a_check_cannot_take_is_refused(store):
    store.sql("CREATE TABLE w (a INT CHECK (a & 1 = 0))")
    with pytest.raises(deltaic.QueryError):
        store.sql("ALTER TABLE w ALTER a TYPE DOUBLE")
    store.sql("INSERT INTO w VALUES (2)")


def test_a_column_that_only_passes_through_a_subquery_is_dropped_without_a_rebuild(store):
    store.sql("""CREATE TABLE w AS SELECT 1 AS a, 2 AS b, 3 AS c; CREATE VIEW every AS FROM w;
                 CREATE MATERIALIZED VIEW sums WITH (p = 1) AS SELECT a, sum(c + 1) FROM every GROUP BY a;
                 ALTER TABLE w DROP COLUMN b; INSERT INTO w VALUES (1, 5)""")
    assert [report.strategy for report in store.refresh()] == ["incremental"]
    assert store.sql("FROM sums").fetchall() == [(1, 10)]


def test_replacing_a_view_does_not_end_a_unique_index(store):
    store.sql("CREATE MATERIALIZED VIEW one AS SELECT 1 AS a; CREATE UNIQUE INDEX once ON one (a)")
    with pytest.raises(deltaic.ConflictError, match="the unique index once"):
        store.sql("CREATE OR REPLACE MATERIALIZED VIEW one AS SELECT 1 AS b")
