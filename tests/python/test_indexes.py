"""Keys, UNIQUE and CREATE INDEX: what they refuse, and what they make quick."""

import random
from contextlib import nullcontext

import duckdb
import pytest

import deltaic
from oracle import records


def index_bytes(store, name):
    return store.sql("SELECT index_bytes FROM deltaic_objects() WHERE name = ?", [name]).fetchall()[0][0]


def plan(store, query):
    return "\n".join(text for _, text in store.sql(f"EXPLAIN {query}").fetchall())


def fails_alike(twin, statement):
    """Runs it on both sides, and returns whether both refused it."""
    try:
        twin.duck.sql(statement)
    except duckdb.ConstraintException:
        with pytest.raises(deltaic.ConflictError):
            twin.store.sql(statement)
        return True
    twin.store.sql(statement)
    return False


@pytest.mark.parametrize("seed", range(3))
def test_unique_keys_refuse_what_duckdb_refuses(twin, seed):
    print("seed", seed)
    rng = random.Random(seed)
    twin.run(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT UNIQUE, b INT, c VARCHAR, UNIQUE (b, c))",
        "CREATE UNIQUE INDEX by_letters ON t (lower(c), a % 5)",
    )
    maybe = lambda value: rng.choice([value, value, value, "NULL"])  # noqa: E731
    number = lambda: maybe(rng.randrange(25))  # noqa: E731
    text = lambda: maybe(repr(rng.choice("aAbBcCdD")))  # noqa: E731
    refused = 0
    for step in range(200):
        key = rng.randrange(30)
        statement = rng.choice(
            [
                f"INSERT INTO t VALUES ({key}, {number()}, {number()}, {text()})",
                f"INSERT INTO t VALUES ({key}, {number()}, {number()}, {text()}), ({key + 1}, {number()}, 1, {text()})",
                f"UPDATE t SET a = {number()} WHERE id = {key}",
                f"UPDATE t SET c = {text()} WHERE b = {number()}",
                f"DELETE FROM t WHERE a = {number()}",
            ]
        )
        refused += fails_alike(twin, statement)
        if step % 60 == 59:
            twin.reopen()
    assert refused > 10
    assert twin.check("t")
    twin.store.sql("CALL verify()")


def test_an_upsert_goes_by_a_unique_column(twin):
    twin.run(
        "CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR UNIQUE, n INT)",
        "INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 1)",
    )
    twin.run("INSERT INTO t VALUES (3, 'a', 5), (4, 'c', 5) ON CONFLICT (mail) DO UPDATE SET n = n + excluded.n")
    twin.run("INSERT OR IGNORE INTO t VALUES (9, 'b', 0), (2, 'z', 0), (7, 'y', 0)")
    assert len(twin.check("t")) == 4


def test_a_key_is_added_only_if_the_rows_fit_it(store):
    store.sql(
        "CREATE TABLE t AS SELECT i AS id, i % 10 AS a, i * 2 AS b FROM range(9000) r(i); CREATE INDEX i ON t (a)"
    )
    for statement in ["CREATE UNIQUE INDEX u ON t (a)", "ALTER TABLE t ADD PRIMARY KEY (a)"]:
        with pytest.raises(deltaic.ConflictError, match=r"t: duplicate key a = \d"):
            store.sql(statement)
    store.sql("ALTER TABLE t ADD PRIMARY KEY (id); CREATE UNIQUE INDEX u ON t (b)")
    for row in ["(5, 0, -1)", "(-1, 0, 10)"]:
        with pytest.raises(deltaic.ConflictError, match="duplicate key"):
            store.sql(f"INSERT INTO t VALUES {row}")
    store.sql("DROP INDEX u; INSERT INTO t VALUES (-1, 0, 10)")
    assert store.sql("SELECT index_name, is_unique, table_name FROM duckdb_indexes()").fetchall() == [("i", False, "t")]
    with pytest.raises(deltaic.QueryError, match="already exists"):
        store.sql("CREATE INDEX i ON t (b)")
    store.sql("CREATE INDEX IF NOT EXISTS i ON t (b); DROP INDEX IF EXISTS u; DROP TABLE t")
    assert store.sql("FROM duckdb_indexes()").fetchall() == []


