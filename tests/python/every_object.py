"""A small store with every kind of object. Run this file to keep it as the fixture of a new format.

usage: every_object.py ARCHIVE.tar.xz
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

import deltaic
from deltaic import acc

# Format 1 keeps absolute paths, and this one is right wherever the archive is unpacked.
HERE = "/proc/self/cwd"
TABLES = f"""
SET TimeZone = 'UTC';
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE MACRO twice(x) AS 2 * x;
CREATE TABLE shops (shop INTEGER PRIMARY KEY, name VARCHAR NOT NULL, feels mood DEFAULT 'high', CHECK (shop >= 0));
INSERT INTO shops (shop, name) SELECT i, 'shop ' || i FROM range(5) r(i);
CREATE TABLE orders (id BIGINT PRIMARY KEY, shop INTEGER, amount DECIMAL(9, 2), note VARCHAR) WITH (retain_n = 9);
INSERT INTO orders SELECT i, i % 6, i / 4, repeat('n', 2000) FROM range(300) r(i);
ALTER TABLE orders ADD COLUMN weight DOUBLE DEFAULT 0.1;
DELETE FROM orders WHERE id % 50 = 0;
CREATE TABLE archive.types AS SELECT * EXCLUDE (large_enum, medium_enum) FROM test_all_types();
CREATE VIEW large_orders AS FROM orders WHERE amount > 60;
CREATE SOURCE clicks FROM '{HERE}/clicks.ndjson' WITH (event_time = 'ts', on_error = 'skip', expire_after = '1 hour');
CREATE SOURCE prices FROM '{HERE}/prices.csv' WITH (key = 'shop');
CREATE SOURCE mirrored FROM '{HERE}/upstream' WITH (format = 'deltaic', table = 't');
CREATE CONTINUOUS TABLE minutes AS SELECT date_trunc('minute', ts) AS minute, count(*) AS n FROM clicks GROUP BY ALL;
CREATE MATERIALIZED VIEW recent WITH (p = 1, range = '2 minutes') AS SELECT count(*) AS n FROM clicks;
CREATE MATERIALIZED VIEW counted WITH (p = 1, refresh = 'on_commit') AS SELECT count(*) AS n FROM orders"""
VIEWS = {
    "joined": "SELECT id, name, feels FROM orders LEFT JOIN shops ON orders.shop = shops.shop AND id > shops.shop",
    "summed": "SELECT shop, sum(twice(amount)), avg(weight), max(id), median(id) FROM orders GROUP BY shop",
    "distinct_shops": "SELECT DISTINCT shop FROM large_orders",
    "top": "SELECT id FROM orders ORDER BY amount DESC LIMIT 3",
    "windows": "SELECT id, sum(amount) OVER w AS s, lead(id, 2) OVER w AS l FROM orders WINDOW w AS (ORDER BY id)",
    "above_average": "SELECT id FROM orders WHERE amount > (SELECT avg(amount) FROM orders)",
    "as_of": "SELECT id, price FROM orders ASOF JOIN prices ON id >= prices.shop",
}
SINKS = f"""
CREATE SINK minute_log FROM minutes TO '{HERE}/minutes.csv';
CREATE SINK top_log FROM top TO '{HERE}/top.ndjson';
REFRESH"""


def add_input(round_):
    with Path("clicks.ndjson").open("a") as clicks:
        clicks.writelines(f'{{"ts": "2026-01-01 09:{round_}{minute}:00"}}\n' for minute in (0, 0, 1, 4, 9))
        clicks.write("no record\n")
    with Path("prices.csv").open("a") as prices:
        prices.write("1,7\n" if round_ else "shop,price\n1,5\n2,6\n")
    with deltaic.open("upstream") as upstream:
        upstream.sql(f"CREATE TABLE IF NOT EXISTS t (k INTEGER); INSERT INTO t VALUES ({round_})")


def run_python_steps(store):
    """Returns how often the function was called."""

    def letters(name) -> int:
        return len(name)

    store.trickle("archive.readings").along("n").accumulate(total=acc.sum("n")).append("running", pk="n")
    chain = store.read_dataset("shops", delta=True).map(letters=letters, version="1")
    return chain.save("lettered").counts["letters"].done


def create():
    """In the current folder."""
    add_input(0)
    with deltaic.open("store") as store:
        store.sql(TABLES)
        store.append_table("archive.readings", store.sql("FROM range(3) r(n)"), pk="n")
        for name, query in VIEWS.items():
            store.sql(f"CREATE MATERIALIZED VIEW {name} WITH (p = 1) AS {query}")
        run_python_steps(store)
        store.sql(SINKS)


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x:xz") as archive, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        create()
        for entry in sorted(Path().iterdir()):
            archive.add(entry)
