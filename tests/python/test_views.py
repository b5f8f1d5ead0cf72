"""Defining, refreshing and explaining views, and the cases that random queries do not reach."""

import pytest

import deltaic
from oracle import records


def rows(store, query):
    return store.sql(f"{query} ORDER BY ALL").fetchall()


def report(store, statement="REFRESH"):
    (only,) = records(store.sql(statement))
    return only["strategy"], only["reason"]


def follow(twin, table, query, *steps, strategy="incremental"):
    twin.run(f"CREATE TABLE t ({table})")
    twin.view("v", query)
    for step in steps:
        twin.run(step)
        twin.reopen()
        assert twin.refresh("v") == strategy
        twin.check("v")


def test_a_large_share_rebuilds_and_a_small_one_does_not(store):
    store.sql("CREATE TABLE t AS SELECT range AS n FROM range(100); CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM t")
    assert report(store)[0] == "skipped"
    store.sql("UPDATE t SET n = n + 100 WHERE n < 30")
    assert report(store)[0] == "incremental"
    store.sql("DELETE FROM t WHERE n BETWEEN 30 AND 60")
    assert report(store) == ("full", "more than 30% of t changed")
    assert report(store, "REFRESH v FULL")[0] == "full"
    assert rows(store, "FROM v") == rows(store, "SELECT sum(n) FROM t")


def test_without_ivm_there_is_no_state(store):
    store.sql("""CREATE TABLE t AS SELECT range AS n FROM range(100);
                 CREATE MATERIALIZED VIEW v WITH (ivm = false) AS SELECT DISTINCT n % 10 AS digit FROM t;
                 INSERT INTO t VALUES (-1)""")
    (done,) = store.refresh()
    assert (done.strategy, done.rows_out) == ("full", 1)
    assert not records(store.sql("EXPLAIN INCREMENTAL v"))[0]["incremental"]


def test_the_same_definition_again_does_nothing(store):
    store.sql("CREATE TABLE t (n INTEGER); CREATE MATERIALIZED VIEW v (m) AS SELECT n FROM t")
    version = store.version
    store.sql("create or replace materialized view v (m) as select n /* the same */ from t")
    assert store.version == version
    with pytest.raises(deltaic.QueryError, match="OR REPLACE"):
        store.sql("CREATE MATERIALIZED VIEW v AS SELECT n + 1 FROM t")


def test_a_view_keeps_its_columns_when_its_table_gains_one(store):
    store.sql("""CREATE TABLE t AS SELECT 1 AS n; CREATE MATERIALIZED VIEW v WITH (p = 1) AS FROM t;
                 ALTER TABLE t ADD COLUMN s VARCHAR; INSERT INTO t VALUES (2, 'x')""")
    assert (report(store)[0], rows(store, "FROM v")) == ("incremental", [(1,), (2,)])
    store.sql("CREATE OR REPLACE MATERIALIZED VIEW v AS FROM t")
    assert rows(store, "FROM v") == [(1, None), (2, "x")]


def test_replacing_a_macro_rebuilds_its_views(store):
    store.sql("""CREATE TABLE t AS SELECT 5 AS n; CREATE MACRO f(x) AS x + 1;
                 CREATE MATERIALIZED VIEW v AS SELECT f(n) AS m FROM t; CREATE OR REPLACE MACRO f(x) AS x * 2""")
    assert (report(store)[0], rows(store, "FROM v")) == ("full", [(10,)])


def test_a_view_keeps_its_settings_and_variables(twin):
    twin.run("SET TimeZone = 'Asia/Tokyo'", "SET default_null_order = 'nulls_first'", "SET VARIABLE least = 1")
    query = (
        "SELECT at_::DATE AS day, count(*) AS n FROM t GROUP BY 1 HAVING n >= getvariable('least') ORDER BY 1 LIMIT 2"
    )
    follow(twin, "at_ TIMESTAMPTZ", query, "INSERT INTO t VALUES ('2026-01-01 20:00Z'), ('2026-01-05 00:00Z'), (NULL)")
    assert twin.store.sql("SELECT current_setting('default_null_order')").fetchall() == [("NULLS_LAST",)]


