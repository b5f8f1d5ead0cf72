"""Continuous tables in zones whose clocks once changed by more than daylight saving does."""

import duckdb
import pytest


@pytest.mark.parametrize(
    ("zone", "start", "unit"),
    [
        ("Asia/Magadan", "2014-10-25 09:00", "hour"),
        ("Asia/Magadan", "2014-10-25 09:00", "day"),
        ("Antarctica/Casey", "2010-03-04 10:00", "hour"),
        ("Antarctica/Casey", "2010-03-04 10:00", "day"),
        ("America/St_Johns", "2006-10-28 23:30", "day"),
    ],
)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT date_trunc('{}', ts) AS ts, count(*) AS n FROM zoned GROUP BY 1",
        "SELECT ts, count(*) OVER (PARTITION BY date_trunc('{}', ts)) AS n FROM zoned",
    ],
)
def test_truncated_times_are_right_over_a_one_off_change(store, zone, start, unit, query):
    query = query.format(unit)
    oracle = duckdb.connect()
    oracle.sql(f"SET TimeZone = '{zone}'; CREATE TABLE zoned (ts TIMESTAMPTZ)")
    store.sql(f"""SET TimeZone = '{zone}';
                  CREATE TABLE zoned (ts TIMESTAMPTZ) WITH (append_only = true, event_time = 'ts');
                  CREATE CONTINUOUS TABLE c AS {query}""")
    for step in range(36):
        insert = f"INSERT INTO zoned VALUES (TIMESTAMPTZ '{start}+00' + INTERVAL {step * 20} MINUTE)"
        oracle.sql(insert)
        store.sql(f"{insert}; REFRESH")
    store.sql("CALL advance_watermark('zoned', '2020-01-01'); REFRESH")
    rows = "SELECT epoch(ts), n FROM {} ORDER BY ALL"
    assert store.sql(rows.format("c")).fetchall() == oracle.sql(rows.format(f"({query})")).fetchall()
