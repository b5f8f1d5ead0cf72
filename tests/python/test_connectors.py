"""What the engine does for a connector that a user has written."""

import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest

import deltaic
import log_connector
from deltaic.connectors import Change, Connector, Sink, Source, register
from jobs import append, eventually

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def far():
    """Registers `far://` and `feed://`, which give `far.changes` and note what they are given in `far.written`."""
    state = SimpleNamespace(changes=[], written=[], options=None, failure=None, tells=True, whole=None, looks=0)

    class Table(Source):
        def __init__(self, uri, colour="", password=""):
            state.options = uri, colour, password

        def schema(self):
            return pa.schema(
                {"id": pa.int32(), "ts": pa.timestamp("us")} if state.whole == "ts" else {"id": pa.int32()}
            )

        def changes(self, position):
            state.looks += 1
            if state.failure:
                raise state.failure
            if position is None and isinstance(state.whole, dict):
                yield Change(state.whole, str(len(state.changes)))
                return
            for number in range(int(position or 0), len(state.changes)):
                rows, more = state.changes[number]
                yield Change(rows() if callable(rows) else rows, str(number + 1), **more)

    class Feed(Table):
        only_appends = True

    class Log(Sink):
        def __init__(self, uri):
            pass

        def check(self, schema):
            if "secret" in schema.names:
                raise ValueError("it takes no column named secret")

        def last_completed(self, writer):
            return max((each.number for each in state.written), default=0) if state.tells else None

        def write(self, delivery):
            rows = [tuple(row.values()) for row in delivery.rows.read_all().to_pylist()]
            state.last = SimpleNamespace(**{**vars(delivery), "rows": rows})
            if state.failure:
                raise state.failure
            state.written.append(state.last)

    class Mirror(Log):
        mirrors = True

    register("far", Connector(source=Table, sink=Mirror, package="far-away"))
    register("feed", Connector(source=Feed, sink=Log))
    state.give = lambda rows, **more: state.changes.append((rows, more))
    return state


def ids(store, table="s"):
    return [row[0] for row in store.sql(f"SELECT id FROM {table} ORDER BY id").fetchall()]


def test_weighted_changes_reach_a_view_incrementally(store, far):
    far.give({"id": [1, 2, 2, 3]})
    store.sql(
        "CREATE SOURCE s FROM 'far://a'; CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT sum(id) FROM s; REFRESH"
    )
    far.give({"id": [2, 7, 9], "n": [-1, 3000, 0]}, weighted=True)
    assert {report.name: report.strategy for report in store.refresh()} == {"s": "incremental", "v": "incremental"}
    assert store.sql("FROM v").fetchall() == [(6 + 7 * 3000,)]


def test_a_whole_change_stores_only_the_difference(store, far):
    far.give({"id": pa.array([1, 2, 3], pa.int32())})
    store.sql("CREATE SOURCE s FROM 'far://a'; REFRESH")
    before = store.version
    far.give({"id": pa.array([2, 3, 4], pa.int32())}, whole=True)
    store.refresh()
    assert store.sql(f"SELECT id, _weight FROM changes('s', since := {before}) ORDER BY 1").fetchall() == [
        (1, -1),
        (4, 1),
    ]
    far.give({"name": ["x"]}, whole=True)
    store.refresh()
    assert store.sql("FROM s").arrow().to_pylist() == [{"name": "x"}]


@pytest.mark.parametrize("scheme", ["far", "feed"])
def test_columns_are_added_and_widened(store, far, scheme):
    far.give({"id": [1]})
    store.sql(f"CREATE SOURCE s FROM '{scheme}://a'; REFRESH")
    far.give({"note": ["new"], "id": [2**40]})
    store.refresh()
    assert store.sql("FROM s ORDER BY id").fetchall() == [(1, None), (2**40, "new")]


@pytest.mark.parametrize("scheme", ["far", "feed"])
def test_a_row_that_does_not_fit_is_named_or_rejected(store, far, scheme):
    far.give({"id": [1.0, 2.5]})
    store.sql(f"CREATE SOURCE s (id INTEGER) FROM '{scheme}://a'")
    with pytest.raises(deltaic.InputError, match=r"://a row 2: 2\.5 does not fit id"):
        store.refresh()
    assert ids(store) == []
    store.sql("ALTER SOURCE s SET (on_error = 'skip'); REFRESH")
    assert ids(store) == [1]
    assert store.sql("SELECT count(*) FROM rejects('s')").fetchall() == [(1,)]


@pytest.mark.parametrize("scheme", ["far", "feed"])
def test_a_change_larger_than_a_round_is_never_cut(store, far, scheme):
    part = pa.table({"id": pa.array(range(500_000), pa.int32())})

    def parts():
        yield from [part] * 10
        if fails:
            raise OSError("the disk is gone")

    fails = True
    far.give(parts)
    store.sql(f"CREATE SOURCE s FROM '{scheme}://a'")
    with pytest.raises(deltaic.InputError, match=r"cannot refresh s: .*OSError: the disk is gone"):
        store.refresh()
    assert store.sql("SELECT rows, error LIKE '%disk is gone' FROM deltaic_objects()").fetchall() == [(0, True)]
    fails = False
    store.refresh()
    assert store.sql("SELECT count(*) FROM s").fetchall() == [(5_000_000,)]


