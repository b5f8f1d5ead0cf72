"""Keeps each TPC-H query as a view, one at a time, while 0.1% of the orders and their lines come and 0.1% go.

speedup  DuckDB's median time for the query, on tables in memory, over our mean refresh with its commit
write    the transaction that changes the two tables, which all views of a store would share
build    CREATE MATERIALIZED VIEW over DuckDB's median

The means of the refreshes leave out the queries that read neither table.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb

import deltaic
from measure import check_same, connect_duckdb, header, row, seconds

KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey, ps_suppkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey, l_linenumber",
}
#: A lot is a thousandth of the orders, scattered over the whole table.
LOTS = {"orders": "hash(o_orderkey) % 1000", "lineitem": "hash(l_orderkey) % 1000"}


class Warehouse:
    """The same tables in a store and in DuckDB. One lot is always absent."""

    def __init__(self, store: deltaic.Store, data: Path, turns: int) -> None:
        self.store, self.duck, self.absent = store, connect_duckdb(), 0
        for table, key in KEYS.items():
            file = f"'{data / table}.parquet'"
            present = f"FROM {file} WHERE {LOTS.get(table, 1)} > 0"
            self.duck.execute(f"CREATE TABLE {table} AS {present}")
            columns = ", ".join(f"{name} {kind}" for name, kind, *_ in self.duck.sql(f"DESCRIBE {table}").fetchall())
            store.sql(f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({key})); INSERT INTO {table} {present}")
            if table in LOTS:
                self.duck.execute(f"CREATE TABLE moving_{table} AS FROM {file} WHERE {LOTS[table]} <= {turns}")

    def turn_over(self) -> float:
        """Inserts the absent lot and deletes the next. Returns the time of the store's write."""
        coming, going = self.absent, self.absent + 1
        self.absent = going
        changes = {}
        for table, lot in LOTS.items():
            changes[table] = self.duck.sql(
                f"SELECT *, if({lot} = {coming}, 1, -1) AS _weight FROM moving_{table}"
                f" WHERE {lot} IN ({coming}, {going})"
            ).to_arrow_table()
            self.duck.execute(f"INSERT INTO {table} FROM moving_{table} WHERE {lot} = {coming}")
            self.duck.execute(f"DELETE FROM {table} WHERE {lot} = {going}")

        def write() -> None:
            with self.store.transaction():
                for table, change in changes.items():
                    self.store.apply_zset(table, change)

        return seconds(write)


@dataclass
class Figures:
    recompute: float
    build: float
    write: float
    refresh: float
    #: Whether the query reads a table that changes.
    moves: bool


def read_query(number: int, duck: duckdb.DuckDBPyConnection) -> str:
    """Ties at a final LIMIT are broken by the other columns, so that there is one right answer."""
    query = (Path(os.environ["DELTAIC_QUERIES"]) / "tpch" / f"q{number:02}.sql").read_text().strip().rstrip(";")
    every_column = ", ".join(str(i + 1) for i in range(len(duck.sql(query).columns)))
    return re.sub(r"LIMIT\s+\d+$", rf", {every_column} \g<0>", query)


def measure(warehouse: Warehouse, number: int, rounds: int) -> Figures:
    store, duck = warehouse.store, warehouse.duck
    query = read_query(number, duck)
    build = seconds(store.sql, f"CREATE MATERIALIZED VIEW v AS {query}")
    moves = any(re.search(rf"\b{table}\b", query) for table in LOTS)
    writes, refreshes = [], []
    for _ in range(rounds):
        writes.append(warehouse.turn_over())
        refreshes.append(seconds(store.refresh))
    recompute = statistics.median(seconds(duck.execute, f"CREATE OR REPLACE TABLE v AS {query}") for _ in range(3))
    check_same(store, duck, "v", f"query {number}")
    store.sql("DROP MATERIALIZED VIEW v")
    return Figures(recompute, build, statistics.mean(writes), statistics.mean(refreshes), moves)


def report(warehouse: Warehouse, numbers: list[int], rounds: int) -> None:
    header("Query", "DuckDB ms", "Build", "Refresh ms", "Speedup", "Write ms", "Speedup with the write")
    builds, changes = [], []
    for number in numbers:
        it = measure(warehouse, number, rounds)
        builds.append((it.recompute * 1e3, it.build / it.recompute))
        if it.moves:
            both = it.write + it.refresh
            changes.append((it.refresh * 1e3, it.recompute / it.refresh, it.write * 1e3, it.recompute / both))
        row(number, *builds[-1], *(changes[-1] if it.moves else [""] * 4))
    means = (statistics.geometric_mean(column) for rows in (builds, changes) for column in zip(*rows, strict=True))
    row("geometric mean", *means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", default="1")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--only", nargs="+", type=int, default=list(range(1, 23)), metavar="QUERY")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, deltaic.open(Path(folder) / "store") as store:
        generate = ["tpcgen-cli", "tpch", "parquet", "-s", args.scale, "--output-dir", folder]
        subprocess.run(generate, check=True, capture_output=True)
        report(Warehouse(store, Path(folder), args.rounds * len(args.only)), args.only, args.rounds)


if __name__ == "__main__":
    main()
