"""`deltaic serve` over HTTP."""

import base64
import socket
import time
from contextlib import ExitStack

import pytest

import deltaic
from jobs import append
from serving import Server

MARKUP = "<img src=x onerror=\"document.title='run'\">"
TOKEN = "0123456789abcdef"


@pytest.fixture
def server(store):
    append("clicks.ndjson", *({"ts": f"2026-01-01 10:0{m}:00", "page": MARKUP} for m in (0, 5, 1)), MARKUP + "\n")
    store.sql("""CREATE SOURCE clicks FROM 'clicks.ndjson' WITH (event_time = 'ts', on_error = 'skip');
                 CREATE CONTINUOUS TABLE minutes AS
                   SELECT date_trunc('minute', ts) AS m, count(*) FROM clicks GROUP BY m;
                 CREATE SINK out FROM minutes TO 'out.csv';
                 CREATE TABLE "<b>""t" (s TEXT); CREATE MATERIALIZED VIEW numbers AS SELECT s::INT FROM "<b>""t";
                 REFRESH""")
    with Server("store") as started:
        yield started
        started.stop()


def fail_a_view(store):
    with pytest.raises(deltaic.QueryError):
        store.sql('INSERT INTO "<b>""t" VALUES (\'<i>x</i>\'); REFRESH')


def test_metrics_and_health_follow_a_running_writer(store, server):
    def metrics():
        return dict(line.rsplit(" ", 1) for line in server.get("/metrics")[1].splitlines() if line[0] != "#")

    clicks, minutes = '{name="clicks",kind="source"}', '{name="minutes",kind="continuous table"}'
    want = {
        f"deltaic_rows{clicks}": "3",
        f"deltaic_rejected_rows_total{clicks}": "1",
        f"deltaic_watermark_timestamp_seconds{clicks}": "1767261900",
        f"deltaic_lag_bytes{clicks}": "0",
        f"deltaic_late_rows_total{minutes}": "1",
        'deltaic_rows{name="<b>\\"t",kind="table"}': "0",
    }
    now = metrics()
    assert want.items() <= now.items()
    assert float(now[f"deltaic_refresh_seconds{minutes}"]) > 0 < int(now[f"deltaic_state_bytes{minutes}"])
    assert server.get("/health") == (200, "ok\n")
    fail_a_view(store)
    assert metrics()['deltaic_lag_rows{name="numbers",kind="materialized view"}'] == "1"
    assert server.get("/health") == (503, "1 failing\n")


def test_it_only_reads_and_only_for_its_own_names(store, server):
    version = store.version
    assert server.get("/health", Host=f"localhost:{server.port}")[0] == 200
    for host in ("shop.example", "127.0.0.1.shop.example", "localhost.shop.example", ""):
        assert server.get("/metrics", Host=host)[0] == 403
    assert server.get("/changes?table=clicks", "POST")[0] == 405
    for path in (
        "/changes?table=clicks;DROP%20SINK%20out",
        "/changes?table=%22",
        "/page/activity?key=none",
        "/catalog.db",
    ):
        assert server.get(path)[0] == 404
    assert server.get("/changes?table=clicks&cursor=nonsense", Range="bytes=5-1000000")[0] == 200
    assert store.version == version


def test_it_makes_a_token_which_only_health_and_metrics_can_do_without(server):
    paths = "/ /page.js /page.css /page/objects /page/activity /schema?table=clicks /changes?table=clicks /health/"
    assert {server.get(path, Authorization="")[0] for path in paths.split()} == {401}
    for path in ("/health", "/metrics", f"/?token={server.token}"):
        assert server.get(path, Authorization="")[0] == 200
    assert server.get("/metrics", Authorization="", Host="192.0.2.1")[0] == 401
    with deltaic.open("mirror") as mirror:
        mirror.sql(f"CREATE SOURCE m FROM '{server.address}' WITH (format = 'deltaic', table = 'clicks'); REFRESH")
        assert len(mirror.sql("FROM m")) == 3
    with Server("store", "--host", "0.0.0.0") as public:
        assert len(public.token) == 32 and public.token != server.token
        assert (public.get("/health", Authorization="")[0], public.get("/health")[0]) == (401, 200)


def test_no_two_series_have_the_same_labels(store, server):
    store.sql('CREATE TABLE "a.b" (i INT); CREATE TABLE a.b (i INT); CREATE TABLE """a.b""" (i INT)')
    series = [line.rpartition(" ")[0] for line in server.get("/metrics")[1].splitlines() if line[0] != "#"]
    assert len(series) == len(set(series))
    assert 'deltaic_rows{name="a.b",kind="table"}' in series


def test_slow_mirrors_hold_up_no_other_request(store, server):
    store.sql("CREATE TABLE large AS SELECT repeat(md5(i::VARCHAR), 10) FROM range(60000) r(i)")
    with ExitStack() as stack:
        for _ in range(12):
            mirror = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=30))
            mirror.sendall(
                f"GET /changes?table=large&token={server.token} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
            )
            assert mirror.recv(12) == b"HTTP/1.1 200"
        start = time.monotonic()
        assert (server.get("/health")[0], server.get("/metrics")[0]) == (200, 200)
        assert time.monotonic() - start < 20


def test_a_token_that_is_given_is_needed_and_not_printed(server, cli):
    assert "at least 16" in cli("serve", "--store", "store", "--token", "short", status=1).stderr
    assert "cannot listen" in cli("serve", "--store", "store", "--port", str(server.port), status=1).stderr
    assert "no store in nowhere" in cli("serve", "--store", "nowhere", status=1).stderr
    with Server("store", "--token", TOKEN, "--allow-host", "shop.example") as guarded:
        assert TOKEN not in guarded.output
        basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
        for header, status in [
            ("", 401),
            ("Bearer " + TOKEN[:-1], 401),
            ("Basic !", 401),
            ("Bearer " + TOKEN, 200),
            (basic, 200),
        ]:
            assert guarded.get("/", Authorization=header, Host="shop.example")[0] == status
