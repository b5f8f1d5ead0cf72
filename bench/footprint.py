"""Measures the use of a second core, the time to start, and the size on disk."""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import deltaic
from measure import header, row, seconds
from shop import REVENUE, Shop


def large_change(rows: int, cores: int) -> list[float]:
    """The median refresh after a tenth more orders, and the same with their write.

    A process counts its cores once, so this needs a new one.
    """
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder), rows)
        with shop.store as store:
            store.sql(f"CREATE MATERIALIZED VIEW v AS {REVENUE}")
            times = [(shop.append(turn, rows // 10), seconds(store.refresh)) for turn in range(5)]
            shop.check(REVENUE)
            return [statistics.median(refresh for _, refresh in times), statistics.median(map(sum, times))]


def show_threads(rows: int) -> None:
    times = []
    for cores in (1, 2):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            times.append(process.submit(large_change, rows, cores).result())
    for work, one, two in zip(("refresh after", "write and refresh of"), *times, strict=True):
        row(f"{work} {rows // 10:,} orders, ms: one core; two", one * 1e3, two * 1e3, one / two)


def show_start() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with deltaic.open(folder) as store:
            store.sql("CREATE TABLE t AS SELECT i, i % 100 AS k FROM range(100000) t(i)")
            for number in range(100):
                store.sql(f"CREATE MATERIALIZED VIEW v{number} AS SELECT k, sum(i + {number}) FROM t GROUP BY k")
        commands = (["deltaic", "sql", "--store", folder, "SELECT 1"], ["duckdb_start"])
        turns = [[seconds(subprocess.run, it, check=True, capture_output=True) for it in commands] for _ in range(30)]
    ours, theirs = (statistics.median(times) for times in zip(*turns, strict=True))
    row("`SELECT 1` in a new process, ms: a store with 100 views; DuckDB", ours * 1e3, theirs * 1e3, ours / theirs)


def show_disk(rows: int) -> None:
    def megabytes(folder: Path, pattern: str) -> float:
        return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file()) / 1e6

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shop = Shop(folder, rows)
        with shop.store as store:
            store.sql(f"CREATE MATERIALIZED VIEW v AS {REVENUE}")
            shop.check(REVENUE)
        for table in ("orders", "product"):
            shop.duck.execute(f"COPY {table} TO '{folder / table}.parquet'")
        ours, theirs = megabytes(folder, "store/**/*"), megabytes(folder, "*.parquet")
    row("on disk, MB: the store with `revenue`; its tables as Parquet", ours, theirs, ours / theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    args = parser.parse_args()
    header("Measure", "First", "Second", "Ratio")
    show_threads(args.rows)
    show_start()
    show_disk(args.rows)


if __name__ == "__main__":
    main()
