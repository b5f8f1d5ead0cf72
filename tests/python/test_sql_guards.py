"""Who may log in to the SQL port, what a client can reach, and the port's limits."""

import http.client
import socket
import ssl
import struct
import subprocess
import time
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

import deltaic
from jobs import append, eventually
from projects import put
from serving import SqlServer

READ_TOKEN = "the-token-of-a-reader"


@pytest.fixture
def server(store):
    put("secret.csv", "word\nhush\n")
    put("open/data.csv", "word\nhello\n")
    Path("open/link.csv").symlink_to("../secret.csv")
    append("in.ndjson", {"i": 1})
    store.sql("""ATTACH 'other.db'; CREATE TABLE other.hidden AS SELECT 'hush' AS word;
        CREATE SEQUENCE numbers; CREATE TABLE t AS SELECT 'plain' AS word; CREATE SINK k FROM t TO 'out.ndjson';
        CREATE SOURCE feeds.s FROM 'in.ndjson'; CREATE VIEW owners AS FROM 'secret.csv';
        CREATE MACRO rows_of(name) AS TABLE FROM query_table(name);
        CREATE MACRO shown(x) AS x; CREATE MATERIALIZED VIEW seen AS SELECT shown(word) FROM t""")
    with store.serve(port=0, sql_port=0, write=True, read_token=READ_TOKEN, allow_paths=["open"]) as started:
        yield started


def connect(server, **settings):
    return psycopg.connect(server.sql_address, **{"password": server.token, "autocommit": True, **settings})


LATER = "CASE WHEN now() > '2100-01-01' THEN 'secret.csv' ELSE '{}' END"
OUTSIDE = [
    # Files
    "FROM 'secret.csv'",
    "FROM secret.csv",
    "FROM read_text('secret.csv')",
    "FROM system.main.\"READ_CSV\"(['open/data.csv', 'secret' || '.csv'])",
    "FROM read_blob('open/../secret.csv')",
    "FROM read_csv('open/*/../../secret.csv')",
    "FROM read_csv('open/link.csv')",
    "FROM read_csv('open/*.csv')",
    "FROM glob('*')",
    "FROM sniff_csv('secret.csv')",
    "FROM read_text('/proc/self/environ')",
    "FROM read_text('~/x')",
    "FROM query_table('secret.csv')",
    "FROM query('FROM read_text(''secret.csv'')')",
    "FROM read_duckdb('other.db')",
    "DESCRIBE 'secret.csv'",
    "SUMMARIZE 'secret.csv'",
    "SET VARIABLE v = (FROM 'secret.csv')",
    "SYNC t FROM 'secret.csv'",
    "EXPLAIN INCREMENTAL FROM 'secret.csv'",
    "COPY t FROM 'secret.csv'",
    "COPY t TO 'made.csv'",
    "COPY t TO 'made' (PARTITION_BY word, WRITE_PARTITION_COLUMNS)",
    "EXPLAIN ANALYZE COPY t TO 'made.csv'",
    "EXPORT DATABASE 'open/all'",
    "IMPORT DATABASE 'open'",
    "SELECT json_serialize_plan('FROM ''secret.csv''')",
    "FROM json_execute_serialized_sql(json_serialize_sql('FROM ''secret.csv'''))",
    # Other databases, extensions and the process
    "ATTACH 'made.db'",
    "ATTACH ':memory:' AS m",
    "DETACH other",
    "FROM other.hidden",
    "DELETE FROM other.hidden",
    "INSERT INTO other.hidden VALUES ('x')",
    "CREATE TABLE other.made (i INT)",
    "DROP TABLE other.hidden",
    "LOAD json",
    "CREATE SECRET (TYPE http, BEARER_TOKEN 'x')",
    "FROM duckdb_secrets()",
    "FROM duckdb_settings()",
    "FROM query_table('system.pg_catalog.pg_settings')",
    "FROM duckdb_databases",
    "SELECT system.main.current_setting('temp_directory')",
    "SELECT getenv('HOME')",
    "CALL enable_logging()",
    "CHECKPOINT",
    "PRAGMA enable_profiling",
    # Settings that hold for others
    "SET threads = 1",
    "RESET memory_limit",
    "SET GLOBAL TimeZone = 'Asia/Tokyo'",
    "SET temp_directory = 'open'",
    "SET file_search_path = '.'",
    "SET autoload_known_extensions = true",
    "EXPLAIN ANALYZE SET threads = 1",
    # Sources and sinks
    "CREATE SOURCE made FROM 'open/data.csv'",
    "CREATE SINK made FROM t TO 'open/made.csv'",
    "ALTER SOURCE feeds.s SET (on_error = 'skip')",
    "ALTER SOURCE feeds.s FORGET '*'",
    "ALTER TABLE feeds.s RENAME TO r",
    "DROP SOURCE feeds.s",
    "DROP SCHEMA feeds CASCADE",
    "DROP SINK k",
    "DROP TABLE t CASCADE",
    # Through a definition
    "FROM owners",
    "CREATE VIEW made AS FROM 'secret.csv'",
    "CREATE TEMP VIEW made AS FROM read_text('secret.csv')",
    "CREATE TABLE made AS FROM 'secret.csv'",
    "CREATE MATERIALIZED VIEW made AS FROM 'secret.csv'",
    "CREATE MATERIALIZED VIEW made AS FROM owners",
    "CREATE MATERIALIZED VIEW made AS FROM other.hidden",
    "CREATE TEST made AS FROM read_text('secret.csv')",
    "CREATE MACRO made() AS TABLE FROM read_text('secret.csv')",
    "CREATE MACRO made() AS TABLE FROM 'secret.csv'",
    "CREATE MACRO made() AS TABLE FROM t, secret.csv",
    "CREATE MACRO made(p) AS TABLE FROM read_text(p)",
    "CREATE MACRO made() AS current_setting('temp_directory')",
    "CREATE MACRO lower(x) AS x",
    "CREATE OR REPLACE MACRO shown(x) AS (SELECT word FROM other.hidden)",
    "CREATE TABLE made (s TEXT DEFAULT current_setting('temp_directory'))",
    # One that would turn to a file later, when the server refreshes it
    f"CREATE MATERIALIZED VIEW made AS FROM query_table({LATER.format('t')})",
    f"CREATE MATERIALIZED VIEW made AS FROM read_csv({LATER.format('open/data.csv')})",
    f"CREATE MATERIALIZED VIEW made AS FROM rows_of({LATER.format('t')})",
]


