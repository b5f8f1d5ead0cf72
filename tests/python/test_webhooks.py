"""Sinks to HTTP addresses, against a server that checks each post with the specification's own library."""

import base64
import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

import deltaic
from deltaic.conformance import check_sink
from jobs import Job, eventually
from serving import SqlServer

SECRET = "whsec_" + base64.b64encode(b"a secret of the tests, no more").decode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if len(body) < int(self.headers["Content-Length"]):
            raise ConnectionError("the sender was killed")
        Webhook(SECRET).verify(body, dict(self.headers))
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status = self.server.answer()
        if status < 300:
            assert self.server.bodies.setdefault(self.headers["Idempotency-Key"], body) == body
            self.server.after_taking()
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *words):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.bodies, self.faults = [], {}, []
        self.answer, self.after_taking = lambda: 204, lambda: None
        self.address = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], OSError):
            self.faults.append(sys.exc_info()[1])

    def rows(self):
        return [row for body in self.bodies.values() for row in json.loads(body, parse_constant=pytest.fail)["rows"]]


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
    assert server.faults == []


def add_sink(store, address, options=""):
    store.sql(f"""CREATE TABLE t (id INT PRIMARY KEY, x DOUBLE, s TEXT); INSERT INTO t VALUES (1, 1.5, 'NaN "I\\');
                  CREATE SINK hook FROM t TO '{address}' WITH (secret = 'env:HOOK'{options})""")


def test_changes_are_posted_as_strict_json_to_the_very_address(store, receiver, monkeypatch):
    monkeypatch.setenv("REST", "?token=a%20b")
    add_sink(store, receiver.address + "/in/", ", key = 'id', path = 'env:REST', token = 'env:HOOK'")
    store.sql("REFRESH; REFRESH; DELETE FROM t; INSERT INTO t VALUES (2, '-inf', NULL); REFRESH")
    assert receiver.requests == [("/in/?token=a%20b", f"Bearer {SECRET}")] * 2
    first, gone, new = receiver.rows()
    assert first == {"id": 1, "x": 1.5, "s": 'NaN "I\\', "_deleted": False}
    assert (gone["id"], gone["_deleted"], new) == (1, True, {"id": 2, "x": "-Infinity", "s": None, "_deleted": False})


def test_only_what_may_pass_is_tried_again_and_nothing_is_lost(store, receiver):
    add_sink(store, receiver.address)
    for status, attempts, words in [(307, 1, "follows no redirect"), (401, 1, "401"), (503, 5, "503")]:
        receiver.requests.clear()
        receiver.answer = lambda status=status: status
        with pytest.raises(deltaic.InputError, match=f"hook.*{words}"):
            store.sql("REFRESH")
        assert receiver.requests == [("/", None)] * attempts
    receiver.answer = iter([429, 500, 200]).__next__
    store.sql("REFRESH")
    assert [row["id"] for row in receiver.rows()] == [1]


def test_a_receiver_that_passes_over_known_keys_has_each_change_once_through_kills(receiver):
    with deltaic.open("shop") as store:
        add_sink(store, receiver.address)
    for kill in range(int(os.environ.get("DELTAIC_KILLS", "5"))):
        with deltaic.open("shop") as store:
            store.sql("INSERT INTO t SELECT (SELECT max(id) FROM t) + 1 + range, 0, repeat('x', 200) FROM range(900)")
            store.sql("UPDATE t SET x = x + 1 WHERE id % 7 = ?", [kill % 7])
        taken = iter(range(1 + kill % 3, 0, -1))
        with Job("sql", "--store", "shop", "REFRESH") as job:
            receiver.after_taking = lambda job=job, taken=taken: next(taken, 0) == 1 and job.process.kill()
            job.process.wait()
    receiver.after_taking = lambda: None
    with deltaic.open("shop") as store:
        store.sql("REFRESH")
        replayed = Counter()
        for row in receiver.rows():
            replayed[row["id"], row["x"], row["s"]] += row["_weight"]
        assert {row: n for row, n in replayed.items() if n} == dict.fromkeys(store.sql("FROM t").fetchall(), 1)
    assert len(receiver.requests) > len(receiver.bodies) and max(map(len, receiver.bodies.values())) < 100_000


@pytest.mark.parametrize("options", [{}, {"key": "id"}] if "DELTAIC_KILLS" in os.environ else [{"key": "id"}])
def test_it_passes_the_conformance_suite(receiver, options):
    kills = int(os.environ.get("DELTAIC_KILLS", "2"))
    check_sink(receiver.address, receiver.rows, options={"secret": "env:HOOK", **options}, kills=kills)


def test_a_restored_store_gives_no_new_change_a_key_that_was_used(receiver):
    with deltaic.open("shop") as store:
        add_sink(store, receiver.address)
        store.sql("ALTER TABLE t ADD COLUMN clock TIMETZ; REFRESH")
        store.backup("saved")
        store.sql("INSERT INTO t (id) VALUES (2); REFRESH")
    shutil.rmtree("shop")
    shutil.move("saved", "shop")
    with deltaic.open("shop") as store:
        store.sql("INSERT INTO t (id, clock) VALUES (3, '10:00:00+02'); REFRESH")
    assert [(row["id"], row["clock"]) for row in receiver.rows()] == [(1, None), (2, None), (3, "10:00:00+02")]


def test_rows_go_only_where_they_are_private_and_signed(store, receiver, cli, monkeypatch):
    store.sql("CREATE TABLE u (i INT)")
    for address, options, words in [
        ("http://hooks.invalid/in", "secret = 'env:HOOK'", "only by https"),
        ("http://127.0.0.1.hooks.invalid/in", "secret = 'env:HOOK'", "only by https"),
        (receiver.address, f"secret = '{SECRET}'", "secret = 'env:NAME'"),
    ]:
        with pytest.raises(deltaic.Error, match=words):
            store.sql(f"CREATE SINK k FROM u TO '{address}' WITH ({options})")
    subject = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout k.pem -out c.pem {subject}"
    subprocess.run(command.split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("c.pem", "k.pem")
    receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
    with deltaic.open("shop") as shop:
        add_sink(shop, receiver.address.replace("http", "https"))
    assert "is not trusted" in cli("sql", "--store", "shop", "REFRESH", status=1).stderr
    assert receiver.requests == []
    monkeypatch.setenv("SSL_CERT_FILE", "c.pem")
    cli("sql", "--store", "shop", "REFRESH")
    assert len(receiver.rows()) == 1


def test_an_outage_shows_in_a_server_and_stops_no_writer(receiver):
    with deltaic.open("shop") as store:
        add_sink(store, receiver.address)
    with SqlServer("shop") as server, server.connect() as client:
        eventually(receiver.rows)
        receiver.answer = lambda: 503
        client.execute("INSERT INTO t (id) VALUES (2)")
        eventually(lambda: server.get("/health")[0] == 503)
        client.execute("SET statement_timeout = '20s'; INSERT INTO t (id) VALUES (3)")
        receiver.answer = lambda: 200
        eventually(lambda: [row["id"] for row in receiver.rows()] == [1, 2, 3] and server.get("/health")[0] == 200)
