"""Charts the time to bring `revenue` up to date after 1,000 new orders, by the size of the table, for each engine.

Feldera's dbsp takes part if `make bench-dbsp` has built it, and then meets every change of that view. Pathway takes
part if `make bench-pathway` has installed it.
"""

import argparse
import json
import math
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

import refresh
from builder import ANSWER, time_peer
from measure import connect_duckdb, header, row, seconds
from shop import REVENUE, Shop

#: duckstring-trickle is given fewer rounds, for being slow.
ROUNDS, TRICKLE_ROUNDS = 100, 5
DBSP = "dbsp_revenue"
#: Each workload of refresh.py that has the view, with its change as the dbsp program names it.
DBSP_CHANGES = {"one_row": "1", "revenue": "1000", "reprice": "reprice", "bulk": "100000"}
PATHWAY = Path("build/pathway/bin/python").absolute()
#: It holds every row in memory.
MOST_PATHWAY_ROWS = 10_000_000


def report_of(*command: object, folder: str | None = None) -> Any:
    return json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, cwd=folder).stdout)


def time_pathway(shop: Shop, folder: str) -> float:
    """Gives it the orders that the shop began with, and then those that came since."""
    shop.duck.execute(f"""
        COPY (SELECT product_id, quantity FROM orders WHERE order_id < {shop.rows}) TO '{folder}/orders.csv';
        COPY (SELECT *, (100 * unit_price)::BIGINT AS cents FROM product) TO '{folder}/product.csv'""")
    batches = shop.duck.sql(
        f"SELECT list([product_id, quantity]) FROM orders WHERE order_id >= {shop.rows} GROUP BY order_id // 1000"
    )
    Path(folder, "new_orders.json").write_text(json.dumps([batch for (batch,) in batches.fetchall()]))
    report = report_of(PATHWAY, Path(__file__).resolve().with_name("pathway_revenue.py"), shop.rows, folder=folder)
    answer = shop.duck.sql(f"SELECT category, (100 * revenue)::BIGINT, n FROM ({REVENUE}) ORDER BY 1").fetchall()
    if list(map(tuple, report["rows"])) != answer:
        raise SystemExit("Pathway's answer differs from DuckDB's")
    return float(report["mean_seconds"])


def measure(rows: int) -> dict[str, float]:
    """Seconds, by engine."""
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder), rows)
        with shop.store as store, connect_duckdb(f"{folder}/trickle.duckdb") as trickle:
            recompute = shop.recompute(REVENUE)
            store.sql(f"CREATE MATERIALIZED VIEW v AS {REVENUE}")
            times = []
            for turn in range(ROUNDS):
                times.append(shop.append(turn) + seconds(store.refresh))
                if turn + 1 == TRICKLE_ROUNDS:
                    answer = shop.duck.sql(f"WITH result AS ({REVENUE}) {ANSWER}").fetchall()
            shop.check(REVENUE)
            found = {"Deltaic": statistics.mean(times)}
            if shutil.which(DBSP):
                found["dbsp, in memory"] = report_of(DBSP, rows, f"1000={ROUNDS}")["1000"]
            found["DuckDB, recomputing"] = recompute
            found["duckstring-trickle"] = time_peer(trickle, rows, TRICKLE_ROUNDS)
            if trickle.sql(ANSWER).fetchall() != answer:
                raise SystemExit("duckstring-trickle's answer differs from DuckDB's")
        if PATHWAY.exists():
            found["Pathway, in memory"] = time_pathway(shop, folder) if rows <= MOST_PATHWAY_ROWS else math.nan
    return found


def compare_with_dbsp(rows: int) -> None:
    """Deltaic writes and refreshes in one commit."""
    header("Workload", "Deltaic, ms", "dbsp, ms", "Speedup")
    builds = []
    for name, change in DBSP_CHANGES.items():
        ours = refresh.measure(refresh.WORKLOADS[name], rows, ROUNDS, "WITH (refresh = 'on_commit')")
        theirs = report_of(DBSP, rows, f"{change}={len(ours.refreshes)}")
        mean = statistics.mean(ours.refreshes)
        row(f"`{name}`", mean * 1e3, theirs[change] * 1e3, theirs[change] / mean)
        builds.append((ours.build, theirs["build"]))
    our_build, their_build = map(statistics.median, zip(*builds, strict=True))
    row("first build", our_build * 1e3, their_build * 1e3, their_build / our_build)


def draw(results: dict[int, dict[str, float]], file: Path) -> None:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for engine in results[min(results)]:
        axes.loglog(list(results), [times[engine] * 1e3 for times in results.values()], marker="o", label=engine)
    axes.set(xlabel="orders in the table", ylabel="milliseconds", title="Revenue by category after 1,000 new orders")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000, 10_000_000, 30_000_000])
    parser.add_argument("--dbsp-rows", type=int, default=10_000_000)
    parser.add_argument("--chart", type=Path, default=Path("build/refresh.svg"))
    args = parser.parse_args()
    results = {rows: measure(rows) for rows in args.rows}
    header("Orders", *(f"{engine}, ms" for engine in results[args.rows[0]]))
    for rows, times in results.items():
        row(f"{rows:,}", *("" if math.isnan(time) else time * 1e3 for time in times.values()))
    draw(results, args.chart)
    if shutil.which(DBSP):
        compare_with_dbsp(args.dbsp_rows)


if __name__ == "__main__":
    main()
