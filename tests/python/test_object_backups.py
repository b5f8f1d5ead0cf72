"""Backups in an object store, which is a real MinIO."""

import subprocess
import sys
from pathlib import Path

import pytest

import deltaic

pytestmark = pytest.mark.xdist_group("minio")


@pytest.fixture
def shop(store):
    store.sql("""CREATE TABLE t (id INT PRIMARY KEY, s TEXT);
                 CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT s[1], count(*), max(s) FROM t GROUP BY ALL""")
    grow(store, 0, 300_000)
    return store


def grow(store, start, end):
    store.sql("INSERT INTO t SELECT range, md5(range::TEXT) FROM range(?, ?)", [start, end])
    store.sql("REFRESH")


def contents(store):
    return store.sql("SELECT sum(hash(t)) FROM t").fetchall(), store.sql("FROM v ORDER BY ALL").fetchall()


def stored_bytes(bucket):
    return sum(entry["Size"] for entry in bucket.client.list_objects_v2(Bucket=bucket.name)["Contents"])


def test_each_backup_sends_what_is_new_and_can_be_restored(shop, bucket, relay):
    first, before = shop.backup(f"{bucket.uri}/shop/"), contents(shop)
    size, keys = stored_bytes(bucket), set(bucket.keys())
    grow(shop, 300_000, 300_010)
    relay.reset()
    second = shop.backup(f"{bucket.uri}/shop")
    assert stored_bytes(bucket) - size < size / 10
    assert sum(method == "PUT" for method, _ in relay.requests) == len(set(bucket.keys()) - keys)

    words = ["restore", f"{bucket.uri}/shop", "--store", "old", "--at", str(first)]
    subprocess.run([sys.executable, "-m", "deltaic", *words], check=True)
    fetched = relay.fetched()
    assert deltaic.restore(f"{bucket.uri}/shop", "new", reuse="old") == second > first
    assert set(relay.fetched()) <= set(bucket.keys()) - keys and len(fetched) > 2
    with deltaic.open("old") as old, deltaic.open("new") as new:
        assert (contents(old), contents(new)) == (before, contents(shop))
        for store in (shop, new):
            grow(store, 400_000, 400_010)
        assert contents(new) == contents(shop)
        new.sql("CALL verify()")
        assert new.backup(f"{bucket.uri}/shop") == shop.version


def test_a_restore_that_was_cut_short_is_no_store_and_goes_on(shop, bucket):
    shop.backup(bucket.uri)
    largest = max(bucket.keys("pieces/"), key=lambda key: len(bucket.get(key)))
    whole = bucket.get(largest)
    bucket.put(largest, whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(deltaic.InputError, match=f"{largest} is missing or damaged"):
        deltaic.restore(bucket.uri, "again")
    with pytest.raises(deltaic.StoreError):
        deltaic.open("again").sql("FROM t")
    bucket.put(largest, whole)
    deltaic.restore(bucket.uri, "again")
    with deltaic.open("again") as again:
        assert contents(again) == contents(shop)
    assert Path("again").stat().st_mode & 0o077 == 0


def test_a_backup_mends_a_damaged_piece_and_reads_no_file_that_is_saved(shop, bucket, relay):
    shop.backup(bucket.uri)
    largest = max(bucket.keys("pieces/"), key=lambda key: len(bucket.get(key)))
    whole, wanted = bucket.get(largest), contents(shop)
    bucket.put(largest, whole[:-1] + bytes([whole[-1] ^ 1]))
    shop.backup(bucket.uri)
    assert bucket.get(largest) == whole

    # Reading any of these would fail.
    for file in Path("store/data").iterdir():
        file.write_bytes(bytes(file.stat().st_size))
    relay.reset()
    shop.backup(bucket.uri)
    assert [key.partition("/")[0] for key in relay.fetched()] == ["backups"]
    deltaic.restore(bucket.uri, "again")
    with deltaic.open("again") as again:
        assert contents(again) == wanted


def test_pruning_keeps_the_last_backups_whole_and_frees_the_rest(shop, bucket):
    first = shop.backup(bucket.uri)
    size = stored_bytes(bucket)
    shop.sql("DELETE FROM t WHERE id >= 30000; REFRESH; CALL compact()")
    second, wanted = shop.backup(bucket.uri), contents(shop)
    grow(shop, 400_000, 400_010)
    bucket.put("pieces/of-a-backup-under-way", b"new")
    assert deltaic.prune_backups(bucket.uri, 2) == 0
    words = [sys.executable, "-m", "deltaic", "backup", "--store", "store", bucket.uri, "--keep", "2"]
    assert "Removed 1 older backup" in subprocess.check_output(words, text=True)
    with pytest.raises(deltaic.InputError, match="no backup of that version"):
        deltaic.restore(bucket.uri, "gone", version=first)
    deltaic.restore(bucket.uri, "old", version=second)
    assert deltaic.prune_backups(bucket.uri, 1) == 1
    deltaic.restore(bucket.uri, "new")
    with deltaic.open("old") as old, deltaic.open("new") as new:
        assert (contents(old), contents(new)) == (wanted, contents(shop))
    assert stored_bytes(bucket) < size / 2 and bucket.get("pieces/of-a-backup-under-way") == b"new"
    with pytest.raises(deltaic.InputError, match="at least one"):
        deltaic.prune_backups(bucket.uri, 0)


def test_neither_takes_the_place_of_anything(store, bucket):
    store.sql("CREATE TABLE t (i INT)")
    store.backup(f"{bucket.uri}/shop")
    bucket.put("data/orders.csv", b"id\n1\n")
    with deltaic.open("other") as other:
        other.sql("CREATE TABLE u (i INT)")
        for place, words in [("shop", "another store"), ("data", "orders.csv")]:
            with pytest.raises(deltaic.InputError, match=words):
                other.backup(f"{bucket.uri}/{place}")
    with pytest.raises(deltaic.StoreError, match="not empty"):
        deltaic.restore(f"{bucket.uri}/shop", "other")
    with pytest.raises(deltaic.InputError, match="the latest are of 1"):
        deltaic.restore(f"{bucket.uri}/shop", "new", version=7)
