"""The example warehouse through 30 days of change. After each it equals a fresh build, and what DuckDB computes."""

import json
import random
import re
import shutil
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import duckdb
import pytest

import deltaic

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/warehouse"
SOURCES_IN_DUCKDB = """
    CREATE TABLE products AS FROM 'inbox/products.csv';
    CREATE TABLE items AS SELECT *, parse_filename(filename) AS _file
    FROM read_csv('inbox/items/*', union_by_name = true);
    CREATE TABLE orders AS FROM read_csv('inbox/orders/*', union_by_name = true)
    QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY filename DESC) = 1;
    CREATE TABLE customers AS FROM read_json('inbox/customers/*', union_by_name = true)
    QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY updated_at DESC, filename DESC) = 1"""


def counted(result):
    return Counter(result.fetchall())


class Shop:
    """`live` is the project that goes on. `fresh` has every file that counts, and is built anew each day."""

    def __init__(self, cli, monkeypatch):
        self.cli, self.monkeypatch = cli, monkeypatch
        self.live, self.fresh = (Path(shutil.copytree(EXAMPLE, name)).resolve() for name in ("live", "fresh"))
        (self.fresh / "models/exports.sql").unlink()
        self.rng = random.Random(19)
        self.day = 1
        self.orders = {}
        self.has_channel, self.price_column, self.has_warehouse = False, "unit_price", True

    def date(self, day=None):
        return date(2026, 3, 1) + timedelta((day or self.day) - 1)

    def put(self, path, text):
        for project in (self.live, self.fresh):
            (project / path).parent.mkdir(exist_ok=True)
            (project / path).write_text(text)

    def edit(self, path, old, new):
        text, count = re.subn(old, new, (self.fresh / path).read_text(), count=1)
        assert count, old
        self.put(path, text)

    def file(self, source, day=None):
        return f"inbox/{source}/{self.date(day)}.csv"

    def files_of_the_day(self):
        rng = self.rng
        changed = [
            (key, rng.choice(["shipped", "Shipped", "cancelled"]))
            for key in rng.sample(list(self.orders), 3 * bool(self.orders))
        ]
        new = range(self.day * 100, self.day * 100 + 6)
        self.orders |= {key: (rng.randint(1, 8), self.date(), rng.choice(["web", "store"])) for key in new}
        orders = [["order_id", "state", "customer_id", "placed_on", "channel"]]
        orders += [[key, state, *self.orders[key]] for key, state in changed + [(key, "placed") for key in new]]
        items = [["order_id", "product_id", "quantity", self.price_column, "warehouse"]]
        items += [
            [key, rng.choice([1, 2, 3, 6]), rng.randint(1, 4), rng.choice(["4.50", "6.25", "30.00"]), "north"]
            for key in new
            for _ in range(rng.randint(1, 3))
        ]
        customer = {"customer_id": rng.randint(1, 8), "name": f"c{self.day}", "country": rng.choice(["pt", "se", "de"])}
        customer["updated_at"] = f"{self.date(rng.randint(1, self.day))} 12:00:00"

        def csv(rows, has_last):
            return "".join(",".join(map(str, row if has_last else row[:-1])) + "\n" for row in rows)

        return {
            self.file("orders"): csv(orders, self.has_channel),
            self.file("items"): csv(items, self.has_warehouse),
            f"inbox/customers/{rng.choice(['shop', 'crm'])}-{self.date()}.ndjson": json.dumps(customer) + "\n",
        }

    def deliver(self, files=None):
        for path, text in (files or self.files_of_the_day()).items():
            self.put(path, text)

    def command(self, *args, status=0):
        self.monkeypatch.chdir(self.live)
        done = self.cli(*args, status=status)
        return done.stdout + done.stderr

    def run(self, *flags, status=0):
        return self.command("run", "models", *flags, status=status)

    def recompute(self):
        """DuckDB with a table for each model, and their names."""
        oracle = duckdb.connect()
        oracle.sql(SOURCES_IN_DUCKDB)
        text = "".join(Path(f"models/{name}.sql").read_text() for name in ("staging", "marts"))
        models = re.findall(r"^(?:CREATE (?:MATERIALIZED )?VIEW|SYNC) (\w+) (?:AS|FROM)\s(.*?);", text, re.M | re.S)
        for name, query in models:
            oracle.sql(f"CREATE TABLE {name} AS {query}")
        return oracle, [name for name, _ in models]

    def check(self):
        self.monkeypatch.chdir(self.fresh)
        shutil.rmtree(".deltaic", ignore_errors=True)
        self.cli("run", "models")
        oracle, models = self.recompute()
        assert len(models) >= 14
        with (
            deltaic.open(self.live / ".deltaic", read_only=True) as live,
            deltaic.open(self.fresh / ".deltaic", read_only=True) as fresh,
        ):
            for name in models:
                found = counted(live.sql(f"FROM {name}"))
                assert found, (self.day, name)
                assert found == counted(fresh.sql(f"FROM {name}")), (self.day, name)
                assert found == counted(oracle.sql(f"FROM {name}")), (self.day, name)
        exports = self.live / "exports"
        assert counted(oracle.sql(f"FROM '{exports}/daily_revenue.parquet'")) == counted(
            oracle.sql("FROM daily_revenue")
        )
        columns = "order_id, customer_id, placed_on, state, total"
        replayed = f"SELECT {columns}, sum(_weight) AS n FROM '{exports}/orders/*/*.parquet' GROUP BY ALL HAVING n <> 0"
        assert counted(oracle.sql(replayed)) == counted(oracle.sql(f"SELECT {columns}, 1 FROM order_totals"))


