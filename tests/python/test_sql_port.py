"""How the SQL port runs statements and transactions, and what it does as the store's writer."""

import asyncio
import datetime
import os
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import asyncpg
import psycopg
import pytest
import sqlalchemy
from psycopg import errors

import deltaic
from jobs import append, eventually
from postgres import program
from projects import put
from serving import SqlServer, psql

ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 0"


@pytest.fixture
def server(store):
    store.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL DEFAULT 0 CHECK (n >= 0)); INSERT INTO t VALUES (1, 1)"
    )
    with store.serve(port=0, sql_port=0, write=True) as started:
        started.connect = lambda autocommit=True, **more: psycopg.connect(
            started.sql_address, password=started.token, autocommit=autocommit, **more
        )
        yield started


@pytest.fixture
def client(server):
    with server.connect() as connection:
        yield connection


def rows(connection, query="FROM t ORDER BY id", *parameters):
    return connection.execute(query, *parameters).fetchall()


STATES = {
    "SELEC 1": "42601",
    "FROM missing": "42P01",
    "FROM elsewhere.missing": "42P01",
    "SELECT missing FROM t": "42703",
    "SELECT missing(1)": "42883",
    "SELECT id, count(*) FROM t": "42803",
    "CREATE TABLE t (i INT)": "42P07",
    "INSERT INTO t VALUES (1, 2)": "23505",
    "INSERT INTO t VALUES (2, NULL)": "23502",
    "INSERT INTO t VALUES (2, -1)": "23514",
    "SELECT 'x'::INT": "22P02",
    "SELECT 2147483647 + n FROM t": "22003",
    "SELECT 1 // (n - 1) FROM t": "22012",
    "SELECT (FROM range(2))": "21000",
    "CREATE MATERIALIZED VIEW v AS FROM t; DROP TABLE t": "2BP01",
    "SET missing = 1": "42704",
    "SET TIME ZONE 'Nowhere/Land'": "22023",
    "SET client_encoding = 'latin1'": "22023",
    "SAVEPOINT s": "25P01",
    "FETCH 1 FROM missing": "34000",
    "LISTEN anything": "0A000",
    "SET default_transaction_read_only = on; DELETE FROM t": "25006",
}


def test_errors_have_their_states_and_leave_nothing(client):
    def state(statement):
        with pytest.raises(psycopg.Error) as raised:
            client.execute(statement)
        return raised.value.sqlstate

    assert {statement: state(statement) for statement in STATES} == STATES
    assert (rows(client), rows(client, "SHOW TABLES")) == ([(1, 1)], [("t",)])
    assert client.execute("DELETE FROM t").statusmessage == "DELETE 1"


@pytest.mark.parametrize("whole", ["COPY ( SELECT 1 ) TO STDOUT", "FETCH 2 FROM c", "SUBSCRIBE t SINCE x"])
def test_a_statement_that_is_cut_short_is_an_error(client, whole):
    words = whole.split()[:5]
    for count in range(1, len(words) + 1):
        if words[:count] != ["SUBSCRIBE", "t"]:
            with pytest.raises((errors.SyntaxError, errors.InvalidCursorName)):
                client.execute(" ".join(words[:count]))


@pytest.mark.parametrize(
    "text",
    ["]::regclass", "SELECT " + "a." * 100_000 + "b::regtype", "SELECT " + "(" * 100_000, "SELECT 1" + "+1" * 100_000],
    ids=len,
)
def test_a_statement_of_any_shape_ends_no_server(client, text):
    with pytest.raises(psycopg.Error):
        client.execute(text)
    assert rows(client, "SELECT 1") == [(1,)]


