"""Views that read the clock, followers that wake for it, and watermarks that follow it."""

import json
import random
import subprocess
import threading
import time
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import deltaic
from oracle import records

RECENT = "SELECT count(*) AS n FROM t WHERE ts > now() - INTERVAL 1 HOUR"
EVENTS = "(ts TIMESTAMPTZ, who INT) WITH (append_only = true, event_time = 'ts', watermark = 'clock', lateness = '{}')"


def rows(store, query):
    return sorted(store.sql(query).fetchall())


def at(store, moment):
    store.sql(f"SET deltaic_clock = '{moment}'")


def is_stale(store, name):
    return rows(store, f"SELECT stale FROM deltaic_objects() WHERE name = '{name}'") == [(True,)]


def eventually(store, query, expected):
    deadline = time.monotonic() + 30
    while (found := rows(store, query)) != expected and time.monotonic() < deadline:
        time.sleep(0.01)
    assert found == expected


def refreshes(store):
    return len(store.sql("FROM deltaic_history()"))


def stays_idle(store, seconds=0.4):
    def seen():
        return refreshes(store), rows(store, "SELECT name, watermark FROM deltaic_objects()")

    time.sleep(0.15)
    before = seen()
    time.sleep(seconds)
    return seen() == before


@contextmanager
def following(store):
    stop = threading.Event()
    follower = threading.Thread(target=store.follow, args=(stop,))
    follower.start()
    try:
        yield
        assert follower.is_alive()
    finally:
        stop.set()
        follower.join()


@pytest.fixture(autouse=True)
def in_utc(store):
    store.sql("SET TimeZone = 'UTC'")


SHAPES = [
    "FROM t WHERE ts > now() - INTERVAL 1 DAY",
    "FROM t WHERE ts BETWEEN now() - INTERVAL 2 HOUR AND now() + INTERVAL 1 MONTH",
    "FROM t WHERE ts::DATE = current_date OR id = 1",
    "FROM t WHERE ts::DATE IN (current_date, current_date - 2, DATE '2026-10-25')",
    "SELECT id, ts::DATE NOT IN (current_date, CASE WHEN id % 2 = 0 THEN DATE '2026-10-25' END) AS is_other FROM t",
    "FROM t WHERE ts::TIMESTAMP + INTERVAL 3 HOUR >= now()::TIMESTAMP",
    "FROM t WHERE now()::TIMESTAMP - ts::TIMESTAMP < INTERVAL 30 HOUR",
    "FROM t WHERE date_diff('day', ts::DATE, current_date) <= 1",
    "FROM t WHERE now() - ts < INTERVAL 20 HOUR",
    "FROM t WHERE date_diff('minute', ts, now()) BETWEEN 0 AND 180",
    "FROM t WHERE date_diff('hour', now()::TIMESTAMP, ts::TIMESTAMP) >= -7",
    "FROM t WHERE date_diff('month', ts::DATE, current_date) = 0",
    "FROM t WHERE epoch_ms(now()) - epoch_ms(ts) <= 10800000",
    "FROM t WHERE epoch(now()) - epoch(ts) > 10800",
    "SELECT id, extract(epoch FROM now() - ts) >= 21600 AS is_old FROM t",
    "FROM t WHERE date_trunc('day', ts) <> date_trunc('day', now())",
    "FROM t WHERE hour(ts) < hour(now()) + 1",
    "FROM t WHERE hour(now()) NOT BETWEEN 9 AND 17",
    "SELECT count(*) FILTER (ts > now() - INTERVAL 6 HOUR) AS recent, count(*) FILTER (ts <= now()) AS past FROM t",
    "SELECT id, CASE WHEN ts > now() THEN 'open' WHEN ts > now() - INTERVAL 1 DAY THEN 'due' END AS state FROM t",
    "SELECT t.id, u.id AS other FROM t LEFT JOIN t u ON t.id = u.id + 1 AND u.ts > now()",
    "SELECT id FROM t WHERE NOT EXISTS (FROM t u WHERE u.id = t.id + 1 AND u.ts > now())",
    "WITH p AS (SELECT now() - INTERVAL 1 DAY AS since) SELECT id FROM t, p WHERE ts > since",
    "SELECT id FROM t WHERE ts > (SELECT now() - INTERVAL 1 DAY)",
    "SELECT id % 5 AS k FROM t GROUP BY k HAVING min(ts) < now() - INTERVAL 12 HOUR",
    "SELECT id, ts > now() AS is_open, NOT is_open AS is_over FROM t WHERE is_open OR id < 9",
    "SELECT id, days FROM t, range(3) r(days) WHERE ts > now() - to_days(days)",
    "SELECT id, (SELECT count(*) FROM t u WHERE u.id % 5 = t.id % 5 AND u.ts > now()) AS later FROM t",
    "WITH c AS NOT MATERIALIZED (FROM t WHERE ts > now() - INTERVAL 1 DAY) FROM c UNION ALL FROM c",
    "SELECT id FROM t WHERE ts > (SELECT now() - to_hours(u.id) FROM t u WHERE u.id = t.id + 4)",
    """WITH aged AS MATERIALIZED (SELECT id, now() - ts AS age FROM t) SELECT id, 1 AS days FROM aged
       WHERE age < INTERVAL 1 DAY UNION ALL SELECT id, 2 FROM aged WHERE age < INTERVAL 2 DAY""",
]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_comparisons_are_incremental_and_stale_whenever_they_differ(twin, zone):
    rng = random.Random(zone)
    start = datetime(2026, 10, 23, 12, tzinfo=timezone.utc)  # Berlin's clocks go back two days later
    twin.run(f"SET TimeZone = '{zone}'", "CREATE TABLE t (id BIGINT, ts TIMESTAMPTZ)", "INSERT INTO t VALUES (0, NULL)")
    twin.run(f"INSERT INTO t SELECT i, TIMESTAMPTZ '{start}' + to_hours(3 * i) FROM range(1, 30) r(i)")
    twin.set_clock(start)
    for number, query in enumerate(SHAPES):
        twin.view(f"v{number}", query)
    sizes = [0] * len(SHAPES)
    for step in range(14):
        before = [twin.check(f"v{number}") for number in range(len(SHAPES))]
        twin.set_clock(start := start + timedelta(hours=rng.choice([1, 3, 9, 12, -3]), microseconds=rng.randint(-1, 1)))
        stale = [is_stale(twin.store, f"v{number}") for number in range(len(SHAPES))]
        if changes := step % 3 == 2:
            twin.run(f"UPDATE t SET ts = ts + INTERVAL 5 HOUR WHERE id % 7 = {step % 7}")
        assert {report.strategy for report in twin.store.refresh()} == {"incremental"}
        for number, query in enumerate(SHAPES):
            after = twin.check(f"v{number}")
            sizes[number] += len(after)
            assert changes or stale[number] or after == before[number], query
    assert [query for query, size in zip(SHAPES, sizes, strict=True) if size == 0] == []


