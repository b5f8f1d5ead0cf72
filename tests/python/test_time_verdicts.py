"""What the analysis of time says of a query: its time column and bounds, or what stands in the way."""

from datetime import timedelta

import pytest

import deltaic
from oracle import records

MINUTE = "time_bucket(INTERVAL 1 MINUTE, ts)"
PER_MINUTE = f"(SELECT {MINUTE} AS m, k, sum(v) AS v FROM a GROUP BY ALL)"
SOON = "b.ts BETWEEN a.ts AND a.ts + INTERVAL 5 MINUTE"
DAY = 24 * 60

# query: (time column, lookback, lookahead), in minutes
ACCEPTED = {
    "SELECT ts, v FROM a WHERE v > 0": ("ts", 0, 0),
    "SELECT v * 2 FROM a": (None, 0, 0),
    "SELECT v FROM plain": (None, 0, 0),
    "SELECT name FROM plain JOIN dim USING (k)": (None, 0, 0),
    "SELECT ts + INTERVAL 1 HOUR AS t FROM a": ("t", 60, 0),
    "SELECT ts - INTERVAL 90 SECOND AS t FROM a": ("t", 0, 1.5),
    "SELECT ts + INTERVAL 1 MONTH AS t FROM a": ("t", 31 * DAY, 0),
    "SELECT ts::DATE AS d, count(*) FROM a GROUP BY d": ("d", 0, DAY),
    f"SELECT {MINUTE} AS m, median(v) FROM a GROUP BY m": ("m", 0, 1),
    "SELECT date_trunc('hour', ts) AS h, count(DISTINCT v), max(v) FROM a GROUP BY h": ("h", 0, 60),
    "SELECT date_trunc('month', ts) AS m, count(*) FROM a GROUP BY m": ("m", 0, 31 * DAY),
    "SELECT window_start, count(*) FROM tumble(a, ts, INTERVAL 10 MINUTE) GROUP BY 1": ("window_start", 0, 10),
    "SELECT window_end, count(*) FROM tumble(a, ts, '10 minutes') GROUP BY 1": ("window_end", 10, 0),
    "SELECT window_start AS w, count(*) FROM hop(a, ts, '2 minutes', '10 minutes') GROUP BY 1": ("w", 0, 10),
    f"SELECT date_trunc('hour', m) AS h, max(v) FROM {PER_MINUTE} GROUP BY h": ("h", 0, 61),
    f"SELECT DISTINCT {MINUTE} AS m, k FROM a": ("m", 0, 1),
    f"SELECT {MINUTE} AS m, k, count(*) FROM a GROUP BY m, ROLLUP (k)": ("m", 0, 1),
    f"SELECT m, k FROM {PER_MINUTE} QUALIFY row_number() OVER (PARTITION BY m ORDER BY v) <= 3": ("m", 0, 1),
    f"SELECT ts, v / sum(v) OVER (PARTITION BY {MINUTE}) FROM a": ("ts", 1, 1),
    "SELECT ts, sum(v) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL 5 MINUTE PRECEDING) FROM a": ("ts", 5, 0),
    "SELECT ts, max(v) OVER (ORDER BY ts RANGE BETWEEN CURRENT ROW AND INTERVAL 3 MINUTE FOLLOWING) FROM a": (
        "ts",
        0,
        3,
    ),
    f"SELECT a.ts, b.v FROM a JOIN b ON {SOON}": ("ts", 0, 5),
    f"SELECT b.ts, a.v FROM a JOIN b ON a.k = b.k AND {SOON}": ("ts", 5, 0),
    f"SELECT a.ts, b.v FROM a LEFT JOIN b ON a.k = b.k AND {SOON}": ("ts", 0, 5),
    f"SELECT ts FROM a ANTI JOIN b ON a.k = b.k AND {SOON}": ("ts", 0, 5),
    # A correlated subquery is joined back to its rows, which makes the lookback loose.
    f"SELECT ts FROM a WHERE NOT EXISTS (FROM b WHERE a.k = b.k AND {SOON})": ("ts", 5, 5),
    f"SELECT ts FROM a WHERE EXISTS (FROM b WHERE a.k = b.k AND {SOON})": ("ts", 5, 5),
    "SELECT a.ts, b.v FROM a JOIN b USING (ts)": ("ts", 0, 0),
    "SELECT a.ts, b.v FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.ts >= b.ts": ("ts", 0, 0),
    "SELECT ts, name FROM a LEFT JOIN dim USING (k)": ("ts", 0, 0),
    f"SELECT m, name FROM {PER_MINUTE} JOIN dim USING (k)": ("m", 0, 1),
    "SELECT ts FROM a WHERE k NOT IN (SELECT k FROM dim)": ("ts", 0, 0),
    "SELECT ts FROM a UNION ALL SELECT ts + INTERVAL 1 MINUTE FROM b": ("ts", 1, 0),
    f"SELECT {MINUTE} AS m FROM a EXCEPT SELECT {MINUTE} FROM b": ("m", 0, 1),
    "SELECT date_trunc('hour', m) AS h, sum(v) FROM minutes GROUP BY h": ("h", 0, 60),
    "SELECT date_trunc('day', at_) AS d, count(*) FROM zoned GROUP BY d": ("d", 60, DAY + 120),
    "SELECT at_ + INTERVAL 1 DAY AS t FROM zoned": ("t", DAY + 120, 0),
    "SELECT at_ + INTERVAL 24 HOUR AS t FROM zoned": ("t", DAY, 0),
}

