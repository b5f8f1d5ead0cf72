"""`session(...)` in plain queries, views and continuous tables, against a loop in Python."""

import random
from collections import defaultdict
from datetime import datetime, timedelta

import pytest

import deltaic
from oracle import records

START = datetime(2026, 1, 1)
GAP = 10
VISITS = f"""SELECT who, window_start, window_end, count(*) AS n
             FROM session(clicks, ts, INTERVAL {GAP} SECOND, who) GROUP BY ALL"""
STREAM = """CREATE TABLE clicks (who BIGINT, ts TIMESTAMP)
            WITH (append_only = true, event_time = 'ts', lateness = '{} seconds')"""


def at(second):
    return START + timedelta(seconds=second)


def visits(clicks):
    sessions = defaultdict(list)
    for who, second in sorted(clicks):
        if not sessions[who] or second - sessions[who][-1][-1] >= GAP:
            sessions[who].append([])
        sessions[who][-1].append(second)
    return sorted((who, at(s[0]), at(s[-1] + GAP), len(s)) for who in sessions for s in sessions[who])


def click(store, clicks):
    store.append_table("clicks", {"who": [who for who, _ in clicks], "ts": [at(second) for _, second in clicks]})


def rows(store, query):
    return sorted(store.sql(query).fetchall())


def test_a_plain_query_on_large_partitions(store):
    rng = random.Random(1)
    clicks = [(rng.randrange(2), rng.randrange(60_000)) for _ in range(30_000)]
    click(store, clicks)
    assert rows(store, VISITS) == visits(clicks)


@pytest.mark.parametrize("seed", range(3))
def test_sessions_merge_and_split_in_a_view(store, seed):
    rng = random.Random(seed)
    store.sql(f"CREATE TABLE clicks (who BIGINT, ts TIMESTAMP); CREATE MATERIALIZED VIEW v WITH (p = 1) AS {VISITS}")
    clicks = []
    for _ in range(15):
        gone = rng.randrange(7)
        store.sql("DELETE FROM clicks WHERE epoch(ts - ?::TIMESTAMP)::INT % 7 = ?", [START, gone])
        new = [(rng.randrange(3), rng.randrange(300)) for _ in range(15)]
        click(store, new)
        clicks = [each for each in clicks if each[1] % 7 != gone] + new
        assert store.refresh()[0].strategy == "incremental"
        assert rows(store, "FROM v") == visits(clicks)


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS", "DATE"])
def test_types_keys_and_rows_without_a_time(store, kind):
    query = """SELECT a, window_start::DATE::VARCHAR AS s, window_end::DATE::VARCHAR AS e
               FROM session(t, ts, '2 days', a, b COLLATE NOCASE)"""
    store.sql(f"""SET TimeZone = 'UTC'; CREATE TABLE t (a INT, b TEXT, ts {kind});
                  CREATE MATERIALIZED VIEW v WITH (p = 1) AS {query};
                  INSERT INTO t VALUES (1, 'x', '2026-01-01'), (1, 'X', '2026-01-02'), (1, 'y', '2026-01-02'),
                                       (1, 'x', '2026-01-04'), (2, 'x', NULL), (3, 'x', 'infinity'); REFRESH""")
    expected = [(1, "2026-01-01", "2026-01-04")] * 2 + [
        (1, "2026-01-02", "2026-01-04"),
        (1, "2026-01-04", "2026-01-06"),
    ]
    assert rows(store, "FROM v") == rows(store, query) == [*expected, (2, None, None), (3, None, None)]


@pytest.mark.parametrize("gap", ["'1 month'", "'0 seconds'", "NULL", "to_seconds(who)"])
def test_a_gap_must_be_a_fixed_span(store, gap):
    store.sql(STREAM.format(0))
    with pytest.raises(deltaic.QueryError, match="gap of a session must be"):
        store.sql(f"FROM session(clicks, ts, {gap})")


