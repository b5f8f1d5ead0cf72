"""Many connections to one store, in one process."""

import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pytest

import deltaic
from jobs import append, eventually

ENDLESS = "SELECT count(*) FROM range(1_000_000_000_000) a(i) WHERE hash(i) = 1"


@pytest.fixture
def shop():
    with deltaic.open("shop") as opened:
        opened.sql("CREATE TABLE t (k INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 10); CREATE TABLE u (k INT)")
        yield opened


def rows(store, query="FROM t ORDER BY k", params=None):
    return store.sql(query, params).fetchall()


@contextmanager
def running(store, statement):
    """Runs a statement that does not end on another thread, and interrupts it afterwards."""
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(store.sql, statement)
        time.sleep(0.1)
        try:
            yield call
        finally:
            while not call.done():
                store.interrupt()
                time.sleep(0.01)
        assert "interrupted" in str(call.exception())


def write_from_another_process(*flags):
    command = ["deltaic", "sql", "--store", "shop", *flags, "INSERT INTO u VALUES (1)"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)


@pytest.mark.parametrize("other", [lambda shop: shop.connect(), lambda shop: deltaic.open("./shop/../shop")])
def test_a_connection_has_its_own_transaction_settings_and_temporary_objects(shop, other):
    with other(shop) as second:
        shop.sql("SET default_order = 'desc'; SET TimeZone = 'Asia/Tokyo'; SET VARIABLE x = 1")
        shop.sql("CREATE TEMP TABLE mine AS SELECT 1 AS a; BEGIN; INSERT INTO t VALUES (2, 20)")
        second.sql("CREATE TEMP TABLE mine (a INT); INSERT INTO mine VALUES (5); SET TimeZone = 'UTC'")
        assert rows(second) == [(1, 10)]
        shop.sql("COMMIT")
        assert rows(second) == [(1, 10), (2, 20)]
        assert rows(shop) == [(2, 20), (1, 10)]
        mine = "SELECT a, getvariable('x'), current_setting('TimeZone') FROM mine"
        assert rows(shop, mine) == [(1, 1, "Asia/Tokyo")]
        assert rows(second, mine) == [(5, None, "UTC")]
        second.sql("DELETE FROM t")
        assert rows(shop) == []


def test_a_views_settings_reach_no_other_connection(shop):
    shop.sql("SET default_order = 'desc'; CREATE MATERIALIZED VIEW v WITH (p = 1) AS FROM t ORDER BY k LIMIT 1")
    other = shop.connect()
    other.sql("INSERT INTO t VALUES (2, 20); REFRESH")
    assert rows(other, "FROM v") == [(2, 20)]
    assert rows(other) == [(1, 10), (2, 20)]


@pytest.mark.parametrize("long", [ENDLESS, f"INSERT INTO u {ENDLESS}", f"CREATE MATERIALIZED VIEW v AS {ENDLESS}"])
def test_reads_wait_for_nothing(shop, long):
    with running(shop, long) as call, shop.connect() as reader:
        assert rows(reader) == [(1, 10)]
        assert rows(reader, "SELECT count(*) FROM deltaic_objects()") == [(2,)]
        assert reader.read_delta("t").zset.fetchall() == [(1, 10, 1)]
        reader.sql("EXPLAIN INCREMENTAL SELECT sum(n) FROM t; CALL verify()")
        assert not call.done()


def test_a_read_holds_up_no_write_and_keeps_its_rows_through_compaction(shop):
    shop.sql("INSERT INTO t SELECT i, i FROM range(2, 200_000) r(i)")
    with shop.connect() as reader, reader.transaction():
        assert rows(reader, "SELECT count(*) FROM t") == [(199_999,)]
        shop.sql("DROP TABLE t; CALL compact(); INSERT INTO u VALUES (1); CALL compact()")
        assert rows(reader, "SELECT sum(k) FROM t") == [(sum(range(200_000)),)]


