"""A day's `dbt build` of 20 models, beside dbt-duckdb. Run it with the Python of build/dbt.

Both get the same SQL. The marts are materialized views on Deltaic, and tables on DuckDB.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import deltaic
from measure import check_same, connect_duckdb, header, row, seconds

DAYS = 365
STAGING = {
    "stg_orders": "SELECT *, placed_at::DATE AS day FROM raw.orders",
    "stg_products": "SELECT product_id, 'category ' || category AS category, price, cost FROM raw.products",
    "stg_customers": "SELECT customer_id, 'region ' || region AS region, segment FROM raw.customers",
    "sales": """SELECT o.*, category, region, segment, quantity * price AS revenue, quantity * (price - cost) AS margin
                FROM <stg_orders> o JOIN <stg_products> USING (product_id) JOIN <stg_customers> USING (customer_id)
                WHERE NOT is_returned""",
}
MARTS = {
    "daily_sales": "SELECT day, count(*) AS orders, sum(revenue) AS revenue FROM <sales> GROUP BY ALL",
    "daily_categories": """SELECT day, category, sum(revenue) AS revenue, sum(margin) AS margin
                           FROM <sales> GROUP BY ALL""",
    "daily_regions": "SELECT day, region, segment, sum(revenue) AS revenue FROM <sales> GROUP BY ALL",
    "daily_buyers": "SELECT day, count(DISTINCT customer_id) AS buyers FROM <stg_orders> GROUP BY ALL",
    "hourly_orders": "SELECT date_trunc('hour', placed_at) AS hour, count(*) AS orders FROM <stg_orders> GROUP BY ALL",
    "product_sales": """SELECT product_id, category, sum(quantity) AS sold, sum(revenue) AS revenue
                        FROM <sales> GROUP BY ALL""",
    "customer_values": """SELECT customer_id, min(day) AS first_day, max(day) AS last_day, count(*) AS orders,
                          sum(revenue) AS revenue FROM <sales> GROUP BY ALL""",
    "return_rates": """SELECT category, avg(is_returned::INT) AS rate
                       FROM <stg_orders> JOIN <stg_products> USING (product_id) GROUP BY ALL""",
    "large_orders": "SELECT order_id, customer_id, day, revenue FROM <sales> WHERE revenue > 4500",
    "monthly_categories": """SELECT date_trunc('month', day) AS month, category, sum(revenue) AS revenue,
                             sum(margin) AS margin FROM <daily_categories> GROUP BY ALL""",
    "running_sales": "SELECT day, sum(revenue) OVER (ORDER BY day) AS so_far FROM <daily_sales>",
    "weekly_regions": """SELECT date_trunc('week', day) AS week, region, sum(revenue) AS revenue
                         FROM <daily_regions> GROUP BY ALL""",
    "top_products": """SELECT category, product_id, revenue FROM <product_sales>
                       QUALIFY row_number() OVER (PARTITION BY category ORDER BY revenue DESC, product_id) <= 10""",
    "top_customers": "FROM <customer_values> ORDER BY revenue DESC, customer_id LIMIT 100",
    "cohorts": """SELECT date_trunc('month', first_day) AS cohort, count(*) AS customers, sum(revenue) AS revenue
                  FROM <customer_values> GROUP BY ALL""",
    "daily_summary": "SELECT day, orders, buyers, revenue FROM <daily_sales> JOIN <daily_buyers> USING (day)",
}
KEYS = {
    "daily_sales": "day",
    "product_sales": "product_id",
    "customer_values": "customer_id",
    "large_orders": "order_id",
}


def orders(first: int, end: int, rows: int) -> str:
    return f"""SELECT i AS order_id, (hash(i) % {rows // 100})::BIGINT AS product_id,
        (hash(i, 1) % {rows // 20})::BIGINT AS customer_id, (1 + hash(i, 2) % 50)::INTEGER AS quantity,
        TIMESTAMP '2025-01-01' + to_seconds(i * {DAYS * 86400} // {rows}) AS placed_at, false AS is_returned
        FROM range({first}, {end}) t(i)"""


def load(rows: int) -> str:
    return f"""CREATE SCHEMA raw; CREATE TABLE raw.orders AS {orders(0, rows, rows)};
        CREATE TABLE raw.products AS SELECT i AS product_id, i % 100 AS category,
            (1 + i % 9973 / 100)::DECIMAL(10, 2) AS price, (i % 997 / 100)::DECIMAL(10, 2) AS cost
            FROM range({rows // 100}) t(i);
        CREATE TABLE raw.customers AS SELECT i AS customer_id, i % 20 AS region, i % 3 AS segment
            FROM range({rows // 20}) t(i)"""


def next_day(day: int, rows: int) -> str:
    """A day's orders come, one in fifty of the day before is returned, and ten customers move."""
    first, end = (rows + number * (rows // DAYS) for number in (day, day + 1))
    return f"""INSERT INTO raw.orders {orders(first, end, rows)};
        UPDATE raw.orders SET is_returned = true
            WHERE order_id BETWEEN {2 * first - end} AND {first - 1} AND order_id % 50 = 0;
        UPDATE raw.customers SET region = (region + 1) % 20 WHERE customer_id // 10 = {day}"""


class Project:
    def __init__(self, folder: Path, adapter: str, marts: str) -> None:
        self.folder, self.adapter = folder / adapter, adapter
        self.data = str(self.folder / "warehouse.db")
        target = {"type": adapter, "path": self.data, "threads": 2}
        tests = [
            {"name": name, "columns": [{"name": key, "data_tests": ["unique", "not_null"]}]}
            for name, key in KEYS.items()
        ]
        files = {
            "dbt_project.yml": json.dumps(
                {"name": "shop", "profile": "shop", "flags": {"send_anonymous_usage_stats": False}}
            ),
            "profiles.yml": json.dumps({"shop": {"target": "only", "outputs": {"only": target}}}),
            "models/tests.yml": json.dumps({"models": tests}),
        }
        for name, query in (STAGING | MARTS).items():
            for other in STAGING | MARTS:
                query = query.replace(f"<{other}>", f"{{{{ ref('{other}') }}}}")
            files[f"models/{name}.sql"] = (
                f"{{{{ config(materialized='{marts if name in MARTS else 'view'}') }}}}\n{query}"
            )
        (self.folder / "models").mkdir(parents=True)
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def write(self, script: str) -> None:
        with deltaic.open(self.data) if self.adapter == "deltaic" else connect_duckdb(self.data) as database:
            database.sql(script)

    def dbt(self, command: str) -> None:
        program = [str(Path(sys.executable).with_name("dbt")), "--quiet", command]
        subprocess.run(program, cwd=self.folder, env=os.environ | {"DO_NOT_TRACK": "1"}, check=True)

    def build(self) -> tuple[float, float]:
        """The seconds of the whole command, and those that dbt reports for its models and tests."""
        whole = seconds(self.dbt, "build")
        return whole, json.loads((self.folder / "target/run_results.json").read_text())["elapsed_time"]

    def megabytes(self) -> float:
        data = Path(self.data)
        return sum(file.stat().st_size for file in [data, *data.rglob("*")] if file.is_file()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--days", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours, peer = both = (
            Project(Path(folder), "deltaic", "materialized_view"),
            Project(Path(folder), "duckdb", "table"),
        )
        for project in both:
            project.write(load(options.rows))
            project.dbt("parse")
        first = [project.build()[0] for project in both]
        days = []
        for day in range(options.days):
            for project in both:
                project.write(next_day(day, options.rows))
            days.append([project.build() for project in both])
        with deltaic.open(ours.data) as store, connect_duckdb(peer.data) as duck:
            for name in MARTS:
                check_same(store, duck, name, name)

        header("Work", "dbt-deltaic", "dbt-duckdb", "dbt-duckdb over dbt-deltaic")
        for work, (own, other) in {
            "a day's `dbt build`, s": [statistics.median(day[side][0] for day in days) for side in (0, 1)],
            "the same without dbt's start, s": [statistics.median(day[side][1] for day in days) for side in (0, 1)],
            "the first `dbt build`, s": first,
            "on disk, MB": [project.megabytes() for project in both],
        }.items():
            row(work, own, other, other / own)


if __name__ == "__main__":
    main()
