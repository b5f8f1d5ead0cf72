"""Sources of a real PostgreSQL server, which is the oracle."""

import shutil
import threading
import time
from decimal import Decimal
from pathlib import Path

import pytest

import deltaic
import postgres_tables as tables
from jobs import Job, eventually, parsed
from postgres import Postgres
from postgres_tables import assert_equal
from serving import Server

pytestmark = [pytest.mark.xdist_group("postgres"), pytest.mark.filterwarnings("ignore::UserWarning")]

#: Too large for its row, and too random to be compressed.
LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) AS n)"
ORDERS = """CREATE TABLE orders (id integer PRIMARY KEY, shop integer, amount numeric(10, 2));
  INSERT INTO orders SELECT n, n % 3, n FROM generate_series(1, 100) AS n;"""


def refresh(store, name="orders"):
    return next(report for report in store.refresh() if report.name == name)


def outcome(report):
    return report.strategy, report.rows_out


@pytest.fixture
def orders(pg, store):
    pg(ORDERS)
    store.sql(pg.source("orders"))
    store.sql(
        "CREATE MATERIALIZED VIEW totals WITH (p = 1) AS SELECT shop, sum(amount) AS total FROM orders GROUP BY 1"
    )
    assert outcome(refresh(store)) == ("full", 100)


def test_every_type_arrives_exactly_in_a_snapshot_and_in_the_log(pg, store):
    types = {**tables.TYPES, **tables.RARE_TYPES}
    tables.create_typed_table(pg, types)
    tables.fill_typed_table(pg, types, 0)
    store.sql(pg.source("typed").replace("postgres@", "odd@") + "REFRESH")
    tables.fill_typed_table(pg, types, 100)
    assert refresh(store, "typed").strategy == "incremental"
    found = [row[1] for row in store.sql("DESCRIBE typed").fetchall()[1:]]
    assert found == [ours for ours, _ in types.values()]
    for i, (name, (ours, values)) in enumerate(types.items()):
        texts = [tables.value_at(values, number, 1) for number in range(tables.MOST_VALUES)]
        expected = [store.sql(f"SELECT ?::VARCHAR::{ours}::VARCHAR", params=[text]).fetchall()[0] for text in texts]
        assert store.sql(f"SELECT c{i}::VARCHAR FROM typed ORDER BY id").fetchall() == 2 * expected, name


def test_changes_reach_a_view_incrementally(pg, store, orders):
    pg("INSERT INTO orders VALUES (101, 7, 0.5); UPDATE orders SET amount = 9 WHERE id < 4")
    pg("DELETE FROM orders WHERE id = 50; UPDATE orders SET id = -id WHERE id = 60")
    reports = {report.name: report for report in store.refresh()}
    assert outcome(reports["orders"]) == ("incremental", 10)
    assert reports["totals"].strategy == "incremental"
    assert_equal(pg, store, "orders")
    assert sorted(store.sql("FROM totals").fetchall()) == pg(
        "SELECT shop, sum(amount) FROM orders GROUP BY 1 ORDER BY 1"
    )
    assert refresh(store).strategy == "skipped"


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL", "USING INDEX by_code"])
def test_large_values_that_did_not_change_stay(pg, store, identity):
    pg(f"""CREATE TABLE t (id integer PRIMARY KEY, code text NOT NULL, n integer, body text, more bytea);
      CREATE UNIQUE INDEX by_code ON t (code); ALTER TABLE t REPLICA IDENTITY {identity};
      INSERT INTO t SELECT n, n, 0, {LARGE} || n, {LARGE}::bytea FROM generate_series(1, 4) AS n""")
    store.sql(pg.source("t") + "REFRESH")
    pg("UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET id = 20, code = 'x' WHERE id = 2")
    pg("UPDATE t SET id = 2, code = '2' WHERE id = 3; UPDATE t SET n = 5 WHERE id IN (2, 20)")
    pg(f"INSERT INTO t VALUES (5, '5', 0, {LARGE}); UPDATE t SET id = 6, code = '6' WHERE id = 5")
    assert refresh(store, "t").strategy == "incremental"
    assert_equal(pg, store, "t")


