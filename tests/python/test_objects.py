"""File sources and sinks in an object store, which is a real MinIO."""

import gzip
import io
import subprocess
import sys
import threading
import time
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import deltaic
import s3_server

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.xdist_group("minio")]


def rows(store, query="FROM s"):
    return store.sql(f"FROM ({query}) ORDER BY ALL").fetchall()


def parquet(**columns):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out)
    return out.getvalue()


def test_only_new_and_changed_objects_are_fetched(store, bucket, relay):
    for key, body in {
        "in/a.csv": "n\n1\n",
        "in/d=x/b.csv.gz": gzip.compress(b"n\n2"),
        "in/_SUCCESS": "",
        "in/e/": "",
    }.items():
        bucket.put(key, body)
    bucket.put("inside.csv", "n\n99\n")
    store.sql(f"CREATE SOURCE s FROM '{bucket.uri}/in/'; REFRESH")
    assert rows(store, "SELECT n, d, _file FROM s") == [(1, None, "a.csv"), (2, "x", "d=x/b.csv.gz")]
    relay.fetched()
    bucket.put("in/a.csv", "n\n1\n3\n")
    bucket.put("in/c + é%20.csv", "n\n4\n")
    unread = "SELECT unread_files FROM deltaic_status()"
    assert rows(store, unread) == [(2,)]
    store.sql("REFRESH; REFRESH")
    assert rows(store, unread) == [(0,)]
    assert relay.fetched() == ["in/a.csv", "in/c%20%2B%20%C3%A9%2520.csv"]
    bucket.remove("in/a.csv")
    store.refresh()
    assert rows(store, "SELECT n FROM s") == [(1,), (2,), (3,), (4,)]
    store.sql("ALTER SOURCE s FORGET 'a.csv'; REFRESH")
    assert rows(store, "SELECT n FROM s") == [(2,), (4,)]
    assert not any(s3_server.SECRET.encode() in file.read_bytes() for file in Path("store").glob("catalog*"))


def test_a_replaced_object_is_treated_as_a_file_is(store, bucket):
    bucket.put("a.csv", "n\n1\n2\n")
    store.sql(
        f"CREATE SOURCE s FROM '{bucket.uri}/a.csv'; CREATE SOURCE f FROM '{bucket.uri}' WITH (mode = 'fixed'); REFRESH"
    )
    bucket.put("a.csv", "n\n1\n5\n")
    with pytest.raises(deltaic.InputError, match=r"a\.csv was replaced"):
        store.refresh("s")
    with pytest.raises(deltaic.ConflictError, match="has changed"):
        store.refresh("f")
    store.sql(
        f"DROP SOURCE f; CREATE OR REPLACE SOURCE s FROM '{bucket.uri}/a.csv' WITH (on_replace = 'replace'); REFRESH"
    )
    assert rows(store) == [(1,), (5,)]
    for last in (2, 25):
        bucket.put("a.csv", f"n\n1\n{last}")
        store.refresh()
        assert rows(store) == [(1,), (last,)]


def test_a_mirror_of_a_glob_equals_a_fresh_read(store, bucket, relay):
    for number in range(8):
        bucket.put(f"t/{number}.parquet", parquet(n=[number]))
    bucket.put("t/notes.txt", "no rows")
    store.sql(f"CREATE SOURCE s FROM '{bucket.uri}/t/*.parquet' WITH (mode = 'mirror'); REFRESH")
    relay.fetched()
    bucket.put("t/1.parquet", parquet(n=[10]))
    bucket.remove("t/2.parquet")
    store.refresh()
    assert (rows(store), relay.fetched()) == ([(n,) for n in (0, 3, 4, 5, 6, 7, 10)], ["t/1.parquet"])


def test_keys_go_by_the_names_of_objects(store, bucket):
    bucket.put("in/2.csv", "id,v\n1,new\n")
    store.sql(f"CREATE SOURCE s FROM '{bucket.uri}/in' WITH (key = 'id', on_replace = 'replace'); REFRESH")
    bucket.put("in/1.csv", "id,v\n1,old\n2,old\n")
    store.refresh()
    assert rows(store) == [(1, "new"), (2, "old")]
    bucket.put("in/2.csv", "id,v\n3,new\n")
    store.refresh()
    assert rows(store) == [(1, "old"), (2, "old"), (3, "new")]


def test_an_archived_object_is_not_read_twice(store, bucket):
    bucket.put("in/a.csv", "n\n1\n")
    bucket.put("in/day1.csv", "n\n2\n")
    store.sql(f"CREATE SOURCE s FROM '{bucket.uri}/in'; REFRESH")
    bucket.put("in/archive/a.csv", "n\n1\n")
    bucket.put("in/day2.csv", "n\n2\n")
    store.refresh()
    bucket.remove("in/a.csv")
    store.refresh()
    assert rows(store) == [(1,), (2,), (2,)]
    bucket.put("in/other/b.csv", "n\n2\n")
    with pytest.raises(deltaic.InputError, match="has the same bytes"):
        store.refresh()