def test_a_source_that_appends_feeds_a_continuous_table(store, far):
    far.whole = "ts"
    store.sql("""CREATE SOURCE s FROM 'feed://a' WITH (event_time = 'ts', keep_rows = false);
        CREATE CONTINUOUS TABLE c AS SELECT time_bucket(INTERVAL 1 second, ts) AS t, sum(id) AS id FROM s GROUP BY t""")
    for number, second in enumerate([0, 0, 1, 5], 1):
        far.give({"id": [number], "ts": pa.array([second * 10**6], pa.timestamp("us"))})
    store.refresh()
    assert ids(store, "c") == [3, 3]


def test_a_source_that_appends_takes_a_key_and_no_retraction(store, far):
    far.give({"id": [1, 2], "v": ["a", "b"]})
    far.give({"id": [1], "v": ["c"]})
    store.sql("CREATE SOURCE s FROM 'feed://a' WITH (key = 'id'); REFRESH")
    assert store.sql("FROM s ORDER BY id").fetchall() == [(1, "c"), (2, "b")]
    far.give({"id": [2], "n": [-1]}, weighted=True)
    with pytest.raises(deltaic.InputError, match="has taken rows back"):
        store.refresh()
    with pytest.raises(deltaic.ConflictError, match="would lose rows"):
        store.sql("CREATE OR REPLACE SOURCE s FROM 'feed://b' WITH (key = 'id')")
    store.sql("CREATE OR REPLACE SOURCE s FROM 'feed://a' WITH (key = 'id')")
    assert ids(store) == [1, 2]


def test_a_retraction_of_no_row_has_everything_read_again(store, far):
    far.give({"id": [1, 2]})
    store.sql("CREATE SOURCE s FROM 'far://a'; REFRESH")
    far.give({"id": [5], "n": [-1]}, weighted=True)
    with pytest.raises(deltaic.InputError, match="does not fit the rows"):
        store.refresh()
    assert ids(store) == [1, 2]
    far.whole = {"id": [2, 6]}
    store.refresh()
    assert ids(store) == [2, 6]


def test_a_mirror_of_another_place_takes_its_rows(store, far):
    far.give({"id": pa.array([1, 2], pa.int32())})
    store.sql("CREATE SOURCE s FROM 'far://a'; REFRESH; CREATE OR REPLACE SOURCE s FROM 'far://a'")
    assert [report.strategy for report in store.refresh()] == ["skipped"]
    far.changes.clear()
    store.sql("CREATE OR REPLACE SOURCE s FROM 'far://b'; REFRESH")
    assert ids(store) == []


def test_options_are_checked_and_secrets_are_not_stored(store, far, monkeypatch):
    monkeypatch.setenv("FAR_PASSWORD", "sesame")
    store.sql("CREATE SOURCE s FROM 'anywhere' WITH (format = 'far', colour = 'red', password = 'env:FAR_PASSWORD')")
    assert far.options == (str(Path.cwd() / "anywhere"), "red", "sesame")
    for rest, message in {
        "'far://a' WITH (color = 'red')": "far has no option color; it has colour, password",
        "'far://a' WITH (password = 'sesame')": "give it as 'env:NAME'",
        "'far://me:sesame@a'": "takes no password",
        "'far://a' WITH (key = 'id')": "only with mode = 'append'",
        "'near://a'": "no connector that reads near://",
    }.items():
        with pytest.raises(deltaic.Error, match=message):
            store.sql(f"CREATE SOURCE t FROM {rest}")
    assert not any(b"sesame" in file.read_bytes() for file in Path("store").glob("catalog*"))


def test_following_waits_out_an_outage(store, far):
    far.give({"id": [1]})
    store.sql("CREATE SOURCE s FROM 'far://a'; CREATE SINK k FROM s TO 'feed://b'; REFRESH")
    far.failure = ConnectionError("no route")
    with pytest.raises(deltaic.InputError, match="no route"):
        store.refresh()
    far.give({"id": [2]})
    follower = threading.Thread(target=store.follow)
    follower.start()
    follower.join(0.3)
    assert follower.is_alive()
    far.failure = None
    eventually(lambda: len(far.written) == 2)
    store.close()
    follower.join()
    assert [each.rows for each in far.written] == [[(1, 1)], [(2, 1)]]


@pytest.mark.parametrize("option", ["", "WITH (poll_interval = '1 hour')"])
def test_a_follower_lets_a_quiet_source_rest_while_others_go_on(store, far, option):
    far.give({"id": [1]})
    append("near.csv", "id\n1\n")
    store.sql(f"CREATE SOURCE s FROM 'far://a' {option}; CREATE SOURCE near FROM 'near.csv'; REFRESH")
    far.looks, start = 0, time.monotonic()
    follower = threading.Thread(target=store.follow)
    follower.start()
    try:
        for count in range(2, 8):
            append("near.csv", "1\n")
            eventually(lambda count=count: len(ids(store, "near")) == count)
        assert 1 <= far.looks <= 1 + (0 if option else time.monotonic() - start)
        far.give({"id": [2]})
        if option:
            store.refresh()
        eventually(lambda: ids(store) == [1, 2])
    finally:
        store.close()
        follower.join()


