"""The data that the benchmarks share: orders, and a hundredth as many products."""

import time
from collections.abc import Callable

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


def seconds(action: Callable[..., object], *arguments: object, **named: object) -> float:
    start = time.perf_counter()
    action(*arguments, **named)
    return time.perf_counter() - start