def test_a_view_is_due_exactly_when_a_row_crosses_also_after_reopening(tmp_path):
    with deltaic.open(tmp_path / "own") as store:
        at(store, "2026-01-01 12:00:00+00")
        store.sql(f"""CREATE TABLE t AS SELECT TIMESTAMPTZ '2026-01-01 11:30:00+00' + to_minutes(i) AS ts
                      FROM range(-20000, 20000) r(i); CREATE MATERIALIZED VIEW v WITH (p = 1) AS {RECENT}""")
    with deltaic.open(tmp_path / "own") as store:
        for moment, stale in [("12:00:59.999999", False), ("12:01:00", True), ("11:59:00", True)]:
            at(store, f"2026-01-01 {moment}+00")
            assert is_stale(store, "v") == stale
        for day in (2, 9, 3):
            at(store, f"2026-01-0{day} 12:00:00+00")
            assert (store.refresh()[0][1:4], is_stale(store, "v")) == (("incremental", "", 0), False)
            assert rows(store, "FROM v") == rows(store, RECENT) == [(20029 - 1440 * (day - 1),)]
        assert rows(store, "CALL verify()")[1][2] == "storage and query"


@pytest.mark.filterwarnings("ignore:.*recomputes a part")
def test_the_clock_in_a_subquery_does_not_number_the_outer_rows(store):
    """One new row would then change all that come after it."""
    store.sql("CREATE TABLE t (id INT, ts TIMESTAMPTZ)")
    query = "SELECT id, (SELECT count(*) FROM t u WHERE u.id = t.id AND u.ts > now()) FROM t"
    explained = records(store.sql(f"EXPLAIN INCREMENTAL {query}"))[0]
    assert explained["incremental"]
    assert "row_number" not in explained["plan"]


