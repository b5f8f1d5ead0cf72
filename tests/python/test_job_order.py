"""A job gives the answer of a plain run, in which rows count in the order in which they came."""

import json
import random
from collections import Counter

import duckdb
import pytest

import deltaic
from jobs import append

ZONES = {"id": [2, 0, 1, 0], "zone": ["south", "north", "east", "arctic"]}
MINUTE = "time_bucket(INTERVAL 1 minute, ts)"

# Each has `{}` where DuckDB needs to be told the order, as an `i` that the job's query does not mention.
QUERIES = [
    ("SELECT k, first(v{0}), last(v{0}), any_value(n{0}), list(v{0}), string_agg(v, ''{0}) FROM s GROUP BY k", 0),
    ("SELECT first(v ORDER BY k{0}), last(v ORDER BY k{0}), list(v ORDER BY k DESC{0}) FROM s", 1),
    ("SELECT k, arg_min(v, n{0}), arg_max(v, n{0}), mode(n{0}) FROM s GROUP BY k", 0),
    ("SELECT DISTINCT ON (k) k, v FROM s{0}", 0),
    ("SELECT DISTINCT ON (k) k, v FROM s ORDER BY k, n{0}", 1),
    ("SELECT v FROM s{0} LIMIT 3 OFFSET 20", 0),
    ("SELECT v FROM s{0} OFFSET 30", 0),
    ("SELECT v FROM s ORDER BY k DESC{0} LIMIT 4", 1),
    ("SELECT v, lag(v) OVER w, lead(v) OVER w, row_number() OVER w FROM s WINDOW w AS ({0})", 0),
    ("SELECT v, ntile(3) OVER w, sum(n) OVER (w ROWS 1 PRECEDING) FROM s WINDOW w AS (ORDER BY k{0})", 1),
    ("SELECT v, first_value(v) OVER (PARTITION BY k ORDER BY n{0}) FROM s", 1),
    ("SELECT k, v FROM s QUALIFY row_number() OVER (PARTITION BY k{0}) <= 2", 0),
    ("SELECT v, first_value(v{0}) OVER (), last_value(v{0}) OVER (PARTITION BY k) FROM s", 0),
    ("SELECT v, last_value(v ORDER BY k{0}) OVER (ORDER BY k) FROM s", 1),
    ("SELECT v, mode(v{0}) OVER (PARTITION BY k) FROM s", 0),
    ("SELECT v, string_agg(v, ''{0}) OVER (PARTITION BY k) FROM s", 0),
    ("WITH c AS MATERIALIZED (FROM s) SELECT first(v{0}), (SELECT count(*) FROM c) FROM c", 0),
    ("SELECT k, (SELECT t.v FROM s t WHERE t.k = s.k{0} LIMIT 1) FROM s", 0),
    (f"SELECT {MINUTE} AS m, first(v{{0}}), last(v{{0}}) FROM s GROUP BY m", 0),
]
# DuckDB's query is written out for these.
PAIRS = [
    (
        "SELECT k, list(value::TEXT) FROM s, json_each(to_json([v, 'z', 'a'])) GROUP BY k",
        "SELECT k, flatten(list(['\"' || v || '\"', '\"z\"', '\"a\"'] ORDER BY i)) FROM s GROUP BY k",
    ),
    (
        "SELECT list(zone || v) FROM zones JOIN s ON k = id",
        "SELECT list(zone || v ORDER BY i, z.rowid) FROM zones z JOIN s ON k = id",
    ),
    (
        "SELECT list(e) FROM s, unnest(l) u(e)",
        "SELECT flatten(list(l ORDER BY i)) FROM s",
    ),
    (
        "SELECT list(e) FROM (SELECT unnest(l) AS e FROM s)",
        "SELECT flatten(list(l ORDER BY i)) FROM s",
    ),
    (
        "SELECT list(r) FROM s, range(k + 1, 0, -1) u(r)",
        "SELECT flatten(list(range(k + 1, 0, -1) ORDER BY i)) FROM s",
    ),
    (
        "SELECT list(x || v) FROM s, (VALUES ('z'), ('a')) t(x)",
        "SELECT flatten(list(['z' || v, 'a' || v] ORDER BY i)) FROM s",
    ),
    (
        "SELECT list(v) FROM (SELECT v FROM s WHERE k = 2 UNION ALL SELECT 'x' UNION ALL SELECT v FROM s)",
        "SELECT list(v ORDER BY i) FILTER (k = 2) || ['x'] || list(v ORDER BY i) FROM s",
    ),
    (
        "SELECT v, count(*) FROM s GROUP BY v LIMIT 3",
        "SELECT v, count(*) FROM s GROUP BY v ORDER BY v LIMIT 3",
    ),
    (
        "SELECT v, zone FROM s ASOF JOIN zones ON k >= id",
        "SELECT v, (SELECT last(zone ORDER BY id, rowid) FROM zones WHERE id <= k) FROM s",
    ),
    (
        "SELECT a.v, b.v FROM s a ASOF JOIN s b ON a.k = b.k AND a.ts > b.ts",
        "SELECT a.v, last(b.v ORDER BY b.i) FROM s a JOIN s b ON a.k = b.k AND a.ts > b.ts GROUP BY a.i, a.v",
    ),
    ("SELECT list(DISTINCT v) FROM s", "SELECT list(DISTINCT v ORDER BY v) FROM s"),
    (
        "SELECT v, last_value(v) OVER w, nth_value(v, 2) OVER w, list(v) OVER w FROM s WINDOW w AS (ORDER BY k)",
        "SELECT v, l[-1], l[2], l FROM (SELECT v, list(v ORDER BY k, i) OVER (ORDER BY k) AS l FROM s)",
    ),
    (
        "SELECT v, arg_min(v, n) OVER (ORDER BY k) FROM s",
        "SELECT v, arg_min(v, n ORDER BY k, i) OVER (ORDER BY k) FROM s",
    ),
    (
        "SELECT first(v), last(v) FROM s WHERE ts < now() + INTERVAL 900 year",
        "SELECT first(v ORDER BY i), last(v ORDER BY i) FROM s",
    ),
]
CASES = [(q.format(""), q.format([" ORDER BY i", ", i"][form])) for q, form in QUERIES] + PAIRS


