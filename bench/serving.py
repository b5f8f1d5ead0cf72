"""Times small writes from many threads, beside SQLite keeping the same totals with a trigger. Both sync each commit.

It also shows how one small write grows with the number of other views, and of statements in its transaction.
"""

import argparse
import sqlite3
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deltaic
from measure import header, row, seconds

Run = Callable[[str, list[int]], object]


def connect_sqlite(folder: Path) -> sqlite3.Connection:
    peer = sqlite3.connect(folder / "peer.db", isolation_level=None, timeout=60)
    peer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    return peer


def inserts_per_second(connect: Callable[[], Run], threads: int, keys: range, customers: int) -> float:
    def insert(own_keys: range) -> None:
        run = connect()
        for key in own_keys:
            run("INSERT INTO orders VALUES (?, ?, 10)", [key, key * 7919 % customers])

    with ThreadPoolExecutor(threads) as pool:
        return len(keys) / seconds(lambda: list(pool.map(insert, (keys[i::threads] for i in range(threads)))))


def time_writers(store: deltaic.Store, folder: Path, orders: int, writes: int) -> None:
    customers = orders // 5
    store.sql(f"""
        CREATE TABLE orders (id BIGINT PRIMARY KEY, customer BIGINT, amount INT);
        INSERT INTO orders SELECT i, i % {customers}, 10 FROM range({orders}) t(i);
        CREATE MATERIALIZED VIEW totals WITH (refresh = 'on_commit') AS
        SELECT customer, sum(amount) AS total FROM orders GROUP BY customer""")
    peer = connect_sqlite(folder)
    peer.executescript("""
        CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INT, amount INT);
        CREATE TABLE totals (customer INTEGER PRIMARY KEY, total INT);
        CREATE TRIGGER add_up AFTER INSERT ON orders BEGIN
          INSERT INTO totals VALUES (new.customer, new.amount) ON CONFLICT DO UPDATE SET total = total + new.amount;
        END;
        BEGIN""")
    peer.executemany("INSERT INTO orders VALUES (?, ?, 10)", ((key, key % customers) for key in range(orders)))
    peer.execute("COMMIT")

    for done, threads in enumerate((1, 8)):
        keys = range(orders + done * writes, orders + (done + 1) * writes)
        ours = inserts_per_second(lambda: store.connect().sql, threads, keys, customers)
        theirs = inserts_per_second(lambda: connect_sqlite(folder).execute, threads, keys, customers)
        row(f"inserts a second, {threads} at a time: Deltaic; SQLite", ours, theirs, ours / theirs)
    totals = "SELECT customer, total FROM totals ORDER BY customer"
    if store.sql(totals).fetchall() != peer.execute(totals).fetchall():
        raise SystemExit("the totals differ from SQLite's")


def time_among_views(store: deltaic.Store, many: int) -> None:
    times = []
    for added in (range(many // 16), range(many // 16, many)):
        for i in added:
            store.sql(f"CREATE TABLE t{i} (x INT); CREATE MATERIALIZED VIEW v{i} AS SELECT sum(x) FROM t{i}")
        store.sql("INSERT INTO t0 FROM range(1000); REFRESH")
        times.append(
            1000 * statistics.median(seconds(store.sql, "INSERT INTO t0 VALUES (1); REFRESH") for _ in range(99))
        )
    row(f"a write and `REFRESH`, ms: among {many:,} views; among {many // 16:,}", *times[::-1], times[1] / times[0])


def time_in_transaction(store: deltaic.Store, many: int) -> None:
    def update(count: int) -> None:
        with store.transaction():
            for key in range(count):
                store.sql("UPDATE orders SET amount = amount + 1 WHERE id = ?", [key])

    short, long = (1000 * seconds(update, count) / count for count in (many // 16, many))
    row(f"an update, ms: in a transaction of {many:,}; of {many // 16:,}", long, short, long / short)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--writes", type=int, default=8_000)
    parser.add_argument("--views", type=int, default=1_600)
    args = parser.parse_args()
    header("Measure", "First", "Second", "Ratio")
    with tempfile.TemporaryDirectory() as folder, deltaic.open(Path(folder) / "store") as store:
        time_writers(store, Path(folder), args.rows, args.writes)
        time_in_transaction(store, args.writes)
        time_among_views(store, args.views)


if __name__ == "__main__":
    main()
