"""Each operator equals DuckDB on tables large enough for several blocks, runs, checkpoints and threads."""

import itertools
import random
from pathlib import Path

import pytest

SHAPES = {
    "filter": "SELECT id, v * 2 AS w FROM a WHERE s LIKE '%1%'",
    "union_all": "SELECT k, v FROM a UNION ALL SELECT v, k FROM b",
    "inner": "SELECT a.id, b.s FROM a JOIN b ON a.v = b.id",
    "three_tables": "SELECT a.k, count(*) n FROM a, b, a c WHERE a.v = b.id AND b.v = c.id GROUP BY ALL",
    "left_residual": "SELECT a.id, b.id j FROM a LEFT JOIN b ON a.v = b.v AND a.k < b.k",
    "right": "SELECT a.s, b.id FROM a RIGHT JOIN b USING (v)",
    "full_residual": "SELECT a.id, b.id j FROM a FULL JOIN b ON a.v = b.v AND a.s <> b.s",
    "semi": "SELECT id FROM a SEMI JOIN b USING (v)",
    "semi_below_join": "SELECT a.id, b.s FROM a JOIN b ON a.v = b.id WHERE a.id IN (SELECT v FROM a WHERE k = 1)",
    "anti_residual": "SELECT id FROM a ANTI JOIN b ON a.v = b.v AND a.k <> b.k",
    "not_in": "SELECT id, v NOT IN (SELECT v FROM b WHERE b.k = a.k) m FROM a",
    "single": "SELECT id, (SELECT s FROM b WHERE b.id + 1 = a.v) s FROM a",
    "band": "SELECT a.id, b.id j FROM a JOIN b ON b.v BETWEEN a.v - 1 AND a.v + 1",
    "threshold": "SELECT id FROM a WHERE x < (SELECT max(v) - min(id) FROM b) / 16",
    "greater_than_all": "SELECT id FROM a WHERE NOT EXISTS (FROM b WHERE b.k = a.k AND b.v >= a.v)",
    "asof": "SELECT a.id, b.id j FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.v > b.id",
    "asof_forwards": "SELECT a.id, b.id j FROM a ASOF JOIN b ON a.v <= b.id",
    "sums": "SELECT v, count(*) n, sum(id) i, avg(x) m, stddev_samp(x) d FROM a GROUP BY v",
    "extremes": "SELECT k, min(id) lo, max(s) hi, arg_max(s, id) latest FROM a GROUP BY k",
    "distinct": "SELECT k, count(DISTINCT v) n, count(*) c FROM a GROUP BY ROLLUP (k)",
    "holistic": "SELECT v, median(x) m, list(id ORDER BY s, id) l FROM a GROUP BY v",
    "except_all": "SELECT v FROM a EXCEPT ALL SELECT v FROM b",
    "top_n": "SELECT id FROM a ORDER BY id LIMIT 300 OFFSET 5",
    "latest": "SELECT v, id FROM a QUALIFY row_number() OVER (PARTITION BY v ORDER BY id DESC) = 1",
    "top_ranks": "SELECT id, rank() OVER w r, count(x) OVER w n FROM a"
    " WINDOW w AS (PARTITION BY k ORDER BY v // 3 DESC) QUALIFY r <= 20",
    "one_rank": "SELECT k, v FROM b QUALIFY rank() OVER (ORDER BY id // 9) = 1",
    "remaining": "SELECT id, sum(x) OVER w t, max(s) OVER w m, first_value(k IGNORE NULLS) OVER w f FROM a"
    " WINDOW w AS (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
    "both_ends": "SELECT id, first_value(v) OVER w f, last_value(v) OVER w l FROM a"
    " WINDOW w AS (PARTITION BY k ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
    "running": "SELECT id, sum(x) OVER w t, row_number() OVER w n FROM a"
    " WINDOW w AS (ORDER BY id ROWS UNBOUNDED PRECEDING)",
    "running_max": "SELECT id, max(v) OVER (PARTITION BY k ORDER BY id) m FROM a",
    "ranks": "SELECT id, rank() OVER w r, dense_rank() OVER w d, count(x) OVER w n FROM a"
    " WINDOW w AS (ORDER BY v DESC)",
    "neighbours": "SELECT id, lag(v, 3) OVER w p, lead(s) OVER w n FROM a WINDOW w AS (PARTITION BY k ORDER BY id)",
    "range_frame": "SELECT id, sum(x) OVER (ORDER BY v RANGE BETWEEN 5 PRECEDING AND 2 FOLLOWING) t FROM a",
    "shared": "WITH c AS MATERIALIZED (SELECT v, count(*) n FROM a GROUP BY v)"
    " SELECT l.v, r.n FROM c l JOIN c r ON l.v = r.v + l.n",
    "shared_index": "SELECT a.id, c.s, d.x FROM b JOIN a ON a.v = b.id LEFT JOIN a c ON c.v = b.v"
    " LEFT JOIN a d ON d.v = b.k AND d.x > a.x WHERE NOT EXISTS (FROM a e WHERE e.v = a.id)",
    "shared_by_both_sides": "SELECT l.s, r.id FROM a l JOIN a r USING (v) WHERE l.k < 5 AND r.k < 5",
    "unnest": "SELECT id, unnest(string_split(s, '1')) part FROM a",
}


