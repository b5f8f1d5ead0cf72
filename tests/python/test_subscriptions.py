"""Subscriptions in Python, over the SQL port and as server-sent events. A table's history is the oracle."""

import asyncio
import itertools
import json
import os
import random
import threading
from collections import Counter
from contextlib import closing

import psycopg
import pytest

import deltaic
from serving import Server, SqlServer, events


@pytest.fixture
def store(store):
    store.sql("""CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2);
                 CREATE MATERIALIZED VIEW v WITH (refresh = 'on_commit', p = 1) AS
                   SELECT n % 3 AS m, count(*) AS c FROM t GROUP BY m""")
    return store


@pytest.fixture
def server(store):
    with SqlServer("store", write=False) as started:
        yield started


def in_python(store, server, name, since):
    with store.subscribe(name, since) as subscription:
        for delta in subscription:
            yield delta.version, delta.zset.fetchall()


def by_copy(store, server, name, since):
    statement = f"COPY (SUBSCRIBE {name} {f'SINCE {since}' if since else ''}) TO STDOUT"
    try:
        with server.connect() as client, client.cursor().copy(statement) as copy:
            copy.set_types(["int8"] * 4)
            rows = []
            for version, weight, *cells in copy.rows():
                if weight:
                    rows.append((*cells, weight))
                else:
                    yield version, rows
                    rows = []
    except psycopg.errors.lookup("72000") as error:
        raise deltaic.ResumeError(str(error)) from None


def by_events(store, server, name, since):
    path = f"/subscribe?table={name}&token={server.token}"
    headers = {"Last-Event-ID": str(since)} if since else {}
    try:
        for event in filter(None, events(server.port, path, **headers)):
            change = json.loads(event["data"])
            if event.get("event") == "refused":
                raise deltaic.ResumeError(change)
            assert (event["id"].partition(".")[0], change["count"]) == (str(change["version"]), len(change["rows"]))
            yield change["version"], [tuple(row.values()) for row in change["rows"]]
    except AssertionError:
        status, reason = server.get(path, **headers)
        assert status == 410
        raise deltaic.ResumeError(reason) from None


EACH_WAY = pytest.mark.parametrize("subscribe", [in_python, by_copy, by_events])


@EACH_WAY
@pytest.mark.parametrize("name", ["t", "v"])
def test_no_change_is_missed_or_doubled_across_reconnects(store, server, subscribe, name):
    seed = int(os.environ.get("DELTAIC_SEED", "1"))
    print("seed", seed)
    writes, reads = random.Random(seed), random.Random(seed)

    def write():
        with store.connect() as own:
            for _ in range(60):
                first, size = writes.randrange(50), writes.choice([1, 1, 3, 3000])
                own.sql(f"""BEGIN; DELETE FROM t WHERE id % 7 = {writes.randrange(20)};
                    INSERT OR REPLACE INTO t SELECT range, (range * {writes.randrange(3)}) % 11
                    FROM range({first}, {first + size}); COMMIT""")
            own.sql("INSERT INTO t VALUES (-1, NULL)")

    writer = threading.Thread(target=write)
    copy, versions = Counter(), []
    while not any(None in row for row in copy):
        with closing(subscribe(store, server, name, versions[-1] if versions else None)) as changes:
            for version, rows in changes:
                assert len({row[:-1] for row in rows}) == len(rows) > 0
                copy.update({row[:-1]: row[-1] for row in rows})
                assert Counter(store.sql(f"FROM {name} AT (VERSION => {version})").fetchall()) == copy
                versions.append(version)
                if len(versions) == 1:
                    writer.start()
                if reads.random() < 0.15 or any(None in row for row in copy):
                    break
    writer.join()
    changed = store.sql(
        f"SELECT DISTINCT _version FROM changes('{name}', since := {versions[0]}) ORDER BY 1"
    ).fetchall()
    assert [(version,) for version in versions[1:]] == changed and len(changed) > 20


@EACH_WAY
@pytest.mark.parametrize(
    ("accident", "cause"),
    [
        ("ALTER TABLE u ADD COLUMN b INT DEFAULT 1", "its columns changed"),
        ("BEGIN; ALTER TABLE u DROP COLUMN a; ALTER TABLE u ADD COLUMN a INT DEFAULT 9; COMMIT", "its columns changed"),
        ("CREATE OR REPLACE TABLE u AS SELECT 5 AS i, 6 AS a", "dropped or replaced|created at version"),
    ],
)
def test_a_change_that_has_no_rows_is_told_live_and_on_a_reconnect(store, server, subscribe, accident, cause):
    store.sql("CREATE TABLE u AS SELECT 1 AS i, 2 AS a")
    live = subscribe(store, server, "u", None)
    version, _ = next(live)
    store.sql(accident)
    for changes in (live, subscribe(store, server, "u", version)):
        with pytest.raises(deltaic.ResumeError, match=cause):
            next(changes)


@EACH_WAY
def test_one_that_is_behind_retention_or_ahead_of_the_store_is_told_so(store, server, subscribe):
    since = store.version
    store.sql("ALTER TABLE t SET (retain_n = 2)" + "; UPDATE t SET n = n + 1" * 4)
    for version, cause in [(since, "behind its retention"), (1000, "newest version is")]:
        with pytest.raises(deltaic.ResumeError, match=cause):
            next(subscribe(store, server, "t", version))
    assert sorted(next(subscribe(store, server, "t", store.version - 1))[1]) == [
        (1, 4, -1),
        (1, 5, 1),
        (2, 5, -1),
        (2, 6, 1),
    ]


