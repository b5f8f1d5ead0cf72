"""Joins probe the indexes of their tables, which all views share, each as of its own cursor."""

import random
from pathlib import Path

import pytest

import deltaic
from oracle import records

SHOP = """
CREATE TABLE customer (c INT PRIMARY KEY, region INT, note VARCHAR);
CREATE TABLE sale (id BIGINT PRIMARY KEY, c BIGINT, p INT, n INT);
CREATE TABLE product (p INT, price INT);
INSERT INTO customer SELECT i, i % 5, '' FROM range(300) r(i);
INSERT INTO product SELECT nullif(i % 90, 7), i FROM range(100) r(i);
INSERT INTO sale SELECT i, nullif(hash(i) % 330, 3), nullif(hash(i, 1) % 95, 7), i % 9 FROM range({sales}) r(i)"""
QUERIES = [
    "SELECT region, sum(n * price) FROM sale JOIN customer USING (c) JOIN product USING (p) GROUP BY region",
    "SELECT c, count(id) FROM customer LEFT JOIN (FROM sale WHERE id % 40 = 1) USING (c) GROUP BY c",
    "SELECT c, price, id FROM sale s LEFT JOIN product p ON s.p IS NOT DISTINCT FROM p.p JOIN customer USING (c)",
    "FROM customer WHERE NOT EXISTS (FROM sale WHERE sale.c = customer.c AND n <> region AND id % 7 = 0)",
    "SELECT id, p IN (SELECT p FROM product WHERE price % 3 = 0) FROM sale SEMI JOIN customer USING (c)",
    "SELECT a.n, count(*) FROM sale a JOIN sale b ON a.id = b.c JOIN sale d ON d.id = b.id + 1 GROUP BY a.n",
    """SELECT region, note, sum(n) FROM (SELECT c, n FROM sale UNION ALL SELECT p, price FROM product
       UNION ALL SELECT c, count(*) FROM sale GROUP BY c) JOIN customer USING (c) WHERE n <> region GROUP BY ALL""",
    "SELECT c, total FROM customer JOIN (SELECT c, sum(n) AS total FROM sale GROUP BY c) USING (c) WHERE region = 1",
]


def a_change(rng, step):
    some = f"hash({{}}, {rng.randrange(1000)}) % {rng.choice((3, 30, 300))} = 0"
    return rng.choice(
        [
            f"DELETE FROM sale WHERE {some.format('id')}",
            f"UPDATE sale SET c = (c * 7) % 330, n = n + 1 WHERE {some.format('id')}",
            f"INSERT OR IGNORE INTO sale SELECT id + {step + 1}0000, c, p, n FROM sale WHERE {some.format('id')}",
            f"UPDATE customer SET region = (region + 1) % 5 WHERE {some.format('c')}",
            f"UPDATE customer SET note = '{step}' WHERE {some.format('c')}",
            f"DELETE FROM customer WHERE {some.format('c')} AND c % 2 = 0",
            f"INSERT OR IGNORE INTO customer SELECT i, 1, '' FROM range(330) r(i) WHERE {some.format('i')}",
            f"UPDATE product SET price = price + 1 WHERE {some.format('price')}",
            f"INSERT INTO product FROM product WHERE {some.format('price')}",
        ]
    )


def plan_of(store, view):
    return records(store.sql(f"EXPLAIN INCREMENTAL {view}"))[0]["plan"]


def sizes(store, name):
    return store.sql("SELECT index_bytes, state_bytes FROM deltaic_objects() WHERE name = ?", [name]).fetchall()[0]


@pytest.mark.parametrize("seed", range(4))
def test_views_at_different_cursors_equal_their_queries(twin, seed):
    rng = random.Random(seed)
    twin.run(SHOP.format(sales=6000 if seed % 2 else 200))
    views = [f"v{i}" for i in range(len(QUERIES))]
    for view, query in zip(views, QUERIES, strict=True):
        twin.view(view, query)
    for step in range(8):
        twin.run(*(a_change(rng, step) for _ in range(rng.randint(1, 5))))
        if step == 4:
            twin.store.sql("CALL compact()")
            twin.reopen()
        if step % 3 == 1:
            assert {report.strategy for report in twin.store.refresh()} <= {"incremental", "skipped"}
        for view in views if step % 3 == 1 else rng.sample(views, 2):
            assert twin.refresh(view) in ("incremental", "skipped"), f"seed {seed}"
            assert twin.check(view)
    twin.store.sql("CALL verify()")


