"""A store with shards answers as DuckDB does, or refuses by name. `DELTAIC_RAY=1` runs these on Ray."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import clusters
import deltaic
import projects
from jobs import eventually
from oracle import Twin, records

pytestmark = pytest.mark.filterwarnings("ignore:.*recomputes a part")

BY_PRODUCT = "SELECT product, sum(amount) AS total, count(*) AS n FROM orders GROUP BY product"
CHANGES = [
    "INSERT INTO orders SELECT i % 7, 1000 + i, i % 5, i FROM range(40) r(i)",
    "DELETE FROM orders WHERE id % 9 = 0",
    "UPDATE orders SET customer = customer + 1, product = nullif(product, 2) WHERE id % 11 = 0",
    "UPDATE customers SET region = region + 1 WHERE id % 3 = 0",
    "UPDATE products SET price = price + 1 WHERE id = 1",
]


def fill(twin):
    twin.table("orders", "customer INT, id INT, product INT, amount INT, PRIMARY KEY (customer, id)", "customer")
    twin.table("customers", "id BIGINT PRIMARY KEY, region INT", "id")
    twin.table("products", "id INT PRIMARY KEY, price INT")
    twin.run(
        "INSERT INTO orders SELECT i % 30, i, i % 5, i * 7 % 101 FROM range(300) r(i)",
        "INSERT INTO customers SELECT i, i % 4 FROM range(25) r(i)",
        "INSERT INTO products SELECT i, 10 * i FROM range(4) r(i)",
    )
    return twin


@pytest.fixture
def shop(sharded):
    return fill(sharded)


def same(twin, query):
    ours = twin.store.sql(query).fetchall()
    assert ours == twin.duck.sql(query).fetchall(), query
    assert ours, query


def explain(store, name):
    return "\n".join(str(cell) for row in store.sql(f"EXPLAIN INCREMENTAL {name}").fetchall() for cell in row)


def test_rows_are_spread_and_later_opens_need_no_argument(shop):
    shop.reopen()
    shares = shop.store.sql("SELECT rows FROM deltaic_shards() WHERE name = 'orders' ORDER BY shard").fetchall()
    assert len(shares) == 4 and sum(rows for (rows,) in shares) == 300 and min(shares) > (0,)
    assert all(Path(f"store/shards/{shard}/catalog.db").exists() for shard in range(4))
    shop.check("orders")
    with pytest.raises(deltaic.StoreError, match="has 4 shards; for 2, back it up"):
        deltaic.open("store", shards=2)


@pytest.mark.parametrize(
    ("query", "cuts"),
    [
        ("SELECT customer, sum(amount) AS s FROM orders GROUP BY customer", []),
        (
            "SELECT region, price FROM orders JOIN customers c ON c.id = customer JOIN products p ON p.id = product",
            [],
        ),
        (BY_PRODUCT, ["the aggregate needs the rows of a key together"]),
        ("SELECT min(amount) AS a, max(id) AS b, avg(amount) AS c FROM orders", ["the aggregate needs all rows"]),
        ("SELECT median(amount) AS m, sum(id) AS s FROM orders", ["median cannot be computed in parts"]),
        ("FROM orders ORDER BY amount DESC, id LIMIT 5 OFFSET 2", ["the top-N needs all rows"]),
        ("SELECT o.id, region FROM orders o FULL JOIN customers c ON c.id = o.amount", ["the join needs"]),
        ("SELECT p.id, o.id AS n FROM products p LEFT JOIN orders o ON p.id = o.product", ["the join needs"]),
        ("SELECT id, rank() OVER (ORDER BY amount) AS r FROM orders", ["the window needs all rows"]),
        (
            "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT amount FROM r JOIN orders ON id = n) FROM r",
            ["a recursion runs there"],
        ),
    ],
)
def test_a_view_is_cut_only_where_it_must_be(shop, query, cuts):
    shop.view("v", query)
    shop.view("above", "SELECT count(*) AS n, sum(hash(v) % 1000) AS h FROM v")
    lines = [line for line in explain(shop.store, "v").splitlines() if line.strip().startswith("cut:")]
    assert len(lines) == len(cuts) and all(cut in line for cut, line in zip(cuts, lines, strict=True)), lines
    for change in CHANGES:
        shop.run(change)
        assert shop.refresh("v") in ("incremental", "skipped")
        assert shop.check("v")
        shop.refresh("above")
        shop.check("above")
    shop.reopen()
    shop.run("DELETE FROM orders WHERE id % 2 = 0")
    assert shop.refresh("v") == "incremental"
    assert shop.check("v")
    assert shop.store.refresh("v", full=True)[-1].strategy == "full"
    assert shop.check("v")
    shop.store.sql("CALL compact(); CALL verify()")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM orders",
        "FROM orders ORDER BY amount DESC, id LIMIT 3",
        "SELECT id FROM orders ORDER BY amount, id LIMIT 3 OFFSET 5",
        "SELECT string_agg(id::TEXT, ',' ORDER BY id) FROM orders WHERE product = 1",
        "SELECT list(id) FROM (FROM orders ORDER BY amount, id)",
        "SELECT count(*) FROM (FROM orders LIMIT 17)",
        "SELECT region, count(DISTINCT product) FROM orders JOIN customers c ON c.id = customer GROUP BY 1 ORDER BY 1",
        "SELECT id, (SELECT max(amount) FROM orders WHERE product = p.id) FROM products p ORDER BY id",
        "SELECT count(*) FROM orders WHERE customer IN (1, 2) AND amount > (SELECT avg(amount) FROM orders)",
        "SELECT count(*) FROM orders a, orders b WHERE a.customer = 3 AND b.customer = 3",
        "SELECT p.id, count(o.id) FROM products p LEFT JOIN (FROM orders WHERE customer = 1) o ON product = p.id "
        "GROUP BY 1 ORDER BY 1",
        "SELECT count(*) FROM orders WHERE random() < 2",
        "PIVOT (SELECT product, customer % 2 AS odd, amount FROM orders) ON odd USING sum(amount) ORDER BY product",
        "SELECT count(*) FROM orders USING SAMPLE 10 ROWS",
    ],
)
def test_plain_queries(shop, query):
    same(shop, query)


def test_a_read_by_key_asks_one_shard(tmp_path, in_process):
    twin = fill(Twin(tmp_path / "store", shards=4))
    for key in range(12):
        for query in ("FROM customers WHERE id = ?", "FROM customers WHERE id = ? AND random() < 2"):
            in_process.newest.called.clear()
            assert twin.store.sql(query, [key]).fetchall() == [(key, key % 4)]
            assert len(in_process.newest.called) == 1
    twin.store.close()


def test_only_changes_are_exchanged(tmp_path, in_process):
    def bytes_of_a_refresh(rows):
        with deltaic.open(tmp_path / str(rows), shards=4) as store:
            store.sql(f"""CREATE TABLE t WITH (shard_key = 'a') AS SELECT i AS a, i + 1 AS b FROM range({rows}) r(i);
                CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT x.a, y.b FROM t x JOIN t y ON x.b = y.a;
                UPDATE t SET b = b + 1 WHERE a < 100""")
            in_process.newest.bytes = 0
            assert [report.strategy for report in store.refresh()] == ["incremental"]
            return in_process.newest.bytes

    assert bytes_of_a_refresh(100_000) < 1.5 * bytes_of_a_refresh(1000)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO customers VALUES (1, 9), (100, 9) ON CONFLICT DO NOTHING",
        "INSERT INTO customers SELECT i, 9 FROM range(20, 30) r(i) ON CONFLICT DO UPDATE SET region = region + 10",
        "INSERT OR REPLACE INTO customers VALUES (2, 9), (101, 9)",
        "MERGE INTO customers c USING products p ON c.id = p.price WHEN MATCHED AND p.id = 1 THEN DELETE "
        "WHEN MATCHED THEN UPDATE SET region = 7 WHEN NOT MATCHED THEN INSERT VALUES (p.price, 8)",
        "UPDATE customers SET id = id + 1000 WHERE region = 1 RETURNING id",
        "UPDATE customers SET region = n FROM (SELECT customer, count(*) n FROM orders GROUP BY 1) WHERE id = customer",
        "DELETE FROM customers USING orders WHERE customers.id = orders.amount RETURNING region",
        "INSERT INTO customers SELECT id + 100, region FROM customers RETURNING *",
        "TRUNCATE customers",
        "WITH gone AS (DELETE FROM customers WHERE id = 4) DELETE FROM customers WHERE id = 99",
        "ALTER TABLE customers ADD COLUMN tier INT NOT NULL DEFAULT 3",
        "ALTER TABLE customers ADD COLUMN tier INT DEFAULT 3",
        "ALTER TABLE customers ALTER region TYPE BIGINT",
    ],
)
def test_writes(shop, statement):
    shop.view("v", "SELECT region, count(*) AS n FROM (FROM customers UNION ALL BY NAME SELECT 0 AS region) GROUP BY 1")
    ours, theirs = shop.store.sql(statement), shop.duck.sql(statement)
    if "RETURNING" in statement:
        assert sorted(ours.fetchall()) == sorted(theirs.fetchall())
    shop.reopen()
    shop.check("customers")
    shop.refresh("v")
    assert shop.check("v")
    shop.store.sql("CALL verify()")


def test_definitions_change(shop):
    shop.run(
        "ALTER TABLE orders RENAME customer TO buyer",
        "ALTER TABLE orders DROP COLUMN product",
        "ALTER TABLE orders RENAME TO sales",
    )
    shop.run(
        "CREATE INDEX by_amount ON sales (amount)", "INSERT INTO sales VALUES (3, 1000, 5)", "DROP TABLE customers"
    )
    same(shop, "FROM sales WHERE buyer = 3 ORDER BY id")
    same(shop, "FROM sales WHERE amount = 5 ORDER BY id")
    shop.store.sql("CREATE OR REPLACE TABLE sales WITH (shard_key = 'id') AS FROM sales")
    shop.store.sql("CREATE OR REPLACE TABLE products WITH (shard_key = 'id') AS FROM products")
    same(shop, "FROM sales s JOIN products p USING (id) ORDER BY id")
    shop.store.sql("CREATE OR REPLACE TABLE sales AS FROM sales")
    shop.reopen()
    shop.check("sales")
    shop.store.sql("CALL verify()")


def test_arrow_writes_deltas_and_history(shop):
    store = shop.store
    store.sql(
        "CREATE MATERIALIZED VIEW v WITH (p = 1, refresh = 'on_commit') AS SELECT id, region + 1 AS r FROM customers"
    )
    first, rows = store.version, sorted(store.sql("FROM customers").fetchall())
    with store.subscribe("v") as subscription:
        assert len(next(subscription).zset) == 25
        with store.transaction():
            store.append_table("customers", shop.duck.sql("FROM (VALUES (30, 1), (31, 2)) t(id, region)"))
            store.apply_zset("customers", shop.duck.sql("FROM (VALUES (31, 2, -1), (1, 1, -1)) t(id, region, _weight)"))
        assert sorted(next(subscription).zset.fetchall()) == [(1, 2, -1), (30, 2, 1)]
    delta = store.read_delta("customers", since=first)
    assert (sorted(delta.zset.fetchall()), delta.deletes.fetchall()) == ([(1, 1, -1), (30, 1, 1)], [(1,)])
    second = store.version
    assert store.merge_table("customers", {"id": [0, 2], "region": [0, 5]}, pk="id")
    assert sorted(store.sql("FROM v").fetchall()) == [(0, 1), (2, 6)]
    assert sorted(store.read_delta("customers", since=second).upserts.fetchall()) == [(2, 5)]
    assert sorted(store.sql(f"FROM customers AT (VERSION => {first})").fetchall()) == rows
    assert not store.merge_table("customers", {"id": [0, 2], "region": [0, 5]}, pk="id")
    assert {row["name"]: row["rows"] for row in records(store.sql("FROM deltaic_objects()"))}["orders"] == 300


def test_a_conflict_on_one_shard_undoes_the_write_on_all(shop):
    version = shop.store.version
    with pytest.raises(deltaic.ConflictError, match="customers"):
        shop.store.sql("INSERT INTO customers SELECT i, 0 FROM range(24, 100) r(i)")
    with pytest.raises(deltaic.ConflictError), shop.store.transaction():
        shop.store.sql("DELETE FROM orders; DELETE FROM products; INSERT INTO customers VALUES (200, 0)")
        shop.store.sql("INSERT INTO customers VALUES (3, 0)")
    assert shop.store.version == version
    shop.run(*CHANGES)
    shop.reopen()
    for table in ("orders", "customers", "products"):
        assert shop.check(table)
    shop.store.sql("CALL verify()")


def test_a_reader_keeps_its_epoch(shop):
    query = "SELECT sum(amount * price) FROM orders JOIN products p ON p.id = product"
    before = shop.store.sql(query).fetchall()
    with shop.store.connect() as reader, reader.transaction():
        assert reader.sql(query).fetchall() == before
        for change in CHANGES:
            shop.run(change)
        shop.store.sql("CALL compact()")
        assert reader.sql(query).fetchall() == before != shop.store.sql(query).fetchall()
    same(shop, query)


WRITER = """import sys, deltaic, clusters
from deltaic import _shards
_shards.Actors = clusters.InProcess
with deltaic.open("store") as store:
    for batch in range(int(sys.argv[1])):
        store.sql("UPDATE orders SET amount = amount + 1; REFRESH")"""


def test_another_processs_subscription_and_backup_outlast_many_commits(tmp_path, in_process, monkeypatch):
    def write(commits):
        subprocess.run([sys.executable, "-c", WRITER, str(commits)], check=True)

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
    fill(Twin(tmp_path / "store", shards=3)).store.close()
    with deltaic.open("store", read_only=True) as reader, reader.subscribe("orders") as subscription:
        total = reader.sql("SELECT sum(amount) FROM orders").fetchall()[0][0]
        write(4)
        assert len(subscription.poll(5).zset) == 300
        writing = threading.Thread(target=write, args=[60])
        writing.start()
        backups = 0
        while writing.is_alive():
            assert (reader.sql("SELECT sum(amount) FROM orders").fetchall()[0][0] - total) % 300 == 0
            reader.backup(f"backup{(backups := backups + 1)}")
        assert reader.sql("SELECT sum(amount) FROM orders").fetchall() == [(total + 64 * 300,)]
    with deltaic.open(f"backup{backups}") as copy:
        copy.sql("CALL verify()")


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM orders WHERE customer IN (SELECT k FROM 'keys.csv')",
        "DELETE FROM orders WHERE id IN (SELECT k FROM 'keys.csv' UNION ALL SELECT k + 100 FROM 'keys.csv')",
        "DELETE FROM orders WHERE id IN (SELECT k FROM 'keys.csv' WHERE k > 99) OR id = 1",
        "UPDATE orders SET amount = length(note) FROM 'keys.csv' WHERE id = k",
        """MERGE INTO orders USING 'keys.csv' ON customer = k AND id = k WHEN MATCHED THEN UPDATE SET amount = -k
           WHEN NOT MATCHED THEN INSERT VALUES (k, -k, 0, 0)""",
        """INSERT INTO orders SELECT k, -k, 0, count(id) FROM 'keys.csv' LEFT JOIN orders ON customer = k GROUP BY k""",
    ],
)
def test_a_file_goes_to_a_split_table_and_not_the_table_to_the_head(tmp_path, in_process, statement):
    sharded = Twin(tmp_path / "store", shards=4)
    sharded.table("orders", "customer INT, id INT, product INT, amount INT", "customer")
    sharded.run("INSERT INTO orders SELECT i % 5000, i, i % 5, i FROM range(200000) r(i)")
    Path("keys.csv").write_text("k,note\n3,a long enough note to be no inlined string\n7,\n90,short\n-500,none\n")
    in_process.newest.bytes = 0
    sharded.run(statement)
    assert in_process.newest.bytes < 100_000
    same(sharded, "SELECT count(*), sum(hash(orders)) FROM orders")


@pytest.mark.parametrize(("before", "after"), [("INT", "DOUBLE"), ("DECIMAL(4,1)", "DECIMAL(9,3)")])
def test_a_sink_takes_back_its_rows_in_their_old_type(sharded, before, after):
    sharded.store.sql(f"""CREATE TABLE t (k INT, v {before}, w INT) WITH (shard_key = 'k');
        INSERT INTO t SELECT i, 10 * i, i FROM range(5) r(i); CREATE SINK o FROM t TO 'o.ndjson'; REFRESH;
        ALTER TABLE t ALTER v TYPE {after}; REFRESH""")
    lines = [json.loads(line) for line in Path("o.ndjson").read_text().splitlines()]
    assert sorted((row["k"], float(row["v"]), row["w"], row["_weight"]) for row in lines) == [
        (i, 10 * i, i, weight) for i in range(5) for weight in (-1, 1, 1)
    ]


@pytest.mark.parametrize(("before", "after"), [(None, 2), (3, 6)])
def test_a_view_with_a_sink_or_an_index_stays_where_it_is(tmp_path, cluster, before, after):
    with deltaic.open("first", shards=before) as store:
        store.sql("""CREATE TABLE o WITH (shard_key = 'id') AS SELECT i AS id, i % 100 AS c FROM range(1000) r(i);
            CREATE TABLE c WITH (shard_key = 'c') AS SELECT i AS c, i AS r FROM range(100) r(i);
            CREATE MATERIALIZED VIEW m AS SELECT id, c, r FROM o JOIN c USING (c); CREATE UNIQUE INDEX u ON m (id);
            CREATE MATERIALIZED VIEW big AS FROM o WHERE id > 997; CREATE SINK s FROM big TO 's.ndjson'; REFRESH""")
        store.trickle("c").merge("keyed", pk="r")
        store.backup("backup")
    shutil.rmtree("first")
    deltaic.restore("backup", "second", shards=after)
    with deltaic.open("second") as store:
        store.sql("INSERT INTO c SELECT i, i FROM range(100, 120000) r(i); INSERT INTO o VALUES (5000, 5000); REFRESH")
        assert store.sql("SELECT count(*) FROM m").fetchall() == [(1001,)]
        store.sql("CREATE OR REPLACE MATERIALIZED VIEW m AS SELECT r * 2 AS twice, id, c FROM o JOIN c USING (c)")
        assert store.sql("SELECT twice FROM m WHERE id = 5000").fetchall() == [(10000,)]
        store.sql("CREATE OR REPLACE MATERIALIZED VIEW big AS FROM o ORDER BY id DESC LIMIT 2; REFRESH")
        lines = [json.loads(line) for line in Path("s.ndjson").read_text().splitlines()]
        assert sorted(row["id"] * row["_weight"] for row in lines) == [-998, 998, 999, 5000]
        if before:
            with pytest.raises(deltaic.ConflictError, match="would break the sink s"):
                store.sql("ALTER MATERIALIZED VIEW big SET (ivm = false)")
        with pytest.raises(deltaic.ConflictError, match="keyed"):
            store.sql("INSERT INTO c SELECT -i, 1 FROM range(1, 3) r(i); REFRESH")


def test_readers_beside_a_writer_see_whole_epochs(shop):
    def read():
        with shop.store.connect() as reader:
            while not writing.done():
                assert reader.sql("SELECT count(*) % 30 FROM orders").fetchall() == [(0,)]

    def write():
        for batch in range(60):
            shop.store.sql(f"INSERT INTO orders SELECT i, {1000 + batch}, 0, 0 FROM range(30) r(i)")

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        for job in [pool.submit(read), pool.submit(read), writing]:
            job.result()


def test_rows_of_several_commits_are_read_in_their_order(sharded):
    store = sharded.store
    store.sql("""CREATE TABLE e (ts TIMESTAMP, k INT) WITH (shard_key = 'k', append_only = true, event_time = 'ts');
                 CREATE CONTINUOUS TABLE c AS SELECT date_trunc('day', ts) AS day, count(*) AS n FROM e GROUP BY day;
                 CREATE SINK out FROM e TO 'out.jsonl'; REFRESH""")
    for day in range(1, 7):
        store.sql(f"INSERT INTO e SELECT TIMESTAMP '2026-03-0{day}' + to_seconds(i), i FROM range(3000) r(i)")
    store.refresh()
    assert store.sql("SELECT day(day), n FROM c ORDER BY 1").fetchall() == [(day, 3000) for day in range(1, 6)]
    days = [json.loads(line)["ts"][:10] for line in Path("out.jsonl").read_text().splitlines()]
    assert days == sorted(days) and len(days) == 18000
    with pytest.raises(deltaic.Error, match="a key's last row is not known"):
        store.sql("CREATE SINK latest FROM e TO 'latest.jsonl' WITH (key = 'k')")


def test_compacting_removes_a_dropped_column_from_the_shards(sharded):
    def has_secret():
        return any(b"secret" in file.read_bytes() for file in Path("store").rglob("*") if file.is_file())

    store = sharded.store
    store.sql("CREATE TABLE t WITH (shard_key = 'id') AS SELECT i AS id, 'secret' || i AS card FROM range(20) r(i)")
    store.apply_zset("t", {"id": [3], "card": ["secret3"], "_weight": [-1]})
    store.sql("DELETE FROM t WHERE id < 9; CALL compact(); DELETE FROM t WHERE id = 12")
    assert has_secret()
    store.sql("ALTER TABLE t DROP COLUMN card; CALL compact()")
    assert not has_secret()


def test_a_shard_is_no_store_and_takes_no_others_place(shop):
    shop.store.close()
    with pytest.raises(deltaic.StoreError, match="is one shard of a store"):
        deltaic.open("store/shards/1").sql("FROM orders")
    for old, new in ["0x", "10", "x1"]:
        Path("store/shards", old).rename(f"store/shards/{new}")
    with deltaic.open("store") as store, pytest.raises(deltaic.StoreError, match="not the one that the head left"):
        store.sql("FROM orders")


def test_functions_and_the_clock(shop):
    shop.store.create_function("doubled", lambda n: 2 * n, ["INTEGER"], "INTEGER", version=1)
    shop.duck.sql("CREATE MACRO doubled(n) AS 2 * n")
    shop.set_clock("2026-01-10")
    shop.view("f", "SELECT customer, sum(doubled(amount)) AS s FROM orders GROUP BY 1")
    shop.view("c", "SELECT id FROM orders WHERE DATE '2026-01-01' + amount > current_date")
    shop.run(*CHANGES)
    shop.set_clock("2026-02-10")
    for name in "fc":
        assert shop.refresh(name) == "incremental"
        assert shop.check(name)
    same(shop, "SELECT sum(doubled(amount)) FROM orders")


@pytest.mark.parametrize(
    ("statement", "refusal"),
    [
        ("CREATE TABLE t (a INT PRIMARY KEY, b INT) WITH (shard_key = 'b')", "primary key must contain the shard_key"),
        ("CREATE TABLE t (a INT) WITH (shard_key = 'b')", "b, which is not one of its columns"),
        ("CREATE UNIQUE INDEX u ON orders (id)", "unique index u must contain the shard_key"),
        ("ALTER TABLE orders SET (shard_key = 'id')", "cannot be altered"),
        ("CREATE TABLE t (a INT, b INT) WITH (shard_key = 'b'); ALTER TABLE t DROP b", "shard_key"),
        (
            "CREATE TABLE t (a TIMESTAMP) WITH (shard_key = 'a', event_time = 'a', expire_after = '1 day')",
            "expire_after",
        ),
        ("CREATE SOURCE s (a INT) FROM 'in/*.csv' WITH (shard_key = 'a', key = 'a')", "not supported with a key"),
    ],
)
def test_refusals(shop, statement, refusal):
    with pytest.raises(deltaic.Error, match=refusal):
        shop.store.sql(statement)
    shop.run(*CHANGES)
    shop.check("orders")


def test_a_model_is_defined_with_and_without_shards(cluster):
    table = "CREATE TABLE t (a INT, b INT{}) WITH (shard_key = 'a')"
    for shards in (None, 3):
        with deltaic.open(f"store{shards}", shards=shards) as store:
            store.define(table.format(""))
            store.define("CREATE MATERIALIZED VIEW v AS SELECT b, count(*) AS n FROM t GROUP BY b")
            store.sql(f"CREATE SINK out FROM v TO '{shards}.jsonl'")
            for rows in (10, 20):
                store.define(table.format(", c INT"))
                store.sql(f"INSERT INTO t SELECT i, i % 2, 0 FROM range({rows}) r(i); REFRESH")
            query = f"SELECT b, n FROM '{shards}.jsonl' GROUP BY ALL HAVING sum(_weight) = 1 ORDER BY b"
            assert store.sql(query).fetchall() == store.sql("FROM v ORDER BY b").fetchall() == [(0, 15), (1, 15)]


@pytest.mark.parametrize(("before", "after"), [(4, None), (4, 7), (4, 1), (None, 3)])
def test_a_backup_is_restored_with_any_number_of_shards(tmp_path, cluster, before, after):
    twin = fill(Twin(tmp_path / "store", shards=before))
    twin.view("v", BY_PRODUCT)
    twin.view("w", "SELECT region, sum(total) AS s FROM v JOIN customers ON id = product GROUP BY 1")
    twin.run(CHANGES[0])
    version = twin.store.backup("backup")
    twin.store.sql("DELETE FROM orders")
    twin.store.close()
    shutil.rmtree("store")
    if after:
        assert deltaic.restore("backup", "store", shards=after) >= version
    else:
        Path("backup").rename("store")
    twin.reopen()
    assert twin.store.sql("SELECT count(DISTINCT shard) FROM deltaic_shards()").fetchall() == [(after or before,)]
    twin.store.refresh()
    twin.run(*CHANGES[1:])
    assert {report.strategy for report in twin.store.refresh()} == {"incremental"}
    for name in ("orders", "v", "w"):
        assert twin.check(name)
    same(twin, "FROM orders WHERE customer = 5 ORDER BY id")
    twin.store.sql("CALL verify()")
    twin.store.close()


def test_a_lost_folder_is_named_and_nothing_is_answered_from_the_rest(shop):
    shop.store.close()
    Path("store/shards/2").rename("away")
    with deltaic.open("store") as store:
        for statement in ("SELECT sum(id) FROM orders", "INSERT INTO orders SELECT i, -1, 0, 0 FROM range(30) r(i)"):
            with pytest.raises(deltaic.StoreError, match="shard 2: there is no store in"):
                store.sql(statement)
    Path("away").rename("store/shards/2")
    shop.reopen()
    assert shop.check("orders")


@pytest.mark.skipif(clusters.ON_RAY, reason="it starts a cluster of its own")
def test_the_command_runs_a_project_on_a_local_ray(private_ray, in_process):
    script = """CREATE SOURCE s (a INT, b INT) FROM 'in/' WITH (shard_key = 'a');
                CREATE MATERIALIZED VIEW v AS SELECT b, count(*) AS n FROM s GROUP BY b;
                CREATE TEST few AS FROM v WHERE n > 50"""
    rows = "a,b\n" + "".join(f"{n},{n % 2}\n" for n in range(10))
    projects.put("p/main.sql", script)
    projects.put("in/x.csv", rows)
    command = [sys.executable, "-m", "deltaic", "run", "p", "--shards", "2", "--follow", "--format", "ndjson"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        try:
            assert any(json.loads(line)["name"] == "few" for line in job.stdout)
            eventually(lambda: ("v",) in projects.stored("SHOW TABLES"))
            projects.put("in/y.csv", rows)
            eventually(lambda: projects.stored("FROM v ORDER BY b") == [(0, 10), (1, 10)])
            job.terminate()
            assert job.wait(60) == 0
        finally:
            job.kill()
    assert projects.stored("SELECT count(*) FROM deltaic_shards() WHERE name = 's' AND rows > 0") == [(2,)]


@pytest.mark.skipif(not clusters.ON_RAY, reason="shards in this process cannot be left behind")
def test_an_interrupt_stops_the_shards_too(shop):
    threading.Timer(1, shop.store.interrupt).start()
    with pytest.raises(deltaic.Error, match="interrupted"):
        shop.store.sql(
            "SELECT max(a.id * b.id + c.id * d.id * e.id) FROM orders a, orders b, orders c, orders d, orders e"
        )
    shop.run(*CHANGES)
    assert shop.check("orders")