def test_a_table_without_a_key_keeps_its_copies_of_a_row(pg, store):
    pg(f"CREATE TABLE t (n integer, body text); INSERT INTO t SELECT n % 2, {LARGE} FROM generate_series(1, 6) AS n")
    with pytest.raises(deltaic.InputError, match=r"UPDATE and DELETE on it fail; run ALTER TABLE public.t REPLICA IDE"):
        store.sql(pg.source("t"))
    assert pg.is_untouched()
    pg("ALTER TABLE t REPLICA IDENTITY FULL")
    store.sql(pg.source("t") + "REFRESH")
    pg("DELETE FROM t WHERE ctid = '(0,1)'; UPDATE t SET n = NULL WHERE ctid = '(0,2)'; INSERT INTO t VALUES (1, 'x')")
    assert outcome(refresh(store, "t")) == ("incremental", 4)
    assert_equal(pg, store, "t")


@pytest.mark.parametrize(
    ("identity", "loss"),
    [
        ("DEFAULT", "ALTER TABLE t DROP CONSTRAINT t_pkey"),
        ("DEFAULT", "ALTER TABLE t DROP COLUMN id"),
        ("DEFAULT", "DROP DOMAIN code CASCADE"),
        ("FULL", "ALTER TABLE t REPLICA IDENTITY NOTHING"),
        ("USING INDEX by_n", "DROP INDEX by_n"),
    ],
)
def test_the_owner_can_update_a_table_that_loses_its_key_while_nothing_reads(pg, store, orders, identity, loss):
    pg(f"""CREATE ROLE {pg.name}_app; GRANT CREATE ON SCHEMA public TO {pg.name}_app; SET ROLE {pg.name}_app;
      CREATE DOMAIN code AS integer; CREATE TABLE t (id code PRIMARY KEY, n integer NOT NULL);
      CREATE UNIQUE INDEX by_n ON t (n); ALTER TABLE t REPLICA IDENTITY {identity};
      INSERT INTO t VALUES (1, 1), (2, 2); RESET ROLE""")
    store.sql(pg.source("t") + "REFRESH")
    pg("ALTER TABLE t SET (fillfactor = 90)")
    assert pg.published() == ["orders", "t"]
    pg(f"SET ROLE {pg.name}_app; {loss}; UPDATE t SET n = 3 WHERE n = 1; DELETE FROM t WHERE n = 2; RESET ROLE")
    assert pg.published() == ["orders"]
    pg("ALTER TABLE t REPLICA IDENTITY FULL")
    assert refresh(store).strategy == "skipped"
    assert store.sql("SELECT n FROM t").fetchall() == [(3,)]


@pytest.mark.parametrize("loss", ["DROP TABLE t", "ALTER TABLE t RENAME TO other"])
def test_a_follower_goes_on_without_a_table_and_takes_it_up_again(pg, cli, loss):
    pg(ORDERS + "CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1)")
    Path("p.sql").write_text(f"""{pg.source("orders")} {pg.source("t")}
        CREATE MATERIALIZED VIEW v AS SELECT count(*) AS n FROM orders; CREATE SINK k FROM v TO '-';
        CREATE MATERIALIZED VIEW w AS SELECT sum(id) AS n FROM t; CREATE SINK l FROM w TO 'w.ndjson'""")

    def errors(status):
        objects = parsed(cli("status", "--format", "ndjson", status=status).stdout)
        return [row["error"] for row in objects if row["error"]]

    with Job("run", "p.sql", "--follow") as job:
        job.wait_for(lambda: '"n":100' in job.output)
        pg(f"{loss}; DELETE FROM orders WHERE id = 1")
        job.wait_for(lambda: '"n":99' in job.output)
        assert ["has no table public.t" in error for error in errors(1)] == [True]
        assert job.errors.count("has no table public.t") == 1
        pg("CREATE TABLE t (id integer, CONSTRAINT again PRIMARY KEY (id)); INSERT INTO t VALUES (7)")
        job.wait_for(lambda: '"n":7' in Path("w.ndjson").read_text())
        assert errors(0) == []
        job.stop()