def test_an_index_is_shared_and_goes_with_its_last_user(store):
    store.sql(SHOP.format(sales=6000))
    (alone, _) = sizes(store, "sale")
    for view in ("first", "second"):
        store.sql(f"CREATE MATERIALIZED VIEW {view} AS SELECT id, region FROM sale JOIN customer USING (c)")
    assert "shared index of sale by (c), used by first, second" in plan_of(store, "first")
    assert sizes(store, "first")[1] == 0
    store.sql("DROP MATERIALIZED VIEW first")
    assert sizes(store, "sale")[0] > alone
    store.sql("CREATE OR REPLACE MATERIALIZED VIEW second AS SELECT id FROM sale")
    assert sizes(store, "sale")[0] == alone
    store.sql("""BEGIN; CREATE MATERIALIZED VIEW brief AS SELECT id FROM sale JOIN product USING (p);
                 DROP MATERIALIZED VIEW brief; COMMIT""")
    assert sizes(store, "sale")[0] == alone


def test_a_view_keeps_the_few_rows_that_pass_a_filter_under_a_wide_key(twin):
    twin.run(SHOP.format(sales=60_000))
    twin.view("v", "SELECT id, region FROM (FROM sale WHERE id % 1000 = 1) JOIN customer USING (c)")
    assert "keeps a private index of sale" in plan_of(twin.store, "v")
    twin.run("UPDATE customer SET region = 9 WHERE c % 2 = 0", "DELETE FROM sale WHERE id < 3000")
    assert twin.refresh("v") == "incremental"
    assert twin.check("v")


def test_a_union_of_tables_is_joined_through_their_indexes(store):
    store.sql(SHOP.format(sales=6000))
    store.sql("""CREATE MATERIALIZED VIEW v AS SELECT n, region
                 FROM (SELECT c, n FROM sale UNION ALL SELECT p, price FROM product) JOIN customer USING (c)""")
    assert all(f"shared index of {table}" in plan_of(store, "v") for table in ("sale", "product", "customer"))
    assert sizes(store, "v")[1] == 0


def test_no_expression_meets_rows_that_never_existed_together(twin):
    twin.run(
        "CREATE TABLE a AS SELECT 1 AS k, '5' AS s; CREATE TABLE b AS SELECT 1 AS k, true AS is_number",
        "CREATE TABLE c AS FROM b",
    )
    number = "CASE WHEN {}.is_number THEN s::INT ELSE 1 END > 0"
    twin.view(
        "v",
        f"""SELECT s FROM a JOIN b ON a.k = b.k AND {number.format("b")}
            SEMI JOIN c ON a.k = c.k AND {number.format("c")}""",
    )
    for text, is_number in (("five", "false"), ("6", "true")):
        twin.run(f"UPDATE a SET s = '{text}'", *(f"UPDATE {name} SET is_number = {is_number}" for name in "bc"))
        assert twin.refresh("v") == "incremental"
        assert twin.check("v")


@pytest.mark.parametrize("refresh", ["manual", "on_commit"])
def test_a_bad_row_that_no_probe_has_met_can_be_mended(store, refresh):
    store.sql(f"""CREATE TABLE f (k INT); CREATE TABLE d AS FROM (VALUES (1, '1'), (2, 'n/a')) t(k, s);
                  CREATE MATERIALIZED VIEW v WITH (p = 1, refresh = '{refresh}') AS
                  FROM f JOIN d USING (k) WHERE s::INT > 0;
                  UPDATE d SET s = '2' WHERE k = 2; INSERT INTO f VALUES (2); REFRESH""")
    assert store.sql("FROM v").fetchall() == [(2, "2")]


def test_a_failing_view_holds_back_no_other_of_its_round(store):
    store.sql(SHOP.format(sales=200))
    for view, value in (("a", "n"), ("b", "(note || n)::INT"), ("c", "p")):
        store.sql(f"CREATE MATERIALIZED VIEW {view} WITH (p = 1) AS SELECT {value} FROM sale JOIN customer USING (c)")
    with pytest.raises(deltaic.QueryError, match="cannot refresh b"):
        store.sql("UPDATE customer SET note = 'x'; DELETE FROM sale WHERE id < 50; REFRESH")
    assert store.sql("SELECT name FROM deltaic_objects() WHERE stale").fetchall() == [("b",)]
    store.sql("UPDATE customer SET note = '1'; REFRESH; CALL verify()")


