"""Sinks to a real PostgreSQL server. Each table must equal its input."""

import random
import shutil
import threading
from pathlib import Path

import pytest

import deltaic
import postgres_tables as tables
from jobs import Job, eventually
from postgres_tables import assert_equal

pytestmark = [pytest.mark.xdist_group("postgres"), pytest.mark.filterwarnings("ignore::UserWarning")]

OBJECTS = """CREATE TABLE t (shop INTEGER, amount INTEGER); INSERT INTO t VALUES (1, 10), (1, 10), (2, 5), (NULL, 1);
  CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT shop, sum(amount)::BIGINT AS total FROM t GROUP BY shop;"""


def assert_copied(pg, store, relation="v"):
    store.refresh()
    assert_equal(pg, store, "copy", relation=relation)


def test_every_type_goes_back_as_it_came(pg, store):
    types = {**tables.TYPES, **tables.RARE_TYPES}
    tables.create_typed_table(pg, types)
    tables.fill_typed_table(pg, types, 0)
    store.sql(pg.source("typed") + pg.sink("typed").replace("postgres@", "odd@") + "REFRESH")
    tables.fill_typed_table(pg, types, 100)
    pg("DELETE FROM typed WHERE id < 100")
    store.refresh()
    for i, name in enumerate(types):
        cast = {"json": "jsonb", "integer[][]": "jsonb", "numeric": "numeric(38, 5)"}.get(name, name)
        original = f"to_jsonb(c{i})" if cast == "jsonb" else f"c{i}::{cast}"
        copied = pg(f"SELECT c{i}::{cast}::text FROM copy ORDER BY id")
        assert copied == pg(f"SELECT {original}::text FROM typed ORDER BY id"), name


def test_types_that_postgresql_lacks(pg, store):
    store.sql("""CREATE TABLE t AS SELECT 200::UTINYINT AS "a b", 2::HUGEINT << 100 AS "B", {'x': [1]} AS c,
      MAP {'k': 1} AS d, [1, 2]::INTEGER[2] AS e, 'x'::ENUM('x') AS f, '101'::BIT AS g,
      TIMESTAMP_S '2026-01-01' AS h""")
    store.sql(f"""ALTER TABLE t ADD "{"é" * 40}" INTEGER;""" + pg.sink("t") + "REFRESH")
    [row] = pg("SELECT copy::text FROM copy")
    assert row == (f'(200,{2 << 100},"{{""x"": [1]}}","{{""k"": 1}}","{{1,2}}",x,101,"2026-01-01 00:00:00",)',)
    store.sql("DELETE FROM t; REFRESH")
    assert pg("SELECT * FROM copy") == []
    store.sql("CREATE TABLE fine (at_ns TIMESTAMP_NS); CREATE TABLE odd AS SELECT 'a' || chr(0) AS s")
    with pytest.raises(deltaic.QueryError, match="at_ns has nanoseconds"):
        store.sql(pg.sink("fine", "other"))
    with pytest.raises(deltaic.InputError, match="s has a text with a NUL"):
        store.sql(pg.sink("odd", "other") + "REFRESH")


@pytest.mark.parametrize(("relation", "options"), [("t", ""), ("v", ""), ("known", "key = 'shop'")])
def test_random_changes(pg, store, relation, options):
    seed = 21
    print("seed", seed)
    generator = random.Random(seed)
    store.sql(
        OBJECTS + "CREATE MATERIALIZED VIEW known AS FROM v WHERE shop NOTNULL;" + pg.sink(relation, options=options)
    )
    for _ in range(15):
        shop, amount = generator.choice([*range(2, 7), "NULL"]), generator.randrange(3)
        store.sql(f"""DELETE FROM t WHERE shop IS NOT DISTINCT FROM {shop} AND rowid % 3 > 0;
          INSERT INTO t SELECT nullif({generator.randrange(7)}, 0), {amount} FROM range({generator.randrange(4)})""")
        assert_copied(pg, store, relation)


def test_a_change_looks_its_rows_up_and_shows_all_at_once(pg, cli, monkeypatch):
    cli(
        "sql",
        "--store",
        "s",
        "CREATE TABLE t AS SELECT range AS n, 'x' AS s FROM range(3000);" + pg.sink("t") + "REFRESH",
    )
    cli("sql", "--store", "s", "DELETE FROM t WHERE n = 0; REFRESH")
    scans = "SELECT seq_tup_read, n_tup_del FROM pg_stat_user_tables WHERE relname = 'copy'"
    [(before, _)] = eventually(lambda: [row for row in pg(scans) if row[1] == 1])
    monkeypatch.setenv("DELTAIC_TINY_SIZES", "1")
    cli("sql", "--store", "s", "UPDATE t SET s = 'y' WHERE n <= 500; REFRESH")
    [(after, _)] = eventually(lambda: [row for row in pg(scans) if row[1] == 501])
    assert after - before < 100
    assert pg("SELECT count(*), count(DISTINCT xmin::text) FROM copy WHERE s = 'y'") == [(500, 1)]
    assert pg("SELECT xmin::text FROM deltaic_progress") == pg("SELECT DISTINCT xmin::text FROM copy WHERE s = 'y'")


