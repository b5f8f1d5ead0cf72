"""Charts the time to bring `revenue` up to date after 1,000 new orders, by the size of the table, for each engine.

Feldera's dbsp takes part if `make bench-dbsp` has built it.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from builder import ANSWER, time_peer
from measure import connect_duckdb, header, row, seconds
from shop import REVENUE, Shop

#: duckstring-trickle is given fewer rounds, for being slow.
ROUNDS, TRICKLE_ROUNDS = 100, 5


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
            found = {
                "Deltaic": statistics.mean(times),
                "DuckDB, recomputing": recompute,
                "duckstring-trickle": time_peer(trickle, rows, TRICKLE_ROUNDS),
            }
            if trickle.sql(ANSWER).fetchall() != answer:
                raise SystemExit("duckstring-trickle's answer differs from DuckDB's")
    if shutil.which("dbsp_revenue"):
        report = subprocess.run(["dbsp_revenue", str(rows), str(ROUNDS)], check=True, capture_output=True)
        found["dbsp, in memory"] = json.loads(report.stdout)["mean_seconds"]
    return found


def draw(results: dict[int, dict[str, float]], file: Path) -> None:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for engine in results[min(results)]:
        axes.loglog(list(results), [times[engine] * 1e3 for times in results.values()], marker="o", label=engine)
    axes.set(xlabel="orders in the table", ylabel="milliseconds", title="Revenue by category after 1,000 new orders")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000, 10_000_000, 30_000_000])
    parser.add_argument("--chart", type=Path, default=Path("build/refresh.svg"))
    args = parser.parse_args()
    results = {rows: measure(rows) for rows in args.rows}
    header("Orders", *(f"{engine}, ms" for engine in results[args.rows[0]]))
    for rows, times in results.items():
        row(f"{rows:,}", *(time * 1e3 for time in times.values()))
    draw(results, args.chart)


if __name__ == "__main__":
    main()