@pytest.mark.parametrize("key", ["a + random()", "seen::DATE", "now()", "twice(a)"])
def test_a_key_that_could_change_is_refused(store, key):
    store.sql("CREATE MACRO twice(x) AS 2 * x; CREATE TABLE t (a INT, seen TIMESTAMPTZ)")
    with pytest.raises(deltaic.QueryError, match="cannot be on"):
        store.sql(f"CREATE INDEX i ON t (({key}))")


@pytest.mark.parametrize(
    "query",
    [
        "FROM orders WHERE id = 4711",
        "FROM orders WHERE id IN (1, 5, 7, 9, 11, 13, 99999999)",
        "FROM orders WHERE customer = 17 AND amount > 0",
        "FROM orders WHERE upper(note) = 'N77'",
        "FROM totals WHERE customer = 17",
        "FROM totals WHERE total = 1",
        "SELECT o.id, t.total FROM orders o JOIN totals t USING (customer) WHERE o.id = 12",
        "SELECT o.id FROM (VALUES (3), (4)) v(c) LEFT JOIN orders o ON o.customer = c",
    ],
)
def test_a_read_by_a_key_or_an_index_is_a_look_up(twin, query):
    twin.run(
        "CREATE TABLE orders (id BIGINT PRIMARY KEY, customer INT, amount INT, note VARCHAR)",
        "INSERT INTO orders SELECT i, i % 9000, i % 97, 'n' || i FROM range(30000) r(i)",
        "CREATE INDEX by_customer ON orders (customer)",
        "CREATE INDEX by_note ON orders (upper(note))",
    )
    twin.view("totals", "SELECT customer, sum(amount) AS total FROM orders GROUP BY ALL")
    twin.store.sql("CREATE INDEX by_total ON totals (total)")
    twin.run("UPDATE orders SET amount = id // 27000 WHERE customer IN (17, 3, 20)", "DELETE FROM orders WHERE id = 5")
    assert twin.refresh("totals") == "incremental"
    shown = plan(twin.store, query)
    assert shown.count("Keys: ") == shown.count("Table:") > 0, shown
    for _ in range(3):
        assert sorted(twin.store.sql(query).fetchall()) == sorted(twin.duck.sql(query).fetchall()) != []


def test_a_repeated_read_follows_its_table_and_its_parameters(store):
    store.sql("CREATE TABLE t (a INT, b VARCHAR); INSERT INTO t SELECT i // 20000 * i, i FROM range(40000) r(i)")
    read = lambda a: store.sql("SELECT b FROM t WHERE a = ?", [a]).fetchall()  # noqa: E731
    for change in ["CREATE INDEX i ON t (a)", "DELETE FROM t WHERE b = '5'", "DROP INDEX i", "CREATE INDEX i ON t (a)"]:
        store.sql(change)
        for key in (30001, 30002, 30003):
            assert read(key) == [(str(key),)]
        assert read(None) == read(1) == []
        assert len(read(0)) >= 19999


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ("SELECT sum(x) AS s, g FROM t GROUP BY g", ["g"]),
        ("SELECT DISTINCT g, x FROM t", ["g", "x"]),
        ("SELECT x, id FROM t WHERE x > 0", ["id"]),
        ("SELECT g, x FROM t", None),
        ("SELECT g, count(*) FROM t GROUP BY g, x", None),
    ],
)
def test_a_view_has_the_key_that_its_query_implies(store, query, key):
    store.sql(f"CREATE TABLE t (id INT PRIMARY KEY, g INT, x INT); CREATE MATERIALIZED VIEW v AS {query}")
    assert records(store.sql("FROM deltaic_objects() WHERE name = 'v'"))[0]["key"] == key


def test_a_unique_index_holds_a_view_back(store):
    store.sql("""CREATE TABLE t (x INT); INSERT INTO t VALUES (1), (2);
                 CREATE MATERIALIZED VIEW v WITH (p = 1) AS FROM t; CREATE UNIQUE INDEX u ON v (x);
                 INSERT INTO t VALUES (2)""")
    with pytest.raises(deltaic.ConflictError, match="v: duplicate key x = 2"):
        store.refresh()
    assert store.sql("DELETE FROM t WHERE x = 2; INSERT INTO t VALUES (3); REFRESH; FROM v ORDER BY x").fetchall() == [
        (1,),
        (3,),
    ]


