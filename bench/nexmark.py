"""Keeps each Nexmark query as a view while the events arrive, a batch to a commit.

events a second for each core   the events over the processor time of storing them all and refreshing the view
refresh alone                   the same without the time of storing them, which all views of a store share
over DuckDB                     the processor time of all refreshes over that of DuckDB running the query once
"""

import argparse
import statistics
import tempfile

import duckdb
import pyarrow

import deltaic
from measure import check_same, connect_duckdb, header, processor_seconds, row
from nexmark_events import MACROS, SIDE_INPUT, TABLES, events
from nexmark_queries import QUERIES

Batch = dict[str, pyarrow.Table]


def generate(duck: duckdb.DuckDBPyConnection, total: int, size: int) -> list[Batch]:
    """Also makes DuckDB's tables."""
    duck.execute(f"{MACROS}; CREATE TABLE side AS {SIDE_INPUT}")
    batches = [
        {table: duck.sql(events(table, first, min(size, total - first))).to_arrow_table() for table in TABLES}
        for first in range(0, total, size)
    ]
    for table in TABLES:
        duck.from_arrow(pyarrow.concat_tables(batch[table] for batch in batches)).create(table)
    return batches


def measure(duck: duckdb.DuckDBPyConnection, batches: list[Batch], number: int) -> tuple[float, float, float]:
    """The processor time of our writes, of our refreshes, and of DuckDB's query."""
    _, query = QUERIES[number]
    with tempfile.TemporaryDirectory() as folder, deltaic.open(folder) as store:

        def write(batch: Batch) -> None:
            with store.transaction():
                for table, rows in batch.items():
                    store.append_table(table, rows)

        store.sql(f"CREATE TABLE side AS {SIDE_INPUT}")
        for table in TABLES:
            columns = ", ".join(f"{name} {kind}" for name, kind, *_ in duck.sql(f"DESCRIBE {table}").fetchall())
            store.sql(f"CREATE TABLE {table} ({columns}) WITH (append_only = true)")
        store.sql(f"CREATE MATERIALIZED VIEW v WITH (p = 1) AS {query}")
        writes = refreshes = 0.0
        for batch in batches:
            writes += processor_seconds(write, batch)
            refreshes += processor_seconds(store.refresh)
        once = processor_seconds(duck.execute, f"CREATE OR REPLACE TABLE v AS {query}")
        check_same(store, duck, "v", f"query {number}")
        return writes, refreshes, once


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--batch", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", type=int, choices=QUERIES, default=list(QUERIES), metavar="QUERY")
    args = parser.parse_args()
    duck = connect_duckdb()
    batches = generate(duck, args.events, args.batch)
    header("Query", "Thousand events a second for each core", "Refresh alone", "Over DuckDB")
    results = []
    for number in args.only:
        writes, refreshes, once = measure(duck, batches, number)
        results.append((args.events / 1e3 / (writes + refreshes), args.events / 1e3 / refreshes, refreshes / once))
        row(f"{number} {QUERIES[number][0]}", *results[-1])
    row("geometric mean", *map(statistics.geometric_mean, zip(*results, strict=True)))


if __name__ == "__main__":
    main()