def test_a_table_that_loses_its_key_leaves_the_publication_while_the_others_go_on(pg, store, orders):
    # As for a role that may not make one.
    pg(f"DROP EVENT TRIGGER {pg.slots()[0]}")
    pg("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1)")
    store.sql(pg.source("t") + "REFRESH")
    pg("ALTER TABLE t DROP CONSTRAINT t_pkey; DELETE FROM orders WHERE id = 1")
    with pytest.raises(deltaic.InputError, match=r"cannot refresh t: .* REPLICA IDENTITY FULL"):
        store.refresh()
    pg("UPDATE t SET id = 2")
    assert_equal(pg, store, "orders")
    assert store.sql("FROM t").fetchall() == [(1,)]
    pg("ALTER TABLE t REPLICA IDENTITY FULL")
    store.refresh()
    assert_equal(pg, store, "t")
    assert store.sql("FROM deltaic_objects() WHERE error NOTNULL").fetchall() == []


@pytest.mark.parametrize(
    ("change", "changed_rows"),
    [
        ("TRUNCATE orders; INSERT INTO orders VALUES (1, 1, 1), (2, 0, 0)", 100),
        ("VACUUM FULL orders", 0),
        ("ALTER TABLE orders ALTER amount TYPE numeric(10, 2) USING least(amount, 98)", 4),
        ("ALTER TABLE orders ADD note text DEFAULT 'x'", 200),
        ("ALTER TABLE orders DROP amount, ADD amount numeric(10, 2)", 200),
        ("ALTER TABLE orders ALTER shop TYPE bigint", 0),
        ("ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (shop, id)", 0),
        ("ALTER TABLE orders RENAME TO old; CREATE TABLE orders (LIKE old INCLUDING ALL);"
         "INSERT INTO orders SELECT * FROM old WHERE id > 1", 1),
    ],
)  # fmt: skip
def test_ddl_is_followed_by_a_snapshot_whose_difference_is_stored(pg, store, orders, change, changed_rows):
    pg(change)
    assert outcome(refresh(store)) == ("full", changed_rows)
    assert_equal(pg, store, "orders")
    pg("UPDATE orders SET shop = 9 WHERE id = 2")
    assert outcome(refresh(store)) == ("incremental", 2)
    assert sorted(store.sql("FROM totals").fetchall()) == pg(
        "SELECT shop, sum(amount) FROM orders GROUP BY 1 ORDER BY 1"
    )
    assert pg.published() == ["orders"]
    eventually(lambda: len(pg.slots()) == 1)


def test_a_view_that_refreshes_on_commit_never_gets_one_table_without_the_other(pg, store, orders):
    pg("CREATE TABLE t (id integer PRIMARY KEY)")
    both = "SELECT (SELECT count(*) FROM t) + (SELECT count(*) FROM orders)"
    store.sql(pg.source("t") + f"REFRESH; CREATE MATERIALIZED VIEW v WITH (refresh = 'on_commit') AS {both}")
    pg("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1); DELETE FROM orders WHERE id = 1")
    with pytest.raises(deltaic.InputError, match="v reads t at each commit"):
        store.refresh()
    assert store.sql("FROM v").fetchall() == [(100,)]
    assert pg.published() == ["orders"]


def test_a_source_that_is_dropped_while_its_server_is_away_is_released_later(cli):
    with tables.start_server() as own:
        pg = tables.Database(own)
        pg(ORDERS)
        cli("sql", "--store", "s", pg.source("orders") + "CREATE TABLE t (n INTEGER); REFRESH")
        warnings = []
        pg.restart(meanwhile=lambda: warnings.append(cli("sql", "--store", "s", "DROP SOURCE orders").stderr))
        assert f"pg_drop_replication_slot('{pg.slots()[0]}')" in warnings[0]
        cli("sql", "--store", "s", "INSERT INTO t VALUES (1)")
        assert pg.is_untouched()


