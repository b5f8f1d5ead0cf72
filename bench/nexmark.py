"""Keeps each Nexmark query current while the events arrive, a batch to a commit.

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
from nexmark_queries import CONTINUOUS, FOR_DUCKDB, QUERIES, SINKS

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


def define(store: deltaic.Store, duck: duckdb.DuckDBPyConnection, number: int, files: str) -> None:
    store.sql(f"CREATE TABLE side AS {SIDE_INPUT}")
    for table in TABLES:
        columns = [f"{name} {kind}" for name, kind, *_ in duck.sql(f"DESCRIBE {table}").fetchall()]
        options = ["append_only = true"]
        if table == "bid" and number in CONTINUOUS:
            options.append(CONTINUOUS[number])
            columns += ["arrived TIMESTAMPTZ"] * ("arrived" in CONTINUOUS[number])
        store.sql(f"CREATE TABLE {table} ({', '.join(columns)}) WITH ({', '.join(options)})")
    kind = "CONTINUOUS TABLE v" if number in CONTINUOUS else "MATERIALIZED VIEW v WITH (p = 1)"
    store.sql(f"CREATE {kind} AS {QUERIES[number][1]}")
    if number in SINKS:
        store.sql(f"CREATE SINK log FROM v TO '{files}/' WITH ({SINKS[number]})")


def run_in_duckdb(duck: duckdb.DuckDBPyConnection, batches: list[Batch], number: int, files: str) -> float:
    query = FOR_DUCKDB.get(number, QUERIES[number][1])
    if "arrived" in query:
        duck.execute("CREATE OR REPLACE TABLE arrivals (bidder BIGINT, arrived TIMESTAMPTZ)")
        for batch in batches:
            duck.from_arrow(batch["bid"]).select(f"bidder, TIMESTAMPTZ '{arrival(batch)}'").insert_into("arrivals")
        query = query.replace("FROM bid", "FROM arrivals")
    once = processor_seconds(duck.execute, f"CREATE OR REPLACE TABLE v AS {query}")
    if number in SINKS:
        once += processor_seconds(duck.execute, f"COPY v TO '{files}' (FORMAT parquet, PARTITION_BY (day, minute))")
    return once


def arrival(batch: Batch) -> str:
    """The events come faster than they happen, so the store's clock is set to keep their pace."""
    return f"{batch['bid']['ts'][-1].as_py()}+00"


def measure(duck: duckdb.DuckDBPyConnection, batches: list[Batch], number: int) -> tuple[float, float, float]:
    """The processor time of our writes, of our refreshes, and of DuckDB's query."""
    with tempfile.TemporaryDirectory() as folder, deltaic.open(f"{folder}/store") as store:

        def write(batch: Batch) -> None:
            with store.transaction():
                for table, rows in batch.items():
                    if table == "bid" and "arrived" in QUERIES[number][1]:
                        store.sql("INSERT INTO bid SELECT *, now() FROM batch", tables={"batch": rows})
                    else:
                        store.append_table(table, rows)

        define(store, duck, number, f"{folder}/ours")
        writes = refreshes = 0.0
        for batch in batches:
            store.sql(f"SET deltaic_clock = '{arrival(batch)}'")
            writes += processor_seconds(write, batch)
            refreshes += processor_seconds(store.refresh)
        # A silence closes the last windows.
        store.sql("SET deltaic_clock = now() + INTERVAL 1 MINUTE")
        if "'ts'" in CONTINUOUS.get(number, ""):
            store.sql(f"CALL advance_watermark('bid', TIMESTAMPTZ '{arrival(batches[-1])}' + INTERVAL 1 MINUTE)")
        refreshes += processor_seconds(store.refresh)
        once = run_in_duckdb(duck, batches, number, f"{folder}/theirs")
        check_same(store, duck, "v", f"query {number}")
        if number in SINKS:
            for engine, files in ((store, "ours"), (duck, "theirs")):
                engine.sql(f"""CREATE OR REPLACE VIEW logged AS SELECT auction, bidder, price, ts, extra, day, minute
                               FROM read_parquet('{folder}/{files}/**/*.parquet', hive_partitioning = true)""")
            check_same(store, duck, "logged", f"the files of query {number}")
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
