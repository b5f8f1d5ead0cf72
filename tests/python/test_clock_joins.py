"""Joins that compare both sides with the clock agree with DuckDB, with a key and without.

DELTAIC_ROUNDS=20 takes as many seeds for each time.
"""

import os
import random
from datetime import datetime, timedelta

import pytest

JOINS = [
    "SELECT a.id, b.ttl::TEXT FROM a LEFT JOIN b ON a.k = b.k AND a.ts > now() - b.ttl",
    "SELECT a.id, b.ttl::TEXT FROM a RIGHT JOIN b ON a.k = b.k AND a.ts + b.ttl > now()",
    "SELECT a.id, b.ttl::TEXT FROM a FULL JOIN b ON a.k = b.k AND (now() - a.ts < b.ttl OR a.id < 3)",
    "SELECT a.id, b.ttl::TEXT FROM b LEFT JOIN a ON a.k = b.k AND a.ts BETWEEN now() - b.ttl AND now()",
    "SELECT id FROM a WHERE EXISTS (FROM b WHERE a.k = b.k AND a.ts > now() - b.ttl)",
    "SELECT id FROM a ANTI JOIN b ON a.k = b.k AND a.ts > now() - b.ttl",
    "SELECT id FROM a SEMI JOIN b ON a.ts + b.ttl < now() AND a.k < b.k",
    "SELECT id, 2 IN (SELECT k FROM b WHERE a.k = b.k AND a.ts > now() - b.ttl) FROM a",
    """WITH j AS MATERIALIZED (SELECT id, b.k FROM a LEFT JOIN b ON a.k = b.k AND a.ts > now() - b.ttl)
       SELECT x.id, count(y.k) FROM j x JOIN j y USING (id) GROUP BY ALL""",
    """WITH RECURSIVE r(id, k, ts, n) AS (SELECT *, 0 FROM a UNION SELECT id, coalesce(b.k + 1, 0), ts, n + 1
       FROM r LEFT JOIN b ON r.k = b.k AND r.ts > now() - b.ttl WHERE n < 3) FROM r""",
]


@pytest.mark.parametrize("query", JOINS)
def test_a_join_of_any_kind_may_compare_both_sides_with_the_clock(twin, query):
    twin.run(
        "SET TimeZone = 'UTC'",
        """CREATE TABLE a AS SELECT i // 2 AS id, nullif(i // 2 % 7, 6) AS k,
           TIMESTAMPTZ '2026-01-27' + to_hours(nullif(i // 2, 5) * 9) AS ts FROM range(120) r(i)""",
        """CREATE TABLE b AS SELECT nullif(i % 6, 5) AS k,
           ['1 month', '30 days', '25 days', NULL][i // 6 % 4 + 1]::INTERVAL AS ttl FROM range(28) r(i)""",
    )
    now = datetime.fromisoformat("2026-02-25T00:00+00:00")
    twin.set_clock(now)
    twin.view("v", query)
    seen = set()
    for step in range(8):
        now += timedelta(hours=41)
        twin.set_clock(now)
        if step % 2:
            twin.run(
                f"DELETE FROM a WHERE id % 9 = {step}",
                f"UPDATE b SET k = k + 1 WHERE k = {step // 2}",
                f"INSERT INTO a VALUES ({100 + step}, 4, '2026-02-05')",
            )
        assert twin.refresh("v") == "incremental"
        seen.add(repr(twin.check("v")))
    assert len(seen) > 4