@pytest.mark.parametrize("batch", [1, 7, 60])
def test_a_continuous_table_writes_each_session_once_when_it_ends(tmp_path, batch):
    rng = random.Random(batch)
    clicks = [(rng.randrange(4), 2 * i - rng.randrange(9)) for i in range(120)]
    store = deltaic.open(tmp_path / "store")
    store.sql(f"{STREAM.format(8)}; CREATE CONTINUOUS TABLE c AS {VISITS}")
    for end in range(batch, len(clicks) + batch, batch):
        click(store, clicks[end - batch : end])
        if end % 60 < batch:
            store.close()
            store = deltaic.open(tmp_path / "store")
        store.refresh()
        watermark = at(max(second for _, second in clicks[:end]) - 8)
        assert rows(store, "FROM c") == [visit for visit in visits(clicks[:end]) if visit[2] <= watermark]
    store.close()


def test_a_row_behind_the_watermark_is_late_and_closed_sessions_leave_no_state(store):
    store.sql(f"{STREAM.format(0)}; CREATE CONTINUOUS TABLE c AS {VISITS}")
    sizes = []
    for first in range(0, 60_000, 2000):
        click(store, [(second // 5, second) for second in range(first, first + 2000)])
        store.refresh()
        sizes.append(store.sql("SELECT state_bytes FROM deltaic_objects() WHERE name = 'c'").fetchall()[0][0])
    assert max(sizes[15:]) <= 1.5 * max(sizes[:5])
    click(store, [(0, 1)])
    with pytest.warns(UserWarning, match="late|reject"):
        store.refresh()
    assert rows(store, "SELECT count(*), min(n), max(n) FROM c") == [(11_998, 5, 5)]


def test_a_long_session_keeps_all_its_rows(store):
    store.sql(f"{STREAM.format(0)}; CREATE CONTINUOUS TABLE c AS {VISITS}")
    for first in range(0, 4000, 100):
        click(store, [(1, second) for second in range(first, first + 100)])
        store.refresh()
    store.sql(f"CALL advance_watermark('clicks', '{at(4009)}'); REFRESH")
    assert rows(store, "FROM c") == [(1, at(0), at(4009), 4000)]


@pytest.mark.parametrize("is_unbroken", [False, True])
def test_it_is_replaced_unless_an_open_session_has_lost_rows(store, is_unbroken):
    store.sql(f"{STREAM.format(0)}; ALTER TABLE clicks SET (expire_after = '100 seconds')")
    store.sql(f"CREATE CONTINUOUS TABLE c AS {VISITS}")
    clicks = [(0 if is_unbroken and second % 2 else second // 30, second) for second in range(0, 600, 3)]
    click(store, clicks[:105])
    store.refresh()
    assert rows(store, "SELECT min(ts) FROM clicks") > [(at(200),)]
    replace = "CREATE OR REPLACE CONTINUOUS TABLE c AS " + VISITS.replace("AS n", "AS n, min(ts) AS first")
    if is_unbroken:
        with pytest.raises(deltaic.ConflictError, match="needs rows of clicks that have expired"):
            store.sql(replace)
    else:
        store.sql(replace)
    click(store, clicks[105:])
    store.sql(f"CALL advance_watermark('clicks', '{at(700)}'); REFRESH")
    assert rows(store, "SELECT who, window_start, window_end, n FROM c") == visits(clicks)


def test_only_its_end_follows_time(store):
    store.sql(STREAM.format(0))
    (verdict,) = records(store.sql(f"EXPLAIN INCREMENTAL {VISITS}"))
    assert (verdict["continuous"], verdict["time_column"], verdict["lookback"]) == (True, "window_end", None)
    with pytest.raises(deltaic.QueryError, match=r"window_start, which unlike window_end.*group by window_end too"):
        store.sql(f"CREATE CONTINUOUS TABLE c AS {VISITS.replace('window_end, ', '')}")


@pytest.mark.parametrize("arguments", ["'ts', '1 hour'", "ts, '1 hour', 'who'"])
def test_a_name_in_quotes_is_refused(store, arguments):
    store.sql("CREATE TABLE visits (ts TIMESTAMP, who TEXT)")
    with pytest.raises(deltaic.QueryError, match=r"are columns, so write '\w+' without quotes"):
        store.sql(f"FROM session(visits, {arguments})")