@pytest.mark.parametrize(
    ("narrow", "wide", "value"),
    [
        ("INT", "BIGINT", "i"),
        ("INT", "HUGEINT", "-i"),
        ("INT", "DOUBLE", "i"),
        ("INT", "DECIMAL(30, 4)", "i * 100"),
        ("UBIGINT", "HUGEINT", "18446744073709551615 - i"),
        ("DECIMAL(8, 1)", "DECIMAL(25, 5)", "i / 10"),
        ("FLOAT", "DOUBLE", "i / 4"),
        ("ENUM ('0', '1', '2')", "VARCHAR", "i::VARCHAR"),
    ],
)
def test_adding_and_widening_columns_leave_the_index(store, tmp_path, narrow, wide, value):
    rows = 3 if "ENUM" in narrow else 70000
    store.sql(f"CREATE TABLE t (k {narrow} PRIMARY KEY); INSERT INTO t SELECT {value} FROM range({rows}) r(i)")
    store.sql("CALL compact()")
    files = set((tmp_path / "store" / "data").iterdir())
    store.sql(f"ALTER TABLE t ALTER k TYPE {wide}; ALTER TABLE t ADD COLUMN more INT")
    assert index_bytes(store, "t") > 0
    assert set((tmp_path / "store" / "data").iterdir()) == files
    with pytest.raises(deltaic.ConflictError, match="duplicate key"):
        store.sql(f"INSERT INTO t SELECT {value}, 0 FROM range(2, 3) r(i)")
    store.sql("CALL verify()")


def test_an_index_takes_a_few_bytes_for_each_row(store):
    store.sql(
        "CREATE TABLE t (k VARCHAR PRIMARY KEY, x INT); INSERT INTO t SELECT md5(i::VARCHAR), i FROM range(200000) r(i)"
    )
    store.sql("CALL compact()")
    assert index_bytes(store, "t") < 6 * 200000


def test_few_of_many_equal_rows_are_retracted(twin):
    twin.run("CREATE TABLE t AS SELECT i, i % 3 AS kind FROM range(30000) r(i)")
    twin.view("kinds", "SELECT kind FROM t")
    for first in range(0, 9000, 1500):
        twin.run(f"DELETE FROM t WHERE i BETWEEN {first} AND {first + 1200}")
        assert twin.refresh("kinds") == "incremental"
    assert twin.check("kinds")


@pytest.mark.parametrize(
    ("keys", "conflicts"),
    [
        ("FROM range(10_000, 20_000)", False),
        ("FROM range(9_999, 20_000)", True),
        ("FROM range(10_000, 20_000) UNION ALL SELECT 5", True),
        ("FROM range(10_000, 20_000) UNION ALL SELECT 15_000", True),
        ("SELECT NULL UNION ALL FROM range(9_999, 20_000)", True),
    ],
)
def test_many_rising_keys_are_checked_like_any_others(store, keys, conflicts):
    store.sql("CREATE TABLE rising (k BIGINT UNIQUE); INSERT INTO rising FROM range(10_000)")
    with pytest.raises(deltaic.ConflictError) if conflicts else nullcontext():
        store.sql(f"INSERT INTO rising {keys}")
    assert store.sql("SELECT count(*) FROM rising").fetchall() == [(10_000 if conflicts else 20_000,)]


@pytest.mark.parametrize("key", ["(i - 9)::INTEGER", "i::BIGINT", "TIMESTAMP '2026-01-01' + to_seconds(i)"])
def test_keys_that_ascend_are_still_checked_against_earlier_ones(twin, key):
    def insert(first, end):
        return f"INSERT INTO t SELECT {key} FROM range({first}, {end}) r(i)"

    kind = twin.duck.sql(f"SELECT typeof({key}) FROM range(1) r(i)").fetchall()[0][0]
    twin.run(f"CREATE TABLE t (k {kind} PRIMARY KEY)", insert(5, 9))
    for taken, free in [((8, 12), (9, 12)), ((0, 6), (0, 5)), ((11, 5000), (12, 5000)), ((4999, 5000), (5000, 5001))]:
        with pytest.raises(deltaic.ConflictError, match="duplicate key"):
            twin.store.sql(insert(*taken))
        twin.run(insert(*free))
        twin.reopen()
    assert len(twin.check("t")) == 5001
