"""A continuous table equals DuckDB's batch answer over the rows that were on time.

Each seed makes a random query and out-of-order events, and feeds them twice, with other batches and restarts.
DELTAIC_TIME_SEEDS sets how many seeds run.
"""

import json
import os
import random
from datetime import datetime, timedelta

import duckdb
import pytest

import deltaic

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")

SEEDS = int(os.environ.get("DELTAIC_TIME_SEEDS", "40"))
# Each is a start, the minutes in a unit, the column's type and a zone. The last two cross a change of clocks.
CALENDARS = [
    (datetime(2026, 1, 1), 1, "TIMESTAMP", "UTC"),
    (datetime(2026, 1, 20), 1440, "TIMESTAMP", "UTC"),
    (datetime(2026, 3, 27), 60, "TIMESTAMPTZ", "Europe/Berlin"),
    (datetime(2026, 10, 30), 45, "TIMESTAMPTZ", "America/New_York"),
]


class Queries:
    """Every relation has the columns ts, k and v."""

    def __init__(self, rng, unit, kind):
        self.rng, self.unit, self.kind = rng, unit, kind

    def span(self):
        return f"INTERVAL {self.rng.choice([1, 2, 5]) * self.unit} MINUTE"

    def bucket(self):
        part = {1: "minute", 1440: self.rng.choice(["week", "month"])}.get(self.unit, self.rng.choice(["hour", "day"]))
        return self.rng.choice([f"time_bucket({self.span()}, ts)", f"date_trunc('{part}', ts)"])

    def make(self, depth):
        if depth == 0:
            return self.rng.choice(["(SELECT ts, k, v FROM a)", "(SELECT ts, k, v FROM b)"])
        one, other = self.make(depth - 1), self.make(self.rng.randrange(depth))
        near = f"l.k = r.k AND r.ts BETWEEN l.ts - {self.span()} AND l.ts + {self.span()}"
        shift = self.rng.choice([self.span(), "INTERVAL 1 MONTH" if self.unit == 1440 else "INTERVAL 1 DAY"])
        total = self.rng.choice(["sum(v)", "count(*)", "max(v)", "count(DISTINCT v)", "quantile_disc(v, 0.5)"])
        frame = (
            f"RANGE BETWEEN {self.span()} PRECEDING AND {self.rng.choice(['CURRENT ROW', self.span() + ' FOLLOWING'])}"
        )
        spread = "arg_max(v, v) OVER w - arg_min(v, v) OVER w"
        in_bucket = f"WINDOW w AS (PARTITION BY {self.bucket()} ORDER BY ts, k, v)"
        shapes = [
            f"SELECT ts {self.rng.choice('+-')} {shift} AS ts, k, v FROM {one} WHERE v <> 3",
            f"SELECT ts::TIMESTAMP::{self.kind} AS ts, k, v FROM {one}",
            f"SELECT {self.bucket()} AS ts, k, {total} AS v FROM {one} GROUP BY 1, 2",
            f"SELECT {self.bucket()} AS ts, k, {total} AS v FROM {one} GROUP BY 1, 2 HAVING count(*) <> 2",
            f"WITH w AS {one} SELECT window_start AS ts, k, {total} AS v"
            f" FROM hop(w, ts, INTERVAL {2 * self.unit} MINUTE, INTERVAL {5 * self.unit} MINUTE) GROUP BY 1, 2",
            f"SELECT DISTINCT {self.bucket()} AS ts, k, v % 2 AS v FROM {one}",
            f"SELECT * FROM {one} QUALIFY row_number() OVER (PARTITION BY {self.bucket()} ORDER BY v, k, ts) = 1",
            f"SELECT ts, k, {total} OVER (PARTITION BY k ORDER BY ts {frame}) AS v FROM {one}",
            f"SELECT ts, k, sum(v) OVER (PARTITION BY {self.bucket()} ORDER BY ts) AS v FROM {one}",
            f"SELECT ts, k, {spread} AS v FROM {one} WINDOW w AS (PARTITION BY k ORDER BY ts {frame})",
            f"SELECT ts, k, {spread} AS v FROM {one} WINDOW w AS (PARTITION BY {self.bucket()})",
            f"SELECT ts, k, lag(v, 1, 0) OVER w * row_number() OVER w AS v FROM {one} {in_bucket}",
            f"SELECT ts, k, lag(v, 1, 0) OVER w - lead(v, 1, 0) OVER w AS v FROM {one} {in_bucket}",
            f"SELECT {self.rng.choice('lr')}.ts, l.k, r.v FROM {one} l JOIN {other} r ON {near}",
            f"SELECT l.ts, l.k, r.v FROM {one} l LEFT JOIN {other} r ON {near}",
            f"SELECT l.* FROM {one} l {self.rng.choice(['SEMI', 'ANTI'])} JOIN {other} r ON {near} AND l.v < r.v",
            f"SELECT l.ts, l.k, r.v FROM {one} l ASOF LEFT JOIN (SELECT ts, k, max(v) AS v FROM {other} GROUP BY ALL) r"
            f" ON l.k = r.k AND l.ts {self.rng.choice(['>', '>='])} r.ts",
            f"SELECT ts, k, d.v FROM {one} LEFT JOIN dim d USING (k)",
            f"FROM {one} UNION ALL FROM {other}",
        ]
        return f"(SELECT ts, k, v::INTEGER AS v FROM ({self.rng.choice(shapes)}))"


