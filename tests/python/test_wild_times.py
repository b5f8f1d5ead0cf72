"""One record cannot expire other rows or make them late, and neither can files that are there together."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import deltaic
from jobs import append
from oracle import records

EVENTS = "CREATE TABLE events (ts TIMESTAMP, id INT) WITH (append_only = true, event_time = 'ts'{})"
HOURS = "CREATE CONTINUOUS TABLE c AS SELECT date_trunc('hour', ts) AS hour, count(*) AS n FROM events GROUP BY 1"
WILD = "'2926-03-01 09:02'"


def status(store, name):
    return records(store.sql("FROM deltaic_objects() WHERE name = ?", [name]))[0]


def insert(store, *times):
    store.sql("INSERT INTO events VALUES " + ", ".join(f"('2026-03-01 {time}', 1)" for time in times))


def hours(store):
    return store.sql("REFRESH; SELECT hour(hour), n FROM c ORDER BY 1").fetchall()


def test_a_wild_row_is_kept_counted_and_reported_but_expires_nothing(store):
    store.sql(EVENTS.format(", expire_after = '30 days'"))
    insert(store, "09:00", "09:01")
    with pytest.warns(UserWarning, match="events: 1 row was more than max_ahead ahead of the clock"):
        store.sql(f"INSERT INTO events VALUES ({WILD}, 3)")
    store.refresh()
    found = status(store, "events")
    assert (found["rows"], found["rows_ahead"], found["watermark"]) == (3, 1, datetime(2026, 3, 1, 9, 1))


@pytest.mark.filterwarnings("ignore:.*max_ahead")
@pytest.mark.parametrize("is_source", [False, True])
def test_rows_in_one_batch_with_a_wild_one_are_not_late(store, is_source):
    times = ["2026-03-01 09:00:00", "9999-12-31 00:00:00", "2026-03-01 09:30:00", "2026-03-01 10:00:00"]
    if is_source:
        append("events.ndjson", *({"ts": time} for time in times))
        store.sql(f"CREATE SOURCE events FROM 'events.ndjson' WITH (event_time = 'ts'); {HOURS}")
    else:
        store.sql(f"{EVENTS.format('')}; {HOURS}")
        store.sql("INSERT INTO events SELECT unnest(?::TIMESTAMP[]), 1", [times])
    assert hours(store) == [(9, 2)]
    assert status(store, "c")["rejects"] == 0


@pytest.mark.parametrize(("option", "kept"), [("", 1), (", max_ahead = 'none'", 0)])
def test_expiry_goes_by_the_clock_too_unless_that_is_lifted(store, option, kept):
    store.sql(EVENTS.format(f", expire_after = '3 hours'{option}"))
    store.sql("INSERT INTO events VALUES (now() AT TIME ZONE 'UTC', 1)")
    store.sql(f"CALL advance_watermark('events', {WILD}); REFRESH")
    assert status(store, "events")["rows"] == kept


@pytest.mark.filterwarnings("ignore:.*left out")
def test_a_watermark_that_a_wild_row_has_moved_can_be_reset(store):
    store.sql(f"""{EVENTS.format(", max_ahead = 'none'")}; {HOURS};
                  CREATE CONTINUOUS TABLE days AS SELECT hour::DATE AS day, sum(n) FROM c GROUP BY 1;
                  CREATE MATERIALIZED VIEW recent WITH (range = '1 hour', p = 1) AS SELECT count(*) FROM events""")
    insert(store, "09:00", "09:01")
    store.sql(f"INSERT INTO events VALUES ({WILD}, 3); REFRESH")
    insert(store, "09:30", "10:10", "11:10")
    assert hours(store) == [(9, 2)]
    store.sql("ALTER TABLE events RESET (max_ahead)")
    told = {row["name"]: row for row in records(store.sql("CALL reset_watermark('events')"))}
    assert told["events"]["watermark"] == datetime(2026, 3, 1, 11, 10)
    assert "up to 2026-03-01 09:00:00 are final" in told["c"]["final"]
    assert "days" in told
    insert(store, "11:20", "12:00")
    assert hours(store) == [(9, 2), (10, 1), (11, 2)]
    assert store.sql("FROM recent").fetchall() == [(4,)]
    store.sql("INSERT INTO events VALUES ('2026-03-02 01:00', 1), ('2026-03-03 01:00', 1); REFRESH")
    assert store.sql("SELECT day(day), #2 FROM days ORDER BY 1").fetchall() == [(1, 2), (2, 1)]


def test_every_run_that_rejects_rows_says_so(cli):
    Path("pipeline.sql").write_text(f"CREATE SOURCE events FROM 'events.ndjson' WITH (event_time = 'ts'); {HOURS}")
    append("events.ndjson", {"ts": "2026-03-01 12:00:00"})
    assert cli("run", "pipeline.sql").stderr == ""
    for command in [("run", "pipeline.sql"), ("sql", "REFRESH")]:
        append("events.ndjson", {"ts": "2026-03-01 09:00:00"})
        assert "1 row was left out, and went to rejects('c')" in cli(*command).stderr


@pytest.mark.parametrize("minutes", [10, 3000])
def test_files_that_are_there_together_do_not_make_each_other_late(store, minutes):
    Path("logs").mkdir()
    start = datetime(2026, 1, 1)
    for host in "abc":
        append(f"logs/{host}.ndjson", *({"ts": str(start + timedelta(minutes=i))} for i in range(minutes)))
    store.sql("""CREATE SOURCE s FROM 'logs' WITH (event_time = 'ts');
                 CREATE CONTINUOUS TABLE c AS SELECT date_trunc('minute', ts) AS m, count(*) AS n FROM s GROUP BY 1""")
    assert store.sql("REFRESH; SELECT n, count(*) FROM c GROUP BY n").fetchall() == [(3, minutes - 1)]


def test_nothing_in_a_final_input_is_late(cli):
    append("s.csv", "ts\n2026-01-01 10:05:00\n2026-01-01 10:00:00\n2026-01-01 10:06:00\n2026-01-01 10:00:30\n")
    query = "SELECT date_trunc('minute', ts) AS minute, count(*) AS n FROM s GROUP BY 1"
    done = cli("--from", "s.csv", "--checkpoint", "state", "--final", query)
    assert [json.loads(line)["n"] for line in done.stdout.splitlines()] == [2, 1, 1]
    assert (done.stdout, done.stderr) == (cli("--from", "s.csv", query).stdout, "")


def test_only_a_table_with_an_event_time_has_a_watermark_to_reset(store):
    with pytest.raises(deltaic.QueryError, match="not a table with an event_time"):
        store.sql("CREATE TABLE t (n INT); CALL reset_watermark('t')")
