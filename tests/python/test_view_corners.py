"""Views over the less usual corners of SQL."""

import pytest

import deltaic

STEPS = (
    "INSERT INTO t VALUES (1, 9, 'c'), (2, 4, 'b'), (3, 4, 'a'), (4, 0, NULL)",
    "INSERT INTO t SELECT 10 + range, range % 5, 'z' FROM range(20)",
    "DELETE FROM t WHERE id < 3 OR id > 11",
)


def follow(twin, query):
    twin.run(
        "CREATE TABLE t (id INTEGER, n INTEGER, s VARCHAR)", "CREATE TABLE u AS SELECT range::INT AS m FROM range(8)"
    )
    twin.view("v", query)
    for step in STEPS:
        twin.run(step)
        twin.refresh("v")
        twin.check("v")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, m FROM t LEFT JOIN u ON n = m AND random() < 2",
        "SELECT id, (SELECT count(*) FROM u WHERE m = n AND random() < 2) AS c FROM t",
        "SELECT min(id) AS least FROM t WHERE random() < 2",
        "SELECT id FROM t WHERE n < year(now()) ORDER BY id LIMIT 2",
        "WITH RECURSIVE r(k) AS (SELECT id FROM t UNION SELECT k + 1 FROM r WHERE k < 3) SELECT min(k), max(k) FROM r",
        "WITH RECURSIVE r(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM r) FROM (FROM r LIMIT 3) JOIN t ON k = id",
        "SELECT id FROM (FROM range(1_000_000_000_000) LIMIT 3) r(k) JOIN t ON k = id",
    ],
)
def test_recomputed_parts(twin, query):
    follow(twin, query)


@pytest.mark.parametrize(
    "query",
    [
        f"PIVOT t ON id IN ({', '.join(map(str, range(30)))}) USING sum(n) GROUP BY s",
        "SELECT list_sort(list_zip(list(id), list(n), list(s))) AS z FROM t",
        "SELECT arg_max(id, 1) + arg_max(-id, 1) AS a, first(id) + first(-id) AS b FROM t",
        "SELECT len(list(s::VARIANT)) AS a, len(list({k: [n]})) AS b FROM t",
    ],
)
def test_aggregates_agree_on_the_order_of_rows(twin, query):
    follow(twin, query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT ARRAY(SELECT e * 2 FROM unnest([9, id, 8]) z(e)) AS a FROM t",
        "SELECT (SELECT string_agg(e, '') FROM unnest(split('z y ' || s, ' ')) z(e)) AS a FROM t",
        "SELECT (SELECT e FROM unnest([9, id, 8]) z(e) LIMIT 1) AS a FROM t",
        "SELECT (SELECT list(e) FROM range(id, 0, -1) WITH ORDINALITY z(e, o)) AS a FROM t",
        "SELECT list(e) a, last(f) b FROM (SELECT id, unnest([9, id]) e, unnest([7, n, 1]) f FROM t) GROUP BY id",
        "SELECT id, k FROM t JOIN (SELECT k, row_number() OVER () AS r FROM (VALUES (3), (1), (2)) z(k)) ON r = id",
        "SELECT id FROM (FROM t ORDER BY id DESC LIMIT 60%) LIMIT 1",
        "SELECT id, n < year(now()) AS old FROM (FROM t ORDER BY id DESC) LIMIT 2",
        "SELECT a, id FROM t, (SELECT list(e) AS a FROM range(5, 0, -1) z(e))",
        "WITH w AS (SELECT n FROM t ORDER BY id DESC) SELECT list(n) AS a, (FROM w LIMIT 1) AS b FROM w",
    ],
)
def test_the_order_of_lists_and_subqueries_is_kept(twin, query):
    follow(twin, query)


@pytest.mark.parametrize("kind", ["csv", "parquet", "json"])
def test_a_view_follows_its_files(twin, tmp_path, kind):
    def write(day, rows):
        (tmp_path / f"day={day}").mkdir(exist_ok=True)
        twin.duck.sql(f"COPY (SELECT {rows}) TO '{tmp_path}/day={day}/rows.{kind}'")

    write(1, "1 AS a, 2 AS b")
    write(2, "3 AS a, 4 AS b")
    twin.view("v", f"SELECT a, day FROM '{tmp_path}/*/rows.{kind}' WHERE day > 1")
    twin.check("v")
    for day in (1, 2, 3):
        write(day, f"5 AS b, {day} AS a")
    assert twin.refresh("v") == "partial"
    assert len(twin.check("v")) == 2

    for day in (1, 2, 3):
        write(day, "'text' AS a")
    with pytest.raises(deltaic.QueryError, match="columns of its query have changed"):
        twin.refresh("v")


def test_names_follow_the_columns_of_a_replaced_input(store):
    store.sql("""CREATE VIEW w AS SELECT 1 AS a, 2 AS b, 3 AS c; CREATE MATERIALIZED VIEW v (own) AS FROM w;
                 CREATE OR REPLACE VIEW w AS SELECT 1 AS a, 3 AS c, 2 AS b; REFRESH""")
    assert store.sql("SELECT own, b, c FROM v").fetchall() == [(1, 2, 3)]


@pytest.mark.parametrize("names", ["a, A", "b"])
def test_two_columns_cannot_share_a_name(store, names):
    with pytest.raises(deltaic.QueryError, match="two columns named"):
        store.sql(f"CREATE MATERIALIZED VIEW v ({names}) AS SELECT 1 AS a, 2 AS b")


@pytest.mark.parametrize(
    ("setting", "query"),
    [
        ("lambda_syntax = 'ENABLE_SINGLE_ARROW'", "SELECT list_transform([n], x -> x + 1) AS l FROM t"),
        ("old_implicit_casting = true", "SELECT n LIKE '1%' AS b FROM t"),
        ("order_by_non_integer_literal = true", "SELECT n FROM t ORDER BY 'a'"),
    ],
)
def test_a_view_keeps_the_syntax_it_was_written_in(twin, setting, query):
    twin.run(f"SET {setting}", "CREATE TABLE t (n INTEGER)")
    twin.view("v", query)
    twin.reopen()
    twin.run("INSERT INTO t VALUES (1)")
    assert twin.refresh("v") == "incremental"
    twin.check("v")
