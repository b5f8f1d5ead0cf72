"""The `revenue` view in Pathway, in memory and with no commit. bench/peers.py runs it in an environment of its own.

The current folder has orders.csv and product.csv, and in new_orders.json the batches to add. A round is timed from its
first row until the output counts every order. It prints the mean, and the view's rows, as JSON.
"""

import json
import statistics
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pathway as pw

Order = pw.schema_from_types(product_id=int, quantity=int)
Product = pw.schema_from_types(product_id=int, category=int, cents=int)


class Rounds(pw.io.python.ConnectorSubject):  # type: ignore[misc]
    """Sends a batch whenever the output has caught up with the last."""

    def __init__(self, first_orders: int, batches: list[list[list[int]]]) -> None:
        super().__init__()
        self.sent, self.batches = first_orders, batches
        self.seconds: list[float] = []
        self.revenue: Counter[int] = Counter()
        self.orders: Counter[int] = Counter()
        self.caught_up = threading.Semaphore(0)

    def run(self) -> None:
        self.caught_up.acquire()
        for batch in self.batches:
            self.sent += len(batch)
            start = time.perf_counter()
            for product_id, quantity in batch:
                self.next(product_id=product_id, quantity=quantity)
            self.commit()
            self.caught_up.acquire()
            self.seconds.append(time.perf_counter() - start)

    def take_change(self, row: dict[str, int], is_addition: bool, **_: object) -> None:
        sign = 1 if is_addition else -1
        self.revenue[row["category"]] += sign * row["revenue"]
        self.orders[row["category"]] += sign * row["n"]

    def end_step(self, time: int) -> None:
        if self.orders.total() == self.sent:
            self.caught_up.release()


def main() -> None:
    rounds = Rounds(int(sys.argv[1]), json.loads(Path("new_orders.json").read_text()))
    old = pw.io.csv.read("orders.csv", schema=Order, mode="static")
    new = pw.io.python.read(rounds, schema=Order, autocommit_duration_ms=1)
    product = pw.io.csv.read("product.csv", schema=Product, mode="static")
    pw.universes.promise_are_pairwise_disjoint(old, new)
    priced = old.concat(new).join(product, pw.left.product_id == pw.right.product_id)
    amounts = priced.select(pw.right.category, amount=pw.left.quantity * pw.right.cents)
    view = amounts.groupby(pw.this.category).reduce(
        pw.this.category, revenue=pw.reducers.sum(pw.this.amount), n=pw.reducers.count()
    )
    pw.io.subscribe(view, on_change=rounds.take_change, on_time_end=rounds.end_step)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
    rows = [(category, rounds.revenue[category], n) for category, n in sorted(rounds.orders.items())]
    print(json.dumps({"mean_seconds": statistics.mean(rounds.seconds), "rows": rows}))


if __name__ == "__main__":
    main()
