"""Sources with `format = 'deltaic'`."""

import shutil
from pathlib import Path

import pytest

import deltaic
from jobs import Job, eventually
from serving import Relay, Server

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DIGEST = "SELECT count(*), sum(hash(t)) FROM {} t"


@pytest.fixture
def upstream():
    with deltaic.open("upstream") as opened:
        yield opened


def mirror(store, table="t", uri="upstream"):
    store.sql(f"CREATE SOURCE m FROM '{uri}' WITH (format = 'deltaic', table = '{table}')")


def pull(store):
    """The strategy, and the changes that local readers see."""
    before = store.version
    strategy = store.refresh()[0].strategy
    return strategy, sorted(store.sql(f"SELECT * EXCLUDE _version FROM changes('m', since := {before})").fetchall())


def test_only_changes_move_and_past_retention_readers_still_see_only_those(store, upstream):
    upstream.sql(
        "CREATE TABLE t (k INT PRIMARY KEY, v TEXT) WITH (retain_n = 2); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
    )
    mirror(store)
    store.sql("CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT max(v) FROM m")
    assert pull(store) == ("full", [(1, "a", 1), (2, "b", 1)])
    assert pull(store) == ("skipped", [])
    upstream.sql("UPDATE t SET v = 'c' WHERE k = 2")
    assert pull(store) == ("incremental", [(2, "b", -1), (2, "c", 1)])
    upstream.sql("INSERT INTO t VALUES (3, 'x'); DELETE FROM t WHERE k = 3; INSERT INTO t VALUES (4, 'd')")
    assert pull(store) == ("full", [(4, "d", 1)])
    assert store.sql("FROM v").fetchall() == [("d",)]
    assert store.read_delta("m").deletes.columns == ["k"]


def test_every_type_and_the_write_mode_travel(store, upstream):
    upstream.sql(
        "CREATE TABLE t WITH (append_only, retain_n = 1) AS SELECT * EXCLUDE (large_enum) FROM test_all_types()"
    )
    mirror(store)
    store.sql("CREATE CONTINUOUS TABLE c AS SELECT bool FROM m; REFRESH")
    upstream.sql("INSERT INTO t FROM t; INSERT INTO t FROM t")
    assert [report.strategy for report in store.refresh()] == ["incremental"] * 2
    everything = "SELECT COLUMNS(*)::TEXT FROM {}"
    assert store.sql(everything.format("m")).fetchall() == upstream.sql(everything.format("t")).fetchall()
    assert len(store.sql("FROM c")) == 12


def test_a_view_and_its_new_columns_are_followed(store, upstream):
    upstream.sql("CREATE TABLE t AS SELECT 1 AS k; CREATE MATERIALIZED VIEW a.v AS SELECT sum(k) AS n FROM t")
    mirror(store, "a.v")
    store.refresh()
    upstream.sql("CREATE OR REPLACE MATERIALIZED VIEW a.v AS SELECT sum(k) AS n, 'x' AS s FROM t")
    assert store.refresh()[0].strategy == "full"
    assert store.sql("FROM m").fetchall() == [(1, "x")]
    upstream.sql("DROP MATERIALIZED VIEW a.v")
    with pytest.raises(deltaic.InputError, match=r"no table or materialized view named a\.v"):
        store.refresh()
    assert len(store.sql("FROM m")) == 1


def test_a_delete_while_append_only_was_off_arrives(store, upstream):
    upstream.sql("CREATE TABLE t (n INT) WITH (append_only); INSERT INTO t VALUES (1), (2)")
    mirror(store)
    store.refresh()
    upstream.sql("ALTER TABLE t SET (append_only = false); DELETE FROM t WHERE n = 1; ALTER TABLE t SET (append_only)")
    assert pull(store) == ("full", [(1, -1)])
    upstream.sql("INSERT INTO t VALUES (3)")
    assert pull(store) == ("incremental", [(3, 1)])


def test_expired_rows_outlive_new_columns_and_missed_ones_are_counted(store, upstream):
    upstream.sql("CREATE TABLE t (ts TIMESTAMP, n INT) WITH (append_only, event_time = 'ts', expire_after = '1 hour')")

    def add(day):
        upstream.sql(f"INSERT INTO t (ts, n) VALUES ('2026-01-0{day}', {day}); REFRESH")

    add(1)
    mirror(store)
    store.sql("CREATE CONTINUOUS TABLE c AS SELECT ts FROM m; REFRESH")
    add(2), add(3)
    with pytest.warns(UserWarning, match="1 of the rows of t at upstream expired before m read them"):
        store.refresh()
    upstream.sql("ALTER TABLE t ADD COLUMN s TEXT DEFAULT 'old'")
    store.refresh()
    assert store.sql("SELECT n, s FROM m ORDER BY n").fetchall() == [(1, "old"), (3, "old")]
    upstream.sql("ALTER TABLE t ALTER s SET DEFAULT 'new'; ALTER TABLE t ALTER n TYPE BIGINT")
    add(4)
    store.refresh()
    assert store.sql("SELECT n, s FROM m ORDER BY n").fetchall() == [(1, "old"), (3, "old"), (4, "new")]
    assert len(store.sql("FROM c")) == 3


