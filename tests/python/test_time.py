"""Watermarks, continuous tables, ranges and expiry."""

import json
from datetime import datetime
from pathlib import Path

import pytest

import deltaic
from oracle import records

PER_MINUTE = "SELECT time_bucket(INTERVAL 1 MINUTE, ts) AS minute, {} FROM events GROUP BY minute"


@pytest.fixture(autouse=True)
def events(store):
    store.sql("""CREATE TABLE events (ts TIMESTAMP, s VARCHAR)
                 WITH (append_only = true, event_time = 'ts', lateness = '10 seconds')""")


def send(store, *times, s="1"):
    values = ", ".join(f"({f'{chr(39)}2026-01-01 {time}{chr(39)}' if time else 'NULL'}, '{s}')" for time in times)
    return {row["name"]: row for row in records(store.sql(f"INSERT INTO events VALUES {values}; REFRESH"))}


def rows(store, name):
    found = store.sql(f"FROM {name} ORDER BY ALL").fetchall()
    return [tuple(f"{v:%H:%M}" if isinstance(v, datetime) else v for v in row) for row in found]


def status(store, name):
    return records(store.sql("FROM deltaic_objects() WHERE name = ?", [name]))[0]


def test_a_row_is_written_once_when_it_is_final(store):
    store.sql(f"CREATE CONTINUOUS TABLE c AS {PER_MINUTE.format('count(*)')}")
    send(store, "12:00:20", "12:01:09")
    assert rows(store, "c") == []
    send(store, "12:00:59", "12:01:10")
    assert rows(store, "c") == [("12:00", 2)]
    store.sql("CALL advance_watermark('events', TIMESTAMP '2026-01-01 12:02')")
    assert status(store, "c")["stale"] and status(store, "events")["watermark"] == datetime(2026, 1, 1, 12, 2)
    store.refresh()
    assert store.sql("SELECT min(_weight), count(*) FROM changes('c')").fetchall() == [(1, 2)]
    assert (status(store, "c")["kind"], status(store, "c")["stale"]) == ("continuous table", False)


def test_late_rows_and_null_times_are_rejected_and_counted(store, cli):
    store.sql(f"CREATE CONTINUOUS TABLE c AS {PER_MINUTE.format('count(*)')}")
    send(store, "12:00:00", "12:05:00", "12:00:30", None)
    late, null = records(store.sql("FROM rejects('c') ORDER BY position"))
    assert ("late" in late["reason"], late["position"]) == (True, "events row 3")
    assert json.loads(late["record"]) == {"ts": "2026-01-01 12:00:30", "s": "1"}
    assert "NULL" in null["reason"]
    listed = cli("status", "--store", "store", "--format", "ndjson").stdout.splitlines()
    assert {row["name"]: row["rejects"] for row in map(json.loads, listed)} == {"c": 2, "events": 0}


def test_a_backfill_takes_held_rows_in_any_order(store):
    send(store, "12:05:00", "12:00:00", "12:01:00")
    store.sql(f"CREATE CONTINUOUS TABLE c AS {PER_MINUTE.format('count(*)')}")
    assert (rows(store, "c"), status(store, "c")["rejects"]) == ([("12:00", 1), ("12:01", 1)], 0)


@pytest.mark.parametrize(
    "statement", ["REFRESH c FULL", "DELETE FROM c", "ALTER TABLE events RESET (event_time, lateness)"]
)
def test_what_would_change_the_past_is_refused(store, statement):
    store.sql("CREATE CONTINUOUS TABLE c AS FROM events")
    with pytest.raises(deltaic.Error):
        store.sql(statement)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("event_time = 'nope'", "not one of its columns"),
        ("event_time = 'n'", "DATE or a timestamp"),
        ("expire_after = '1 day'", "need a time column"),
        ("event_time = 'ts', lateness = '1 month'", "days or less"),
        ("event_time = 'ts', lateness = 10", "interval"),
    ],
)
def test_bad_options(store, options, words):
    with pytest.raises(deltaic.QueryError, match=words):
        store.sql(f"CREATE TABLE t (ts TIMESTAMP, n INTEGER) WITH ({options})")


def test_replacing_applies_going_forward_with_a_new_column(store):
    store.sql(f"CREATE CONTINUOUS TABLE c AS {PER_MINUTE.format('count(*) AS n')}")
    send(store, "12:00:00", "12:01:20")
    store.sql("INSERT INTO events VALUES ('2026-01-01 12:00:10', 'late'), ('2026-01-01 12:01:30', 'z')")
    store.sql(f"CREATE OR REPLACE CONTINUOUS TABLE c AS {PER_MINUTE.format('10 * count(*) AS n, max(s) AS s')}")
    send(store, "12:05:00")
    assert (rows(store, "c"), status(store, "c")["rejects"]) == ([("12:00", 1, None), ("12:01", 20, "z")], 1)