def test_a_pair_that_never_existed_fails_no_expression(store):
    store.sql("""CREATE TABLE a (k INTEGER, s VARCHAR); CREATE TABLE b (k INTEGER, s VARCHAR);
                 INSERT INTO a VALUES (1, '1'); INSERT INTO b VALUES (1, 'e2');
                 CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT (a.s || b.s)::DOUBLE AS x FROM a JOIN b USING (k);
                 UPDATE a SET s = 'oops'; UPDATE a SET s = '3e'; UPDATE b SET s = '1'""")
    assert (report(store)[0], rows(store, "FROM v")) == ("incremental", [(30.0,)])


def test_a_scalar_subquery_with_two_rows_fails_until_one_goes(store):
    store.sql("""CREATE TABLE t AS SELECT 1 AS k, 1 AS n;
                 CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT (SELECT n FROM t u WHERE u.k = t.k) AS m FROM t;
                 INSERT INTO t VALUES (1, 2)""")
    with pytest.raises(deltaic.QueryError, match="more than one row"):
        store.refresh()
    store.sql("DELETE FROM t WHERE n = 1; REFRESH")
    assert rows(store, "FROM v") == [(2,)]


def test_float_sums_are_exact(store):
    store.sql("""CREATE TABLE t (i INTEGER, x DOUBLE); CREATE MATERIALIZED VIEW v WITH (p = 1) AS
                 SELECT i, sum(x) OVER (), sum(x) OVER (ORDER BY i), sum(x) OVER (ORDER BY i ROWS 2 PRECEDING) FROM t;
                 INSERT INTO t VALUES (1, 1e300), (2, 0.1), (3, -1e300); REFRESH""")
    assert rows(store, "FROM v WHERE i = 3") == [(3, 0.1, 0.1, 0.1)]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("INTERVAL", "'30 days', '30 days', '1 day', '25 hours'"),
        ("DOUBLE", "'nan', 'nan', '-0.0', 'inf'"),
        ("VARCHAR COLLATE NOCASE", "'B', 'B', 'a', 'é'"),
        ("VARCHAR COLLATE de", "'ä', 'ä', 'b', 'a'"),
        ("TIMETZ", "'10:00:00+02', '10:00:00+02', '09:00:00+00', '12:00:00+09'"),
        ("TIMESTAMPTZ", "'2026-01-01 10:00+02', '2026-01-01 08:00Z', 'infinity', '1900-01-01'"),
        ("STRUCT(a DOUBLE, l VARCHAR[])", "{a: 1, l: ['x', NULL]}, {a: 1, l: ['x', NULL]}, {a: NULL, l: []}, NULL"),
        ("MAP(VARCHAR, INTEGER)", "MAP {'a': 1}, MAP {'a': 1}, MAP {}, MAP {'a': NULL}"),
        ("HUGEINT", "-(1::HUGEINT << 100), -(1::HUGEINT << 100), 1::HUGEINT << 64, 0"),
        ("BIT", "'10', '10', '010', '1'"),
        ("ENUM('z', 'a', 'm')", "'a', 'a', 'z', 'm'"),
    ],
)
def test_keys_of_every_type(twin, kind, values):
    query = """SELECT t.k, n, least, rank() OVER (ORDER BY t.k DESC) AS r
               FROM t JOIN (SELECT k, count(*) AS n FROM t GROUP BY k) g ON t.k = g.k,
               (SELECT min(k) AS least FROM t)"""
    inserted = ", ".join(f"({i}, {value})" for i, value in enumerate(split(values)))
    follow(twin, f"i INTEGER, k {kind}", query, f"INSERT INTO t VALUES {inserted}", "DELETE FROM t WHERE i IN (0, 3)")


def split(values):
    """At the commas outside brackets."""
    parts, depth = [""], 0
    for character in values:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


@pytest.mark.parametrize(
    "call",
    [
        *(
            f"{name}(x)"
            for name in ("var_pop", "stddev", "sem", "fsum", "favg", "skewness", "entropy", "mad", "product")
        ),
        *(f"{name}(x, n)" for name in ("covar_samp", "corr", "regr_avgx", "regr_avgy", "regr_sxy", "regr_syy")),
        *(
            f"{name}(x, n)"
            for name in ("regr_slope", "regr_intercept", "regr_r2", "arg_min_null", "arg_max_nulls_last")
        ),
        *("sum(n::HUGEINT << 90)", "avg(n::SMALLINT)", "avg(n::DECIMAL(30, 2))", "sum(n > 2)", "bit_or(-n::TINYINT)"),
        *("max(n, 2)", "histogram(n)", "avg(to_days(n))", "approx_count_distinct(n)", "bit_xor(n::UHUGEINT)"),
    ],
)
def test_aggregates(twin, call):
    follow(
        twin,
        "g INTEGER, n INTEGER, x DOUBLE",
        f"SELECT g, {call} AS a FROM t GROUP BY ROLLUP (g)",
        "INSERT INTO t VALUES (1, 1, 2.5), (1, 4, -1), (1, 6, 8), (1, 9, 3), (2, 3, 7), (3, NULL, 1), (3, 12, NULL)",
        "DELETE FROM t WHERE n = 4",
        "DELETE FROM t",
    )