BOUNDS = [
    "a.ts > now() - b.ttl",
    "a.ts <= now() + b.ttl",
    "now() - b.ttl > a.ts",
    "b.ts >= now() - a.ttl",
    "now() - a.ts < b.ttl",
    "a.ts BETWEEN now() - b.ttl AND now()",
    "a.ts BETWEEN now() - b.ttl AND now() + to_days(b.n)",
    "a.ts > now() - b.ttl AND a.ts < b.ts",
    "a.ts > now() - b.ttl AND a.n <> b.n",
    "a.ts::DATE = current_date - b.n",
    "a.ts > coalesce(b.ts, now()) - b.ttl",
    "a.ts > CASE WHEN b.n > 1 THEN now() - b.ttl WHEN b.n = 1 THEN now() ELSE b.ts END",
    "epoch(a.ts) + 0.5 > epoch(now()) - b.n * 86400",
    "date_diff('day', a.ts, now()) >= b.n",
    "strftime(a.ts, '%Y-%m-%d %H') < strftime(now() - b.ttl, '%Y-%m-%d %H')",
    "a.ts + b.ttl > now()",
    "(a.ts > now() - b.ttl OR a.n = b.n)",
]
SHAPES = [
    "SELECT a.id, b.id FROM a JOIN b ON {}",
    "SELECT count(*) FROM b, a WHERE {}",
    "SELECT b.id, count(a.id) FROM b LEFT JOIN a ON {} GROUP BY ALL",
    "SELECT a.id, b.n FROM a LEFT JOIN b ON {}",
    "SELECT a.id, b.id FROM a FULL JOIN b ON {}",
    "SELECT id, EXISTS (FROM b WHERE {}) FROM a",
    "SELECT id FROM b WHERE NOT EXISTS (FROM a WHERE a.id % 9 = 0 AND {})",
    "SELECT id, (SELECT sum(a.id) FROM a WHERE {}) FROM b",
    "SELECT a.id, b.id, c.id FROM a, b, b c WHERE {} AND c.id = a.n",
]
#: No two are equal, as '1 month' and '30 days' are: DuckDB answers a subquery once for both.
SPANS = ["90 minutes", "1 day", "2 days", "29 days", "1 month", "-1 day", "1 month 1 day"]


def digest(side, views):
    parts = (f"SELECT '{name}', count(*), sum(hash(v)) FROM {name} v" for name in views)
    return set(side.sql(" UNION ALL ".join(parts)).fetchall())


@pytest.mark.parametrize("seed", range(int(os.environ.get("DELTAIC_ROUNDS", "1"))))
@pytest.mark.parametrize("part", range(3))
def test_a_join_without_a_key_is_incremental_and_stale_whenever_it_differs(twin, part, seed):
    rng = random.Random(f"{part} {seed}")
    now = datetime.fromisoformat(["2026-02-26", "2026-03-27", "2026-10-24"][(part + seed) % 3] + "T12:00+00:00")

    def insert(table, count):
        def row():
            time = now + timedelta(days=rng.choice([0, 0, -1, -2, 2, -29, -31]), minutes=30 * rng.randint(-30, 200))
            values = (f"'{time}'", f"'{rng.choice(SPANS)}'", str(rng.randrange(4)))
            return f"({rng.randrange(60)}, {', '.join(rng.choice([value] * 7 + ['NULL']) for value in values)})"

        return f"INSERT INTO {table} VALUES " + ", ".join(row() for _ in range(count))

    def connect():
        twin.run("SET TimeZone = 'Europe/Berlin'")
        twin.set_clock(now)

    connect()
    twin.run(*(f"CREATE TABLE {name} (id INT, ts TIMESTAMPTZ, ttl INTERVAL, n INT)" for name in "ab"))
    twin.run(insert("a", 50), insert("b", 12), "INSERT INTO a FROM a WHERE id < 9", "INSERT INTO b FROM b WHERE id < 9")
    queries = [shape.format(bound) for shape in SHAPES[part::3] for bound in BOUNDS]
    views = {f"v{number}": query for number, query in enumerate(queries)}
    for name, query in views.items():
        twin.view(name, query)
    before, moved = digest(twin.duck, views), set()
    for step in range(12):
        now += timedelta(minutes=rng.choice([30, 60, 180, 720, 1320, -90]), microseconds=rng.choice([0, 0, 1, -1]))
        if step == 5:
            twin.reopen()
        connect()
        after = digest(twin.duck, views)
        differing = {name for name, *_ in after - before}
        assert differing <= {
            name for (name,) in twin.store.sql("SELECT name FROM deltaic_objects() WHERE stale").fetchall()
        }
        moved |= differing
        if step % 2:
            table = rng.choice("ab")
            twin.run(insert("a", 6), insert(table, 2), f"DELETE FROM {rng.choice('ab')} WHERE id % 12 = {step}")
            twin.run(
                f"UPDATE {table} SET ttl = ttl + INTERVAL 1 HOUR, ts = ts - INTERVAL 1 HOUR WHERE id % 5 = {step % 5}"
            )
            after = digest(twin.duck, views)
        assert [(views[it.name], it.reason) for it in twin.store.refresh() if it.strategy != "incremental"] == []
        assert [views[name] for name, *_ in digest(twin.store, views) - after] == [], now
        before = after
    assert len(moved) > len(views) / 2