def test_replacing_a_row_by_row_query_writes_no_row_twice(store):
    store.sql("CREATE CONTINUOUS TABLE c AS SELECT ts, s FROM events")
    send(store, "12:00:00")
    store.sql("CREATE OR REPLACE CONTINUOUS TABLE c AS SELECT ts, s || '!' AS s FROM events")
    send(store, "12:01:00")
    assert rows(store, "c") == [("12:00", "1"), ("12:01", "1!")]


UNANSWERED = """SELECT ts FROM events a WHERE s = '1' AND NOT EXISTS (
                FROM events b WHERE b.s = 'end' AND b.ts BETWEEN a.ts AND a.ts + INTERVAL {} MINUTE)"""
MIXED = f"""SELECT minute AS ts FROM ({PER_MINUTE.format("count(*) AS n")}) JOIN range(9) ON range = n + 100
            UNION ALL SELECT ts FROM events WHERE s = '1' """


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (UNANSWERED.format(5), UNANSWERED.format(10)),
        ("SELECT ts FROM events WHERE s = '1'", UNANSWERED.format(10)),
        (UNANSWERED.format(10), "SELECT ts FROM events WHERE s = '1'"),
        (MIXED, MIXED + "AND s <> 'other'"),
    ],
)
def test_a_replacement_that_waits_more_or_less_writes_each_row_once(store, old, new):
    store.sql(f"CREATE CONTINUOUS TABLE c AS {old}")
    send(store, "12:00:00", "12:07:00")
    store.sql(f"CREATE OR REPLACE CONTINUOUS TABLE c AS {new}")
    send(store, "12:08:00")
    send(store, "13:00:00", s="2")
    assert rows(store, "c") == [("12:00",), ("12:07",), ("12:08",)]


def test_a_row_from_before_the_point_of_replacement_is_rejected(store):
    store.sql("CREATE CONTINUOUS TABLE c AS SELECT ts FROM events")
    send(store, "12:00:05")
    store.sql("CREATE OR REPLACE CONTINUOUS TABLE c AS SELECT ts FROM events GROUP BY ts HAVING count(*) = 1")
    send(store, "12:00:00", "13:00:00")
    assert (rows(store, "c"), status(store, "c")["rejects"]) == ([("12:00",)], 1)


def test_a_coarse_time_of_final_rows_is_not_written_twice(store):
    query = f"SELECT date_trunc('hour', ts) AS hour FROM ({UNANSWERED.format(5)})"
    store.sql(f"CREATE CONTINUOUS TABLE c AS {query}")
    send(store, "12:00:00")
    send(store, "12:30:00", s="2")
    store.sql(f"CREATE OR REPLACE CONTINUOUS TABLE c AS {query} WHERE true")
    send(store, "15:00:00", s="2")
    assert rows(store, "c") == [("12:00",)]


def test_a_wider_bucket_starts_after_the_rows_written(store):
    store.sql(f"CREATE CONTINUOUS TABLE c AS {PER_MINUTE.format('count(*)')}")
    send(store, "12:00:00", "12:07:00")
    store.sql(f"CREATE OR REPLACE CONTINUOUS TABLE c AS {PER_MINUTE.format('count(*)').replace('MINUTE', 'HOUR')}")
    send(store, "13:30:00", "13:40:00", "15:00:00")
    assert rows(store, "c") == [("12:00", 1), ("13:00", 2)]


def test_an_added_stream_counts_from_the_replacement_on(store):
    store.sql("""CREATE TABLE more (ts TIMESTAMP, s VARCHAR) WITH (append_only = true, event_time = 'ts');
                 INSERT INTO more VALUES ('2026-01-01 11:00', 'past'), ('2026-01-01 12:30', 'ahead');
                 CREATE CONTINUOUS TABLE c AS FROM events""")
    send(store, "12:00:00")
    store.sql("CREATE OR REPLACE CONTINUOUS TABLE c AS FROM events UNION ALL FROM more")
    assert rows(store, "c") == [("12:00", "1"), ("12:30", "ahead")]