def test_a_client_reaches_the_store_and_nothing_else(store, server):
    def outcome(statement):
        try:
            return client.execute(statement).statusmessage
        except psycopg.Error as error:
            assert "hush" not in str(error)
            return "refused" if "a client of the server" in str(error) else str(error)

    before = store.sql("SELECT name FROM deltaic_status() ORDER BY name").fetchall(), sorted(Path().glob("open/*"))
    with connect(server) as client:
        assert {statement: found for statement in OUTSIDE if (found := outcome(statement)) != "refused"} == {}
        with pytest.raises(errors.InsufficientPrivilege):
            client.execute(OUTSIDE[0])
        with pytest.raises(psycopg.Error, match="no setting temp_directory"):
            client.execute("SELECT current_setting('temp_directory')")
    assert (
        store.sql("SELECT name FROM deltaic_status() ORDER BY name").fetchall(),
        sorted(Path().glob("open/*")),
    ) == before
    assert not list(Path().glob("made*"))
    assert store.sql("FROM owners UNION ALL FROM other.hidden").fetchall() == [("hush",)] * 2


def test_a_client_can_use_an_allowed_folder_and_names_that_look_dangerous(server):
    with connect(server) as client:
        client.execute("COPY (FROM 'open/data.csv') TO 'open/copy.parquet'")
        client.execute("CREATE MATERIALIZED VIEW kept AS FROM read_parquet('open/copy.parquet'); REFRESH")
        client.execute("CREATE TABLE query (at_time TIMESTAMP, json TEXT); INSERT INTO query (json) VALUES ('a.csv')")
        client.execute("CREATE VIEW hours AS SELECT 1, w.json FROM tumble(query, at_time, INTERVAL 1 HOUR) w")
        assert client.execute("FROM kept UNION ALL SELECT json FROM hours").fetchall() == [("hello",), ("a.csv",)]


def test_the_stores_own_folder_stays_closed_inside_an_allowed_one(store):
    store.sql("CREATE TABLE t AS SELECT 1")
    with store.serve(port=0, sql_port=0, write=True, allow_paths=["."]) as server, connect(server) as client:
        client.execute("COPY t TO 'fine.csv'")
        for statement in (
            "COPY t TO 'store/catalog.db'",
            "FROM read_blob('store/lock')",
            "FROM read_blob('**/catalog.db')",
        ):
            with pytest.raises(errors.InsufficientPrivilege):
                client.execute(statement)


def test_a_login_needs_the_users_own_token(server):
    for user, password in [
        ("anyone", ""),
        ("anyone", server.token[:-1]),
        ("anyone", READ_TOKEN),
        ("reader", server.token),
    ]:
        with pytest.raises(psycopg.OperationalError, match=r"password authentication failed|no password supplied"):
            connect(server, user=user, password=password)
    connect(server, user="anyone", require_auth="scram-sha-256").close()