def test_a_mirroring_sink_is_given_all_rows_when_it_cannot_go_on(store, far):
    store.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2); CREATE SINK k FROM t TO 'far://a'"
    )
    store.sql("REFRESH; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3); REFRESH; REFRESH")
    assert [(each.number, each.after, each.whole, each.unique, each.rows) for each in far.written] == [
        (1, 0, True, ["id"], [(1, 1), (2, 1)]),
        (2, 1, False, ["id"], [(1, -1), (3, 1)]),
    ]
    far.written.pop()
    store.sql("INSERT INTO t VALUES (4); REFRESH")
    assert (far.last.whole, sorted(far.last.rows)) == (True, [(2, 1), (3, 1), (4, 1)])


def test_a_sink_stops_at_a_destination_that_is_ahead_or_behind(store, far):
    store.sql("CREATE TABLE t AS SELECT 1 AS id; CREATE SINK k FROM t TO 'feed://a'; REFRESH; INSERT INTO t VALUES (2)")
    far.written[0].number = 9
    with pytest.raises(deltaic.InputError, match="another copy of this job"):
        store.refresh()
    far.written.clear()
    with pytest.raises(deltaic.InputError, match="emptied or removed"):
        store.refresh()


@pytest.mark.parametrize("tells", [True, False])
def test_a_number_always_has_the_same_rows(store, far, tells):
    far.tells = tells
    store.sql("CREATE TABLE t (id BIGINT) WITH (retain_n = 1); INSERT INTO t FROM range(3)")
    store.sql("CREATE SINK k FROM t TO 'feed://a'")
    far.failure = ValueError("not now")
    with pytest.raises(deltaic.InputError, match="not now"):
        store.refresh()
    far.failure, failed = None, far.last.number
    store.sql(
        "DELETE FROM t WHERE id = 0; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (9); DELETE FROM t WHERE id = 9"
    )
    store.sql("CALL compact(); REFRESH")
    first, second = (True, [(0, 1), (1, 1), (2, 1)]), (False, [(0, -1), (1, -1)])
    written = [(each.number == failed, each.rows) for each in far.written]
    assert written == ([(False, [(2, 1)])] if tells else [first, second])


def test_columns_that_a_sink_cannot_take_are_refused_at_the_statement(store, far):
    store.sql("CREATE TABLE t (id HUGEINT); CREATE SINK k FROM t TO 'far://a'")
    with pytest.raises(deltaic.ConflictError, match="no column named secret"):
        store.sql("ALTER TABLE t ADD COLUMN secret INTEGER")
    with pytest.raises(deltaic.ConflictError, match="Arrow cannot hold the column clock"):
        store.sql("ALTER TABLE t ADD COLUMN clock TIMETZ")
    with pytest.raises(deltaic.InputError, match="Arrow cannot hold the column id"):
        store.sql(f"INSERT INTO t VALUES ({2**127 - 1}); REFRESH")
    store.sql("UPDATE t SET id = 1; REFRESH")
    assert far.last.rows == [(1, 1)]


def test_an_entry_point_is_found_and_a_process_without_it_names_its_package(cli, monkeypatch):
    package = Path("site/deltaic_log-1.0.dist-info")
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: deltaic-log\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[deltaic.connectors]\nlog = log_connector:connector\n")
    log_connector.put("in", 1, [{"id": 1, "text": "a", "_weight": 2}])

    def command(*words):
        done = subprocess.run([sys.executable, "-m", "deltaic", *words], capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    with monkeypatch.context() as installed:
        installed.setenv("PYTHONPATH", f"site:{Path(__file__).parent}", prepend=":")
        assert command("sql", "CREATE SOURCE s FROM 'log://in'; CREATE SINK k FROM s TO 'log://out'; REFRESH")[0] == 0
        assert command("--from", "log://in", 'SELECT count(*) AS n FROM "in"') == (0, '{"n":2}\n')
    assert log_connector.entries("out") == log_connector.entries("in")
    assert cli("sql", "--format", "csv", "SELECT count(*) AS n FROM s").stdout == "n\n2\n"
    assert "as last read" in cli("status").stdout
    assert "install deltaic-log" in cli("sql", "REFRESH", status=1).stderr
    status, output = command("sql", "REFRESH")
    assert status == 1 and "install deltaic-log" in output
    cli("sql", "DROP SINK k; DROP SOURCE s")
    for uri, extra in {"'t' WITH (format = 'delta')": "delta", "'iceberg://a/b/c'": "iceberg"}.items():
        assert f"install deltaic[{extra}]" in cli("sql", f"CREATE SOURCE s FROM {uri}", status=1).stderr