def test_a_source_moves_from_a_folder_to_a_bucket(store, bucket):
    Path("in").mkdir()
    Path("in/a.csv").write_text("n\n1\n")
    store.sql("CREATE SOURCE s FROM 'in'; REFRESH")
    bucket.put("in/a.csv", "n\n1\n")
    bucket.put("in/b.csv", "n\n2\n")
    store.sql(f"ALTER SOURCE s SET (uri = '{bucket.uri}/in'); REFRESH")
    assert rows(store) == [(1,), (2,)]


def test_objects_that_are_there_together_do_not_make_each_other_late(store, bucket):
    bucket.put("in/a.csv", "ts\n2026-01-01 10:05:00\n")
    bucket.put("in/b.csv", "ts\n2026-01-01 10:00:00\n")
    store.sql(f"""CREATE SOURCE s FROM '{bucket.uri}/in' WITH (event_time = 'ts');
        CREATE CONTINUOUS TABLE c AS SELECT time_bucket(INTERVAL 1 minute, ts) AS t, count(*) AS n FROM s GROUP BY t;
        REFRESH""")
    assert rows(store, "SELECT minute(t), n FROM c") == [(0, 1)]


def test_pages_throttling_and_requests_at_once(store, bucket, relay):
    for number in range(12):
        bucket.put(f"in/{number}.csv", f"n\n{number}\n")
    seen, running, most = set(), [], []

    def meddle(method, path, send):
        if path.endswith(("/3.csv", "/7.csv")) and (method, path) not in seen:
            seen.add((method, path))
            return relay.SLOW_DOWN
        running.append(path)
        most.append(len(running))
        time.sleep(0.02)
        running.pop()
        return send()

    def in_pages(params, **_):
        params["MaxKeys"] = 5

    client = fsspec.url_to_fs(bucket.uri, use_listings_cache=False)[0].connect()
    client.meta.events.register("provide-client-params.s3.ListObjectsV2", in_pages)
    relay.meddle = meddle
    store.sql(f"CREATE SOURCE s (n INTEGER) FROM '{bucket.uri}/in'; REFRESH")
    assert rows(store) == [(number,) for number in range(12)]
    assert len(seen) == 2 and max(most) > 1
    assert sum("continuation-token" in path for _, path in relay.requests) == 2


@pytest.mark.parametrize("mode", ["append", "mirror"])
def test_an_object_that_changes_or_goes_while_it_is_read(store, bucket, relay, mode):
    bucket.put("in/a.csv", "n\n11\n")
    bucket.put("in/b.csv", "n\n2\n")

    def meddle(method, path, send):
        if method == "GET" and path.endswith("b.csv"):
            bucket.remove("in/b.csv")
        status, headers, content = send()
        # As when the parts of a large object are of two versions.
        if path.endswith("a.csv") and content == b"n\n11\n":
            bucket.put("in/a.csv", "n\n77\n")
            headers, content = [each for each in headers if "checksum" not in each[0].lower()], b"n\n17\n"
        return status, headers, content

    relay.meddle = meddle
    store.sql(f"CREATE SOURCE s (n INTEGER) FROM '{bucket.uri}/in' WITH (mode = '{mode}'); REFRESH")
    assert rows(store) == [(77,)]
    relay.fetched()
    store.refresh()
    assert (rows(store), relay.fetched()) == ([(77,)], [])


def test_a_failed_listing_removes_no_rows(store, bucket, relay):
    bucket.put("a.csv", "n\n1\n")
    store.sql(f"CREATE SOURCE s FROM '{bucket.uri}' WITH (mode = 'mirror'); REFRESH")
    relay.meddle = lambda *_: (403, [], b"<Error><Code>AccessDenied</Code><Message>Access Denied.</Message></Error>")
    with pytest.raises(deltaic.InputError, match=f"cannot list {bucket.uri}: .*Access Denied"):
        store.refresh()
    relay.reset()
    bucket.remove("a.csv")
    bucket.client.delete_bucket(Bucket=bucket.name)
    with pytest.raises(deltaic.InputError, match="there is no bucket"):
        store.refresh()
    assert rows(store) == [(1,)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("out.csv", ""),
        ("out.avro", ""),
        ("out/", ""),
        ("out/", "WITH (format = 'csv')"),
        ("out/", "WITH (partition_by = 'g')"),
        ("out.parquet", ""),
    ],
)
def test_a_sink_writes_each_row_once_though_answers_are_lost(store, bucket, relay, name, options):
    store.sql(f"""CREATE TABLE t (n BIGINT, g VARCHAR) WITH (append_only = true); INSERT INTO t VALUES (0, 'a/b');
        CREATE SINK k FROM t TO '{bucket.uri}/{name}' {options}; REFRESH""")
    # Each request that changes anything is carried out and then reported as failed, in its turn.
    for failing in range(1, 8):
        left, lock = [failing], threading.Lock()

        def meddle(method, path, send, left=left, lock=lock):
            answer = send()
            with lock:
                left[0] -= method in ("PUT", "DELETE")
                fails = method in ("PUT", "DELETE") and left[0] == 0
            return (403, [], b"<Error><Code>AccessDenied</Code><Message>lost</Message></Error>") if fails else answer

        relay.meddle = meddle
        store.sql(f"INSERT INTO t VALUES ({failing}, 'x'), ({-failing}, 'y')")
        try:
            store.refresh()
            break
        except deltaic.InputError as error:
            assert "lost" in str(error)
        relay.reset()
        store.sql(f"INSERT INTO t VALUES ({100 + failing}, 'x'); REFRESH")
    assert failing > 1
    store.sql(f"CREATE SOURCE s FROM '{bucket.uri}/{name}'; REFRESH s")
    assert rows(store, "SELECT n, g FROM s") == rows(store, "FROM t")
    assert not bucket.keys("out/.writing")


