"""Comparisons that mix the row with the clock agree with DuckDB over changes of the clocks and ends of months.

DELTAIC_ROUNDS=20 takes as many seeds for each time.
"""

import os
import random
from datetime import datetime, timedelta

import pytest

TESTS = [
    "ts > now() - ttl",
    "ts <= now() + ttl",
    "ts::TIMESTAMP > now()::TIMESTAMP - ttl",
    "ts::DATE >= current_date - days",
    "ts > now() - to_days(days)",
    "ts > date_trunc('day', now()) - ttl",
    "(ts AT TIME ZONE 'America/Havana') > (now() AT TIME ZONE 'America/Havana') - ttl",
    "now() - ts > INTERVAL 1 DAY",
    "now() - ts <= INTERVAL '24 hours 30 minutes'",
    "ts - now() < INTERVAL 2 DAY",
    "now() - ts < ttl",
    "extract(day FROM now() - ts) >= days",
    "epoch(now() - ts) / 3600 > 30.5",
    "date_diff('week', ts, now()) = 1",
    "date_diff('week', ts::DATE, current_date) <> 0",
    "date_diff('day', ts, now()) BETWEEN 1 AND days",
    "abs(date_diff('hour', now(), ts)) < 25",
    "date_diff('month', ts, now()) < 1",
    "date_sub('day', ts, now()) < 1",
    "date_sub('month', ts, now()) >= 1",
    "date_sub('month', now()::TIMESTAMP, ts::TIMESTAMP) >= 1",
    "age(now(), ts) > INTERVAL 1 MONTH",
    "age(ts, now()) >= ttl",
    "age(now()::TIMESTAMP, ts::TIMESTAMP) < ttl",
    "extract(year FROM age(current_date, ts::DATE)) >= 1",
    "coalesce(ended, now()) > now() - INTERVAL 1 DAY",
    "coalesce(ended, now()) > now() - ttl",
    "coalesce(ended, now()) - ts > INTERVAL 30 HOUR",
    "coalesce(now() - ended, ttl) > INTERVAL 1 DAY",
    "ended::DATE IS DISTINCT FROM current_date - 1",
    "greatest(current_date - ts::DATE, days) > 2",
    "ts::DATE > last_day(current_date) - days",
    "least(ended, now()) > ts + ttl",
    "now() - ts - ttl > INTERVAL 1 HOUR",
    "ttl - age(now(), ts) > INTERVAL 0 DAY",
    "ts > time_bucket(INTERVAL 20 MINUTE, now()) - ttl",
    "ts > time_bucket(INTERVAL 30 HOUR, now(), TIMESTAMPTZ '2001-01-01 00:10:00+00') - ttl",
    "strftime(now() - ttl, '%Y-%m-%d %H') < strftime(ts, '%Y-%m-%d %H')",
    "strftime(now() - ttl, '%Y%m%d')::INT = strftime(ts, '%Y%m%d')::INT",
    "date_sub('decade', ts - INTERVAL 10 YEAR, now()) >= 1",
    "(epoch(now()) - epoch(ts))::INT // 3600 < days * 24",
    "to_timestamp(epoch(now()) - days * 86400) < ts",
    "CASE WHEN days > 1 THEN now() - ttl WHEN days = 1 THEN now() ELSE ended END < ts",
    "(year(ts), month(ts), day(ts)) = (year(now()), month(now()), day(now()))",
    "(ended, id) > (now() - INTERVAL 1 DAY, 500)",
    "[day(ended), days] <= [day(now()), NULL]",
    "(ts::DATE, days) IN ((current_date, 1), (current_date - 1, 2))",
    "day(ended) IS NOT DISTINCT FROM nullif(day(now()) % 2, 0) * day(now())",
]
SPANS = ["90 minutes", "1 day", "2 days", "30 days", "1 month", "1 year", "1 day 1 hour", "-1 month", "1 month 1 day"]
TIMES = [
    ("UTC", "2026-02-26 12:00"),
    ("Europe/Berlin", "2026-03-27 12:00"),
    ("Europe/Berlin", "2026-10-24 12:00"),
    ("America/Sao_Paulo", "2018-02-16 12:00"),
]


def rows(store, query):
    return sorted(store.sql(query).fetchall(), key=repr)


def is_stale(store, name):
    return rows(store, f"SELECT stale FROM deltaic_objects() WHERE name = '{name}'") == [(True,)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("DELTAIC_ROUNDS", "1"))))