def test_a_dropped_table_keeps_its_rows_until_there_is_one_again(pg, store, orders):
    pg("DROP TABLE orders")
    with pytest.raises(deltaic.InputError, match=r"has no table public\.orders"):
        store.refresh()
    assert store.sql("SELECT count(*) FROM orders").fetchall() == [(100,)]
    pg(ORDERS + "DELETE FROM orders WHERE id = 7")
    assert outcome(refresh(store)) == ("full", 1)


def test_a_column_that_a_view_needs_cannot_go(pg, store, orders):
    pg("ALTER TABLE orders RENAME amount TO price")
    with pytest.raises(deltaic.ConflictError, match="totals"):
        store.refresh()
    store.sql("DROP MATERIALIZED VIEW totals; REFRESH")
    assert_equal(pg, store, "orders", "id, price")


def test_a_renamed_label_of_an_enum_changes_its_rows(pg, store):
    pg(tables.PRELUDE + "CREATE TABLE t (id integer PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'sad')")
    store.sql(pg.source("t") + "REFRESH")
    pg("ALTER TYPE mood ADD VALUE 'glad'")
    pg("INSERT INTO t VALUES (2, 'glad')")
    assert outcome(refresh(store, "t")) == ("incremental", 1)
    pg("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
    assert outcome(refresh(store, "t")) == ("full", 2)
    assert_equal(pg, store, "t")


def test_partitions_come_go_and_trade_rows(pg, store):
    pg(f"""CREATE TABLE t (id integer PRIMARY KEY, body text, n integer) PARTITION BY RANGE (id);
      CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
      CREATE TABLE high (n integer, body text, id integer NOT NULL);
      ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
      INSERT INTO t SELECT n, {LARGE}, n FROM generate_series(5, 15) AS n""")
    store.sql(pg.source("t") + "REFRESH")
    steps = [
        ("UPDATE t SET id = 19 WHERE id = 5; UPDATE t SET n = 0 WHERE id = 12", ("incremental", 4)),
        ("CREATE TABLE rest PARTITION OF t DEFAULT; UPDATE t SET id = 30 WHERE id = 6", ("incremental", 2)),
        ("CREATE TABLE more (LIKE t); INSERT INTO more VALUES (40), (41);"
         "ALTER TABLE t ATTACH PARTITION more FOR VALUES FROM (40) TO (50)", ("incremental", 2)),
        ("DELETE FROM t WHERE id IN (30, 40)", ("incremental", 2)),
        ("ALTER TABLE t DETACH PARTITION more; INSERT INTO more VALUES (7); DELETE FROM more WHERE id = 7;"
         "ALTER TABLE more DROP n, ADD n integer DEFAULT 5;"
         "ALTER TABLE t ATTACH PARTITION more FOR VALUES FROM (40) TO (50)", ("full", 2)),
        ("TRUNCATE low", ("full", 3)),
        ("ALTER TABLE t DETACH PARTITION more", ("full", 1)),
        ("INSERT INTO t VALUES (1); DROP TABLE high", ("full", 8)),
    ]  # fmt: skip
    for change, expected in steps:
        pg(change)
        assert outcome(refresh(store, "t")) == expected, change
        assert_equal(pg, store, "t")
    assert pg.published() == ["low", "rest"]


def test_rows_that_shared_a_key_while_it_was_away_are_not_lost(pg, store):
    pg("CREATE TABLE t (id integer PRIMARY KEY, n integer); ALTER TABLE t REPLICA IDENTITY FULL")
    store.sql(pg.source("t") + "REFRESH")
    pg("""ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 1), (1, 2); DELETE FROM t WHERE n = 2;
          ALTER TABLE t ADD PRIMARY KEY (id)""")
    assert store.sql("REFRESH; FROM t").fetchall() == [(1, 1)]
    pg("REINDEX TABLE CONCURRENTLY t")
    assert refresh(store, "t").strategy == "skipped"


def test_a_list_takes_only_its_columns(pg, store):
    pg(ORDERS + "ALTER TABLE orders ADD twice integer GENERATED ALWAYS AS (2 * id) STORED")
    store.sql(pg.source("orders", name="named", columns="(amount, id)"))
    store.sql(pg.source("orders", name="typed", columns="(id BIGINT, amount DOUBLE)"))
    with pytest.warns(UserWarning, match="lacks the generated columns of public.orders.*twice"):
        store.sql(pg.source("orders", "type.amount = 'VARCHAR'") + "REFRESH")
    pg("UPDATE orders SET amount = 0.25 WHERE id = 1; ALTER TABLE orders ADD note text DEFAULT 'x'")
    assert outcome(refresh(store, "named")) == ("incremental", 2)
    assert store.sql("FROM named WHERE id = 1").fetchall() == [(Decimal("0.25"), 1)]
    assert store.sql("FROM typed WHERE id = 1").fetchall() == [(1, 0.25)]
    assert store.sql("FROM orders WHERE id = 1").fetchall() == [(1, 1, "0.25", "x")]
    for columns, error in [("(amount)", "by id, which the source would lack"), ("(id, amout)", "has no column amout")]:
        with pytest.raises(deltaic.InputError, match=error):
            store.sql(pg.source("orders", name="bad", columns=columns))


def test_the_scale_of_a_numeric_grows_with_its_values(pg, store):
    pg("CREATE TABLE t (id integer PRIMARY KEY, x numeric)")
    pg("INSERT INTO t SELECT n, n FROM generate_series(1, 10001) AS n")
    pg("INSERT INTO t VALUES (0, 0.125)")
    store.sql(pg.source("t") + "CREATE MATERIALIZED VIEW v AS SELECT sum(x) FROM t; REFRESH")
    assert store.sql("FROM v").fetchall() == pg("SELECT sum(x) FROM t")
    pg("UPDATE t SET x = 1e-20 WHERE id = 1")
    assert outcome(refresh(store, "t")) == ("incremental", 2)
    assert store.sql("FROM v").fetchall() == pg("SELECT sum(x) FROM t")


def test_a_value_that_its_column_cannot_hold_is_never_changed(pg, store, orders):
    pg("UPDATE orders SET amount = 'NaN' WHERE id = 1")
    with pytest.raises(deltaic.InputError, match=r"'NaN' does not fit amount \(DECIMAL\(10,2\)\); declare it"):
        store.refresh()
    pg("UPDATE orders SET amount = 5 WHERE id = 1")
    store.refresh()
    assert_equal(pg, store, "orders")
    store.sql("ALTER SOURCE orders SET (on_error = 'skip')")
    pg("UPDATE orders SET amount = 'NaN' WHERE id = 2")
    assert outcome(refresh(store)) == ("incremental", 1)
    assert store.sql("SELECT record FROM rejects('orders')").fetchall() == [('{"id":2,"shop":2,"amount":NaN}',)]
    store.sql(pg.source("orders", "type.amount = 'DOUBLE'") + "REFRESH")
    assert store.sql("SELECT id FROM orders WHERE isnan(amount)").fetchall() == [(2,)]


def test_sources_share_a_slot_and_one_that_comes_later_joins_at_the_same_moment(pg, store):
    pg("CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (id serial PRIMARY KEY)")
    stop = threading.Event()

    def write():
        with pg.connect() as connection:
            while not stop.wait(0.001):
                connection.execute("INSERT INTO a DEFAULT VALUES; INSERT INTO b DEFAULT VALUES")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        store.sql(pg.source("a") + "REFRESH")
        store.sql(pg.source("b").replace("postgres://", "postgresql://"))
        counts = set()
        while len(counts) < 10:
            store.refresh("b")
            counts.update(store.sql("SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)").fetchall())
    finally:
        stop.set()
        writer.join()
    assert all(a == b for a, b in counts)
    eventually(lambda: len(pg.slots()) == 1)
    store.sql("DROP SOURCE a")
    assert pg.published() == ["b"]
    store.refresh()
    assert_equal(pg, store, "b")
    store.sql("DROP SOURCE b")
    assert pg.is_untouched()


def test_a_transaction_of_many_rounds_is_one_commit(pg, cli, monkeypatch):
    pg(ORDERS + "CREATE TABLE t (n integer); ALTER TABLE t REPLICA IDENTITY FULL")
    cli("sql", "--store", "store", pg.source("orders") + pg.source("t") + "REFRESH")
    pg("""INSERT INTO orders SELECT n, 0, 0 FROM generate_series(101, 600) AS n; INSERT INTO t SELECT id FROM orders;
      UPDATE orders SET amount = id; DELETE FROM t WHERE n % 2 = 0""")
    with deltaic.open("store") as store:
        before = store.version
    monkeypatch.setenv("DELTAIC_TINY_SIZES", "1")
    cli("sql", "--store", "store", "REFRESH")
    with deltaic.open("store") as store:
        assert store.version == before + 1
        assert_equal(pg, store, "orders")
        assert_equal(pg, store, "t")


def confirmed(pg):
    return pg("SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots WHERE database = %s", pg.name)[0][0]


def flushed(pg):
    return pg("SELECT pg_current_wal_flush_lsn() - '0/0'")[0][0]


def test_the_slot_moves_only_after_a_commit_and_also_while_the_tables_are_quiet(pg, store, orders):
    before = flushed(pg)
    pg("DELETE FROM orders WHERE id = 1")
    store.sql("BEGIN; REFRESH")
    time.sleep(0.2)
    assert confirmed(pg) <= before
    store.sql("ROLLBACK")
    assert outcome(refresh(store)) == ("incremental", 1)
    eventually(lambda: confirmed(pg) > before)

    stop = threading.Event()
    follower = threading.Thread(target=store.follow, args=[stop])
    follower.start()
    try:
        pg("CREATE TABLE other AS SELECT generate_series(1, 1000)")
        quiet = flushed(pg)
        eventually(lambda: confirmed(pg) >= quiet)
    finally:
        stop.set()
        follower.join()


def test_a_first_read_that_is_rolled_back_leaves_nothing(pg, store):
    pg(ORDERS)
    store.sql("BEGIN;" + pg.source("orders") + "REFRESH")
    pg("DELETE FROM orders WHERE id = 1")
    assert outcome(refresh(store)) == ("incremental", 1)
    store.sql("ROLLBACK")
    eventually(pg.is_untouched)


def test_a_lost_slot_or_publication_is_made_again(pg, store, orders):
    [(name,)] = pg("SELECT pubname FROM pg_publication")
    for number, lose in enumerate([pg.drop_slots, lambda: pg(f"DROP PUBLICATION {name}")]):
        lose()
        pg(f"DELETE FROM orders WHERE id = {number + 1}")
        assert outcome(refresh(store)) == ("full", 1)
        pg(f"DELETE FROM orders WHERE id = {number + 50}")
        assert outcome(refresh(store)) == ("incremental", 1)
    assert_equal(pg, store, "orders")


@pytest.mark.parametrize("afterwards", ["insert", "insert, update, delete, truncate"])
def test_a_publication_that_left_changes_out_is_followed_by_a_snapshot(pg, store, orders, afterwards):
    [(name,)] = pg("SELECT pubname FROM pg_publication")
    alter = f"ALTER PUBLICATION {name} SET (publish = '{{}}')"
    for statement in [alter.format("insert"), "DELETE FROM orders WHERE id = 1", alter.format(afterwards)]:
        pg(statement)
    assert outcome(refresh(store)) == ("full", 1)
    pg("DELETE FROM orders WHERE id = 2")
    assert outcome(refresh(store)) == ("incremental", 1)


def test_a_restored_store_and_a_copy_take_snapshots_and_a_moved_one_goes_on(pg):
    def read(folder):
        with deltaic.open(folder) as store:
            report = refresh(store)
            assert_equal(pg, store, "orders")
            return report.strategy, report.reason

    pg(ORDERS)
    with deltaic.open("store") as store:
        store.sql(pg.source("orders") + "REFRESH")
    shutil.copytree("store", "saved")
    pg("DELETE FROM orders WHERE id = 1")
    assert read("store")[0] == "incremental"
    shutil.rmtree("store")
    shutil.copytree("saved", "store")
    assert read("store")[1].endswith("is ahead of this store")

    assert read("saved")[0] == "full"
    eventually(lambda: len(pg.slots()) == 2)
    shutil.copytree("store", "unread")
    for copy in ["saved", "unread"]:
        with deltaic.open(copy) as store:
            store.sql("DROP SOURCE orders")
    Path("store").rename("moved")
    pg("DELETE FROM orders WHERE id = 2")
    assert read("moved")[0] == "incremental"
    assert len(pg.slots()) == 1


def test_a_server_that_is_restarted_restored_or_out_of_room(store):
    with tables.start_server(max_slot_wal_keep_size="1MB") as own:
        pg = tables.Database(own)
        pg(ORDERS)
        store.sql(pg.source("orders") + "REFRESH")
        data, saved = own.folder / "data", own.folder / "saved"
        pg.restart(meanwhile=lambda: own.run("/bin/cp", "-a", data, saved))
        pg("DELETE FROM orders WHERE id = 1")
        assert outcome(refresh(store)) == ("incremental", 1)
        pg("DELETE FROM orders WHERE id = 2")

        def is_away():
            with pytest.raises(deltaic.InputError, match="cannot connect to"):
                store.refresh()

        pg.restart("immediate", is_away)
        assert outcome(refresh(store)) == ("incremental", 1)

        pg.restart("immediate", lambda: (shutil.rmtree(data), saved.rename(data)))
        pg("UPDATE orders SET amount = 0 WHERE id = 3; CREATE TABLE other AS SELECT generate_series(1, 10000)")
        assert outcome(refresh(store)) == ("full", 4)

        store.close()
        for _ in range(3):
            pg("INSERT INTO other VALUES (1); SELECT pg_switch_wal()")
        pg("DELETE FROM orders WHERE id = 4; CHECKPOINT")
        with deltaic.open("store") as again:
            assert "has given up the log" in refresh(again).reason
            assert_equal(pg, again, "orders")


def test_what_is_missing_is_named_with_its_remedy(pg, store):
    pg(
        ORDERS
        + f"CREATE ROLE {pg.name} LOGIN; CREATE ROLE {pg.name}_owner; ALTER TABLE orders OWNER TO {pg.name}_owner"
    )
    create = pg.source("orders").replace("postgres@", f"{pg.name}@")
    for expected in ["ALTER ROLE", "GRANT CREATE ON DATABASE", f"GRANT {pg.name}_owner TO"]:
        with pytest.raises(deltaic.InputError, match=f"; run {expected}") as refusal:
            store.sql(create)
        pg(str(refusal.value).split("; run ")[1].split(", or")[0])
    store.sql(create + "REFRESH")
    assert_equal(pg, store, "orders")

    pg("CREATE VIEW plain AS SELECT 1; CREATE UNLOGGED TABLE fast (id integer PRIMARY KEY)")
    pg("CREATE TABLE late (id integer PRIMARY KEY DEFERRABLE); CREATE TABLE parent (id integer PRIMARY KEY)")
    pg("CREATE TABLE heir () INHERITS (parent)")
    causes = {"plain": "not a plain or", "fast": "SET LOGGED", "late": "not deferrable", "parent": "inherits from"}
    for table, cause in {**causes, "absent": "has no table"}.items():
        with pytest.raises(deltaic.InputError, match=cause):
            store.sql(pg.source(table))
    with Postgres() as plain, pytest.raises(deltaic.InputError, match="ALTER SYSTEM SET wal_level = logical"):
        store.sql(f"CREATE SOURCE s FROM '{plain.uri()}' WITH (table = 't')")


def test_a_password_comes_from_the_environment_or_libpq_s_file_and_is_not_stored(pg, cli, monkeypatch):
    secret = "a-password-for-tests"
    pg(ORDERS + f"CREATE ROLE guarded SUPERUSER LOGIN PASSWORD '{secret}'")
    rules = pg.server.folder / "data" / "pg_hba.conf"
    rules.write_text("host all guarded 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    pg("SELECT pg_reload_conf(), pg_sleep(0.1)")

    def create(user, options=""):
        return pg.source("orders", options).replace("postgres@", f"{user}@") + "REFRESH"

    assert secret not in cli("sql", create(f"guarded:{secret}"), status=1).stderr
    assert "set password = 'env:NAME'" in cli("sql", create("guarded"), status=1).stderr
    monkeypatch.setenv("SHOP_PASSWORD", secret)
    cli("sql", create("guarded", "password = 'env:SHOP_PASSWORD'"))
    Path("passwords").write_text(f"*:*:*:guarded:{secret}\n")
    Path("passwords").chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", "passwords")
    cli("sql", create("guarded"))
    stored = [file for file in Path().glob(".*/**/*") if file.is_file()]
    assert stored
    assert not any(secret.encode() in file.read_bytes() for file in stored)


def test_status_and_metrics_show_the_log_that_the_slot_holds_back(pg, store, orders, cli):
    pg("CREATE TABLE other AS SELECT generate_series(1, 30000)")
    [(held,)] = store.sql("SELECT held_log_bytes FROM deltaic_status() WHERE name = 'orders'").fetchall()
    assert 1e6 < held <= pg("SELECT max(pg_current_wal_lsn() - restart_lsn) FROM pg_replication_slots")[0][0]
    assert "MiB of log" in cli("status", "--store", "store", "--format", "table").stdout
    with Server("store") as serving:
        [line] = [line for line in serving.get("/metrics")[1].splitlines() if line.startswith("deltaic_held_log_bytes")]
    assert float(line.split()[-1]) >= held


def test_trials_and_passing_queries_leave_nothing_in_the_database(pg, cli):
    pg(ORDERS + "CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1)")
    view = "CREATE MATERIALIZED VIEW v AS SELECT count(*) AS n FROM orders, t;"
    Path("p.sql").write_text(pg.source("orders", "password = 'env:HOME'", columns="(id)") + pg.source("t") + view)
    Path("sample.csv").write_text("id\n1\n2\n")
    next_id = "SELECT pg_snapshot_xmax(pg_current_snapshot())"
    unwritten = pg(next_id)
    cli("run", "p.sql", "--dry-run")
    cli("run", "p.sql", "--stand-in", "orders=sample.csv")
    assert pg(next_id) == unwritten
    assert pg.is_untouched()
    passing = deltaic.query("SELECT count(*) FROM o", dimensions={"o": {"uri": pg.uri, "table": "orders"}})
    assert passing.fetchall() == [(100,)]
    eventually(pg.is_untouched)

    cli("run", "p.sql")
    pg("DELETE FROM orders WHERE id = 1")
    place = confirmed(pg)
    assert "incremental" in cli("run", "p.sql", "--dry-run").stdout
    assert confirmed(pg) == place
    cli("run", "p.sql")
    assert cli("sql", "FROM v", "--format", "csv").stdout == "n\n99\n"


def test_a_follower_waits_out_a_restart_and_does_not_hold_it_up():
    with tables.start_server() as own:
        pg = tables.Database(own)
        pg(ORDERS)
        Path("p.sql").write_text(pg.source("orders") + "CREATE SINK k FROM orders TO '-'")
        with Job("run", "p.sql", "--follow") as job:
            job.wait_for(lambda: job.output.count("_weight") == 100)
            pg("CREATE TABLE other AS SELECT 1")
            start = time.monotonic()
            pg.restart(meanwhile=lambda: job.wait_for(lambda: "waiting for it" in job.errors))
            assert time.monotonic() - start < 30
            pg("DELETE FROM orders WHERE id = 1")
            job.wait_for(lambda: job.output.count("_weight") == 101)
            job.stop()
