"""Times a durable write and its refresh, beside DuckDB recomputing the view from tables in memory.

speedup  DuckDB's median time over our mean, in which merges and compaction count
growth   our mean over the same at a tenth of the rows
build    CREATE MATERIALIZED VIEW over DuckDB's median
read     a scan of orders afterwards over DuckDB's scan of one Parquet file
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb

import deltaic
from shop import JOINED, REVENUE, orders, products, seconds


class Shop:
    """The same tables in a store and in DuckDB. Each change returns the time of the store's write."""

    def __init__(self, folder: Path, rows: int) -> None:
        self.rows = rows
        self.store, self.duck = deltaic.open(folder / "store"), duckdb.connect()
        self.duck.execute("SET enable_progress_bar = false")
        self.store.sql("""CREATE TABLE orders (order_id BIGINT PRIMARY KEY, product_id BIGINT, quantity INTEGER);
                          CREATE TABLE product (product_id BIGINT PRIMARY KEY, category INTEGER,
                                                unit_price DECIMAL(10, 2))""")
        for table, query in (("orders", orders(0, rows, rows)), ("product", products(rows))):
            self.store.sql(f"INSERT INTO {table} {query}")
            self.duck.execute(f"CREATE TABLE {table} AS {query}")

    def append(self, turn: int, count: int = 1000) -> float:
        batch = self.duck.sql(orders(self.rows + turn * count, count, self.rows)).to_arrow_table()
        self.duck.from_arrow(batch).insert_into("orders")
        return seconds(self.store.append_table, "orders", batch, pk="order_id")

    def append_one(self, turn: int) -> float:
        return self.append(turn, 1)

    def reprice(self, turn: int) -> float:
        return self._change_ten("UPDATE product SET unit_price = unit_price + 1 WHERE product_id", turn)

    def delete(self, turn: int) -> float:
        return self._change_ten("DELETE FROM orders WHERE order_id", turn)

    def _change_ten(self, statement: str, turn: int) -> float:
        statement += f" IN {tuple(range(turn * 10, turn * 10 + 10))}"
        self.duck.execute(statement)
        return seconds(self.store.sql, statement)


@dataclass
class Workload:
    view: str
    #: It touches the same number of rows at every size.
    change: Callable[[Shop, int], float]


WORKLOADS = {
    "revenue": Workload(REVENUE, Shop.append),
    "one_row": Workload(REVENUE, Shop.append_one),
    "reprice": Workload(REVENUE, Shop.reprice),
    "priced": Workload(f"SELECT order_id, quantity * unit_price AS amount FROM {JOINED}", Shop.reprice),
    "extremes": Workload("SELECT quantity, min(order_id) AS oldest, count(*) AS n FROM orders GROUP BY 1", Shop.delete),
    "distinct": Workload("SELECT quantity, count(DISTINCT product_id) AS n FROM orders GROUP BY 1", Shop.append),
    "top_n": Workload("SELECT order_id, quantity FROM orders ORDER BY sqrt(order_id) LIMIT 10", Shop.delete),
    "latest": Workload(
        "SELECT product_id, order_id FROM orders"
        " QUALIFY row_number() OVER (PARTITION BY product_id ORDER BY order_id DESC) = 1",
        Shop.append,
    ),
    "median": Workload("SELECT product_id, median(quantity) AS m FROM orders GROUP BY 1", Shop.append),
    "running": Workload("SELECT order_id, sum(quantity) OVER (ORDER BY order_id) AS total FROM orders", Shop.append),
    "threshold": Workload(
        "SELECT count(*) AS n FROM orders WHERE order_id > (SELECT avg(order_id) FROM orders)", Shop.append
    ),
}


@dataclass
class Figures:
    recompute: float
    refreshes: list[float]
    build: float
    read_ratio: float


def read_ratio(shop: Shop, folder: Path) -> float:
    shop.duck.execute(f"COPY orders TO '{folder}/orders.parquet'")
    scan = "SELECT sum(quantity), max(product_id) FROM"
    ours = min(seconds(shop.store.sql, f"{scan} orders") for _ in range(3))
    return ours / min(seconds(lambda: shop.duck.sql(f"{scan} '{folder}/orders.parquet'").fetchall()) for _ in range(3))


def measure(workload: Workload, rows: int, rounds: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder), rows)
        recompute = f"CREATE OR REPLACE TABLE v AS {workload.view}"
        baseline = statistics.median(seconds(shop.duck.execute, recompute) for _ in range(3))
        build = seconds(shop.store.sql, f"CREATE MATERIALIZED VIEW v AS {workload.view}")
        refreshes = [workload.change(shop, turn) + seconds(shop.store.refresh) for turn in range(rounds)]

        shop.duck.execute(recompute)
        digest = "SELECT count(*), sum(hash(v::VARCHAR)) FROM v"
        if shop.store.sql(digest).fetchall() != shop.duck.sql(digest).fetchall():
            raise SystemExit(f"the view differs from DuckDB's answer: {workload.view}")
        with shop.store:
            return Figures(baseline, refreshes, build, read_ratio(shop, Path(folder)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="WORKLOAD")
    args = parser.parse_args()
    print("| Workload | DuckDB ms | Mean ms | Worst ms | Speedup | Growth | Build | Read |\n|---|" + "--:|" * 7)
    for name in args.only:
        small, large = (measure(WORKLOADS[name], rows, args.rounds) for rows in (args.rows // 10, args.rows))
        mean = statistics.mean(large.refreshes)
        print(
            f"| `{name}` | {large.recompute * 1e3:.0f} | {mean * 1e3:.2f} | {max(large.refreshes) * 1e3:.1f}"
            f" | {large.recompute / mean:.0f} | {mean / statistics.mean(small.refreshes):.1f}"
            f" | {large.build / large.recompute:.1f} | {large.read_ratio:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