# query: words of the reason
REFUSED = {
    "SELECT sum(v) FROM a": "group by time_bucket",
    "SELECT k, max(ts) FROM a GROUP BY k": "never final",
    "SELECT hour(ts) AS h, count(*) FROM a GROUP BY h": '"hour"(ts) does not follow',
    f"SELECT count(*) FROM a GROUP BY {MINUTE}": "select the time",
    f"SELECT {MINUTE} AS m, count(*) FROM a GROUP BY ROLLUP (m)": "grouping set",
    "SELECT ts + to_days(v) AS t, count(*) FROM a GROUP BY t": "to_days(v)",
    "SELECT DISTINCT k FROM a": "DISTINCT",
    "SELECT ts FROM a ORDER BY v LIMIT 3": "QUALIFY",
    "SELECT ts, sum(v) OVER (ORDER BY ts) FROM a": "RANGE INTERVAL",
    "SELECT ts, lag(v) OVER (ORDER BY ts) FROM a": "RANGE INTERVAL",
    "SELECT a.ts FROM a JOIN b USING (k)": "BETWEEN",
    "SELECT a.ts FROM a JOIN b ON b.ts >= a.ts": "on both sides",
    f"SELECT a.ts FROM a FULL JOIN b ON {SOON}": "LEFT JOIN, UNION ALL",
    "SELECT a.ts FROM a ASOF JOIN b ON a.ts <= b.ts": "does not look back",
    "SELECT ts, name FROM dim LEFT JOIN a USING (k)": "stream on the left",
    "SELECT ts FROM a WHERE v > (SELECT avg(v) FROM b)": "never final",
    "SELECT ts FROM a UNION ALL SELECT TIMESTAMP '2026-01-01' FROM dim": "branch",
    "SELECT ts FROM a WHERE ts > now()::TIMESTAMP - INTERVAL 1 DAY": "now()",
    "SELECT ts, random() FROM a": "random()",
    "SELECT k, count(*) FROM plain GROUP BY k": "event_time",
    "SELECT name FROM dim": "append_only",
    "SELECT ts FROM mutable": "rows can change",
}


@pytest.fixture(scope="module")
def shop():
    with deltaic.open() as store:
        timed = "WITH (append_only = true, event_time = '{}')"
        store.sql(f"""SET TimeZone = 'Europe/Berlin';
            CREATE TABLE a (ts TIMESTAMP, k INTEGER, v INTEGER) {timed.format("ts")};
            CREATE TABLE b (ts TIMESTAMP, k INTEGER, v INTEGER) {timed.format("ts")};
            CREATE TABLE zoned (at_ TIMESTAMPTZ) {timed.format("at_")};
            CREATE TABLE plain (k INTEGER, v INTEGER) WITH (append_only = true);
            CREATE TABLE mutable (ts TIMESTAMP) WITH (event_time = 'ts');
            CREATE TABLE dim (k INTEGER, name VARCHAR);
            CREATE CONTINUOUS TABLE minutes AS FROM {PER_MINUTE}""")
        yield store


@pytest.mark.parametrize("query", ACCEPTED)
def test_accepted(shop, query):
    (verdict,) = records(shop.sql(f"EXPLAIN INCREMENTAL {query}"))
    column, lookback, lookahead = ACCEPTED[query]
    assert (verdict["continuous"], verdict["reasons"], verdict["time_column"]) == (True, "", column)
    assert (verdict["lookback"], verdict["lookahead"]) == (timedelta(minutes=lookback), timedelta(minutes=lookahead))
    shop.sql(f"CREATE CONTINUOUS TABLE c AS {query}; DROP CONTINUOUS TABLE c")


@pytest.mark.parametrize("query", REFUSED)
def test_refused(shop, query):
    (verdict,) = records(shop.sql(f"EXPLAIN INCREMENTAL {query}"))
    assert (verdict["continuous"], verdict["lookback"], verdict["lookahead"]) == (False, None, None)
    assert REFUSED[query] in verdict["reasons"]
    for statement in ("CREATE CONTINUOUS TABLE c", "CREATE OR REPLACE CONTINUOUS TABLE minutes"):
        with pytest.raises(deltaic.QueryError, match="cannot be a continuous table"):
            shop.sql(f"{statement} AS {query}")