def rows(first, count, size):
    return f"""SELECT i AS id, nullif(hash(i, 1) % 7, 0)::INTEGER AS k, nullif(hash(i, 2) % {size}, 7)::INTEGER AS v,
                      'row ' || hash(i, 3) % 100000000000 AS s, (hash(i, 4) % 4000)::INTEGER / 8 AS x
               FROM range({first}, {first + count}) t(i)"""


def same_rows(twin):
    """Compares a digest, since the tables are large."""
    digest = "SELECT count(*), sum(hash(v::VARCHAR))::VARCHAR FROM (SELECT {} FROM v) v"
    types = twin.duck.sql("DESCRIBE v").fetchall()
    query = digest.format(", ".join(f"{c[0]}::FLOAT" if c[1] == "DOUBLE" else c[0] for c in types))
    return twin.store.sql(query).fetchall() == twin.duck.sql(query).fetchall()


@pytest.mark.parametrize(("size", "seed"), [(600, 1), (20_000, 2)])
@pytest.mark.parametrize("shape", SHAPES)
def test_shape(twin, shape, size, seed):
    print("seed", seed)
    rng, end = random.Random(seed), size
    twin.run(
        "CREATE TABLE a (id BIGINT PRIMARY KEY, k INTEGER, v INTEGER, s VARCHAR, x DOUBLE)",
        f"INSERT INTO a {rows(0, size, size)}",
        f"CREATE TABLE b AS {rows(size // 2, size // 2, size)}",
    )
    twin.view("v", SHAPES[shape])
    assert same_rows(twin)
    for step in range(16 if size < 1000 else 5):
        for _ in range(rng.randint(1, 3)):
            table, count, start = rng.choice("aab"), rng.choice([1, 5, size // 3]), rng.randrange(end)
            where = rng.choice([f"id BETWEEN {start} AND {start + count}", f"id % 211 = {step}", f"id < {step * 9}"])
            insert = f"INSERT INTO {table} {rows(end, count, size)}"
            update = f"UPDATE {table} SET v = (v + 3) % {size}, k = v % 7, x = x + 1 WHERE {where}"
            twin.run(rng.choice([insert, update, f"DELETE FROM {table} WHERE {where}"]))
            end += count
        if step % 4 == 1:
            twin.store.sql("CALL compact()")
        if step % 4 == 2:
            twin.reopen()
        assert twin.refresh("v") in ("incremental", "skipped")
        assert same_rows(twin), f"wrong rows after step {step}"
    twin.store.sql("CALL verify()")


@pytest.mark.parametrize(
    "window",
    [
        "lag(x, 2) OVER (ORDER BY id) - lead(x, 5) OVER (ORDER BY id)",
        "sum(x) OVER (ORDER BY id DESC ROWS BETWEEN 700 PRECEDING AND 3 FOLLOWING)",
        "sum(x) OVER (PARTITION BY id % 2 ORDER BY id ROWS BETWEEN 2 FOLLOWING AND 9 FOLLOWING)",
        "sum(x) OVER (ORDER BY v RANGE BETWEEN 9 PRECEDING AND 4 FOLLOWING)",
        "sum(x) OVER (ORDER BY v // 50 GROUPS BETWEEN 1 PRECEDING AND 2 FOLLOWING EXCLUDE TIES)",
        "sum(x) OVER (ORDER BY k RANGE BETWEEN CURRENT ROW AND CURRENT ROW)",
        "sum(x) OVER (ORDER BY id ROWS BETWEEN 3 PRECEDING AND UNBOUNDED FOLLOWING)",
    ],
)
def test_frames_span_the_cuts_in_a_long_stretch_of_changes(twin, window):
    twin.run(f"CREATE TABLE a AS {rows(0, 30_000, 30_000)}")
    twin.view("v", f"SELECT id, {window} AS w FROM a")
    assert same_rows(twin)
    for change in [
        "UPDATE a SET x = x + 1",
        "DELETE FROM a WHERE id % 3 = 0",
        f"INSERT INTO a FROM ({rows(0, 40_000, 30_000)}) WHERE id % 3 = 0",
        "UPDATE a SET x = x + 1, v = v + 1 WHERE hash(id) % 5 = 0",
        "DELETE FROM a WHERE id BETWEEN 9000 AND 20000 OR id % 2 = 0",
    ]:
        twin.run(change)
        assert twin.refresh("v") == "incremental"
        assert same_rows(twin), change


@pytest.mark.parametrize(
    ("ours", "untied"),
    [
        (
            "count(*) OVER (ORDER BY k ROWS BETWEEN 30 PRECEDING AND CURRENT ROW EXCLUDE GROUP)",
            "len(list_filter(list(k) OVER (ORDER BY k, id ROWS 30 PRECEDING), lambda other: other <> k))",
        ),
        (
            "count(*) OVER (ORDER BY k ROWS BETWEEN CURRENT ROW AND 30 FOLLOWING EXCLUDE TIES)",
            "1 + len(list_filter(list(k) OVER (ORDER BY k, id ROWS BETWEEN CURRENT ROW AND 30 FOLLOWING),"
            " lambda other: other <> k))",
        ),
        (
            "first_value(id) OVER (ORDER BY k RANGE BETWEEN 1 FOLLOWING AND 1 FOLLOWING)",
            "min(id) OVER (ORDER BY k RANGE BETWEEN 1 FOLLOWING AND 1 FOLLOWING)",
        ),
        (
            "last_value(id) OVER (ORDER BY k GROUPS CURRENT ROW) - lag(id) OVER (ORDER BY k)",
            "max(id) OVER (PARTITION BY k) - lag(id) OVER (ORDER BY k, id)",
        ),
        (
            "sum(id) OVER (ORDER BY k ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
            "sum(id) OVER (ORDER BY k, id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
        ),
        (
            "last_value(id) OVER (ORDER BY k RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
            "arg_max(id, (k, id)) OVER ()",
        ),
    ],
)
def test_ties_in_a_frame_go_by_the_other_columns(twin, ours, untied):
    twin.run("CREATE TABLE a AS SELECT i AS id, (hash(i) % 300)::INTEGER AS k FROM range(30_000) r(i)")
    twin.store.sql(f"CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT id, {ours} AS w FROM a")
    twin.duck.sql(f"CREATE VIEW v AS SELECT id, {untied} AS w FROM a")
    assert same_rows(twin)
    for change in ["DELETE FROM a WHERE id % 997 = 5", "UPDATE a SET k = k + 1 WHERE id % 3 = 0"]:
        twin.run(change)
        assert twin.refresh("v") == "incremental"
        assert same_rows(twin), change


COUNTING_ROWS = [
    "lag(x) OVER w",
    "lead(y) OVER w",
    "row_number() OVER w",
    "ntile(7) OVER w",
    "sum(y) OVER (w ROWS UNBOUNDED PRECEDING)",
    "sum(x) FILTER (y > 0) OVER (w ROWS 2 PRECEDING)",
]


@pytest.mark.parametrize("first", COUNTING_ROWS)
def test_functions_over_one_window_meet_equal_rows_in_one_order(twin, first):
    twin.run("CREATE TABLE a AS SELECT i // 3 AS k, k * 7 % 11 AS x, k * 5 % 13 - 6 AS y FROM range(60) r(i)")
    names = []
    for second in COUNTING_ROWS:
        names.append(f"v{len(names)}")
        between = "sum(x) OVER (w GROUPS 1 PRECEDING)"
        twin.view(names[-1], f"SELECT k, {first} a, {between} b, {second} c FROM a WINDOW w AS (ORDER BY k)")
    twin.run("INSERT INTO a FROM a WHERE k % 4 = 0", "DELETE FROM a WHERE k % 7 = 3")
    for name in names:
        assert twin.refresh(name) == "incremental"
        assert twin.check(name)


def test_functions_over_one_window_meet_tied_rows_in_one_order(store):
    store.sql("""CREATE TABLE a AS SELECT i % 5 AS k, hash(i) AS x, hash(i, 1) AS y FROM range(200) r(i);
                 CREATE MATERIALIZED VIEW v AS SELECT y, lag(y) OVER w AS before, lag(x) OVER w AS other,
                 row_number() OVER w AS n FROM a WINDOW w AS (ORDER BY k)""")
    chained = "FROM v JOIN v earlier ON v.n = earlier.n + 1 JOIN a ON a.y = earlier.y"
    assert store.sql(f"SELECT count(*) {chained} WHERE v.before = a.y AND v.other = a.x").fetchall() == [(199,)]


SEEING_TIES = [
    "lag({}) OVER w",
    "sum({}) OVER (w ROWS UNBOUNDED PRECEDING)",
    "sum({}) OVER (w ROWS 1 PRECEDING EXCLUDE TIES)",
    "row_number(ORDER BY {} // 100) OVER w",
    "first_value({}) OVER w",
    "last_value({}) OVER w",
    "nth_value({}, 2) OVER w",
    "first_value({} ORDER BY k DESC) OVER (w GROUPS 1 PRECEDING)",
    "list({}) OVER w",
    "list({}) FILTER (z > 0) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
    "arg_max({}, k) OVER w",
    "last({}) OVER w",
    "any_value({}) OVER w",
]


@pytest.mark.parametrize("window", ["ORDER BY k", "PARTITION BY k"])
@pytest.mark.parametrize("first", SEEING_TIES)
def test_some_one_order_of_the_ties_explains_all_functions_over_a_window(twin, first, window):
    tied = [(0, 1, 30, 1), (0, 2, 10, 0), (0, 3, 20, 1)]
    twin.run("CREATE TABLE a (k INTEGER, x INTEGER, y INTEGER, z INTEGER)", "INSERT INTO a VALUES (0, 9, 0, 0)")
    calls = [second for second in SEEING_TIES if "ORDER" in window or "GROUPS" not in first + second]
    queries = [f"SELECT {first.format('x')} a, {call.format('y')} b FROM a WINDOW w AS ({window})" for call in calls]
    queries += [query.replace("SELECT", "SELECT y, x,") for query in queries]
    for i, query in enumerate(queries):
        twin.store.sql(f"CREATE MATERIALIZED VIEW v{i} WITH (p = 1) AS {query}")
    twin.run(f"INSERT INTO a VALUES {', '.join(map(str, tied))}", "DELETE FROM a WHERE x = 9")
    for i, query in enumerate(queries):
        assert twin.refresh(f"v{i}") == "incremental"
        orders = [", ".join(map(str, order)) for order in itertools.permutations(tied)]
        valid = [twin.duck.sql(f"WITH a(k, x, y, z) AS (VALUES {order}) {query}").fetchall() for order in orders]
        found = twin.store.sql(f"FROM v{i}").fetchall()
        assert sorted(found, key=str) in [sorted(each, key=str) for each in valid], query


@pytest.mark.parametrize("call", [*SEEING_TIES, "ntile(3) OVER w", "rank() OVER w"])
def test_a_window_without_an_order_takes_that_of_its_input(twin, call):
    twin.run("CREATE TABLE a AS SELECT i % 2 AS k, i AS x, i * 7 % 11 AS y, 1 AS z FROM range(11) r(i)")
    call = call.format("x").replace("GROUPS", "ROWS")
    twin.view("v", f"SELECT x, {call} AS f FROM (FROM a ORDER BY y) WINDOW w AS ()")
    twin.run("DELETE FROM a WHERE x = 0")
    assert twin.refresh("v") == "incremental"
    assert twin.check("v")


@pytest.mark.parametrize(
    ("calls", "key", "numbered"),
    [
        ("lag(x) OVER w, row_number() OVER w", "k", True),
        ("lag(x) OVER w, row_number() OVER w", "id", False),
        ("lag(x) OVER w, lead(x) OVER w", "k", False),
        ("lag(x) OVER w, lead(x) OVER w, first_value(id) OVER w, list(x) OVER w", "k", False),
    ],
)
def test_ties_are_numbered_only_where_two_nodes_could_disagree(store, calls, key, numbered):
    store.sql(f"""CREATE TABLE a (id INTEGER PRIMARY KEY, k INTEGER, x INTEGER);
                  CREATE MATERIALIZED VIEW v AS SELECT {calls} FROM a WINDOW w AS (ORDER BY {key})""")
    plan = store.sql("EXPLAIN INCREMENTAL v").fetchall()[0][-1]
    assert plan.count("row_number") == calls.count("row_number") + numbered


@pytest.mark.parametrize(
    ("second", "is_shared"),
    [
        ("c.v = b.k AND c.k < 5 AND c.s <> ''", True),
        ("c.v = b.k AND c.k < 6 AND c.s <> ''", False),
        ("c.v = b.k AND c.s <> ''", False),
        ("c.k = b.k AND c.k < 5 AND c.s <> ''", False),
    ],
)
def test_joins_that_keep_their_rows_share_those_with_the_same_key(twin, second, is_shared):
    Path("once.csv").write_text("one\n1\n")
    twin.store.sql("CREATE SOURCE once FROM 'once.csv' WITH (keep_rows = false)")
    twin.duck.sql("CREATE TABLE once AS FROM 'once.csv'")
    twin.run(f"CREATE TABLE a AS {rows(0, 300, 100)}", f"CREATE TABLE b AS {rows(0, 40, 100)}")
    first = "a.v = b.v AND a.s <> '' AND a.k < 5"
    twin.view("v", f"SELECT b.id, a.x, c.s FROM b LEFT JOIN a ON {first} LEFT JOIN a c ON {second}, once")
    twin.refresh("v")
    plan = twin.store.sql("EXPLAIN INCREMENTAL v").fetchall()[0][-1]
    assert plan.count("the right in shared index 1") == (2 if is_shared else 0)
    twin.run("UPDATE a SET x = x + 1, v = v + id % 2 WHERE id % 3 = 0", "DELETE FROM b WHERE id % 7 = 0")
    assert twin.refresh("v") == "incremental"
    assert twin.check("v")


@pytest.mark.parametrize(("column", "moves"), [("a.id", True), ("a.s::INTEGER", False)])
def test_a_semi_join_is_one_with_an_inner_join_unless_its_key_could_fail(twin, column, moves):
    twin.run(
        "CREATE TABLE a AS FROM (VALUES (1, '1'), (2, 'two')) t(id, s)",
        "CREATE TABLE b AS SELECT 1 AS id",
    )
    twin.view("v", f"SELECT s FROM a JOIN b USING (id) SEMI JOIN b c ON {column} = c.id")
    plan = twin.store.sql("EXPLAIN INCREMENTAL v").arrow()["plan"][0].as_py()
    assert plan.count("delta join") == (1 if moves else 2)
    assert twin.store.sql("FROM v").fetchall() == [("1",)]