def test_each_writer_sees_the_commits_before_it_and_fails_alone(shop):
    def work(lane):
        with shop.connect() as own:
            for i in range(50):
                own.sql("UPDATE t SET n = n + 1 WHERE k = ?", [1])
                with pytest.raises(deltaic.ConflictError):
                    own.sql("INSERT INTO t VALUES (?, 0)", [1])
                own.append_table("u", {"k": [lane * 50 + i]})

    shop.sql("CREATE MATERIALIZED VIEW v WITH (refresh = 'on_commit', p = 1) AS SELECT sum(n) FROM t")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    shop.close()
    with deltaic.open("shop") as again:
        assert rows(again, "FROM t, v") == [(1, 410, 410)]
        assert rows(again, "SELECT count(DISTINCT k) FROM u") == [(400,)]
        assert rows(again, "SELECT count(*) FROM changes('t')") == [(801,)]
        again.sql("CALL verify()")


def test_a_writer_gives_up_on_an_open_transaction_or_is_interrupted(shop):
    shop.sql("BEGIN; INSERT INTO u VALUES (1)")
    with deltaic.open("shop", timeout=0.1) as hasty:
        with pytest.raises(deltaic.ConflictError, match=r"timed out after 0\.1 s.*open transaction"):
            hasty.sql("DELETE FROM t")
        with running(shop.connect(), "DELETE FROM t"):
            pass
        shop.sql("COMMIT")
        hasty.sql("INSERT INTO u VALUES (2)")
    assert rows(shop, "SELECT count(*) FROM t, u") == [(2,)]


def test_a_transaction_conflicts_only_with_a_change_to_what_it_has_read(shop):
    other = shop.connect()
    with shop.transaction():
        rows(shop)
        other.sql("INSERT INTO u VALUES (1)")
        shop.sql("UPDATE t SET n = 11")
    shop.sql("BEGIN; FROM t")
    other.sql("UPDATE t SET n = 12")
    with pytest.raises(deltaic.ConflictError, match="run it again"):
        shop.sql("UPDATE t SET n = 13")
    other.sql("INSERT INTO u VALUES (2)")
    shop.sql("ROLLBACK")
    assert rows(shop) == [(1, 12)]


def test_a_transaction_that_says_it_writes_never_conflicts(shop):
    def add_one(_):
        with shop.connect() as own, own.transaction(write=True):
            own.sql("UPDATE t SET n = ?", [rows(own)[0][1] + 1])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(40)))
    assert rows(shop) == [(1, 50)]
    with pytest.raises(deltaic.StoreError, match="read-only"):
        shop.sql("BEGIN READ ONLY; DELETE FROM t")
    shop.sql("ROLLBACK; DELETE FROM t")


def test_follow_lets_its_own_store_be_used_and_ends_with_it(shop):
    append("s.ndjson", {"k": 1})
    shop.sql("CREATE SOURCE s FROM 's.ndjson'; CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM s JOIN t USING (k)")
    follower = threading.Thread(target=shop.follow)
    follower.start()
    shop.sql("INSERT INTO t VALUES (2, 5)")
    append("s.ndjson", {"k": 2})
    assert eventually(lambda: rows(shop, "FROM v") == [(15,)])
    shop.close()
    follower.join(30)
    assert not follower.is_alive()


def test_other_processes_write_once_the_last_writing_connection_has_closed(shop):
    reader, second = deltaic.open("shop", read_only=True), shop.connect()
    shop.close()
    assert "is being written by" in write_from_another_process().communicate()[1]
    assert "timed out" in write_from_another_process("--wait", "0.05").communicate()[1]
    waiting = write_from_another_process("--wait")
    second.sql("INSERT INTO u VALUES (2)")
    second.close()
    assert waiting.communicate()[1] == ""
    assert rows(reader, "FROM u") == [(2,), (1,)]
    with pytest.raises(deltaic.StoreError, match="read-only"):
        reader.sql("DELETE FROM u")