@pytest.mark.parametrize(("zone", "start"), TIMES)
def test_each_is_incremental_and_stale_whenever_it_differs(twin, zone, start, seed):
    rng = random.Random(f"{zone} {start} {seed}")
    now = datetime.fromisoformat(start + "+00:00")

    def time(days):
        return f"'{now + timedelta(days=days, minutes=10 * rng.randint(-100, 600))}'"

    def insert(count):
        values = [
            f"({rng.randrange(1000)}, {time(rng.choice([0, 0, -1, -2, 2, -7, -29, -31, 28, -365]))}, "
            f"{rng.choice(['NULL', time(-1)])}, '{rng.choice(SPANS)}', {rng.randrange(4)})"
            for _ in range(count)
        ]
        return "INSERT INTO t VALUES " + ", ".join(values)

    twin.run(
        f"SET TimeZone = '{zone}'",
        "CREATE TABLE t (id INT, ts TIMESTAMPTZ, ended TIMESTAMPTZ, ttl INTERVAL, days INT)",
        "INSERT INTO t (id) VALUES (-1), (-1)",
        insert(500),
    )
    twin.set_clock(now)
    for number, test in enumerate(TESTS):
        twin.view(f"v{number}", f"SELECT id, ts, {test} AS holds FROM t")
    digests = " UNION ALL ".join(
        f"SELECT {number}, count(*), count(*) FILTER (holds), sum(hash(v)) FROM v{number} v"
        for number in range(len(TESTS))
    )
    before, moved = rows(twin.duck, digests), set()
    for step in range(24):
        now += timedelta(minutes=rng.choice([10, 30, 50, 170, 700, 1300, -100]), microseconds=rng.randint(-1, 1))
        twin.set_clock(now)
        after = rows(twin.duck, digests)
        differing = {f"v{number}" for number, *_ in set(after) - set(before)}
        assert differing <= {name for (name,) in rows(twin.store, "SELECT name FROM deltaic_objects() WHERE stale")}
        moved |= differing
        if step % 6 == 5:
            twin.run(insert(30), f"DELETE FROM t WHERE id % 11 = {step % 11}", "UPDATE t SET days = 1 WHERE id < 40")
            after = rows(twin.duck, digests)
        assert {report.strategy for report in twin.store.refresh()} == {"incremental"}
        assert [TESTS[number] for number, *_ in set(rows(twin.store, digests)) ^ set(after)] == [], now
        before = after
    assert len(moved) > len(TESTS) * 0.8


@pytest.mark.parametrize(
    ("query", "due"),
    [
        ("FROM t WHERE ts > now() - ttl", "07-12 09:30:00.000007"),
        ("FROM t WHERE now() - ts < INTERVAL 3 DAY", "07-13 09:30:00.000007"),
        ("FROM t WHERE date_diff('week', ts, now()) < 1", "07-17 00:00:00"),
        ("FROM t WHERE date_sub('month', ts, now()) < 1", "08-10 09:30:00"),
        ("FROM t WHERE coalesce(ended, now()) > now() - ttl AND ts > now() - ttl", "07-12 09:30:00.000007"),
        ("FROM t WHERE age(ts) < INTERVAL 5 DAY", "07-16 00:00:00"),
        ("FROM t WHERE age(ts::TIMESTAMP) < INTERVAL 5 DAY", "07-16 02:00:00"),
        ("SELECT id FROM (SELECT id, now() - ts AS a, ttl FROM t) WHERE a < ttl", "07-12 09:30:00.000007"),
        ("SELECT t.id FROM t JOIN t u USING (id) WHERE t.ts > now() - u.ttl", "07-12 09:30:00.000007"),
        ("SELECT t.id FROM t, t u WHERE t.ts > now() - u.ttl", "07-12 09:30:00.000007"),
        ("FROM t WHERE EXISTS (FROM t u WHERE now() - t.ts < u.ttl)", "07-12 09:30:00.000007"),
        ("SELECT t.id FROM t JOIN t u ON t.ts::DATE = current_date - u.id", "07-12 00:00:00"),
        ("FROM t WHERE (year(ts), month(ts)) = (year(now()), month(now()))", "08-01 00:00:00"),
        (
            """WITH RECURSIVE r(n, ts) AS (SELECT 0, ts + INTERVAL 9 DAY FROM t UNION ALL
               SELECT n + 1, ts - INTERVAL 7 DAY FROM r WHERE ts > now() AND n < 2) FROM r WHERE n = 2""",
            "07-12 09:30:00.000007",
        ),
    ],
)
def test_a_view_rests_until_the_microsecond_at_which_a_row_crosses(twin, query, due):
    twin.store.sql(f"""SET TimeZone = 'Europe/Berlin'; SET deltaic_clock = '2026-07-11';
        CREATE TABLE t AS SELECT 1 AS id, TIMESTAMPTZ '2026-07-10 09:30:00.000007' AS ts, INTERVAL 2 DAY AS ttl,
                                 NULL::TIMESTAMPTZ AS ended;
        CREATE MATERIALIZED VIEW v WITH (p = 1) AS {query}""")
    twin.reopen()
    store = twin.store
    store.sql("SET TimeZone = 'Europe/Berlin'")
    moment = datetime.fromisoformat(f"2026-{due}")
    for time, count in [(moment - timedelta(microseconds=1), 1), (moment, 0)]:
        store.sql(f"SET deltaic_clock = '{time}'")
        assert is_stale(store, "v") == (count == 0)
        assert store.refresh()[0].strategy == "incremental"
        assert len(store.sql("FROM v")) == len(store.sql(query)) == count


def test_a_row_that_cannot_be_foreseen_is_right_and_says_so(twin):
    twin.run(
        "SET TimeZone = 'UTC'",
        "CREATE TABLE t AS SELECT NULL::TIMESTAMPTZ AS ended, INTERVAL '1 month -30 days' AS ttl, 5 AS n",
    )
    twin.set_clock("2026-02-15")
    twin.view("v", "SELECT coalesce(ended, now()) > now() - ttl, year(now()) - n > 2300 FROM t")
    seen = []
    for time in ("2026-03-15", "2026-04-15", "2400-02-15"):
        twin.set_clock(time)
        assert twin.refresh("v") == "partial"
        seen.append(twin.check("v"))
    assert seen[0] != seen[1] != seen[2]


def test_it_does_not_fail_where_it_is_not_reached(store):
    store.sql("""CREATE TABLE t AS SELECT unnest(['2000-01-01', 'infinity'])::TIMESTAMPTZ AS ts, INTERVAL 1 DAY AS ttl;
        CREATE MATERIALIZED VIEW v AS SELECT CASE WHEN isfinite(ts) THEN now() - ts > ttl ELSE false END FROM t""")
    assert rows(store, "FROM v") == [(False,), (True,)]
