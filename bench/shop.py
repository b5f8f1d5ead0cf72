"""The data that the benchmarks share: orders, and a hundredth as many products."""

import statistics
from pathlib import Path

import deltaic
from measure import check_same, connect_duckdb, seconds

JOINED = "orders JOIN product USING (product_id)"
REVENUE = f"SELECT category, sum(quantity * unit_price) AS revenue, count(*) AS n FROM {JOINED} GROUP BY category"


def orders(first: int, count: int, total: int) -> str:
    return (
        f"SELECT i AS order_id, (hash(i) % {total // 100})::BIGINT AS product_id,"
        f" (1 + hash(i, 1) % 50)::INTEGER AS quantity FROM range({first}, {first + count}) t(i)"
    )


def products(total: int, markup: int = 0) -> str:
    return (
        "SELECT i AS product_id, (i % 1000)::INTEGER AS category,"
        f" ({1 + markup} + i % 9973 / 100)::DECIMAL(10, 2) AS unit_price FROM range({total // 100}) t(i)"
    )


class Shop:
    """The same tables in a store and in DuckDB. Each change returns the time of the store's write."""

    def __init__(self, folder: Path, rows: int) -> None:
        self.rows = self.next_order = rows
        self.store, self.duck = deltaic.open(folder / "store"), connect_duckdb()
        self.store.sql("""CREATE TABLE orders (order_id BIGINT PRIMARY KEY, product_id BIGINT, quantity INTEGER);
                          CREATE TABLE product (product_id BIGINT PRIMARY KEY, category INTEGER,
                                                unit_price DECIMAL(10, 2))""")
        for table, query in (("orders", orders(0, rows, rows)), ("product", products(rows))):
            self.store.sql(f"INSERT INTO {table} {query}")
            self.duck.execute(f"CREATE TABLE {table} AS {query}")

    def recompute(self, query: str) -> float:
        """DuckDB's median time to make the table `v`."""
        return statistics.median(seconds(self.duck.execute, f"CREATE OR REPLACE TABLE v AS {query}") for _ in range(5))

    def check(self, query: str) -> None:
        self.duck.execute(f"CREATE OR REPLACE TABLE v AS {query}")
        check_same(self.store, self.duck, "v", query)

    def append(self, turn: int, count: int = 1000) -> float:
        batch = self.duck.sql(orders(self.next_order, count, self.rows)).to_arrow_table()
        self.next_order += count
        self.duck.from_arrow(batch).insert_into("orders")
        return seconds(self.store.append_table, "orders", batch, pk="order_id")

    def append_one(self, turn: int) -> float:
        return self.append(turn, 1)

    def append_many(self, turn: int) -> float:
        return self.append(turn, 100_000)

    def reprice(self, turn: int) -> float:
        return self._change_ten("UPDATE product SET unit_price = unit_price + 1 WHERE product_id", turn)

    def delete(self, turn: int) -> float:
        return self._change_ten("DELETE FROM orders WHERE order_id", turn)

    def _change_ten(self, statement: str, turn: int) -> float:
        statement += f" IN {tuple(range(turn * 10, turn * 10 + 10))}"
        self.duck.execute(statement)
        return seconds(self.store.sql, statement)
