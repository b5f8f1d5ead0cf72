"""Times one run of a pipeline, written with the builder here and in duckstring-trickle. Both commit to disk.

A run appends 1,000 orders with their key checked, builds the chain, and merges the revenue by category.
Two more lines show the enrich-once path, and a `merge_table` of rows that have not changed.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import trickle

import deltaic
from measure import seconds
from shop import orders, products

BATCH = 1000
AMOUNTS = "s1.category, s0.quantity * s1.unit_price AS revenue"
ANSWER = "SELECT category, revenue::DECIMAL(38, 2), n::BIGINT FROM result ORDER BY category"


def revenue(source: Callable[[str], Any], agg: Any) -> None:
    joined = source("orders").join(source("product"), on="product_id").select(AMOUNTS)
    joined.aggregate(by="category", revenue=agg.sum("revenue"), n=agg.count()).merge("result")


def time_deltaic(store: deltaic.Store, rows: int, rounds: int) -> float:
    def run(batch: object) -> None:
        with store.transaction():
            store.append_table("orders", batch, pk="order_id")
            revenue(store.trickle, deltaic.agg)

    store.merge_table("product", store.sql(products(rows)), pk="product_id")
    run(store.sql(orders(0, rows, rows)))
    batches = (store.sql(orders(rows + turn * BATCH, BATCH, rows)).arrow() for turn in range(rounds))
    return statistics.median(seconds(run, batch) for batch in batches)


def time_peer(duck: duckdb.DuckDBPyConnection, rows: int, rounds: int) -> float:
    def run(batch: object, first: bool = False) -> None:
        with trickle.run(duck, pipeline="bench") as pond:
            pond.append_table("orders", batch, pk="order_id")
            if first:
                pond.merge_table("product", duck.sql(products(rows)), pk="product_id")
            revenue(pond.source, trickle.agg)

    duck.execute("SET enable_progress_bar = false")
    run(duck.sql(orders(0, rows, rows)), first=True)
    # It takes no Arrow table, so its batches wait in tables of its own database.
    for turn in range(rounds):
        duck.execute(f"CREATE TABLE batch_{turn} AS {orders(rows + turn * BATCH, BATCH, rows)}")
    return statistics.median(seconds(run, duck.table(f"batch_{turn}")) for turn in range(rounds))


def show_idle_work(store: deltaic.Store, rows: int) -> None:
    def enrich() -> None:
        joined = store.trickle("orders").join(store.trickle("product"), on="product_id")
        joined.append("enriched", pk="order_id", fail_on_conflict=False, log_drops=False)

    first = seconds(enrich)
    store.merge_table("product", store.sql(products(rows, markup=1)), pk="product_id")
    print(f"Enrich-once: the first run takes {first:.1f} s, and one after every product is repriced", end=" ")
    print(f"{seconds(enrich) * 1e3:.1f} ms.")

    state = store.sql("FROM orders").arrow()
    store.merge_table("state", state, pk="order_id")
    version = store.version
    taken = seconds(store.merge_table, "state", state, pk="order_id")
    print(f"merge_table of {len(state):,} unchanged rows: {taken:.1f} s, and {store.version - version} new versions.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, deltaic.open(Path(folder) / "store") as store:
        ours = time_deltaic(store, args.rows, args.rounds)
        with duckdb.connect(f"{folder}/peer.duckdb") as duck:
            theirs = time_peer(duck, args.rows, args.rounds)
            if store.sql(ANSWER).fetchall() != duck.sql(ANSWER).fetchall():
                raise SystemExit("the two pipelines give different answers")
        print(f"Median run: {ours * 1e3:.1f} ms, duckstring-trickle {theirs * 1e3:.0f} ms: {theirs / ours:.0f} times.")
        show_idle_work(store, args.rows)


if __name__ == "__main__":
    main()