def test_all_views_of_a_refresh_see_one_time(store):
    store.sql("""CREATE TABLE t AS FROM range(1) r(i); CREATE MATERIALIZED VIEW a AS SELECT now() AS moment;
                 CREATE MATERIALIZED VIEW b AS SELECT moment, localtimestamp AS local FROM a, t;
                 CREATE MATERIALIZED VIEW c WITH (ivm = false) AS SELECT current_timestamp AS moment FROM t;
                 CREATE MATERIALIZED VIEW d AS SELECT now() AS moment FROM t WHERE random() < 2; REFRESH""")
    assert len(store.sql("FROM a UNION SELECT moment FROM b UNION SELECT local FROM b UNION FROM c UNION FROM d")) == 1


def test_any_other_use_is_computed_again_only_when_its_value_changes(store):
    at(store, "2026-01-01 12:00:00")
    with pytest.warns(UserWarning, match="every row is computed again when current_date"):
        store.sql("""CREATE TABLE t AS SELECT DATE '2025-12-30' AS born FROM range(2);
                     CREATE MATERIALIZED VIEW v AS SELECT current_date - born AS days FROM t""")
    for moment, stale, strategy, days in [
        ("01 23:59:59", False, "incremental", 2),
        ("02 00:00:00", True, "partial", 3),
    ]:
        at(store, f"2026-01-{moment}")
        assert (is_stale(store, "v"), store.refresh()[0].strategy) == (stale, strategy)
        assert rows(store, "FROM v") == [(days,)] * 2


def test_a_comparison_does_not_fail_where_it_is_not_reached(store):
    store.sql("""CREATE TABLE t AS SELECT unnest(['2999-01-01', 'soon']) AS text; CREATE MATERIALIZED VIEW v AS
                 SELECT CASE WHEN text LIKE '2%' THEN text::DATE > current_date ELSE false END FROM t""")
    assert rows(store, "FROM v") == [(False,), (True,)]


def test_a_follower_without_a_source_wakes_for_a_row_and_is_idle_otherwise(store):
    store.sql(f"CREATE TABLE t AS SELECT now() AS ts; CREATE MATERIALIZED VIEW v AS {RECENT}")
    with following(store):
        assert stays_idle(store)
        store.sql("INSERT INTO t VALUES (now() - INTERVAL 3599 SECOND)")
        eventually(store, "FROM v", [(2,)])
        eventually(store, "FROM v", [(1,)])
        assert stays_idle(store)


def test_two_followers_do_not_wake_each_other(store):
    store.sql(f"CREATE TABLE t {EVENTS.format('0 seconds')}; CREATE MATERIALIZED VIEW v AS {RECENT}")
    with following(store), following(store):
        store.sql("INSERT INTO t VALUES (now(), 1)")
        eventually(store, "FROM v", [(1,)])
        assert stays_idle(store)


def test_the_command_follows_the_clock(cli):
    Path("p.sql").write_text(f"""CREATE TABLE t AS SELECT now() - INTERVAL 3598 SECOND AS ts;
                                 CREATE MATERIALIZED VIEW v AS {RECENT}; CREATE SINK s FROM v TO '-'""")
    with subprocess.Popen(["deltaic", "run", "p.sql", "--follow"], stdout=subprocess.PIPE, text=True) as job:
        timer = threading.Timer(60, job.kill)
        timer.start()
        found = next((line for line in job.stdout if line.startswith("{") and json.loads(line)["n"] == 0), None)
        timer.cancel()
        job.terminate()
    assert found


def test_every_bounds_a_follower_but_not_a_refresh(store):
    store.sql("""CREATE TABLE t (n INT); CREATE MATERIALIZED VIEW quick AS SELECT count(*) FROM t;
                 CREATE MATERIALIZED VIEW slow WITH (refresh = 'every 1 hour') AS SELECT count(*) FROM t""")
    with following(store):
        store.sql("INSERT INTO t VALUES (1)")
        eventually(store, "FROM quick", [(1,)])
        assert stays_idle(store) and (rows(store, "FROM slow"), is_stale(store, "slow")) == ([(0,)], True)
        assert rows(store, "REFRESH; FROM slow") == [(1,)]
        store.sql("ALTER MATERIALIZED VIEW slow SET (refresh = 'every 500 milliseconds')")
        before, start = refreshes(store), time.monotonic()
        for _ in range(30):
            store.sql("INSERT INTO t VALUES (1)")
            time.sleep(0.03)
        eventually(store, "FROM slow", [(31,)])
        names = [row["name"] for row in records(store.sql("FROM deltaic_history()"))]
        assert refreshes(store) > before and names.count("slow") <= 2 + (time.monotonic() - start) / 0.5