def test_the_drafts_of_a_killed_sink_go_and_those_of_a_living_one_stay(store, bucket, relay, monkeypatch, tmp_path):
    drafts = tmp_path / "drafts"
    drafts.mkdir()
    monkeypatch.setenv("TMPDIR", str(drafts))
    store.sql(f"CREATE TABLE t AS SELECT 1 AS n; CREATE SINK k FROM t TO '{bucket.uri}/own/'")
    is_putting, is_killed = threading.Event(), threading.Event()

    def meddle(method, path, send):
        if method == "PUT" and "/other/" in path:
            is_putting.set()
            is_killed.wait(60)
        return send()

    relay.meddle = meddle
    script = f"CREATE TABLE t AS SELECT 1 AS n; CREATE SINK k FROM t TO '{bucket.uri}/other/'; REFRESH"
    with subprocess.Popen([sys.executable, "-m", "deltaic", "sql", "--store", "other", script]) as other:
        try:
            assert is_putting.wait(60)
            store.refresh()
            assert len(list(drafts.glob("deltaic-draft-*/*.parquet"))) == 1
        finally:
            other.kill()
    is_killed.set()
    store.sql(f"CREATE SINK j FROM t TO '{bucket.uri}/more/'; REFRESH")
    assert list(drafts.iterdir()) == []


def test_a_sink_leaves_the_objects_of_others_alone(store, bucket):
    store.sql("CREATE TABLE t AS SELECT 1 AS n")
    for key, name in {"a.csv": "a.csv", "a.parquet": "a.parquet", "a/theirs": "a/"}.items():
        bucket.put(key, "theirs")
        with pytest.raises(deltaic.InputError, match="; remove"):
            store.sql(f"CREATE OR REPLACE SINK k FROM t TO '{bucket.uri}/{name}'; REFRESH")
        assert bucket.get(key) == b"theirs"
    with pytest.raises(deltaic.QueryError, match="would read those rows again"):
        store.sql(f"CREATE SOURCE s (n INTEGER) FROM '{bucket.uri}/b'; CREATE SINK j FROM s TO '{bucket.uri}/b/c/'")


def test_the_command_reads_and_writes_a_bucket(bucket, cli):
    bucket.put("sales/1.csv", "shop,amount\n1,5\n1,6\n")
    bucket.put("shops.csv", "shop,city\n1,Oslo\n")
    words = ["--from", f"{bucket.uri}/sales/", "--dimension", f"shops={bucket.uri}/shops.csv"]
    words += [
        "--sink",
        f"{bucket.uri}/out.csv",
        "SELECT city, sum(amount) AS total FROM sales JOIN shops USING (shop) GROUP BY 1",
    ]
    subprocess.run([sys.executable, "-m", "deltaic", *words], check=True)
    assert bucket.get("out.csv") == b"city,total\nOslo,11\n"
    assert "install deltaic[s3]" in cli(*words, status=1).stderr


@pytest.mark.parametrize("scheme", ["memory", "local"])
def test_other_file_systems(store, scheme, tmp_path):
    root, system = f"{scheme}://{tmp_path}/far", fsspec.filesystem(scheme)
    store.sql(f"""CREATE TABLE t AS SELECT 1 AS n; CREATE SINK k FROM t TO '{root}/out/' WITH (format = 'csv');
        CREATE SINK j FROM t TO '{root}/one.csv'; REFRESH; CREATE SOURCE s FROM '{root}/out' WITH (mode = 'mirror');
        CREATE SOURCE one FROM '{root}/one.csv'; INSERT INTO t VALUES (2); REFRESH; REFRESH""")
    assert rows(store, "SELECT n FROM s") == rows(store, "SELECT n FROM one") == [(1,), (2,)]
    assert {report.strategy for report in store.refresh()} == {"skipped"}
    system.rm(f"{root}/out", recursive=True)
    with pytest.raises(deltaic.InputError, match="there is no bucket or folder"):
        store.refresh()