def test_a_row_by_row_replacement_meets_no_old_row(store):
    store.sql("CREATE CONTINUOUS TABLE c AS SELECT ts, 0 AS n FROM events")
    send(store, "12:00:00", s="not a number")
    store.sql("CREATE OR REPLACE CONTINUOUS TABLE c AS SELECT ts, s::INTEGER AS n FROM events")
    send(store, "12:01:00")
    assert rows(store, "c") == [("12:00", 0), ("12:01", 1)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SELECT s FROM events", "SELECT s, date_trunc('hour', ts) AS hour, count(*) FROM events GROUP BY ALL"),
        ("SELECT ts AS a, ts AS b FROM events", "SELECT NULL::TIMESTAMP AS a, ts AS b FROM events"),
    ],
)
def test_a_replacement_keeps_the_time_column(store, old, new):
    store.sql(f"CREATE CONTINUOUS TABLE c AS {old}")
    with pytest.raises(deltaic.ConflictError, match="time"):
        store.sql(f"CREATE OR REPLACE CONTINUOUS TABLE c AS {new}")


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE TABLE events (ts TIMESTAMP, s VARCHAR) WITH (append_only = true, event_time = 'ts')",
        "CREATE OR REPLACE TABLE names AS FROM names",
        "ALTER TABLE names SET (event_time = 'since')",
        "DROP TABLE events",
    ],
)
def test_a_change_after_which_a_continuous_table_could_not_go_on_is_refused(store, change):
    store.sql("""ALTER TABLE events SET (expire_after = '1 minute');
                 CREATE TABLE names AS SELECT '1' AS s, 5 AS n, DATE '2026-01-01' AS since;
                 CREATE CONTINUOUS TABLE c AS
                 SELECT date_trunc('hour', ts), sum(n) FROM events JOIN names USING (s) GROUP BY 1""")
    send(store, "12:00:00", "12:30:00")
    with pytest.raises(deltaic.ConflictError, match="continuous table c"):
        store.sql(change)
    store.sql("ALTER TABLE names ALTER n TYPE BIGINT")
    send(store, "14:00:00")
    assert rows(store, "c") == [("12:00", 10)]


def test_a_look_up_can_be_replaced_while_the_context_is_held(store):
    store.sql("""CREATE TABLE names AS SELECT '1' AS s, 5 AS n;
                 CREATE CONTINUOUS TABLE c AS SELECT ts, n FROM events JOIN names USING (s)""")
    send(store, "12:00:00")
    store.sql("""INSERT INTO events VALUES ('2026-01-01 12:01', '1');
                 CREATE OR REPLACE TABLE names (s VARCHAR, n INTEGER); INSERT INTO names VALUES ('1', 6); REFRESH""")
    assert rows(store, "c") == [("12:00", 5), ("12:01", 6)]


def test_a_stream_without_time_stays_the_only_stream(store):
    store.sql("""CREATE TABLE names (n INTEGER); CREATE TABLE log (n INTEGER) WITH (append_only = true);
                 CREATE CONTINUOUS TABLE c AS FROM names JOIN log USING (n)""")
    with pytest.raises(deltaic.ConflictError, match="same streams"):
        store.sql("ALTER TABLE names SET (append_only = true)")
    with pytest.raises(deltaic.QueryError, match="no time column"):
        store.sql("CREATE CONTINUOUS TABLE d AS FROM log a JOIN log b USING (n)")


def test_an_appended_output_outlives_its_rows_and_verifies(store):
    store.sql("ALTER TABLE events SET (expire_after = '1 minute')")
    store.trickle("events").append("kept", pk="ts")
    send(store, "12:00:00", "13:00:00")
    store.sql("CALL verify()")
    assert (rows(store, "kept"), rows(store, "events")) == ([("12:00", "1"), ("13:00", "1")], [("13:00", "1")])


def test_replacing_is_refused_when_its_context_has_expired(store):
    window = "SELECT ts, count(*) OVER (ORDER BY ts RANGE INTERVAL {} MINUTE PRECEDING) AS n FROM events"
    store.sql(f"ALTER TABLE events SET (expire_after = '10 minutes'); CREATE CONTINUOUS TABLE c AS {window.format(1)}")
    send(store, "12:00:00", "12:30:00")
    with pytest.raises(deltaic.ConflictError, match="expired"):
        store.sql(f"CREATE OR REPLACE CONTINUOUS TABLE c AS {window.format(60)}")
    store.sql(f"CREATE OR REPLACE CONTINUOUS TABLE c AS {window.format(5)}")


