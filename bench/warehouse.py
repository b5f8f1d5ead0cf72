"""Keeps all queries of TPC-H or TPC-DS as views of one store, while 0.1% of the facts come and another 0.1% go.

A round is one transaction of SQL that makes the change, and a refresh of every view. DuckDB, on a file of its own and
without keys, makes the same change and runs each query that reads a changed table.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import duckdb

import deltaic
from measure import check_same, connect_duckdb, header, row, seconds

#: Any other table's key is its first column.
KEYS = {
    "partsupp": "ps_partkey, ps_suppkey",
    "lineitem": "l_orderkey, l_linenumber",
    "store_sales": "ss_item_sk, ss_ticket_number",
    "store_returns": "sr_item_sk, sr_ticket_number",
    "catalog_sales": "cs_item_sk, cs_order_number",
    "catalog_returns": "cr_item_sk, cr_order_number",
    "web_sales": "ws_item_sk, ws_order_number",
    "web_returns": "wr_item_sk, wr_order_number",
    "inventory": "inv_date_sk, inv_item_sk, inv_warehouse_sk",
}
#: The facts, each with the column that puts its rows in lots. So an order comes and goes with its lines.
FACTS = {"orders": "o_orderkey", "lineitem": "l_orderkey"} | {
    table: key.split(", ")[1] for table, key in KEYS.items() if table.endswith(("_sales", "_returns"))
}
LOTS = 1000


def megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6


def read_query(duck: duckdb.DuckDBPyConnection, file: Path) -> str:
    """Ties at a final LIMIT are broken by the other columns, so that there is one right answer."""
    query = file.read_text().strip().rstrip(";").strip()
    limit = re.search(r"LIMIT\s+\d+$", query, re.IGNORECASE)
    if not limit:
        return query
    every_column = ", ".join(str(i + 1) for i in range(len(duck.sql(query).columns)))
    is_ordered = re.search(r"ORDER\s+BY(?:[^()]|\((?:[^()]|\([^()]*\))*\))*$", query, re.IGNORECASE)
    return f"{query[: limit.start()]}{',' if is_ordered else 'ORDER BY'} {every_column} {limit[0]}"


class Warehouse:
    """The same tables in a store and in DuckDB. One lot is always absent. Pairs of times are ours and DuckDB's."""

    def __init__(self, store: deltaic.Store, folder: Path, dimensions: list[str]) -> None:
        self.store, self.duck, self.folder = store, connect_duckdb(str(folder / "peer.duckdb")), folder
        self.moving: dict[str, tuple[str, str]] = {}
        loads = [self._load(file.stem, file.stem in dimensions) for file in sorted(folder.glob("*.parquet"))]
        self.load_times = [sum(times) for times in zip(*loads, strict=True)]

    def _load(self, table: str, moves: bool) -> tuple[float, float]:
        rows = f"FROM '{self.folder / table}.parquet'"
        described = self.duck.sql(f"DESCRIBE {rows}").fetchall()
        columns, key = ", ".join(f"{name} {kind}" for name, kind, *_ in described), KEYS.get(table, described[0][0])
        if moves or table in FACTS:
            self.moving[table] = (key, f"hash({FACTS.get(table, key)}) % {LOTS}")
            rows += f" WHERE {self.moving[table][1]} > 0"
        fill = f"INSERT INTO {table} {rows}"
        return (
            seconds(self.store.sql, f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({key})); {fill}"),
            seconds(self.duck.execute, f"CREATE TABLE {table} ({columns}); {fill}; CHECKPOINT"),
        )

    def turn_over(self, absent: int) -> tuple[float, float]:
        """Inserts the absent lot, and deletes the next by its keys."""
        given, script = {}, "BEGIN;"
        for table, (key, lot) in self.moving.items():
            rows = f"FROM '{self.folder / table}.parquet' WHERE {lot} ="
            given[f"new_{table}"] = self.duck.sql(f"{rows} {absent}").to_arrow_table()
            given[f"old_{table}"] = self.duck.sql(f"SELECT {key} {rows} {absent + 1}").to_arrow_table()
            same = " AND ".join(f"{table}.{column} = old.{column}" for column in key.split(", "))
            script += f"INSERT INTO {table} FROM new_{table}; DELETE FROM {table} USING old_{table} old WHERE {same};"
        for name, frame in given.items():
            self.duck.register(name, frame)
        theirs = seconds(self.duck.execute, script + "COMMIT")
        return seconds(self.store.sql, script + "COMMIT", tables=given), theirs

    def recompute(self, queries: Iterable[tuple[str, str]]) -> float:
        return sum(seconds(self.duck.execute, f"CREATE OR REPLACE TEMP TABLE {name} AS {it}") for name, it in queries)


def report(warehouse: Warehouse, files: list[Path], rounds: int) -> None:
    def compare(label: str, ours: float, theirs: float, unit: float = 1) -> None:
        row(label, ours * unit, theirs * unit, theirs / ours)

    store, folder = warehouse.store, warehouse.folder
    views = {f"v{file.stem}": read_query(warehouse.duck, file) for file in files}
    header("Work", "Deltaic", "DuckDB", "DuckDB over Deltaic")
    compare("loading the tables, s", *warehouse.load_times)
    compare("the tables on disk, MB", megabytes(folder / "store"), megabytes(folder / "peer.duckdb"))
    once = min(warehouse.recompute(views.items()) for _ in range(2))
    compare("each as a plain query, s", sum(seconds(store.sql, query) for query in views.values()), once)
    build = sum(seconds(store.sql, f"CREATE MATERIALIZED VIEW {name} AS {query}") for name, query in views.items())
    compare("building the views, s", build, once)

    times = [(*warehouse.turn_over(turn), seconds(store.refresh)) for turn in range(rounds)]
    their_write = statistics.median(theirs for _, theirs, _ in times)
    reached = [it for it in views.items() if any(re.search(rf"\b{table}\b", it[1]) for table in warehouse.moving)]
    their_round = their_write + statistics.median(warehouse.recompute(reached) for _ in range(3))
    compare("a round's write, ms", statistics.mean(write for write, _, _ in times), their_write, 1e3)
    compare("a round, ms", statistics.mean(write + refresh for write, _, refresh in times), their_round, 1e3)
    compare("the worst round, ms", max(write + refresh for write, _, refresh in times), their_round, 1e3)

    warehouse.recompute(it for it in views.items() if it not in reached)
    for name in views:
        check_same(store, warehouse.duck, name, name)
    store.close()
    warehouse.duck.close()
    compare("all on disk, MB", megabytes(folder / "store"), megabytes(folder / "peer.duckdb"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=("tpch", "tpcds"))
    parser.add_argument("--scale", default="1")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--also", nargs="+", default=[], metavar="TABLE", help="dimensions that change too")
    parser.add_argument("--memory-limit", help="for the store")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, deltaic.open(Path(folder) / "store") as store:
        generate = ["tpcgen-cli", args.suite, "parquet", "-s", args.scale, "--output-dir", folder]
        subprocess.run(generate, check=True, capture_output=True)
        if args.memory_limit:
            store.sql(f"SET memory_limit = '{args.memory_limit}'")
        files = sorted(Path(os.environ["DELTAIC_QUERIES"], args.suite).glob("*.sql"))
        report(Warehouse(store, Path(folder), args.also), files, args.rounds)


if __name__ == "__main__":
    main()