def test_it_takes_the_stores_own_statements(client):
    statements = {
        "CREATE MATERIALIZED VIEW total WITH (p = 1) AS SELECT sum(n) FROM t": "CREATE MATERIALIZED VIEW",
        "WITH new AS (SELECT 2, 5) INSERT INTO t FROM new": "INSERT 0 1",
        "UPDATE t SET n = n + 1 RETURNING n": "UPDATE 2",
        "REFRESH MATERIALIZED VIEW total": "REFRESH MATERIALIZED VIEW",
        "-- only a comment": None,
    }
    assert {text: client.execute(text).statusmessage for text in statements} == statements
    assert rows(client, "FROM total") == [(8,)]
    assert rows(client, "EXPLAIN INCREMENTAL total")[0][0] is True
    assert rows(client, "SELECT sum(n * _weight) FROM changes('t')") == [(8,)]
    assert rows(client, "PIVOT t ON id USING sum(n)") == [(2, 6)]
    notices = []
    client.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    client.execute("CREATE MATERIALIZED VIEW dice AS SELECT random()")
    assert "recomputes" in notices[0]


def test_a_parameter_of_unknown_type_takes_that_of_its_place_and_is_not_rounded(client):
    assert rows(
        client, "SELECT n + %s, DATE '2026-01-01' + %s::INT, %s FROM t WHERE id = %s", ["2", "3", "x", "1"]
    ) == [(3, datetime.date(2026, 1, 4), "x")]
    assert rows(client, "SELECT * FROM range(%s) LIMIT %s", ["5", "2"]) == [(0,), (1,)]
    assert rows(client, "SELECT 1.00::DECIMAL(3, 2) < %s", ["1.001"]) == [(True,)]
    assert rows(client, "SELECT %b", [Decimal("-1E-30")]) == [(Decimal("-1E-30"),)]
    with pytest.raises(errors.InvalidTextRepresentation, match=r"\$1: '1.4' is no value of type integer"):
        client.execute("FROM t WHERE id = %s", ["1.4"])


def test_statements_that_come_together_commit_together(server, client):
    with pytest.raises(errors.UniqueViolation):
        client.execute("INSERT INTO t VALUES (2, 2); INSERT INTO t VALUES (1, 1)")
    with pytest.raises(errors.UniqueViolation):
        client.cursor().executemany("INSERT INTO t VALUES (%s, 0)", [[3], [4], [1], [5]])
    with pytest.raises(errors.UniqueViolation):
        client.execute("BEGIN; INSERT INTO t VALUES (6, 6); COMMIT; INSERT INTO t VALUES (7, 7), (1, 1)")
    assert rows(client) == [(1, 1), (6, 6)]


def test_a_failed_transaction_holds_up_nobody_and_commits_nothing(server, client):
    with server.connect(autocommit=False) as other:
        other.execute("SET TIME ZONE 'Asia/Tokyo'; INSERT INTO t VALUES (2, 2)")
        with pytest.raises(errors.SyntaxError):
            other.execute("SELEC")
        client.execute("INSERT INTO t VALUES (3, 3)")
        with pytest.raises(errors.InFailedSqlTransaction):
            other.execute("SELECT 1")
        assert other.execute("COMMIT").statusmessage == "ROLLBACK"
        assert rows(other) == [(1, 1), (3, 3)]
        assert other.info.parameter_status("TimeZone") == client.info.parameter_status("TimeZone") != "Asia/Tokyo"


def test_savepoints_take_back_only_their_own_part(server, client):
    client.execute("CREATE MATERIALIZED VIEW total WITH (refresh = 'on_commit', p = 1) AS SELECT sum(n) FROM t")
    with server.connect() as other, other.transaction():
        with other.transaction(force_rollback=True):
            client.execute("INSERT INTO t VALUES (2, 10)")
            other.execute("INSERT INTO t VALUES (3, 100)")
        other.execute("INSERT INTO t VALUES (4, 1000)")
        with pytest.raises(errors.UniqueViolation), other.transaction():
            other.execute("CREATE TABLE gone (i INT); INSERT INTO t VALUES (5, 10000), (1, 1)")
        with other.transaction():
            other.execute("UPDATE t SET n = 2 WHERE id = 1")
    assert (rows(client), rows(client, "FROM total")) == ([(1, 2), (2, 10), (4, 1000)], [(1012,)])
    assert rows(client, "SHOW TABLES") == [("t",), ("total",)]
    client.execute("BEGIN; CREATE TEMP TABLE own (i INT); SAVEPOINT s; INSERT INTO own VALUES (1)")
    with pytest.raises(psycopg.Error, match="only be rolled back whole"):
        client.execute("ROLLBACK TO s")
    client.execute("ROLLBACK")