def test_a_table_that_is_there_must_be_empty_and_hold_the_values(pg, store):
    pg("CREATE TABLE copy (total real, shop bigint UNIQUE, seen timestamp DEFAULT now())")
    pg("INSERT INTO copy VALUES (1, 1)")
    store.sql(OBJECTS + pg.sink("v"))
    with pytest.raises(deltaic.InputError, match="holds rows that this sink did not write"):
        store.refresh()
    assert pg("DELETE FROM copy RETURNING shop") == [(1,)]
    with pytest.raises(deltaic.InputError, match=r"total of public\.copy is real, which could change") as refusal:
        store.refresh()
    pg(str(refusal.value).split("; run ")[1])
    store.sql("REFRESH; INSERT INTO t VALUES (1, 1); REFRESH")
    assert_equal(pg, store, "copy", "shop, total", "v")
    store.sql("DROP SINK copy;" + pg.sink("v"))
    with pytest.raises(deltaic.InputError, match="holds rows that this sink did not write"):
        store.refresh()


@pytest.mark.parametrize("options", ["", "key = 'id'"])
def test_it_follows_the_columns_of_its_input(pg, store, options):
    store.sql("CREATE TABLE t (id INTEGER, n INTEGER); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
    store.sql("CREATE MATERIALIZED VIEW v AS FROM t;" + pg.sink("t", options=options) + "REFRESH")
    for change in ["ADD s VARCHAR", "ADD d INTEGER DEFAULT 7", "ALTER n TYPE BIGINT", "ALTER n TYPE DECIMAL(30, 2)"]:
        store.sql(f"ALTER TABLE t {change}")
        assert_copied(pg, store, "t")
        store.sql("UPDATE t SET n = n + 1 WHERE id = 2")
        assert_copied(pg, store, "t")
    store.sql(pg.sink("v", options=options))
    assert_copied(pg, store)
    for query in [
        "SELECT id, n, 1 AS one FROM t WHERE id > 1",
        "SELECT id, 'x' AS n FROM t",
        "SELECT id, n AS m FROM t",
    ]:
        store.sql(f"CREATE OR REPLACE MATERIALIZED VIEW v AS {query}")
        assert_copied(pg, store)
        store.sql("UPDATE t SET n = n + 1, id = id + 10 WHERE id > 2")
        assert_copied(pg, store)


def test_readers_go_on_while_a_new_column_waits_for_a_long_transaction(pg, store):
    store.sql("CREATE TABLE t AS SELECT 1 AS id;" + pg.sink("t") + "REFRESH; ALTER TABLE t ADD n INTEGER DEFAULT 2")
    feeding = threading.Thread(target=store.refresh)
    with pg.connect() as report:
        report.execute("BEGIN; SELECT * FROM copy")
        feeding.start()
        eventually(
            lambda: pg(
                "SELECT 1 FROM pg_stat_activity WHERE query LIKE '%ADD COLUMN%' AND wait_event NOTNULL"
                " AND pid <> pg_backend_pid()"
            )
        )
        assert pg("SET lock_timeout = '20s'; SELECT * FROM copy") == [(1,)]
    feeding.join()
    assert pg("SELECT * FROM copy") == [(1, 2)]


@pytest.mark.parametrize(
    "harm", ["DROP TABLE copy", "TRUNCATE copy", "DELETE FROM copy", "ALTER TABLE copy DROP total"]
)
def test_a_table_that_was_dropped_or_emptied_is_written_again(pg, store, harm):
    store.sql(OBJECTS + pg.sink("v") + "REFRESH")
    pg(harm)
    with pytest.warns(UserWarning, match="writes all rows again"):
        store.sql("INSERT INTO t VALUES (1, 1); REFRESH")
    assert_copied(pg, store)


def test_a_row_that_someone_else_changed_stops_the_sink(pg, store):
    store.sql(OBJECTS + pg.sink("v") + "REFRESH; INSERT INTO t VALUES (1, 1), (2, 1)")
    pg("UPDATE copy SET total = 0 WHERE shop = 1")
    with pytest.raises(deltaic.InputError, match="someone else has changed it; empty it"):
        store.refresh()
    assert pg("SELECT total FROM copy WHERE shop = 2") == [(5,)]
    pg("TRUNCATE copy")
    assert_copied(pg, store)


@pytest.mark.parametrize(
    ("harm", "error"),
    [("INSERT INTO copy VALUES (9, 9)", "did not write"), ("DELETE FROM copy WHERE shop = 2", "lacks rows")],
)
def test_rows_that_came_or_went_between_runs_stop_the_sink(pg, cli, harm, error):
    cli("sql", "--store", "s", OBJECTS + pg.sink("v") + "REFRESH")
    pg(harm)
    assert error in cli("sql", "--store", "s", "INSERT INTO t VALUES (3, 1); REFRESH", status=1).stderr


def test_an_older_copy_of_the_job_is_fenced_off(pg):
    def write(amount):
        with deltaic.open("store") as store:
            store.sql(f"INSERT INTO t VALUES (1, {amount})")
            assert_copied(pg, store)

    with deltaic.open("store") as store:
        store.sql(OBJECTS + pg.sink("v") + "REFRESH")
    shutil.copytree("store", "saved")
    write(1)
    Path("store").rename("newer")
    Path("saved").rename("store")
    with pytest.raises(deltaic.InputError, match="taken over by another copy of this job"):
        write(100)
    shutil.rmtree("store")
    Path("newer").rename("store")
    write(2)

    # What a copy on another machine does when it starts.
    with deltaic.open("store") as store:
        store.sql("INSERT INTO t VALUES (1, 3); REFRESH")
        written = pg("SELECT * FROM copy")
        pg("UPDATE deltaic_progress SET writer = 'another'")
        with pytest.raises(deltaic.InputError, match="taken over by another copy of this job"):
            store.sql("INSERT INTO t VALUES (1, 4); REFRESH")
    assert pg("SELECT * FROM copy") == written


def test_a_delivery_whose_commit_goes_unanswered_arrives_once(pg, cli):
    cli("sql", "--store", "s", OBJECTS + pg.sink("t") + "REFRESH")
    pg("""CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
      CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON copy INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()""")
    is_committing = "SELECT pid FROM pg_stat_activity WHERE query = 'COMMIT' AND wait_event = 'advisory'"
    for count, goes_through in [(5, True), (6, False)]:
        pg("SELECT pg_advisory_lock(1)")
        with Job("sql", "--store", "s", "INSERT INTO t VALUES (7, 7); REFRESH") as job:
            [(old,)] = job.wait_for(lambda: pg(is_committing))
        if goes_through:
            pg("SELECT pg_advisory_unlock(1)")
            eventually(lambda: pg("SELECT count(*) FROM copy") == [(5,)])
        with Job("sql", "--store", "s", "REFRESH") as job:
            if not goes_through:
                job.wait_for(lambda old=old: pg(is_committing) not in ([], [(old,)]))
                pg("SELECT pg_advisory_unlock(1)")
            assert job.process.wait(60) == 0, job.errors
        assert pg("SELECT count(*) FROM copy") == [(count,)]


def test_it_waits_out_a_restart_and_mends_a_restored_server(store):
    with tables.start_server() as own:
        pg = tables.Database(own)
        store.sql(OBJECTS + pg.sink("v") + "REFRESH")
        data, saved = own.folder / "data", own.folder / "saved"
        store.sql("INSERT INTO t VALUES (1, 1)")
        feeding = threading.Thread(target=store.refresh)
        pg.restart(meanwhile=lambda: (feeding.start(), own.run("/bin/cp", "-a", data, saved)))
        feeding.join()
        assert_equal(pg, store, "copy", relation="v")
        pg.restart(meanwhile=lambda: (shutil.rmtree(data), saved.rename(data)))
        with pytest.warns(UserWarning, match="restored to an earlier state"):
            store.sql("INSERT INTO t VALUES (2, 1); REFRESH")
        assert_copied(pg, store)


def test_it_cannot_feed_its_own_source(pg, store):
    pg("""CREATE TABLE a (id integer PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF a DEFAULT;
      INSERT INTO a VALUES (1)""")
    store.sql(pg.source("a") + "CREATE MATERIALIZED VIEW v AS SELECT id + 1 AS id FROM a;")
    for sink in [pg.sink("v", "a"), pg.sink("v", "A").replace("postgres://", "postgresql://"), pg.sink("v", "part")]:
        with pytest.raises(deltaic.QueryError, match="its source a would read those rows again"):
            store.sql(sink)
    store.sql(pg.sink("v") + "REFRESH;" + pg.source("copy", name="back") + "REFRESH")
    assert store.sql("FROM back").fetchall() == [(2,)]
    for change in [pg.source("copy", name="a"), "CREATE OR REPLACE MATERIALIZED VIEW v AS FROM back"]:
        with pytest.raises(deltaic.QueryError, match="would read those rows again"):
            store.sql(change)


def test_a_project_and_a_query_write_tables_and_their_trials_do_not(pg, cli):
    Path("p.sql").write_text(OBJECTS + pg.sink("v") + pg.sink("t", "rest"))
    Path("t.csv").write_text("shop,amount\n1,1\n")
    cli("run", "p.sql", "--dry-run")
    cli("run", "p.sql", "--stand-in", "t=t.csv")
    assert pg("SELECT * FROM pg_tables WHERE schemaname = 'public'") == []
    cli("run", "p.sql")
    Path("p.sql").write_text(Path("p.sql").read_text().replace("SINK rest", "SINK other"))
    cli("run", "p.sql")
    assert pg("SELECT (SELECT count(*) FROM copy), (SELECT count(*) FROM rest)") == [(3, 8)]
    cli("--from", "t.csv", "SELECT sum(amount) AS n FROM t", "--sink", pg.uri, "--sink-option", "table=sums")
    assert pg("SELECT n FROM sums") == [(1,)]