def test_a_rolled_back_change_leaves_no_trace_in_what_a_view_has_cached(twin):
    twin.run(SHOP.format(sales=200))
    twin.view("v", QUERIES[0])
    for region, end in ((7, "ROLLBACK"), (8, "COMMIT")):
        for engine in (twin.store, twin.duck):
            engine.sql(f"BEGIN; UPDATE customer SET region = {region} WHERE c < 150")
            for _ in range(2):
                engine.sql("UPDATE sale SET n = n + 1")
                twin.refresh("v")
            engine.sql(end)
    assert twin.refresh("v") in ("incremental", "skipped")
    assert twin.check("v")


def test_expiry_and_retention_reach_a_join(store):
    store.sql("""CREATE TABLE visit (ts TIMESTAMP, c INT)
                 WITH (event_time = 'ts', expire_after = '1 hour', retain_n = 1);
                 CREATE TABLE customer AS SELECT i::INT AS c, 0 AS region FROM range(3) r(i)""")
    query = "SELECT ts, region FROM visit JOIN customer USING (c)"
    store.sql(f"CREATE MATERIALIZED VIEW v WITH (p = 1) AS {query}")
    for hour in range(4):
        store.sql(f"""BEGIN; INSERT INTO visit SELECT TIMESTAMP '2020-01-01 0{2 * hour}:00', i FROM range(3) r(i);
                      UPDATE customer SET region = {hour}; COMMIT""")
        assert [report.strategy for report in store.refresh()] == ["incremental"]
        assert store.sql("FROM v ORDER BY ALL").fetchall() == store.sql(f"{query} ORDER BY ALL").fetchall()
        assert store.sql("SELECT count(*) FROM v").fetchall() == [(3,)]


@pytest.mark.parametrize("first", ["REFRESH", "REFRESH s"])
def test_a_join_keeps_the_rows_of_a_source_that_stops_keeping_them(store, first):
    Path("s.csv").write_text("c,n\n1,10\n")
    store.sql("""CREATE SOURCE s FROM 's.csv'; CREATE TABLE customer AS SELECT 1::BIGINT AS c, 'a' AS name;
                 CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT name, n FROM s JOIN customer USING (c); REFRESH;
                 ALTER SOURCE s SET (keep_rows = false)""")
    store.sql(f"{first}; REFRESH; UPDATE customer SET name = 'b'; REFRESH")
    assert store.sql("SELECT count(*) FROM s").fetchall() == [(0,)]
    assert store.sql("FROM v").fetchall() == [("b", 10)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT g, min(id), max(id) FROM t GROUP BY g",
        "SELECT id FROM t ORDER BY id LIMIT 5 OFFSET 2",
        "SELECT count(*), sum(id) FROM t WHERE id > (SELECT avg(id) FROM t)",
        "SELECT count(*), sum(id) FROM t ANTI JOIN (SELECT max(x) AS x FROM bar) ON id <= x",
    ],
)
def test_a_view_keeps_only_a_reserve_of_a_large_table_and_reads_more_when_it_must(twin, query):
    twin.run("CREATE TABLE t AS SELECT i AS id, i % 2 AS g FROM range(200_000) r(i)")
    twin.run("CREATE TABLE bar AS SELECT 100_000::BIGINT AS x")
    twin.view("v", query)
    assert sizes(twin.store, "v")[1] < 700_000
    for change in (
        "DELETE FROM t WHERE id < 100; INSERT INTO t VALUES (-1, 0), (150_000, 1); UPDATE bar SET x = x + 50",
        "DELETE FROM t WHERE id < 60_000 OR id > 190_000; UPDATE bar SET x = 170_000",
        "DELETE FROM t WHERE id % 1000 < 3; INSERT INTO t VALUES (NULL, 0); UPDATE bar SET x = NULL",
        "DELETE FROM t WHERE g = 0; UPDATE bar SET x = 70_000",
    ):
        twin.run(change)
        assert twin.refresh("v") == "incremental"
        assert twin.check("v")
        twin.reopen()
