"""Shows when a rebuild is quicker than applying the change, and how well a view without a `p` chooses.

Each figure is an incremental refresh's time over a rebuild's, after that share of the orders was updated. It is in bold
where the view rebuilt itself. A choice is good if the way that it took is within 20% of the quicker one.
"""

import argparse
import tempfile
from pathlib import Path

from measure import figure, header, row, seconds
from refresh import WORKLOADS
from shop import Shop

PERCENTAGES = (1, 3, 10, 20, 30, 50, 100)


def measure(query: str, rows: int) -> list[tuple[float, bool]]:
    """For each share: the ratio, and whether the view chose to rebuild."""
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder), rows)
        with shop.store as store:
            for view in ("refreshed WITH (p = 1)", "rebuilt", "v"):
                store.sql(f"CREATE MATERIALIZED VIEW {view} AS {query}")
            found = []
            for percentage in PERCENTAGES:
                update = f"UPDATE orders SET quantity = quantity % 50 + 1 WHERE hash(order_id, 2) % 100 < {percentage}"
                store.sql(update)
                shop.duck.execute(update)
                rebuilds = store.refresh("v")[0].strategy == "full"
                ratio = seconds(store.refresh, "refreshed") / seconds(store.refresh, "rebuilt", full=True)
                found.append((ratio, rebuilds))
            shop.check(query)
            return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_000_000)
    args = parser.parse_args()
    header("Workload", *(f"{percentage}%" for percentage in PERCENTAGES), "Good choices")
    for name in ("revenue", "priced", "extremes", "distinct", "median"):
        found = measure(WORKLOADS[name].view, args.rows)
        good = sum((1 / ratio if rebuilds else ratio) <= 1.2 for ratio, rebuilds in found)
        cells = (f"**{figure(ratio)}**" if rebuilds else ratio for ratio, rebuilds in found)
        row(f"`{name}`", *cells, f"{good} of {len(found)}")


if __name__ == "__main__":
    main()