def test_a_cursor_outlasts_a_failure_after_a_later_savepoint(client):
    client.execute("BEGIN; DECLARE early CURSOR FOR FROM range(5000); SAVEPOINT s; DECLARE late CURSOR FOR SELECT 1")
    with pytest.raises(errors.UniqueViolation):
        client.execute("INSERT INTO t VALUES (1, 1)")
    client.execute("ROLLBACK TO s")
    assert rows(client, "FETCH ALL early") == [(i,) for i in range(5000)]
    with pytest.raises(errors.InvalidCursorName):
        client.execute("FETCH late")


def test_a_driver_that_remembers_types_gets_exact_numbers_and_the_right_columns(server):
    async def use():
        client = await asyncpg.connect(server.sql_address, password=server.token)
        assert await client.fetchval("SELECT $1::NUMERIC", Decimal("1.23456789")) == Decimal("1.23456789")
        for columns in ("10 AS paid, 20 AS owed", "20 AS owed, 10 AS paid"):
            await client.execute(f"CREATE OR REPLACE VIEW bill AS SELECT {columns}")
            assert dict(await client.fetchrow("SELECT * FROM bill")) == {"paid": 10, "owed": 20}
        await client.close()

    asyncio.run(use())


def test_an_orm_stores_every_digit_of_a_batch(server, client):
    table = sqlalchemy.Table(
        "prices",
        sqlalchemy.MetaData(),
        sqlalchemy.Column("id", sqlalchemy.Integer, sqlalchemy.Sequence("ids"), primary_key=True),
        sqlalchemy.Column("f", sqlalchemy.Float),
        sqlalchemy.Column("d", sqlalchemy.Numeric),
    )
    client.execute("CREATE SEQUENCE ids; CREATE TABLE prices (id INT PRIMARY KEY, f FLOAT, d NUMERIC(18, 8))")
    row = {"f": 1234567.891, "d": Decimal("0.12345678")}
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: server.connect(autocommit=False))
    with engine.begin() as connection:
        connection.execute(table.insert().returning(table.c.id, sort_by_parameter_order=True), [row, row])
    engine.dispose()
    assert rows(client, "SELECT f, d FROM prices") == [tuple(row.values())] * 2


@pytest.mark.parametrize("clause", ["FOR SHARE", "LIMIT 1 FOR NO KEY UPDATE OF t SKIP LOCKED"])
def test_a_locking_query_holds_writers_up_for_their_lock_timeout(server, client, clause):
    client.execute("BEGIN")
    assert rows(client, f"SELECT * FROM t {clause}") == [(1, 1)]
    with server.connect(options="-c lock_timeout=50") as other, pytest.raises(errors.LockNotAvailable, match="05 s"):
        other.execute("DELETE FROM t")


def test_a_subscription_goes_by_the_search_path_and_ends_at_a_renaming(client):
    client.execute("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 7 AS id, 7 AS n; SET search_path = 's'")
    client.execute("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE t")
    [(version, *row)] = rows(client, "FETCH 1 c")
    assert row == [1, 7, 7]
    client.execute("ROLLBACK; RESET search_path")
    client.execute("CREATE TABLE next AS SELECT 2 AS id, 2 AS n")
    client.execute("ALTER TABLE t RENAME TO old; ALTER TABLE next RENAME TO t")
    with pytest.raises(psycopg.Error, match="its name or its columns changed"):
        client.execute(f"SUBSCRIBE t SINCE {version + 1}")


