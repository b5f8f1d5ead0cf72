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

from measure import header, row, seconds
from shop import JOINED, REVENUE, Shop


@dataclass
class Workload:
    view: str
    #: It touches the same number of rows at every size.
    change: Callable[[Shop, int], float]
    #: Where more rounds would outgrow the table.
    most_rounds: int | None = None


WORKLOADS = {
    "revenue": Workload(REVENUE, Shop.append),
    "one_row": Workload(REVENUE, Shop.append_one),
    "reprice": Workload(REVENUE, Shop.reprice),
    "bulk": Workload(REVENUE, Shop.append_many, most_rounds=10),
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
    "clock": Workload(
        "SELECT quantity, count(*) AS n FROM orders WHERE to_timestamp(order_id * 100000) > now() GROUP BY 1",
        Shop.append,
    ),
    "tree": Workload(
        "WITH RECURSIVE below(id, depth) AS (SELECT 0::BIGINT, 0 UNION ALL"
        " SELECT order_id, depth + 1 FROM orders JOIN below ON order_id // 10 = id WHERE order_id > 0)"
        " SELECT depth, count(*) AS n FROM below GROUP BY depth",
        Shop.append,
    ),
    "reach": Workload(
        "WITH RECURSIVE seen(id) AS (SELECT 0::BIGINT UNION"
        " SELECT order_id // 100 FROM orders JOIN seen ON product_id = id) SELECT count(*) AS n FROM seen",
        Shop.delete,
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


def measure(workload: Workload, rows: int, rounds: int, options: str = "") -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder), rows)
        baseline = shop.recompute(workload.view)
        build = seconds(shop.store.sql, f"CREATE MATERIALIZED VIEW v {options} AS {workload.view}")
        turns = range(min(rounds, workload.most_rounds or rounds))
        refreshes = [workload.change(shop, turn) + seconds(shop.store.refresh) for turn in turns]
        shop.check(workload.view)
        with shop.store:
            return Figures(baseline, refreshes, build, read_ratio(shop, Path(folder)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="WORKLOAD")
    args = parser.parse_args()
    header("Workload", "DuckDB ms", "Mean ms", "Worst ms", "Speedup", "Growth", "Build", "Read")
    for name in args.only:
        small, large = (measure(WORKLOADS[name], rows, args.rounds) for rows in (args.rows // 10, args.rows))
        mean = statistics.mean(large.refreshes)
        times = (large.recompute * 1e3, mean * 1e3, max(large.refreshes) * 1e3)
        growth = mean / statistics.mean(small.refreshes)
        row(f"`{name}`", *times, large.recompute / mean, growth, large.build / large.recompute, large.read_ratio)


if __name__ == "__main__":
    main()