def test_a_row_meets_a_look_up_once_as_it_is_then(store):
    store.sql("""CREATE TABLE names AS SELECT '1' AS s, 'old' AS name;
                 CREATE CONTINUOUS TABLE c AS SELECT ts, name FROM events LEFT JOIN names USING (s)""")
    send(store, "12:00:00")
    send(store, "12:01:00", s="2")
    store.sql("UPDATE names SET name = 'new'; INSERT INTO names VALUES ('2', 'two')")
    send(store, "12:02:00")
    assert rows(store, "c") == [("12:00", "old"), ("12:01", None), ("12:02", "new")]


@pytest.mark.parametrize("side", ["l", "r"])
def test_a_row_that_waits_for_a_look_up_is_never_behind_the_watermark(store, side):
    store.sql(f"""CREATE TABLE names AS SELECT '1' AS s, 'one' AS name;
        CREATE CONTINUOUS TABLE pairs AS SELECT {side}.ts, name FROM (SELECT ts, max(s) AS s FROM events GROUP BY ts) l
            JOIN events r ON r.ts BETWEEN l.ts - INTERVAL 1 HOUR AND l.ts + INTERVAL 1 HOUR
            LEFT JOIN names ON names.s = l.s || r.s[2:];
        CREATE CONTINUOUS TABLE c AS SELECT ts, count(name) AS n FROM pairs GROUP BY ts""")
    for time in ("12:00:00", "12:50:00", "13:30:00", "18:00:00"):
        send(store, time)
    assert rows(store, "c") == [("12:00", 2), ("12:50", 3), ("13:30", 2)]


@pytest.mark.parametrize(
    ("zone", "start", "unit"),
    [
        ("America/New_York", "2026-11-01 03:00", "hour"),
        ("America/Havana", "2026-11-01 02:00", "day"),
        ("Antarctica/Troll", "2026-10-24 21:00", "hour"),
        ("Pacific/Chatham", "2026-04-04 11:00", "hour"),
    ],
)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT date_trunc('{}', ts) AS ts, count(*) AS n FROM zoned GROUP BY 1",
        "SELECT ts, count(*) OVER (PARTITION BY date_trunc('{}', ts)) AS n FROM zoned",
    ],
)
def test_truncated_times_are_right_while_the_clocks_go_back(store, zone, start, unit, query):
    store.sql(f"""SET TimeZone = '{zone}';
                  CREATE TABLE zoned (ts TIMESTAMPTZ) WITH (append_only = true, event_time = 'ts');
                  CREATE CONTINUOUS TABLE c AS {query.format(unit)}""")
    for step in range(36):
        store.sql(f"INSERT INTO zoned VALUES (TIMESTAMPTZ '{start}+00' + INTERVAL {step * 10} MINUTE); REFRESH")
    store.sql("CALL advance_watermark('zoned', '2027-01-01'); REFRESH")
    ours, batch = (f"SELECT epoch(ts), n FROM {name} ORDER BY ALL" for name in ("c", f"({query.format(unit)})"))
    assert store.sql(ours).fetchall() == store.sql(batch).fetchall()


def test_failing_rows_stop_a_table_or_are_skipped(store):
    query = PER_MINUTE.format("sum(s::INTEGER) AS n")
    store.sql(
        f"CREATE CONTINUOUS TABLE strict AS {query}; CREATE CONTINUOUS TABLE c WITH (on_error = 'skip') AS {query}"
    )
    store.sql("INSERT INTO events VALUES ('2026-01-01 12:00', '4'), ('2026-01-01 12:00', 'oops')")
    with pytest.raises(deltaic.QueryError, match="strict"):
        send(store, "12:05:00")
    assert (rows(store, "strict"), rows(store, "c")) == ([], [("12:00", 4)])
    assert "oops" in records(store.sql("FROM rejects('c')"))[0]["record"]
    store.sql("ALTER CONTINUOUS TABLE strict SET (on_error = 'skip'); REFRESH")
    assert rows(store, "strict") == [("12:00", 4)]


def test_only_final_values_are_divided(store):
    store.sql(f"CREATE CONTINUOUS TABLE c AS {PER_MINUTE.format('6 // (count(*) - 1) AS n')}")
    for time in ("12:00:00", "12:00:10", "12:01:10"):
        send(store, time)
    assert rows(store, "c") == [("12:00", 6)]


def test_a_range_moves_with_the_watermark_and_touches_only_its_buckets(store):
    store.sql(f"CREATE MATERIALIZED VIEW v WITH (p = 1, range = '3 minutes') AS {PER_MINUTE.format('count(*)')}")
    send(store, "12:00:30", "12:01:00", "12:02:00", "12:03:00", None)
    report = send(store, "12:03:50")["v"]
    assert (report["strategy"], report["rows_out"]) == ("incremental", 3)
    store.sql("CALL advance_watermark('events', '2026-01-01 12:05:00'); REFRESH; CALL verify()")
    assert rows(store, "v") == [("12:02", 1), ("12:03", 2)]
    with pytest.raises(deltaic.QueryError, match="event_time"):
        store.sql("CREATE MATERIALIZED VIEW w WITH (range = '1 hour') AS SELECT 1")


