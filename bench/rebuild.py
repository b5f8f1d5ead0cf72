"""Finds the share of changed rows at which a rebuild is quicker than applying the change, which is where to set `p`.

Each figure is an incremental refresh's processor time over a rebuild's, after that share of the orders was updated.
"""

import argparse
import tempfile
from pathlib import Path

from measure import header, processor_seconds, row
from refresh import WORKLOADS
from shop import Shop

PERCENTAGES = (1, 10, 20, 30, 50, 100)


def ratios(query: str, rows: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder), rows)
        with shop.store as store:
            for view in ("v", "rebuilt"):
                store.sql(f"CREATE MATERIALIZED VIEW {view} WITH (p = 1) AS {query}")
            found = []
            for percentage in PERCENTAGES:
                update = f"UPDATE orders SET quantity = quantity % 50 + 1 WHERE hash(order_id, 2) % 100 < {percentage}"
                store.sql(update)
                shop.duck.execute(update)
                incremental = processor_seconds(store.refresh, "v")
                found.append(incremental / processor_seconds(store.refresh, "rebuilt", full=True))
            shop.check(query)
            return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_000_000)
    args = parser.parse_args()
    header("Workload", *(f"{percentage}%" for percentage in PERCENTAGES))
    for name in ("revenue", "priced", "extremes", "distinct", "median"):
        row(f"`{name}`", *ratios(WORKLOADS[name].view, args.rows))


if __name__ == "__main__":
    main()
