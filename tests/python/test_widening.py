"""A column widens although the rows behind a view's state are gone."""

import random

import duckdb
import pytest

import deltaic
from jobs import append

MINUTE = "time_bucket(INTERVAL 1 minute, ts)"

VIEWS = [
    "SELECT k, count(n), sum(n), avg(n), min(n), max(n), round(stddev(n), 6) FROM s GROUP BY k",
    "SELECT sum(n), sum(n * k + 1), sum(n * 0.5), round(sum(n), 2), sum(n) / count(*) FROM s",
    "SELECT n, count(*), sum(k) FROM s GROUP BY n",
    "SELECT DISTINCT n, k FROM s",
    "SELECT k, count(DISTINCT n), sum(DISTINCT n), max(n), sum(n) FROM s GROUP BY k",
    "SELECT n, k, count(*) FROM s GROUP BY ROLLUP (n, k)",
    "SELECT k, median(n), quantile_cont(n, 0.25), quantile_cont(n, 0.75), list(n ORDER BY i) FROM s GROUP BY k",
    "SELECT k, arg_max(n, i), first(i ORDER BY n DESC NULLS FIRST, i) FROM s GROUP BY k",
    "SELECT i, n FROM s ORDER BY n DESC, i LIMIT 5",
    "SELECT i, n FROM s WHERE n > 2 AND n < 7.5 AND n IN (3, 4, 5) OR n BETWEEN -2 AND 0",
    "SELECT k, sum(CASE WHEN n > 2.5 THEN n ELSE 0 END), sum(coalesce(n, 1)) FROM s GROUP BY k HAVING sum(n) > 2",
    "SELECT a.i, b.i AS j, a.n FROM s a JOIN s b ON a.n = b.n AND a.i < b.i",
    "SELECT name, sum(n * price) FROM s JOIN d ON k = id GROUP BY name",
    "SELECT i, n, name FROM s LEFT JOIN d ON n = id",
    "SELECT i, n FROM s WHERE n > (SELECT avg(n) FROM s)",
    "SELECT i, sum(n) OVER w, avg(n) OVER w, max(n) OVER w FROM s WINDOW w AS (PARTITION BY k ORDER BY i)",
    "SELECT i, rank() OVER (ORDER BY n DESC) FROM s",
    "SELECT i, lag(n) OVER w, sum(n) OVER (w ROWS 2 PRECEDING) FROM s WINDOW w AS (ORDER BY i)",
    "SELECT i, n - max(n) OVER (PARTITION BY k) FROM s",
    "SELECT max(total) FROM (SELECT sum(n) AS total FROM s GROUP BY k)",
]
CONTINUOUS = [
    f"SELECT {MINUTE} AS m, sum(n) AS total, avg(n), max(n), median(n) FROM s GROUP BY m",
    f"SELECT {MINUTE} AS m, n, count(*) FROM s GROUP BY m, n",
    f"SELECT {MINUTE} AS m, count(DISTINCT n) FROM s GROUP BY m",
    "SELECT ts, sum(n) OVER (ORDER BY ts RANGE INTERVAL 20 seconds PRECEDING) FROM s",
    "SELECT a.ts, a.n, b.n AS later FROM s a JOIN s b ON b.ts BETWEEN a.ts AND a.ts + INTERVAL 10 seconds",
]
DIMENSION = "CREATE TABLE d AS FROM (VALUES (0, 'a', 2), (1, 'b', 3), (2, 'c', 5)) t(id, name, price)"


def batch(number, fraction):
    rng = random.Random(number)
    return [
        {
            "ts": f"2020-01-01 10:{i * 4 // 60:02}:{i * 4 % 60:02}",
            "i": i,
            "k": rng.randrange(3),
            "n": None if i % 9 == 5 else rng.randrange(-2, 9) + (fraction if i % 2 else 0),
        }
        for i in range(20 * number, 20 * number + 20)
    ]


def assert_equal_to_duckdb(store, query, columns=""):
    oracle = duckdb.connect()
    oracle.sql(f"{DIMENSION}; CREATE TABLE s AS FROM read_json('s.ndjson', sample_size = -1{columns})")
    expected = oracle.sql(f"FROM ({query}) ORDER BY ALL").fetchall()
    assert expected
    assert store.sql("FROM v ORDER BY ALL").fetchall() == expected


def refresh(store):
    return {name: strategy for name, strategy, *_ in store.sql("REFRESH").fetchall()}


def start(store, kind, query, first):
    append("s.ndjson", *first)
    options = ", event_time = 'ts'" if kind == "CONTINUOUS TABLE v" else ""
    store.sql(f"{DIMENSION}; CREATE SOURCE s FROM 's.ndjson' WITH (keep_rows = false{options})")
    store.sql(f"CREATE {kind} AS {query}; REFRESH")


VIEW = "MATERIALIZED VIEW v WITH (p = 1)"


@pytest.mark.parametrize("query", VIEWS)
def test_a_view_takes_fractions_after_whole_numbers(store, query):
    start(store, VIEW, query, batch(0, 0))
    for number in (1, 2):
        append("s.ndjson", *batch(number, 0.25))
        assert refresh(store)["v"] == "incremental"
        assert_equal_to_duckdb(store, query)