def test_the_reader_can_never_write(store, server):
    eventually(lambda: Path("out.ndjson").exists() and len(store.sql("FROM feeds.s")) == 1)
    version = store.version
    with connect(server, user="reader", password=READ_TOKEN) as reader:
        for statement in [
            "DELETE FROM t",
            "SET default_transaction_read_only = off; INSERT INTO t VALUES ('x')",
            "BEGIN READ WRITE",
            "CREATE VIEW v AS SELECT 1",
            "SELECT nextval('numbers')",
            "FROM t FOR UPDATE",
            "REFRESH seen FULL",
            "CALL compact()",
            "COPY t FROM STDIN",
            "COPY t TO 'open/made.csv'",
        ]:
            with pytest.raises((errors.ReadOnlySqlTransaction, errors.InsufficientPrivilege)):
                reader.execute(statement)
        assert reader.execute("CREATE TEMP TABLE own AS FROM t").rowcount == -1
        assert reader.execute("FROM own").fetchall() == [("plain",)]
    assert store.version == version


def test_off_loopback_it_needs_tls_which_serves_both_ports(store, cli, monkeypatch):
    store.sql("CREATE TABLE t AS SELECT 1")
    serve = ["serve", "--store", "store", "--port", "0", "--sql-port", "0"]
    assert "needs TLS" in cli(*serve, "--host", "0.0.0.0", status=1).stderr
    assert "cannot use the certificate" in cli(*serve, "--tls-cert", "none", "--tls-key", "none", status=1).stderr
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run(
        [*request, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"],
        check=True,
        capture_output=True,
    )
    monkeypatch.setenv("DELTAIC_READ_TOKEN", READ_TOKEN)
    with SqlServer("store", "--tls-cert", "cert.pem", "--tls-key", "key.pem", write=False) as server:
        strict = {"sslmode": "verify-full", "sslrootcert": "cert.pem", "channel_binding": "require"}
        with psycopg.connect(server.uri("reader", READ_TOKEN), **strict) as client:
            assert client.execute("SELECT count(DISTINCT range), repeat('x', 300000) FROM range(9)").fetchone() == (
                9,
                "x" * 300000,
            )
        with pytest.raises(psycopg.OperationalError, match="only TLS"):
            server.connect(sslmode="disable")
        page = http.client.HTTPSConnection(
            "127.0.0.1", server.port, context=ssl.create_default_context(cafile="cert.pem")
        )
        page.request("GET", f"/?token={READ_TOKEN}")
        assert server.TOKEN.encode() not in (body := page.getresponse().read()) and b"<html" in body
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        cli(
            "sql",
            f"""CREATE SOURCE m FROM '{server.address}'
                WITH (format = 'deltaic', table = 't', token = 'env:DELTAIC_READ_TOKEN'); REFRESH""",
        )


def answer(port, sent):
    """All that the server says to these bytes, until it hangs up."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as link:
        link.sendall(sent)
        return b"".join(iter(lambda: link.recv(4096), b"")).decode(errors="replace")


def test_each_limit_is_refused_quickly_and_clearly():
    with SqlServer("limited", "--max-connections", "2", "--login-timeout", "2", "--idle-timeout", "0.5") as server:
        with server.connect() as first, server.connect() as second:
            with pytest.raises(psycopg.OperationalError, match="the limit is 2"):
                server.connect()
            first.execute("CREATE TABLE t (i INT)")
            second.execute("BEGIN; FROM t")
            first.execute("BEGIN; INSERT INTO t VALUES (1)")
            time.sleep(1.5)
            with pytest.raises(errors.IdleInTransactionSessionTimeout, match=r"idle for 0\.5 s"):
                first.execute("COMMIT")
            assert second.execute("FROM t").fetchall() == []
            with socket.socket(fileno=socket.dup(second.fileno())) as raw:
                raw.settimeout(30)
                raw.sendall(b"Q" + struct.pack("!I", 2**30))
                assert b"the limit is 67108864" in raw.recv(4096)
            second.close()
        assert "login took more than 2 s" in answer(server.sql_port, b"\0\0")
        assert "the limit is 10000" in answer(server.sql_port, b"GET ")
        assert "protocol 3" in answer(server.sql_port, struct.pack("!IHH", 8, 2, 0))
        assert "before the answer" in answer(server.sql_port, struct.pack("!IHH", 8, 1234, 5679) + b"x")
        with server.connect() as third:
            assert third.execute("FROM t").fetchall() == []


def test_options_that_are_not_safe_are_refused(store):
    store.sql("CREATE TABLE t (i INT)")
    for options, cause in [
        ({"token": READ_TOKEN, "read_token": READ_TOKEN}, "must differ"),
        ({"read_token": "short"}, "at least 16"),
        ({"tls_key": "key.pem"}, "both"),
        ({"allow_paths": ["nowhere"]}, "not a folder"),
        ({"sql_port": 70000}, "no port"),
    ]:
        with pytest.raises(deltaic.InputError, match=cause):
            store.serve(port=0, **options)