@pytest.mark.parametrize(
    "query",
    [
        "SELECT n, m FROM t JOIN (VALUES (1, 'a'), (3, 'b')) c(n, m) USING (n)",
        "SELECT n FROM range(5) r(n) ANTI JOIN t USING (n)",
        "SELECT n FROM (FROM t ORDER BY n DESC) LIMIT 2",
        "SELECT list(n) AS l FROM (FROM t ORDER BY -n)",
        "SELECT n, value::VARCHAR AS e FROM t, json_each(to_json([n, 7]))",
        "FROM t PIVOT (count(*) FOR n IN (1, 2))",
        "SELECT n, list_transform([1, 2], lambda e: e + n) AS l FROM t WHERE (n, 1) NOT IN (SELECT n + 1, 1 FROM t)",
        "SELECT count(*) AS c FROM t, t u, t w",
        "SELECT row_number() OVER (ROWS UNBOUNDED PRECEDING) AS limit_rownum FROM t",
        "SELECT n, n AS again, NULL AS nothing FROM t WHERE false UNION ALL BY NAME SELECT n FROM t",
    ],
)
def test_other_shapes(twin, query):
    follow(twin, "n INTEGER", query, "INSERT INTO t VALUES (1), (2), (2), (5)", "UPDATE t SET n = 3 WHERE n = 2")


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("WITH RECURSIVE r(n) AS (SELECT 0 UNION SELECT max(m) FROM (SELECT n, n + 1 AS m FROM t GROUP BY n)"
         " JOIN r USING (n)) SELECT count(*) AS c FROM r", "recursive"),
        ("SELECT n FROM (SELECT n, count(*) AS c FROM t GROUP BY n) WHERE random() < c + 1", "random()"),
        ("SELECT list_transform([n], lambda e: age(make_date(2000 + e, 1, 1))) AS l FROM t", "list_transform"),
        ("SELECT list_transform([n], lambda e: e + (random() > 2)::INTEGER) AS l FROM t", "list_transform"),
        ("SELECT list_transform([n], lambda e: e < year(now())) AS l FROM t", "list_transform"),
        ("SELECT n FROM t, range(year(now()) // 1000)", "now()"),
        ("SELECT n, len(list_transform([1], lambda e: today())) AS one FROM t", "today()"),
        ("SELECT quantile_disc(n, year(now()) / 4000) AS q FROM t", "now()"),
        ("SELECT n FROM t ORDER BY n LIMIT 50%", "LIMIT"),
        ("SELECT count(*) AS c FROM t POSITIONAL JOIN range(2)", "POSITIONAL"),
    ],
)  # fmt: skip
def test_only_the_part_is_recomputed(twin, query, named):
    follow(
        twin,
        "n INTEGER",
        query,
        "INSERT INTO t VALUES (0), (1), (1), (5)",
        "DELETE FROM t WHERE n = 1",
        strategy="partial",
    )
    (verdict,) = records(twin.store.sql("EXPLAIN INCREMENTAL v"))
    assert not verdict["incremental"] and named in verdict["reasons"]
    assert ("aggregate" in verdict["plan"]) == ("count(*)" in query)


def test_ties_break_the_same_way_whatever_the_history(tmp_path):
    def winners(*batches):
        with deltaic.open() as store:
            store.sql("""CREATE TABLE t (score INTEGER, name VARCHAR); CREATE MATERIALIZED VIEW v WITH (p = 1) AS
                         SELECT name, row_number() OVER (ORDER BY score) FROM (FROM t ORDER BY score LIMIT 2)""")
            for batch in batches:
                store.sql("INSERT INTO t SELECT 1, unnest(?); REFRESH".replace("?", str(batch)))
            return rows(store, "FROM v")

    assert winners(["c", "b", "a"]) == winners(["b"], ["c"], ["a"]) == [("a", 1), ("b", 2)]