@pytest.mark.parametrize("query", CONTINUOUS)
def test_a_continuous_table_takes_fractions_in_an_open_window(store, query):
    start(store, "CONTINUOUS TABLE v", query, batch(0, 0))
    for number in (1, 2):
        append("s.ndjson", *batch(number, 0.25))
        assert refresh(store)["v"] == "incremental"
    store.sql("CALL advance_watermark('s', '2021-01-01'); REFRESH")
    assert_equal_to_duckdb(store, query)


@pytest.mark.parametrize(
    ("before", "after", "type", "query"),
    [
        (None, 9, "BIGINT", "SELECT k, min(n), count(n), list(n ORDER BY i) FROM s GROUP BY k"),
        (None, 2.5, "DOUBLE", "SELECT n, count(*) FROM s GROUP BY n"),
        (None, {"a": 1}, "STRUCT(a BIGINT)", "SELECT i, lag(n) OVER (ORDER BY i) FROM s"),
        (7, 2**70, "HUGEINT", "SELECT k, sum(n), max(n), count(DISTINCT n) FROM s GROUP BY k"),
        ("2020-01-02", "2020-01-02 10:30:00", "TIMESTAMP", "SELECT n, year(n), count(*) FROM s GROUP BY n"),
        ([1, 2], [2.5], "DOUBLE[]", "SELECT sum(e) FROM (SELECT unnest(n) AS e FROM s)"),
        ({"a": 1}, {"a": 2.5}, "STRUCT(a DOUBLE)", "SELECT k, sum(n.a * 2) FROM s GROUP BY k"),
    ],
)
def test_other_types_widen_too(store, before, after, type, query):
    start(store, VIEW, query, [{"i": i, "k": i % 2, "n": before} for i in range(4)])
    append("s.ndjson", {"i": 4, "k": 0, "n": after}, {"i": 5, "k": 1, "n": before})
    assert refresh(store)["v"] == "incremental"
    assert_equal_to_duckdb(store, query, f", columns = {{i: 'BIGINT', k: 'BIGINT', n: '{type}'}}")


def test_sums_become_decimals_for_more_digits_than_a_double_has(store):
    query = "SELECT sum(n), min(n) FROM s"
    start(store, VIEW, query, [{"n": 3}, {"n": -8}])
    for line in ('{"n": 0.12345678901234567891}\n', '{"n": 1.1234567890123456789012}\n'):
        append("s.ndjson", line)
        assert refresh(store)["v"] == "incremental"
    assert store.sql("SELECT COLUMNS(*)::VARCHAR FROM v").fetchall() == [
        ("-3.7530864219753086421888", "-8.0000000000000000000000")
    ]


def test_an_average_that_rounds_otherwise_as_a_double_is_still_taken_back(store):
    """DuckDB divides whole numbers in long doubles, which rounds twice."""
    oracle = duckdb.connect()
    [(count, total)] = oracle.sql(
        """SELECT c, t FROM range(2049, 2200) a(c), range(1, 400) b(t), range(c) r(i) GROUP BY c, t
           HAVING avg(if(i = 0, t, 0)) <> t / c ORDER BY ALL LIMIT 1"""
    ).fetchall()
    query = "SELECT avg(n) FROM s"
    start(store, VIEW, query, [{"n": total}] + [{"n": 0}] * (count - 1))
    append("s.ndjson", {"n": 0.5})
    assert refresh(store)["v"] == "incremental"
    assert_equal_to_duckdb(store, query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT string_agg(n::VARCHAR ORDER BY i) FROM s",
        "SELECT sum(n // 2) FROM s",
        "SELECT n * 1.1, count(*) FROM s GROUP BY 1",
        "SELECT sum(hash(n) % 5) FROM s",
        "SELECT approx_count_distinct(n) FROM s",
        "SELECT k, -sum(n) FROM s GROUP BY k",
    ],
)
def test_a_query_whose_meaning_depends_on_the_type_stops_and_loses_nothing(store, query):
    start(store, VIEW, query, batch(0, 0))
    before = store.sql("FROM v ORDER BY ALL").fetchall()
    append("s.ndjson", *batch(1, 0.25))
    with pytest.raises(deltaic.Error, match="does not fit n"):
        store.sql("REFRESH")
    assert store.sql("FROM v ORDER BY ALL").fetchall() == before != []


def test_a_stored_value_that_a_double_would_round_stops_the_widening(store):
    start(store, VIEW, "SELECT count(DISTINCT n) FROM s", [{"n": 2**53}, {"n": 2**53 + 1}])
    append("s.ndjson", {"n": 0.5})
    with pytest.raises(deltaic.Error, match="does not fit n"):
        store.sql("REFRESH")
    assert store.sql("FROM v").fetchall() == [(2,)]


def test_readers_of_the_view_follow(store):
    start(store, "MATERIALIZED VIEW sums WITH (p = 1)", "SELECT k, sum(n) AS n FROM s GROUP BY k", batch(0, 0))
    store.sql(f"CREATE {VIEW} AS SELECT max(n) FROM sums")
    append("s.ndjson", *batch(1, 0.25))
    store.sql("REFRESH")
    assert_equal_to_duckdb(store, "SELECT max(n) FROM (SELECT sum(n) AS n FROM s GROUP BY k)")