def feed(folder, rng, query, events, calendar, chained):
    """Returns the table's rows, and the ids of the events that it refused."""
    _, unit, kind, zone = calendar
    options = f"append_only = true, event_time = 'ts', lateness = '{2 * unit} minutes', expire_after = '{unit} minutes'"
    store = deltaic.open(folder)
    store.sql(f"""SET TimeZone = '{zone}'; CREATE TABLE dim AS SELECT 1 AS k, 7 AS v;
                  CREATE TABLE a (id INTEGER, ts {kind}, k INTEGER, v INTEGER) WITH ({options});
                  CREATE TABLE b (id INTEGER, ts {kind}, k INTEGER, v INTEGER) WITH ({options});
                  CREATE CONTINUOUS TABLE c AS {query}; CREATE CONTINUOUS TABLE d AS {chained}""")
    size = rng.choice([3, 10, 40])
    for statement in events:
        store.sql(statement)
        if rng.random() < 1 / size:
            store.refresh()
            if rng.random() < 0.2:
                store.close()
                store = deltaic.open(folder)
    store.sql("CALL advance_watermark('a', '2040-01-01'); CALL advance_watermark('b', '2040-01-01'); REFRESH")
    assert store.sql("FROM rejects('d')").fetchall() == []
    refused = sorted(json.loads(record)["id"] for (record,) in store.sql("SELECT record FROM rejects('c')").fetchall())
    rows = [store.sql(f"SELECT epoch(ts), k, v FROM {name} ORDER BY ALL").fetchall() for name in "cd"]
    store.close()
    return rows, refused


@pytest.mark.parametrize("seed", range(SEEDS))
def test_equals_the_batch_answer_over_the_rows_on_time(tmp_path, seed):
    rng = random.Random(seed)
    start, unit, kind, zone = calendar = rng.choice(CALENDARS)
    queries = Queries(rng, unit, kind)
    query = f"FROM {queries.make(rng.choice([1, 2, 2, 3]))}"
    chained = f"SELECT {queries.bucket()} AS ts, k, sum(v) AS v FROM c GROUP BY 1, 2"
    print("seed", seed, zone, query)
    inserts, events = [], []
    watermarks, behind = dict.fromkeys("ab", datetime.min), set()
    for i in range(90):
        time = start + timedelta(minutes=unit * (i - rng.choice([0, 0, 0, 0.5, 1, 2, 4, 9])))
        text = "NULL" if i % 41 == 40 else f"'{time}+00'"
        table = rng.choice("ab")
        inserts.append(f"INSERT INTO {table} VALUES ({i}, {text}, {rng.randrange(2)}, {rng.randrange(6)})")
        events += inserts[-1:] + [f"CALL advance_watermark('a', {text})"] * (i % 29 == 28)
        if text == "NULL" or time < watermarks[table]:
            behind.add(i)
        if text != "NULL":
            watermarks[table] = max(watermarks[table], time - timedelta(minutes=2 * unit))
        if i % 29 == 28:
            watermarks["a"] = max(watermarks["a"], time)

    rows, refused = feed(tmp_path / "first", rng, query, events, calendar, chained)
    assert feed(tmp_path / "second", rng, query, events, calendar, chained) == (rows, refused)
    # The answer below fails if too few were refused, and this if one was that came in time.
    assert set(refused) <= behind

    duck = duckdb.connect()
    duck.sql(f"""SET TimeZone = '{zone}'; CREATE TABLE dim AS SELECT 1 AS k, 7 AS v;
        CREATE TABLE a (id INTEGER, ts {kind}, k INTEGER, v INTEGER); CREATE TABLE b AS FROM a;
        CREATE MACRO hop(t, at_, slide, size) AS TABLE
            FROM (SELECT *, time_bucket(slide, at_) - n * slide AS window_start FROM query_table(t), range(4) r(n))
            WHERE at_ < window_start + size""")
    duck.sql("; ".join(insert for i, insert in enumerate(inserts) if i not in refused))
    duck.sql(f"CREATE TABLE c AS {query}; CREATE TABLE d AS {chained}")
    assert rows == [duck.sql(f"SELECT epoch(ts), k, v FROM {name} ORDER BY ALL").fetchall() for name in "cd"]