def test_keys_and_append_only_inputs_keep_less_state(store):
    store.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER) WITH (append_only = true)")

    def plan(query):
        return records(store.sql(f"EXPLAIN INCREMENTAL {query}"))[0]["plan"]

    assert "keeps" not in plan("SELECT DISTINCT id, n FROM t")
    assert "in order" not in plan("SELECT max(n) FROM t") + plan("FROM t ORDER BY n LIMIT 3")


@pytest.mark.parametrize(
    "rows",
    [
        "FROM t u WHERE u.n > t.n AND u.n <> 7",
        "FROM t u WHERE u.n % 2 = t.n % 2 AND u.n > t.n",
        "SELECT DISTINCT u.n FROM t u WHERE u.n > t.n LIMIT 1",
    ],
)
def test_exists_with_one_inequality_meets_one_value_and_not_all_pairs(twin, rows):
    query = f"FROM t WHERE NOT EXISTS ({rows})"
    follow(twin, "n INTEGER", query, "INSERT INTO t VALUES (1), (2), (5), (7), (NULL)", "DELETE FROM t WHERE n = 5")
    plan = records(twin.store.sql("EXPLAIN INCREMENTAL v"))[0]["plan"]
    assert "with a threshold" in plan
    assert "inner join" not in plan


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, e FROM t LEFT JOIN unnest(l) u(e) ON true",
        "SELECT id, (SELECT count(*) FROM t u WHERE list_contains(t.l, u.id)) AS n FROM t",
    ],
)
def test_outer_rows_with_lists_are_ranked_only_among_their_like(twin, query):
    """Else one new row would change all that come after it."""
    insert = "INSERT INTO t SELECT i % 50, range(i % 50 % 4) FROM range(120) r(i)"
    follow(twin, "id INT, l INT[]", query, insert, "DELETE FROM t WHERE id % 3 = 1", insert)
    assert "dense_rank() for each" in records(twin.store.sql("EXPLAIN INCREMENTAL v"))[0]["plan"]


def test_outer_rows_that_only_compare_equal_keep_their_own_lists(twin):
    query = "SELECT (SELECT string_agg(e::TEXT) FROM unnest(l) u(e)) AS own FROM t"
    follow(twin, "l INTERVAL[]", query, "INSERT INTO t VALUES (['1 month']), (['30 days']), (['30 days'])")


@pytest.mark.parametrize("kind", ["MATERIALIZED VIEW", "CONTINUOUS TABLE"])
@pytest.mark.parametrize(
    "lateral",
    [
        "unnest(l) WITH ORDINALITY u(e, i) WHERE e <> n AND n < 7",
        "unnest(string_split(s, ' ')) u(e) WHERE s <> '1 x'",
        "unnest(l) u(m), range(m::INT) r(e)",
        "LATERAL (SELECT unnest(l) + n AS e WHERE n > 0)",
        "json_each(to_json([n, 1])) j(k, e)",
    ],
)
def test_a_lateral_function_is_applied_to_each_row_and_keeps_nothing(twin, kind, lateral):
    twin.table("t", "ts TIMESTAMP, n INT, l DOUBLE[], s TEXT", options="append_only = true, event_time = 'ts'")
    query = f"SELECT ts, e::TEXT AS e FROM t, {lateral}"
    twin.duck.sql(f"CREATE VIEW v AS {query}")
    twin.store.sql(f"CREATE {kind} v AS {query}")
    twin.run("INSERT INTO t SELECT '2026-01-01', nullif(i % 9, 3), range(i % 4), i % 3 || ' x' FROM range(60) r(i)")
    twin.store.sql("CALL advance_watermark('t', TIMESTAMP '2026-01-02'); REFRESH")
    assert twin.check("v")
    assert "keeps" not in records(twin.store.sql("EXPLAIN INCREMENTAL v"))[0]["plan"]