def test_no_view_is_left_resting_when_the_input_ends(cli):
    Path("p.sql").write_text("""CREATE SOURCE s (n INT) FROM '-' WITH (format = 'ndjson');
        CREATE MATERIALIZED VIEW v WITH (refresh = 'every 1 day') AS SELECT count(*) AS n FROM s""")
    with subprocess.Popen(["deltaic", "run", "p.sql", "--follow"], stdin=subprocess.PIPE, text=True) as job:
        for _ in range(3):
            print('{"n": 1}', file=job.stdin, flush=True)
            time.sleep(0.3)
    assert (job.returncode, cli("sql", "--format", "csv", "FROM v").stdout.split()) == (0, ["n", "3"])


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE MATERIALIZED VIEW v WITH (refresh = 'every month') AS SELECT 1", "an interval of days or less"),
        ("CREATE MATERIALIZED VIEW v WITH (refresh = 'often') AS SELECT 1", "'every INTERVAL' or 'on_commit'"),
        ("CREATE TABLE t (n INT) WITH (watermark = 'clock')", "need a time column"),
        ("CREATE TABLE t (ts DATE) WITH (event_time = 'ts', watermark = 'wall')", "'rows' or 'clock'"),
        ("SET deltaic_clock = 'infinity'", "finite"),
    ],
)
def test_mistakes_are_named(store, statement, message):
    with pytest.raises(deltaic.QueryError, match=message):
        store.sql(statement)


def test_the_last_window_closes_and_absence_alerts(store):
    at(store, "2026-01-01 10:00:00")
    store.sql(f"""CREATE TABLE t {EVENTS.format("10 seconds")};
        CREATE CONTINUOUS TABLE minutes AS SELECT window_start, count(*) FROM tumble(t, ts, '1 minute') GROUP BY ALL;
        CREATE CONTINUOUS TABLE silent AS SELECT ts, who FROM t WHERE NOT EXISTS (
            FROM t later WHERE later.who = t.who AND later.ts > t.ts AND later.ts <= t.ts + INTERVAL 5 MINUTE);
        INSERT INTO t VALUES ('2026-01-01 10:00:01', 1), ('2026-01-01 10:00:02', 1)""")
    for moment, counts in [("10:01:09", (0, 0)), ("10:01:10", (1, 0)), ("10:05:13", (1, 1))]:
        at(store, f"2026-01-01 {moment}")
        store.refresh()
        assert (len(store.sql("FROM minutes")), len(store.sql("FROM silent"))) == counts


def test_a_follower_wakes_for_what_awaits_a_watermark(store):
    store.sql(f"""CREATE TABLE t {EVENTS.format("300 milliseconds")};
        CREATE CONTINUOUS TABLE passed AS FROM t;
        CREATE CONTINUOUS TABLE visits AS SELECT who, window_end FROM session(passed, ts, '400 ms', who) GROUP BY ALL;
        CREATE CONTINUOUS TABLE ticks AS SELECT window_end, count(*) FROM tumble(t, ts, '200 ms') GROUP BY ALL;
        CREATE MATERIALIZED VIEW latest WITH (range = '1 second') AS SELECT count(*) FROM t""")
    with following(store):
        assert stays_idle(store)
        store.sql("INSERT INTO t VALUES (now() + INTERVAL 300 MILLISECOND, 1)")
        eventually(store, "FROM latest", [(1,)])
        eventually(
            store, "SELECT (SELECT count(*) FROM visits), (SELECT count(*) FROM ticks), (FROM latest)", [(1, 1, 0)]
        )
        assert stays_idle(store)


def test_catching_up_makes_no_row_late(store):
    def write(name, hours):
        start = datetime.now(timezone.utc) - timedelta(hours=hours)
        lines = [json.dumps({"ts": str(start + timedelta(seconds=i)), "pad": "x" * 500}) for i in range(1000)]
        Path(f"in/{name}.ndjson").write_text("\n".join(lines) + "\n")

    Path("in").mkdir()
    write("a", 9)
    at(store, datetime.now(timezone.utc) - timedelta(hours=8))
    store.sql("""CREATE SOURCE s FROM 'in/' WITH (event_time = 'ts', watermark = 'clock');
        CREATE CONTINUOUS TABLE c AS SELECT window_start, count(*) AS n FROM tumble(s, ts, '1 minute') GROUP BY ALL;
        REFRESH; RESET deltaic_clock""")
    assert rows(store, "SELECT sum(n) FROM c") == [(1000,)]
    for name, hours in [("b", 7), ("c", 4), ("d", 1)]:
        write(name, hours)
    with following(store):
        eventually(store, "SELECT sum(n) FROM c", [(4000,)])
    assert rows(store, "FROM rejects('c')") == []