def test_a_slow_subscriber_holds_up_nobody(store):
    store.sql(
        "CREATE TABLE wide WITH (retain_n = 3) AS SELECT range AS i, repeat(md5(i::TEXT), 20) AS s FROM range(50000)"
    )
    with store.serve(port=0, sql_port=0, write=True) as server, store.subscribe("wide", store.version) as quick:
        slow = psycopg.connect(server.sql_address, password=server.token, autocommit=True)
        with (
            pytest.raises(psycopg.Error, match="behind its retention"),
            slow.cursor().copy("COPY (SUBSCRIBE wide) TO STDOUT") as copy,
        ):
            assert copy.read()
            for i in range(6):
                store.sql(f"DELETE FROM wide WHERE i % 10 = {i}; CALL compact()")
                assert len(next(quick).deletes) == 5000
            assert len(list(itertools.islice(copy, 50000))) == 50000
            copy.read()
        slow.close()


def test_a_delta_has_the_keys_that_are_gone_and_a_closed_subscription_ends(store):
    subscription = store.subscribe("t")
    store.sql("BEGIN; UPDATE t SET n = 5 WHERE id = 1; DELETE FROM t WHERE id = 2; COMMIT; CREATE TABLE other (i INT)")
    first, second = next(subscription), next(subscription)
    assert (first.is_full, first.upserts.fetchall()) == (True, [(1, 1), (2, 2)])
    assert (second.is_full, second.upserts.fetchall(), second.deletes.fetchall()) == (False, [(1, 5)], [(2,)])
    assert subscription.poll(0.05) is None
    threading.Timer(0.1, store.close).start()
    assert list(subscription) == []


def test_asyncio_hears_another_process_and_loses_nothing_to_a_cancelled_wait(store, cli):
    since = store.version
    store.close()

    async def listen():
        with deltaic.open("store", read_only=True) as reader:
            subscription, heard = reader.subscribe("t", since), []
            writes = asyncio.create_task(
                asyncio.to_thread(cli, "sql", "--store", "store", "UPDATE t SET n = n + 1 WHERE id = 1;" * 20)
            )
            while len(heard) < 20:
                try:
                    heard += (await asyncio.wait_for(anext(subscription), 0.0005)).upserts.fetchall()
                except asyncio.TimeoutError:
                    continue
            await writes
            asyncio.get_running_loop().call_later(0.1, subscription.close)
            return heard + [delta async for delta in subscription]

    assert asyncio.run(listen()) == [(1, n) for n in range(2, 22)]


def test_rows_that_expire_are_no_change_unless_they_were_missed(store):
    store.sql("""CREATE TABLE log (ts TIMESTAMP) WITH (append_only, event_time = 'ts', expire_after = '1 day');
                 CREATE TABLE state (ts TIMESTAMP) WITH (event_time = 'ts', expire_after = '1 day')""")
    with pytest.raises(deltaic.QueryError, match="subscribe to a materialized view"):
        store.subscribe("state")
    start = store.version
    keeping_up = store.subscribe("log", start)
    for day in (1, 5, 9):
        store.sql(f"INSERT INTO log VALUES ('2020-01-0{day}'); REFRESH")
        assert [(ts.day, weight) for ts, weight in next(keeping_up).zset.fetchall()] == [(day, 1)]
    with pytest.raises(deltaic.ResumeError, match="rows have expired"):
        store.subscribe("log", start)


def test_events_are_strict_json_and_can_be_a_sample(store, server):
    store.sql(
        "CREATE TABLE odd AS SELECT ['nan'::DOUBLE, '-inf'] AS x, 'NaN\n\"I' AS s, '{\n}'::JSON AS j FROM range(3)"
    )
    stream = events(server.port, f"/subscribe?table=odd&sample=2&token={server.token}", **{"Accept-Encoding": "gzip"})
    change = json.loads(next(filter(None, stream))["data"], parse_constant=pytest.fail)
    assert (change["full"], change["count"]) == (True, 3)
    assert change["rows"] == [{"x": ["NaN", "-Infinity"], "s": 'NaN\n"I', "j": {}, "_weight": 1}] * 2
    assert [server.get(f"/subscribe?{query}")[0] for query in ("table=none", "table=t&since=x")] == [404, 400]
    assert server.get("/subscribe?table=t", Authorization="")[0] == 401


def test_subscribe_is_also_a_query(store, server):
    with server.connect() as client, client.transaction(), client.cursor("changes") as cursor:
        version = store.version
        assert cursor.execute("SUBSCRIBE t").fetchmany(3) == [
            (version, 1, 1, 1),
            (version, 1, 2, 2),
            (version, 0, None, None),
        ]
        store.sql("DELETE FROM t WHERE id = 1")
        assert cursor.fetchmany(2) == [(version + 1, -1, 1, 1), (version + 1, 0, None, None)]


def test_a_browser_does_not_go_on_with_a_store_that_was_made_again():
    ids = []
    for name in ("first", "second"):
        with deltaic.open(name) as store:
            store.sql("CREATE TABLE t AS SELECT ? AS s", [name])
        with Server(name) as server:
            stream = events(server.port, f"/subscribe?table=t&token={server.token}")
            ids.append(next(filter(None, stream))["id"])
            stream.close()
            if name == "second":
                assert server.get("/subscribe?table=t", **{"Last-Event-ID": ids[0]})[0] == 410