def month(shop):
    """Prepares each day, and yields for its run and its check."""

    def ordinary(days=1):
        for _ in range(days):
            shop.deliver()
            yield

    yield
    yield from ordinary(2)

    # 4 to 6: a day's files come two days late, after newer states of their orders.
    late = shop.files_of_the_day()
    yield
    yield from ordinary()
    shop.deliver(late)
    yield from ordinary()

    # 7 and 8: old files are corrected, and one of them loses an order.
    shop.edit(shop.file("items", 2), r"(4\.50|6\.25)", "5.75")
    shop.edit(shop.file("orders", 3), r"\n305,.*", "")
    yield from ordinary()
    shop.edit("inbox/products.csv", "Kettle,tools", "Kettle,appliances")
    yield from ordinary()

    # 9 to 11: files are archived out of the inbox, and by a copy inside it whose original goes a day later.
    for day in (1, 2, 3):
        for source in ("orders", "items"):
            (shop.live / shop.file(source, day)).unlink()
    yield from ordinary()
    original = shop.live / shop.file("items", 4)
    (original.parent / "archive").mkdir()
    shutil.copy(original, original.parent / "archive")
    yield from ordinary()
    original.unlink()
    yield from ordinary()

    # 12: a new column ships with the models that use it.
    shop.has_channel = True
    shop.edit("models/staging.sql", "AS state FROM", "AS state, coalesce(channel, 'store') AS channel FROM")
    by_channel = "CREATE MATERIALIZED VIEW by_channel AS SELECT channel, sum(amount) FROM sales GROUP BY channel;"
    shop.edit("models/marts.sql", "SYNC summary", f"{by_channel}\nSYNC summary")
    yield from ordinary(2)

    # 14: a column is renamed in the files.
    shop.price_column = "price"
    shop.edit("models/staging.sql", r"\* unit_price", "* coalesce(price, unit_price)")
    yield from ordinary()

    # 15: a file that was archived long ago comes back, corrected.
    shop.edit(shop.file("items", 1), "30.00", "27.00")
    shop.edit(shop.file("orders", 2), "placed,", "cancelled,")
    yield from ordinary()

    # 16: the files drop a column.
    shop.has_warehouse = False
    shop.deliver()
    assert "lacks the columns unit_price, warehouse" in shop.run()
    yield

    # 17 and 18: a test fails, and nothing is published until the file is mended.
    shop.deliver()
    shop.edit(shop.file("items"), r"\n(\d+,\d+),\d", r"\n\1,-1")
    published = (shop.live / "exports/daily_revenue.parquet").read_bytes()
    assert "positive_quantities" in shop.run(status=1)
    assert "positive_quantities" in shop.command("status", status=1)
    assert (shop.live / "exports/daily_revenue.parquet").read_bytes() == published
    shop.edit(shop.file("items"), ",-1,", ",1,")
    yield
    shop.command("status")
    yield from ordinary()

    # 19 to 21: models change their logic, their columns and their kind.
    shop.edit("models/marts.sql", "WHERE state <> 'cancelled'", "WHERE state <> 'cancelled' AND quantity < 4")
    yield from ordinary()
    shop.edit("models/marts.sql", r"count\(\*\) AS orders,", "count(*) AS order_count, max(total) AS largest,")
    yield from ordinary()
    shop.edit("models/staging.sql", "VIEW stg_items", "MATERIALIZED VIEW stg_items")
    shop.edit("models/marts.sql", "MATERIALIZED VIEW customer_value", "VIEW customer_value")
    yield from ordinary()

    # 22 and 23: a model is removed, and pruned a day later.
    shop.edit("models/marts.sql", r"CREATE MATERIALIZED VIEW open_orders[^;]*;", "")
    shop.deliver()
    assert "open_orders" in shop.run()
    yield
    shop.run("--prune")
    assert "open_orders" not in shop.command("status")
    yield from ordinary()

    # 24: the folder moves.
    shop.monkeypatch.chdir(shop.fresh)
    shop.live = shop.live.rename(shop.live.with_name("moved"))
    yield from ordinary(2)

    # 26: a day's files were sent by mistake, and are taken back.
    for source in ("orders", "items"):
        for project in (shop.live, shop.fresh):
            (project / shop.file(source, 25)).unlink()
        shop.command("sql", f"ALTER SOURCE {source} FORGET '{shop.date(25)}.csv'")
    yield from ordinary()

    # 27: a whole number becomes a fraction.
    shop.deliver()
    shop.edit(shop.file("items"), r"\n(\d+,\d+),\d", r"\n\1,1.5")
    yield

    # 28: a model is renamed, and the catalog gains a product that has been sold all along.
    shop.edit(
        "models/marts.sql",
        "CREATE MATERIALIZED VIEW top_products",
        "ALTER MATERIALIZED VIEW IF EXISTS top_products RENAME TO best_sellers;\nCREATE MATERIALIZED VIEW best_sellers",
    )
    shop.edit("inbox/products.csv", r"\Z", "6,Honey,food\n")
    yield from ordinary(2)

    # 30: nothing comes.
    outcomes = {json.loads(line)["outcome"] for line in shop.run("--format", "ndjson").splitlines() if line[0] == "{"}
    assert not outcomes & {"created", "replaced", "rebuilt", "incremental", "full"}
    yield


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_example_warehouse_equals_a_fresh_build_after_each_of_30_days(cli, monkeypatch):
    shop = Shop(cli, monkeypatch)
    for _ in month(shop):
        shop.run()
        shop.check()
        shop.day += 1
    assert shop.day == 31
    shop.command("sql", "CALL verify()")