def records(count):
    rng = random.Random(count)
    return [
        {
            "ts": f"2020-01-01 10:{i // 10:02}:00",
            "k": rng.randrange(3),
            "v": rng.choice("zyxwvutsrq"),
            "n": rng.choice([None, 1, 2, 3]) if i else 2,
            "l": rng.sample(range(9), 3),
        }
        for i in range(count)
    ]


def counted(rows):
    return Counter(json.dumps(row, default=str) for row in rows)


def net(result):
    total = Counter()
    for row in result.fetchall():
        values, weight = (row[:-1], row[-1]) if result.columns[-1] == "_weight" else (row, 1)
        total[json.dumps(values, default=str)] += weight
    return total


def duckdb_answer(query):
    oracle = duckdb.connect()
    oracle.sql("CREATE TABLE s AS SELECT *, row_number() OVER () AS i FROM 's.ndjson'")
    oracle.execute("CREATE TABLE zones AS SELECT unnest(?) AS id, unnest(?) AS zone", list(ZONES.values()))
    return counted(oracle.sql(query).fetchall())


@pytest.mark.parametrize(("query", "explicit"), CASES, ids=[query for query, _ in CASES])
def test_input_that_comes_over_several_runs_gives_the_plain_answer(query, explicit):
    rows, total = records(60), Counter()
    for start in (0, 20, 40):
        append("s.ndjson", *rows[start : start + 20])
        run = deltaic.query(query, source="s.ndjson", tables={"zones": ZONES}, checkpoint="state", final=start == 40)
        total.update(net(run))
    expected = duckdb_answer(explicit)
    assert expected
    assert counted(deltaic.query(query, source="s.ndjson", tables={"zones": ZONES}).fetchall()) == expected
    assert {row: weight for row, weight in total.items() if weight} == expected


def plan_of_job(query):
    append("s.ndjson", *records(20))
    deltaic.query(query, source="s.ndjson", checkpoint="state").fetchall()
    with deltaic.open("state") as store:
        plans = [store.sql(f"EXPLAIN INCREMENTAL {what}") for what in ("deltaic.output", query)]
        return [plan.fetchall()[0][plan.columns.index("plan")].splitlines() for plan in plans]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT k, sum(n), max(v), median(n), count(DISTINCT v) FROM s GROUP BY k ORDER BY k",
        "SELECT v, rank() OVER (ORDER BY n), sum(n) OVER (PARTITION BY k) FROM s",
        "SELECT DISTINCT v FROM s WHERE n > (SELECT avg(n) FROM s) AND EXISTS (FROM s WHERE k = 1)",
    ],
)
def test_a_query_that_shows_no_order_keeps_no_row_ids(query):
    of_job, of_view = plan_of_job(query)
    assert [line.split()[0] for line in of_job] == [line.split()[0] for line in of_view]
    assert [line for line in of_job if "scan" in line] == [line for line in of_view if "scan" in line]


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT {MINUTE} AS m, first(v), list(v) FROM s GROUP BY m",
        "SELECT ts, first_value(v) OVER (ORDER BY ts RANGE INTERVAL 1 minute PRECEDING) FROM s",
        f"SELECT ts, lag(v) OVER (PARTITION BY {MINUTE}) FROM s",
        f"""SELECT w, last(v) FROM (SELECT v, unnest(range({MINUTE} - INTERVAL 1 minute, {MINUTE} + INTERVAL 1 second,
            INTERVAL 1 minute)) AS w FROM s) GROUP BY w""",
    ],
)
def test_windows_of_time_stay_continuous(query):
    append("s.ndjson", *records(60))
    result = deltaic.query(query, source="s.ndjson", checkpoint="state", final=True)
    assert "_weight" not in result.columns
    assert net(result) == counted(deltaic.query(query, source="s.ndjson").fetchall()) != {}