def test_creating_a_view_that_recomputes_warns(store, cli):
    statement = "CREATE MATERIALIZED VIEW v AS FROM events WHERE random() < 2"
    with pytest.warns(UserWarning, match="recomputes"):
        store.sql(statement)
    assert "recomputes" in cli("sql", f"CREATE TABLE events (ts TIMESTAMP); {statement}").stderr


@pytest.mark.parametrize("key", ["", ", PRIMARY KEY (n)"])
def test_expiry_frees_disk_and_history_and_views_see_deletes(store, key):
    store.sql(f"""CREATE TABLE t (ts TIMESTAMP, n BIGINT {key})
                  WITH (append_only = true, event_time = 'ts', expire_after = '1 hour');
                  CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT min(n), count(*) FROM t;
                  CREATE CONTINUOUS TABLE c WITH (expire_after = '5 hours') AS
                  SELECT date_trunc('hour', ts) AS hour, count(*) AS n FROM t GROUP BY hour""")
    files = []
    for hour in range(9):
        store.sql(f"""INSERT INTO t SELECT TIMESTAMP '2026-01-01' + to_milliseconds(36 * range), range
                      FROM range({hour * 100_000}, {hour * 100_000 + 100_000})""")
        assert {report.strategy for report in store.refresh()} == {"incremental"}
        files.append(len(list(Path("store").rglob("*.cols"))))
    assert max(files[4:]) <= max(files[:4]) + 1
    assert rows(store, "v") == [(799_999, 100_001)]
    assert store.sql("SELECT min(n), count(*) FROM changes('t')").fetchall() == [(799_999, 100_001)]
    assert rows(store, "c") == [(f"0{hour}:00", 100_000) for hour in range(3, 8)]
    store.sql("REFRESH v FULL; CALL verify()")


def test_rows_do_not_expire_before_a_continuous_table_has_read_them(store):
    store.sql("""ALTER TABLE events SET (expire_after = '1 minute');
                 CREATE CONTINUOUS TABLE c AS SELECT ts, s::INTEGER AS n FROM events""")
    with pytest.raises(deltaic.QueryError):
        send(store, "12:00:00", "13:00:00", s="x")
    store.sql("CREATE OR REPLACE CONTINUOUS TABLE c AS SELECT ts, length(s)::INTEGER AS n FROM events; REFRESH")
    assert (rows(store, "c"), rows(store, "events")) == ([("12:00", 1), ("13:00", 1)], [("13:00", "x")])


def test_state_that_cannot_matter_is_dropped(store):
    store.sql("""CREATE CONTINUOUS TABLE c AS SELECT a.ts, count(b.s) AS n FROM events a
                 LEFT JOIN events b ON a.s = b.s AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 5 SECOND GROUP BY a.ts""")
    sizes = []
    for batch in range(24):
        store.sql(f"""INSERT INTO events SELECT TIMESTAMP '2026-01-01' + to_seconds(range), range % 4
                      FROM range({batch * 500}, {batch * 500 + 500}); REFRESH""")
        sizes.append(status(store, "c")["state_bytes"])
    assert max(sizes[12:]) < 1.5 * max(sizes[:12])


def test_replacing_is_refused_when_a_version_for_an_asof_join_may_have_expired(store):
    query = "SELECT e.ts, rate * {} AS n FROM events e ASOF LEFT JOIN rates r ON e.ts >= r.ts"
    store.sql(f"""CREATE TABLE rates (ts TIMESTAMP, rate INTEGER)
                  WITH (append_only = true, event_time = 'ts', expire_after = '1 minute');
                  CREATE CONTINUOUS TABLE c AS {query.format(1)}; INSERT INTO rates VALUES ('2026-01-01 09:00', 7);
                  CALL advance_watermark('rates', '2026-01-01 13:00')""")
    send(store, "11:00:00")
    with pytest.raises(deltaic.ConflictError, match="expired"):
        store.sql(f"CREATE OR REPLACE CONTINUOUS TABLE c AS {query.format(2)}")
    send(store, "12:00:00", "12:30:00")
    assert rows(store, "c") == [("11:00", 7), ("12:00", 7)]