def test_a_failing_test_holds_back_only_what_it_concerns(client):
    def is_failing():
        return rows(client, "SELECT count(*) FROM deltaic_objects() WHERE error <> ''") == [(1,)]

    client.execute("""CREATE TABLE other (i INT); CREATE MATERIALIZED VIEW others AS SELECT count(*) FROM other;
        CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t; CREATE TEST small AS FROM t WHERE n > 9""")
    client.execute("INSERT INTO t VALUES (2, 10)")
    eventually(is_failing)
    client.execute("INSERT INTO other VALUES (1)")
    eventually(lambda: rows(client, "FROM others") == [(1,)])
    assert rows(client, "FROM total") == [(1,)] and is_failing()
    client.execute("UPDATE t SET n = 2 WHERE id = 2")
    eventually(lambda: rows(client, "FROM total") == [(3,)] and not is_failing())


def test_a_transaction_sees_new_commits_unless_it_asks_for_one_snapshot(server, client):
    with server.connect() as other:
        for level, seen in [("", 2), ("ISOLATION LEVEL REPEATABLE READ", 1)]:
            client.execute("UPDATE t SET n = 1")
            other.execute(f"BEGIN {level}; FROM t")
            client.execute("UPDATE t SET n = 2")
            assert rows(other) == [(1, seen)]
            if level:
                with pytest.raises(errors.SerializationFailure):
                    other.execute("UPDATE t SET n = n + 1")
            else:
                assert rows(other, "UPDATE t SET n = n + 1 RETURNING n") == [(3,)]
            other.execute("ROLLBACK")