# Each has the first minute of output that a row of some minute reaches.
EARLIEST_OUTPUT = {
    "SELECT ts, id FROM a": lambda minute: minute,
    "SELECT time_bucket(INTERVAL 5 MINUTE, ts) AS ts, count(*) FROM a GROUP BY 1": lambda minute: minute // 5 * 5,
    "SELECT DISTINCT date_trunc('hour', ts) AS ts, id % 3 FROM a": lambda minute: minute // 60 * 60,
    "SELECT window_start AS ts, max(id) FROM hop(a, ts, INTERVAL 2 MINUTE, INTERVAL 6 MINUTE) GROUP BY 1": (
        lambda minute: minute // 2 * 2 - 4
    ),
    "SELECT ts, count(*) OVER (ORDER BY ts RANGE INTERVAL 3 MINUTE PRECEDING) FROM a": lambda minute: minute,
}


@pytest.mark.parametrize("query", EARLIEST_OUTPUT)
@pytest.mark.parametrize("seed", range(SEEDS // 20))
def test_exactly_the_rows_that_reach_a_final_output_are_late(store, query, seed):
    print("seed", seed)
    rng, earliest = random.Random(seed), EARLIEST_OUTPUT[query]
    store.sql(f"""CREATE TABLE a (id INT, ts TIMESTAMP) WITH (append_only, event_time = 'ts', lateness = '2 minutes');
                  CREATE CONTINUOUS TABLE c AS {query}""")
    minutes = [100 + 2 * i - rng.choice([0, 0, 1, 3, 5, 8, 70]) for i in range(100)]
    late = [i for i in range(1, 100) if earliest(minutes[i]) < earliest(max(minutes[:i]) - 2)]
    rows = [f"({i}, '{datetime(2026, 1, 1) + timedelta(minutes=minute)}')" for i, minute in enumerate(minutes)]
    while rows:
        count = rng.randint(1, 20)
        store.sql(f"INSERT INTO a VALUES {', '.join(rows[:count])}; {rng.choice(['', 'REFRESH'])}")
        del rows[:count]
    refused = store.sql("REFRESH; SELECT (record ->> 'id')::INT FROM rejects('c') ORDER BY 1").fetchall()
    assert [i for (i,) in refused] == late != []


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_replacing_a_query_with_an_equal_one_changes_no_row(store, seed):
    rng = random.Random(seed)
    start, unit, kind, zone = rng.choice(CALENDARS)
    query = f"FROM {Queries(rng, unit, kind).make(rng.choice([1, 2, 2]))}"
    print("seed", seed, zone, query)
    stream = f"(ts {kind}, k INTEGER, v INTEGER) WITH (append_only = true, event_time = 'ts')"
    store.sql(f"""SET TimeZone = '{zone}'; CREATE TABLE dim AS SELECT 1 AS k, 7 AS v;
                  CREATE TABLE a {stream}; CREATE TABLE b {stream};
                  CREATE CONTINUOUS TABLE kept AS {query}; CREATE CONTINUOUS TABLE replaced AS {query}""")
    for i in range(40):
        time = start + timedelta(minutes=unit * i)
        store.sql(f"INSERT INTO {rng.choice('ab')} VALUES ('{time}+00', {rng.randrange(2)}, {rng.randrange(6)})")
        if rng.random() < 0.2:
            store.refresh()
        if rng.random() < 0.1:
            store.sql(f"CREATE OR REPLACE CONTINUOUS TABLE replaced AS {query} WHERE k < {i + 2}")
    store.sql("CALL advance_watermark('a', '2040-01-01'); CALL advance_watermark('b', '2040-01-01'); REFRESH")
    assert store.sql("FROM replaced ORDER BY ALL").fetchall() == store.sql("FROM kept ORDER BY ALL").fetchall()