def test_open_with_a_timeout_waits_for_another_process(shop):
    shop.close()
    script = "import deltaic; s = deltaic.open('shop'); s.sql('FROM t; DELETE FROM u'); print(flush=True); input()"
    script += "; s.sql('UPDATE t SET n = n * 2')"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        threading.Timer(0.2, os.write, [writer.stdin.fileno(), b"\n"]).start()
        with deltaic.open("shop", timeout=60) as patient:
            patient.sql("UPDATE t SET n = n + 1")
            assert rows(patient) == [(1, 21)]


def test_two_queries_cannot_share_a_checkpoint():
    append("s.ndjson", {"k": 1})
    with deltaic.query("FROM s", source="s.ndjson", checkpoint="state", follow=True) as first:
        next(iter(first))
        with pytest.raises(deltaic.StoreError, match="another query"):
            deltaic.query("FROM s", source="s.ndjson", checkpoint="state")


VALUES = [3, 300, 2**40, 2.5, "7", None, -1, 4]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM p WHERE k = ?",
        "SELECT k, tiny + ? FROM p WHERE k < 5",
        "SELECT (? * price)::VARCHAR FROM p WHERE k = 7",
        "SELECT count(*) FROM p WHERE k IN (?, 8) OR tiny > 98",
        "SELECT coalesce(?, tiny), typeof(price) FROM p WHERE k = 1",
        "SELECT k FROM p ORDER BY k LIMIT ?",
        "SELECT k + ? FROM p WHERE k < 5",
        "SELECT k FROM p WHERE k = ANY([?, 5])",
        "SELECT ? IS NULL",
        "SELECT count(*) FROM p WHERE price > ?",
        "SELECT a.k FROM p a JOIN p b USING (tiny) WHERE b.k = ?",
        "INSERT INTO p VALUES (?, 1, 2)",
        "INSERT INTO p (k, price) VALUES (?, 1) ON CONFLICT DO UPDATE SET price = p.price + 1",
        "UPDATE p SET price = price + 1 WHERE k = ?",
        "UPDATE p SET tiny = ? WHERE k = 9",
        "UPDATE p SET price = price + 1 WHERE tiny = ?",
        "DELETE FROM p WHERE k IN (SELECT k + 1 FROM p WHERE tiny = ?)",
    ],
)
def test_a_statement_that_runs_again_gives_what_duckdb_does_with_each_value(store, statement):
    def outcome(engine, value):
        try:
            result = engine(statement, [value]).fetchall()
        except (deltaic.Error, duckdb.Error):
            return "refused"
        return repr(sorted(result, key=repr)), engine("FROM p ORDER BY k", []).fetchall()

    oracle = duckdb.connect()
    for engine in (store.sql, oracle.execute):
        engine("CREATE TABLE p (k BIGINT PRIMARY KEY, tiny TINYINT, price DECIMAL(9, 2))")
        engine("INSERT INTO p SELECT i, i % 100, i / 4 FROM range(200) r(i)")
    outcomes = [(outcome(store.sql, value), outcome(oracle.execute, value)) for value in VALUES * 3]
    assert [ours for ours, _ in outcomes] == [theirs for _, theirs in outcomes] != ["refused"] * len(outcomes)


def test_a_prepared_statement_follows_definitions_settings_and_the_clock(shop):
    def thrice(query):
        return [rows(shop, query, [1]) for _ in range(3)][-1]

    query = "SELECT *, n / 4 FROM t WHERE k = ?"
    assert thrice(query) == [(1, 10, 2.5)]
    shop.connect().sql("ALTER TABLE t ADD COLUMN m INT DEFAULT 7")
    assert thrice(query) == [(1, 10, 7, 2.5)]
    shop.sql("SET integer_division = true")
    assert thrice(query) == [(1, 10, 7, 2)]
    shop.sql("BEGIN; CREATE TEMP TABLE t AS SELECT 1 AS k, 40 AS n")
    assert thrice(query) == [(1, 40, 10)]
    shop.sql("ROLLBACK; CREATE TABLE stamps (k INT, seen TIMESTAMPTZ DEFAULT now())")
    assert thrice(query) == [(1, 10, 7, 2)]
    thrice("INSERT INTO stamps (k) VALUES (?)")
    assert rows(shop, "SELECT count(DISTINCT seen) FROM stamps") == [(3,)]
    assert thrice("SELECT epoch_us(now()), ?") < thrice("SELECT epoch_us(now()), ?")