def test_for_update_lets_no_increment_get_lost(server, client):
    def add():
        with server.connect(autocommit=False) as own:
            for _ in range(10):
                [(n,)] = rows(own, "SELECT n FROM t WHERE id = 1 FOR UPDATE")
                own.execute("UPDATE t SET n = %s WHERE id = 1", [n + 1])
                own.commit()

    threads = [threading.Thread(target=add) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert rows(client) == [(1, 41)]


def test_inserts_that_share_a_commit_are_each_stored_or_refused_by_themselves(server, client):
    client.execute("""CREATE TABLE notes (id INT PRIMARY KEY, text TEXT, moment TIMESTAMPTZ);
                      CREATE MATERIALIZED VIEW total WITH (refresh = 'on_commit', p = 1) AS
                        SELECT sum(text::INT) FROM notes""")

    def insert(zone):
        stored = []
        with server.connect(options=f"-c TimeZone=Etc/GMT+{zone}") as own:
            for i in range(150):
                # All clients want every tenth key, and some rows fail the view.
                row = (i if i % 10 == 0 else 1000 * zone + i, "x" if i % 13 == zone else str(zone))
                try:
                    own.execute("INSERT INTO notes VALUES (%s, %s, '2026-01-01'::TIMESTAMP)", row, prepare=True)
                    stored.append((*row, datetime.datetime(2026, 1, 1, zone, tzinfo=datetime.timezone.utc)))
                except psycopg.Error as error:
                    assert row[1] == "x" or (i % 10 == 0 and isinstance(error, errors.UniqueViolation))
        return stored

    with ThreadPoolExecutor(8) as pool:
        stored = sorted(row for own in pool.map(insert, range(1, 9)) for row in own)
    assert rows(client, "FROM notes ORDER BY id") == stored
    assert rows(client, "FROM total") == [(sum(int(text) for _, text, _ in stored),)]
    assert rows(client, "SELECT count(DISTINCT _version) FROM changes('notes', since := 0)")[0][0] < len(stored)


def test_a_cursor_takes_a_few_rows_of_an_endless_query_and_outlasts_other_statements(client):
    with client.transaction(), client.cursor("endless") as endless:
        assert endless.execute("FROM range(%s)", [10**15]).fetchmany(3) == [(0,), (1,), (2,)]
    # Whatever still looks for a further row is stopped when the cursor closes.
    with client.transaction(), client.cursor("sparse") as sparse:
        levels = "WITH RECURSIVE r(n) AS (FROM range(100000) UNION ALL SELECT n + 100000 FROM r)"
        assert sparse.execute(f"{levels} FROM r WHERE n % 8 = 0").fetchone()[0] % 8 == 0
    with client.transaction(), client.cursor("first") as first, client.cursor("held", withhold=True) as held:
        first.execute("SELECT range + (SELECT n FROM t) FROM range(5000)").fetchone()
        client.execute("UPDATE t SET n = 100")
        held.execute("FROM range(3000)").scroll(2998)
        assert first.fetchall() == [(i,) for i in range(2, 5001)]
        assert held.fetchall() == [(2998,), (2999,)]
    client.execute("DECLARE kept CURSOR WITH HOLD FOR FROM range(3)")
    assert (rows(client, "FETCH 2 kept"), rows(client, "FETCH ALL IN kept")) == ([(0,), (1,)], [(2,)])


def test_a_large_result_takes_little_memory():
    def peak():
        return int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10

    with SqlServer("large") as server, server.connect() as client:
        before = peak()
        with client.cursor().copy(
            "COPY (SELECT repeat(md5(range::TEXT), 32) FROM range(400000)) TO STDOUT BINARY"
        ) as copy:
            assert sum(map(len, copy)) > 400e6
        assert peak() - before < 150e6


def test_a_statement_is_stopped_by_a_cancel_a_timeout_or_a_client_that_has_gone(server, client):
    threading.Timer(0.3, client.cancel).start()
    with pytest.raises(errors.QueryCanceled, match="as the client asked"):
        client.execute(ENDLESS)
    client.execute("SET statement_timeout = '200ms'")
    for statement in (ENDLESS, f"INSERT INTO t SELECT 2, ({ENDLESS})", "SUBSCRIBE t"):
        with pytest.raises(errors.QueryCanceled, match="statement_timeout"):
            client.execute(statement)
    with server.connect() as leaving:
        leaving.pgconn.send_query(f"BEGIN; DELETE FROM t; {ENDLESS}".encode())
        time.sleep(0.3)
        with pytest.raises(errors.QueryCanceled):
            client.execute("UPDATE t SET n = 7")
        leaving.close()
    client.execute("RESET statement_timeout")
    assert rows(client, "UPDATE t SET n = 2 RETURNING *") == [(1, 2)]


def test_settings_belong_to_one_connection_and_follow_its_transactions(server, client):
    client.execute("CREATE TABLE other.t AS SELECT 'other' AS id")
    with server.connect(options="-c search_path=other,public -c TimeZone=Asia/Tokyo") as own:
        assert (rows(own), rows(own, "SELECT hour('2026-01-01 00:00+00'::TIMESTAMPTZ)")) == ([("other",)], [(9,)])
        with own.transaction():
            own.execute("SET LOCAL search_path = main; SELECT set_config('app.name', 'x', false)")
            assert rows(own) == [(1, 1)]
        assert (rows(own), rows(own, "SHOW app.name"), rows(client)) == ([("other",)], [("x",)], [(1, 1)])
        own.execute("SET TIME ZONE 'UTC'; CREATE TEMP TABLE t AS SELECT 'temporary' AS id")
        own.execute("DISCARD ALL")
        assert (rows(own), own.info.parameter_status("TimeZone")) == ([("other",)], "Asia/Tokyo")


def test_a_prepared_statement_follows_its_table(client):
    query = "SELECT * FROM t WHERE id = %s"
    assert client.execute(query, [1], prepare=True).fetchall() == [(1, 1)]
    client.execute("ALTER TABLE t ADD COLUMN note TEXT DEFAULT 'new'")
    assert client.execute(query, [1], prepare=True).fetchall() == [(1, 1, "new")]


@pytest.mark.parametrize(
    ("options", "data", "expected"),
    [
        ("", b"2\t2\r\n\\063\t\\x33", [(2, 2), (3, 3)]),
        ("", b"2\t2\n\\.\nignored", [(2, 2)]),
        ("CSV HEADER", b'\xef\xbb\xbfid,n\r\n"2", 2\r\n', [(2, 2)]),
        ("", b"2\t2\n3\t2.6\n", "row 2: column n: '2.6' is no value of type integer"),
        ("", b"2\t2\t2\n", "row 1: it has 3 values, and there are 2 columns"),
        ("CSV", b'2,"2\n', "a quote is not closed"),
        ("CSV", b"2,\xff\n", "not valid UTF-8"),
        ("BINARY", b"2\t2\n" * 9, "does not start as the binary format"),
        ("", b"2\t2\n1\t1\n", "duplicate key"),
    ],
)
def test_a_copy_stores_all_rows_or_names_the_bad_one(client, options, data, expected):
    def copy():
        with client.cursor().copy(f"COPY t FROM STDIN {options}") as writer:
            for place in range(len(data)):
                writer.write(data[place : place + 1])

    if isinstance(expected, str):
        with pytest.raises(psycopg.Error, match=expected):
            copy()
    else:
        copy()
    assert rows(client) == [(1, 1), *([] if isinstance(expected, str) else expected)]


def test_a_slow_copy_holds_up_no_writer_and_leaves_generated_columns_out(server, client):
    client.execute("CREATE TABLE g (a INT, twice AS (2 * a))")
    with server.connect() as slow, slow.cursor().copy("COPY g FROM STDIN") as copy:
        copy.write("".join(f"{i}\n" for i in range(5000)))
        client.execute("INSERT INTO g VALUES (-1)")
    assert rows(client, "SELECT count(*), sum(twice) FROM g") == [(5001, 4999 * 5000 - 2)]
    with client.cursor().copy("COPY g TO STDOUT") as copy:
        assert {len(row) for row in copy.rows()} == {1}


def test_without_write_it_reads_beside_the_writer(store):
    store.sql("CREATE TABLE t AS SELECT 1 AS id")
    with SqlServer("store", write=False) as server, server.connect() as client:
        store.sql("INSERT INTO t VALUES (2)")
        assert rows(client) == [(1,), (2,)]
        for statement in (
            "DELETE FROM t",
            "CREATE VIEW v AS SELECT 1",
            "BEGIN READ WRITE",
            "SET transaction_read_only = off; DROP TABLE t",
        ):
            with pytest.raises(errors.ReadOnlySqlTransaction):
                client.execute(statement)
        server.stop()
        with pytest.raises(errors.AdminShutdown):
            client.execute("SELECT 1")


@pytest.mark.parametrize("has_python", [False, True])
def test_with_write_it_runs_the_project_and_keeps_it_going_through_failures(cli, has_python):
    append("in.ndjson", {"s": "1"})
    put(
        "p/a.sql",
        """CREATE SOURCE s (s TEXT) FROM 'in.ndjson'; CREATE TABLE t (i INT);
        CREATE MATERIALIZED VIEW total AS SELECT count(*) + (SELECT count(*) FROM t) AS n FROM s;
        CREATE MATERIALIZED VIEW fragile AS SELECT CASE WHEN i < 0 THEN error('negative') END FROM t;
        CREATE SINK k FROM s TO 'out.ndjson'""",
    )
    if has_python:
        put("p/b.py", "import deltaic\n@deltaic.step\ndef nothing(run): pass")
    with SqlServer("served", "--project", "p") as server, server.connect() as client:
        assert rows(client, "FROM total") == [(1,)]
        refusal = cli("sql", "--store", "served", "DELETE FROM t", status=1).stderr
        assert f"which takes SQL at postgresql://deltaic@127.0.0.1:{server.sql_port}/store" in refusal
        client.execute("INSERT INTO t VALUES (-1)")
        eventually(lambda: server.get("/health")[0] == 503)
        append("in.ndjson", {"s": "2"})
        eventually(lambda: rows(client, "FROM total") == [(3,)] and Path("out.ndjson").read_text().count("\n") == 2)
        client.execute("DELETE FROM t")
        eventually(lambda: server.get("/health")[0] == 200)
        server.stop()
        assert "negative" in server.errors
    cli("sql", "--store", "served", "DELETE FROM t")


def test_closing_a_store_ends_its_server_and_frees_the_lock(cli):
    with deltaic.open("own") as store:
        server = store.serve(port=0, sql_port=0, write=True)
        client = psycopg.connect(server.sql_address, password=server.token)
        client.execute("CREATE TABLE never (i INT)")
    assert not server.is_running
    cli("sql", "--store", "own", "CREATE TABLE never (i INT)")
    client.close()


def test_pgbench_keeps_its_balances_through_kills():
    seed = int(os.environ.get("DELTAIC_SEED", "1"))
    print("seed", seed)
    delays = random.Random(seed)
    with SqlServer("bank") as server:
        psql(
            server.uri(),
            """
            CREATE TABLE pgbench_branches AS SELECT 1 AS bid, 0 AS bbalance;
            CREATE TABLE pgbench_tellers (tid INT PRIMARY KEY, tbalance INT);
            INSERT INTO pgbench_tellers SELECT range, 0 FROM range(1, 11);
            CREATE TABLE pgbench_accounts (aid INT PRIMARY KEY, abalance INT);
            INSERT INTO pgbench_accounts SELECT range, 0 FROM range(1, 100001);
            CREATE TABLE pgbench_history (tid INT, bid INT, aid INT, delta INT, mtime TIMESTAMP);
            CREATE MATERIALIZED VIEW summary WITH (refresh = 'on_commit', p = 1) AS SELECT
              (SELECT sum(abalance) FROM pgbench_accounts) AS accounts,
              (SELECT sum(tbalance) FROM pgbench_tellers) AS tellers,
              (SELECT sum(bbalance) FROM pgbench_branches) AS branches,
              coalesce(sum(delta), 0) AS history, count(*) AS n FROM pgbench_history""",
        )
    acknowledged = 0
    for kill in range(int(os.environ.get("TORTURE_SERVER_KILLS", "3"))):
        with SqlServer("bank") as server, server.connect() as client:
            mode = ["simple", "extended", "prepared"][kill % 3]
            command = [program("pgbench"), "-n", "-c", "8", "-T", "600", "-M", mode, server.uri()]
            bench = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            [(before,)] = rows(client, "SELECT n FROM summary")
            assert acknowledged <= before <= acknowledged + 8 * kill
            while bench.poll() is None and rows(client, "SELECT n FROM summary")[0][0] < before + 40:
                time.sleep(0.02)
            time.sleep(delays.random() / 5)
            assert bench.poll() is None, bench.communicate()
            server.process.send_signal(signal.SIGKILL)
            acknowledged += int(bench.communicate()[0].split("actually processed: ")[1].split()[0])
    with deltaic.open("bank") as store:
        [(*totals, count)] = store.sql("FROM summary").fetchall()
        assert len(set(totals)) == 1 and count >= acknowledged > 100
        assert (
            store.sql(
                "FROM changes('summary') WHERE NOT (accounts = tellers AND tellers = branches AND branches = history)"
            ).fetchall()
            == []
        )
        assert ("summary", 1, "storage and query") in store.sql("CALL verify()").fetchall()
        assert store.sql("SELECT strategy FROM deltaic_history()").fetchall()[-1] == ("incremental",)