def test_a_change_to_a_row_that_expired_from_the_mirror_names_the_cause(store, upstream):
    upstream.sql("CREATE TABLE t (ts TIMESTAMP); INSERT INTO t VALUES ('2026-01-01'), ('2026-01-02')")
    store.sql("""CREATE SOURCE m FROM 'upstream'
                 WITH (format = 'deltaic', table = 't', event_time = 'ts', expire_after = '1 hour'); REFRESH""")
    upstream.sql("DELETE FROM t")
    with pytest.raises(deltaic.ConflictError, match="a row that has expired here"):
        store.refresh()


@pytest.mark.parametrize("how", ["created again", "restored"])
@pytest.mark.parametrize("over_http", [False, True])
def test_another_store_in_the_same_place_is_noticed(store, cli, how, over_http):
    create = "CREATE TABLE t (n INT) WITH (append_only); INSERT INTO t VALUES (1)"
    cli("sql", "--store", "upstream", create)
    shutil.copytree("upstream", "backup")
    cli("sql", "--store", "upstream", "INSERT INTO t VALUES (2)")
    with Server("upstream") as server:
        mirror(store, uri=server.address if over_http else "upstream")
        store.refresh()
        shutil.rmtree("upstream")
        Path("backup").rename("upstream") if how == "restored" else cli("sql", "--store", "upstream", create)
        cli("sql", "--store", "upstream", "INSERT INTO t VALUES (3)")
        with pytest.warns(UserWarning, match="created again, or restored"):
            assert pull(store) == ("full", [(2, -1), (3, 1)])


def test_a_token_is_needed_and_never_stored(store, upstream, monkeypatch):
    upstream.sql("CREATE TABLE t AS SELECT 1 AS n")
    monkeypatch.setenv("DELTAIC_TOKEN", "0123456789abcdef")
    with Server("upstream") as server:
        with pytest.raises(deltaic.InputError, match="401: the token is missing"):
            mirror(store, uri=server.address)
        store.sql(
            f"CREATE SOURCE m FROM '{server.address}' WITH (format = deltaic, table = t, token = 'env:DELTAIC_TOKEN')"
        )
        assert pull(store) == ("full", [(1, 1)])
    assert not any(b"0123456789abcdef" in file.read_bytes() for file in Path("store").rglob("*") if file.is_file())


def test_a_changing_table_is_mirrored_over_http_across_kills_and_a_retention_gap(upstream, cli, monkeypatch):
    upstream.sql("""CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT) WITH (retain_n = 3);
                    INSERT INTO t SELECT range, hash(range) % 1000000 FROM range(1000000)""")
    changes = iter(range(0, 1_000_000, 10))

    def change(rows=10):
        first = next(changes)
        upstream.sql(f"UPDATE t SET v = hash(v) % 1000000 WHERE k >= {first} AND k < {first + rows}")

    def local(query):
        with deltaic.open("local", read_only=True) as reader:
            return reader.sql(query).fetchall()

    def is_equal():
        return local(DIGEST.format("m")) == upstream.sql(DIGEST.format("t")).fetchall()

    monkeypatch.setenv("DELTAIC_TOKEN", "0123456789abcdef")
    with Server("upstream") as server:
        relay = Relay(server.port)
        options = "format = 'deltaic', table = 't', token = 'env:DELTAIC_TOKEN'"
        Path("p.sql").write_text(f"CREATE SOURCE m FROM '{relay.address}' WITH ({options})")
        follow = ("run", "p.sql", "--store", "local", "--follow")
        relay.hold_after(1_000_000)
        with Job(*follow) as job:
            job.wait_for(relay.is_holding.is_set)
        relay.cut()
        assert local("SELECT count(*) FROM m") == [(0,)], "the mirror was killed during its first read"

        with Job(*follow) as job:
            job.wait_for(is_equal)
            before = local(DIGEST.format("m"))
            relay.hold_after(20_000)
            change(100_000)
            job.wait_for(relay.is_holding.is_set)
            server.process.kill(), server.process.wait()
            relay.cut()
            job.wait_for(lambda: "waiting for it" in job.errors)
            assert local(DIGEST.format("m")) == before, "the server was killed during a transfer"
            with Server("upstream", port=server.port):
                change()
                eventually(is_equal)

    with Server("upstream", port=server.port), deltaic.open("local") as store:
        change()
        relay.bytes = 0
        strategy, rows = pull(store)
        assert (strategy, len(rows)) == ("incremental", 20)
        assert relay.bytes < 10_000
        for _ in range(5):
            change()
        strategy, rows = pull(store)
        assert (strategy, len(rows)) == ("full", 100)
        assert is_equal()