@pytest.mark.parametrize("clock", ["localtimestamp", "list_transform([1], lambda x: current_localtimestamp())[1]"])
def test_no_statement_keeps_the_time_of_an_earlier_run(shop, clock):
    shop.sql("CREATE TABLE stamps (k INT PRIMARY KEY, seen TIMESTAMP)")
    for k in range(5):
        shop.sql(f"INSERT INTO stamps SELECT ?::INT, {clock}", [k])
        time.sleep(0.002)
        assert rows(shop, f"SELECT count(DISTINCT seen) FROM stamps WHERE seen < {clock}") == [(k + 1,)]
    for k in range(5):
        shop.sql(f"UPDATE stamps SET seen = {clock} WHERE k = ?", [k])
        time.sleep(0.002)
        assert rows(shop, f"DELETE FROM stamps WHERE k = ? AND seen < {clock}", [k]) == [(1,)]


def test_a_prepared_statement_follows_what_all_connections_share(shop):
    other = shop.connect()
    other.sql("ATTACH ':memory:' AS side; CREATE VIEW side.one AS SELECT 1 AS x")
    query = "SELECT x, 7 / 2 FROM side.one"
    assert [rows(shop, query) for _ in range(3)] == [[(1, 3.5)]] * 3
    other.sql("CREATE OR REPLACE VIEW side.one AS SELECT 2 AS x")
    assert [rows(shop, query) for _ in range(3)] == [[(2, 3.5)]] * 3
    other.sql("SET GLOBAL integer_division = true")
    assert rows(shop, query) == [(2, 3)]


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda path: shutil.move(path, "moved")])
def test_an_old_handle_leaves_the_files_of_a_new_store_in_its_place_alone(shop, remove):
    large = "CREATE TABLE large AS FROM range(100_000)"
    shop.sql(f"BEGIN; {large}")
    remove("shop")
    with deltaic.open("shop") as new:
        new.sql("CREATE TABLE t (k INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 10)")
        new.sql(f"{large}; INSERT INTO large FROM large; INSERT INTO large FROM large")
        with pytest.raises(deltaic.StoreError, match="replaced"):
            shop.sql("INSERT INTO large FROM range(100_000)")
        shop.close()
    with deltaic.open("shop") as new:
        assert rows(new, "CALL verify(); SELECT count(range) FROM large") == [(400_000,)]


def test_follow_starts_beside_a_transaction_and_takes_in_its_writes(shop):
    append("s.ndjson", {"k": 1})
    shop.sql("CREATE SOURCE s FROM 's.ndjson'; CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM s JOIN t USING (k)")
    with ThreadPoolExecutor(1) as pool:
        with shop.transaction(write=True):
            follower = pool.submit(shop.follow)
            time.sleep(0.1)
        try:
            assert eventually(lambda: rows(shop, "FROM v") == [(10,)])
            shop.sql("UPDATE t SET n = 11")
            assert eventually(lambda: rows(shop, "FROM v") == [(11,)])
        finally:
            shop.close()
        follower.result()


def test_waiting_for_another_process_holds_up_no_other_connection(shop):
    shop.close()
    program = "import deltaic; s = deltaic.open('shop'); s.sql('DELETE FROM t'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with deltaic.open("shop", timeout=3600) as patient, deltaic.open("shop") as hasty:
            patient.sql("CREATE TEMP TABLE t (k INT); INSERT INTO t VALUES (1)")
            with running(patient, "INSERT INTO u VALUES (1)"), pytest.raises(deltaic.StoreError, match="being written"):
                hasty.sql("INSERT INTO u VALUES (2)")
        writer.communicate(b"\n")


def test_the_store_is_not_external_access(shop):
    shop.connect().sql("SET enable_external_access = false")
    assert rows(shop, "INSERT INTO u FROM range(100_000); SELECT max(k) FROM u") == [(99_999,)]
