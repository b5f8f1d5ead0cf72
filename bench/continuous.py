"""Feeds events through a windowed aggregate and an interval join, with expiry, and shows that nothing grows.

Each line is a tenth of the run: the time for a batch (write and refresh), that time over DuckDB's for the same two
queries on one batch, and the peaks of memory, operator state and the store's size on disk.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import duckdb

import deltaic

EVENTS_A_SECOND = 1000
QUERIES = {
    "per_minute": """SELECT time_bucket(INTERVAL 1 MINUTE, ts) AS minute, account % 100 AS region, count(*) AS n,
                     sum(amount) AS total FROM events GROUP BY ALL""",
    "unanswered": """SELECT a.ts, a.account FROM (FROM events WHERE kind = 0) a ANTI JOIN (FROM events WHERE kind = 1) b
                     ON a.account = b.account AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 5 MINUTE""",
}


def events(first: int, count: int) -> str:
    """Up to two seconds out of order. One in ten is a request, and one in ten an answer."""
    offset = f"i * {10**6 // EVENTS_A_SECOND} - (hash(i) % 2000000)::BIGINT"
    return f"""SELECT TIMESTAMP '2026-01-01' + to_microseconds({offset}) AS ts,
               (hash(i, 1) % 10000)::INTEGER AS account, (hash(i, 2) % 10)::INTEGER AS kind, (i % 97)::INTEGER AS amount
               FROM range({first}, {first + count}) t(i)"""


def own_memory() -> int:
    """Resident bytes that are not mapped files."""
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


def duckdb_seconds(duck: duckdb.DuckDBPyConnection, batch: int) -> float:
    duck.sql(f"CREATE OR REPLACE TABLE events AS {events(0, batch)}")
    start = time.perf_counter()
    for query in QUERIES.values():
        duck.sql(f"CREATE OR REPLACE TABLE answer AS {query}")
    return time.perf_counter() - start


def check(store: deltaic.Store, duck: duckdb.DuckDBPyConnection, total: int) -> None:
    """Compares ten minutes near the end with DuckDB's answer."""
    end = f"TIMESTAMP '2026-01-01' + INTERVAL {total // EVENTS_A_SECOND // 60 - 6} MINUTE"
    recent = 20 * 60 * EVENTS_A_SECOND
    duck.sql(f"CREATE OR REPLACE TABLE events AS {events(total - recent, recent)}")
    for name, query in QUERIES.items():
        span = f"WHERE #1 >= {end} - INTERVAL 10 MINUTE AND #1 < {end} ORDER BY ALL"
        wanted = duck.sql(f"FROM ({query}) {span}").fetchall()
        assert wanted and store.sql(f"FROM {name} {span}").fetchall() == wanted, f"{name} is wrong"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000_000)
    parser.add_argument("--batch", type=int, default=200_000)
    args = parser.parse_args()
    duck = duckdb.connect()
    with tempfile.TemporaryDirectory() as folder, deltaic.open(folder) as store:
        store.sql("""CREATE TABLE events (ts TIMESTAMP, account INTEGER, kind INTEGER, amount INTEGER)
                     WITH (append_only = true, event_time = 'ts', lateness = '2 seconds', expire_after = '1 hour')""")
        for name, query in QUERIES.items():
            store.sql(f"CREATE CONTINUOUS TABLE {name} WITH (expire_after = '2 hours') AS {query}")
        print("events (M)  batch ms  over DuckDB  memory MB  state MB  disk MB")
        tenth = args.events // 10
        for start in range(0, args.events, tenth):
            times, peaks = [], []
            for first in range(start, start + tenth, args.batch):
                rows = duck.sql(events(first, args.batch)).to_arrow_table()
                began = time.perf_counter()
                store.append_table("events", rows)
                store.refresh()
                times.append(time.perf_counter() - began)
                state = store.sql("SELECT sum(state_bytes) FROM deltaic_objects()").fetchall()[0][0]
                peaks.append(
                    (own_memory(), state, sum(f.stat().st_size for f in Path(folder).rglob("*") if f.is_file()))
                )
            mean, (memory, state, disk) = statistics.mean(times), (max(each) / 1e6 for each in zip(*peaks, strict=True))
            ratio = mean / min(duckdb_seconds(duck, args.batch) for _ in range(3))
            print(
                f"{(start + tenth) / 1e6:10.0f}{mean * 1e3:10.1f}{ratio:13.2f}{memory:11.0f}{state:10.1f}{disk:9.0f}",
                flush=True,
            )
        check(store, duck, args.events)


if __name__ == "__main__":
    main()
