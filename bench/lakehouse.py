"""A view over a Delta table beside DuckDB on its files, and a source of S3 objects beside their listing.

S3 is the MinIO of the tests, so tests/python must be on PYTHONPATH. It shares the machine.
"""

import argparse
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor

import fsspec
from deltalake import DeltaTable, write_deltalake

import deltaic
import s3_server
from measure import check_same, connect_duckdb, header, row, seconds

ORDERS = """SELECT i AS id, (hash(i) % 1000)::INTEGER AS shop, DATE '2026-01-01' + (i // 100_000)::INTEGER AS day,
    ((hash(i, 1) % 100_000) / 100)::DECIMAL(10, 2) AS amount FROM range({}, {}) t(i)"""
REVENUE = "SELECT shop, count(*) AS orders, sum(amount) AS total FROM orders GROUP BY shop"


def report(label: str, ours: list[float], theirs: list[float]) -> None:
    own, peer = statistics.median(ours), statistics.median(theirs)
    row(label, own * 1000, peer * 1000, f"{own / peer:.3f}")


def delta(folder: str, rows: int, rounds: int) -> None:
    duck, table = connect_duckdb(), f"{folder}/orders"
    write_deltalake(table, duck.sql(ORDERS.format(0, rows)).to_arrow_table())
    ours, theirs = [], []
    with deltaic.open(f"{folder}/delta") as store:
        store.sql(f"CREATE SOURCE orders FROM '{table}' WITH (format = 'delta')")
        store.sql(f"CREATE MATERIALIZED VIEW revenue AS {REVENUE}; REFRESH")
        for first in range(rows, rows + 1000 * rounds, 1000):
            write_deltalake(table, duck.sql(ORDERS.format(first, first + 1000)).to_arrow_table(), mode="append")
            ours.append(seconds(store.refresh))
            duck.execute(f"CREATE OR REPLACE VIEW orders AS FROM read_parquet({DeltaTable(table).file_uris()})")
            theirs.append(seconds(duck.execute, f"CREATE OR REPLACE TABLE revenue AS {REVENUE}"))
        check_same(store, duck, "revenue", "Delta")
    report(f"1,000 rows appended to a Delta table of {rows:,}; DuckDB recomputes", ours, theirs)


def objects(folder: str, count: int, rounds: int) -> None:
    with s3_server.Minio(f"{folder}/minio") as minio, deltaic.open(f"{folder}/objects") as store:
        os.environ.update(s3_server.environment(minio.port))
        bucket = minio.bucket()

        def put(number: int) -> None:
            bucket.put(f"in/{number:08}.csv", f"n\n{number}\n")

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put, range(count)))
        store.sql(
            f"CREATE SOURCE s FROM '{bucket.uri}/in'; CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM s; REFRESH"
        )
        system = fsspec.filesystem("s3", use_listings_cache=False)
        ours, theirs = [], []
        for number in range(count, count + rounds):
            put(number)
            theirs.append(seconds(system.find, f"{bucket.uri}/in"))
            ours.append(seconds(store.refresh))
        if store.sql("FROM v").fetchall() != [(sum(range(count + rounds)),)]:
            raise SystemExit("S3: the sum is wrong")
    report(f"one object added to {count:,} in S3; s3fs lists them", ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="0 leaves Delta out")
    parser.add_argument("--objects", type=int, default=10_000, help="0 leaves S3 out")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    header("Change, and peer", "Refresh, ms", "Peer, ms", "Times the peer's")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.rows:
            delta(folder, arguments.rows, arguments.rounds)
        if arguments.objects:
            objects(folder, arguments.objects, arguments.rounds)


if __name__ == "__main__":
    main()