@pytest.mark.parametrize(("function", "more"), [("range", 0), ("generate_series", 1)])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_empty_series_leaves_the_next_one_whole(store, function, more, sign):
    """DuckDB's own lateral does not."""
    series = f"{function}(start, start + to_days({sign} * days), to_days({sign}))"
    query = f"SELECT days, count(*) FROM t, {series} GROUP BY days"
    store.sql(f"""CREATE TABLE t (days INT, start TIMESTAMPTZ DEFAULT '2026-01-10');
        CREATE MATERIALIZED VIEW v WITH (p = 1) AS {query};
        INSERT INTO t (days) VALUES (1), (-1), (2), (-2), (NULL), (3); REFRESH""")
    assert rows(store, "FROM v") == rows(store, query) == [(days, days + more) for days in (1, 2, 3)]
    assert rows(store, f"FROM {function}(now(), now() - to_days({sign}), to_days({sign}))") == []


@pytest.mark.parametrize("elements", ["unnest(from_json(body, '[\"INT\"]')) j(key)", "json_each(body)"])
def test_a_continuous_table_skips_the_row_that_its_lateral_fails_on(store, elements):
    store.sql(f"""CREATE TABLE t (body TEXT) WITH (append_only = true);
        CREATE TABLE names AS SELECT unnest([0, 1]) AS n, unnest(['a', 'b']) AS name;
        CREATE CONTINUOUS TABLE c WITH (on_error = 'skip') AS SELECT name FROM t, {elements} JOIN names ON n = key::INT;
        INSERT INTO t VALUES ('[0]'), ('[oops'), ('[0, 1]'); REFRESH""")
    assert rows(store, "FROM c") == [("a",), ("a",), ("b",)]
    assert len(store.sql("FROM rejects('c')")) == 1


def test_a_key_reaches_its_join_below_a_lateral(store):
    store.sql("CREATE TABLE t (n INT, l INT[]); CREATE TABLE u (m INT)")
    plan = records(store.sql("EXPLAIN INCREMENTAL FROM t, u, unnest(l) WHERE n = m"))[0]["plan"]
    assert "join on n = m" in plan


@pytest.mark.parametrize("test", ["n > ALL ({})", "n <= ANY ({})", "n = 1 OR n >= (SELECT max(n) FROM ({}))"])
def test_a_comparison_with_one_row_has_a_threshold_inside_any_condition(twin, test):
    query = "FROM t WHERE " + test.format("SELECT nullif(n, 4) AS n FROM t WHERE n % 2 = 0")
    steps = [f"INSERT INTO t VALUES {rows}" for rows in ("(1), (5), (NULL)", "(2)", "(4)")]
    follow(twin, "n INTEGER", query, *steps, "DELETE FROM t WHERE n = 2", "UPDATE t SET n = 6 WHERE n = 4")
    assert "with a threshold" in records(twin.store.sql("EXPLAIN INCREMENTAL v"))[0]["plan"]


def test_joins_over_empty_tables_need_no_cross_product(store):
    store.sql("CREATE TABLE f (a INT, b INT, c INT); CREATE TABLE d (k INT, name VARCHAR)")
    query = "SELECT 1 FROM d x, d y, d z, f WHERE x.k = a AND y.k = b AND z.k = c AND x.name <> y.name"
    plan = records(store.sql(f"EXPLAIN INCREMENTAL {query}"))[0]["plan"]
    assert plan.count("join") == 1
    assert "a change of d probes f by (a), then d by (k), then d by (k)" in plan
    assert "private index" not in plan


def test_readers_keep_their_columns_when_a_view_gains_one_before_those(store):
    store.sql("""CREATE TABLE t AS SELECT 1 AS a, 2 AS b, 3 AS c;
                 CREATE MATERIALIZED VIEW v AS SELECT a, c FROM t;
                 CREATE MATERIALIZED VIEW named AS SELECT c FROM v; CREATE MATERIALIZED VIEW star AS FROM v;
                 CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT a, b, c FROM t; REFRESH""")
    assert store.sql("FROM named, star").fetchall() == [(3, 1, 2, 3)]


def test_a_replaced_plain_view_may_use_a_column_that_came_after_its_readers(store):
    store.sql("""CREATE TABLE t AS SELECT 1 AS a; CREATE VIEW staged AS SELECT a FROM t;
                 CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT sum(a) FROM staged;
                 ALTER TABLE t ADD COLUMN b INT DEFAULT 10;
                 CREATE OR REPLACE VIEW staged AS SELECT a + b AS a FROM t; REFRESH; INSERT INTO t VALUES (2, 20)""")
    assert [report.strategy for report in store.refresh()] == ["incremental"]
    assert store.sql("FROM v").fetchall() == [(33,)]
