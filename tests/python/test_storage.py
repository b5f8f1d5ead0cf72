"""The folder: opening, other processes, crashes, damage and clean-up."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import deltaic

LARGE = (
    "CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT); INSERT INTO t SELECT range, hash(range) % 99 FROM range(99999)"
)


def data_files(folder="s"):
    return set(Path(folder, "data").iterdir())


def test_reading_creates_nothing():
    with deltaic.open("s") as store:
        store.sql("SELECT 1; REFRESH; FROM deltaic_objects(); FROM deltaic_history(); CALL verify()")
    assert not Path("s").exists()
    with pytest.raises(deltaic.StoreError, match="no store"):
        deltaic.open("s", read_only=True)


@pytest.mark.parametrize("name", ["notes.txt", "catalog.db"])
def test_a_folder_that_is_not_a_store_is_left_alone(name):
    Path("s").mkdir()
    Path("s", name).write_text("something else entirely")
    with pytest.raises(deltaic.StoreError, match=name):
        deltaic.open("s")
    assert [file.name for file in Path("s").iterdir()] == [name]


def test_a_newer_format_is_refused():
    with deltaic.open("s") as store:
        store.sql("CREATE TABLE t (k INTEGER)")
    with closing(sqlite3.connect("s/catalog.db")) as catalog:
        catalog.execute("PRAGMA user_version = 3")
    with pytest.raises(deltaic.StoreError, match="format 3"):
        deltaic.open("s")


def test_one_writer_beside_readers(cli):
    with deltaic.open("s") as writer:
        writer.sql("CREATE TABLE t AS SELECT 1 AS k")
        refused = cli("sql", "--store", "s", "INSERT INTO t VALUES (2)", status=1)
        assert f"being written by process {os.getpid()}" in refused.stderr
        writer.sql("INSERT INTO t VALUES (3)")
        read = cli("sql", "--store", "s", "--format", "csv", "SELECT k, _version FROM changes('t')")
        assert read.stdout.split() == ["k,_version", "1,1", "3,2"]
        with deltaic.open("s", read_only=True) as watcher:
            with pytest.raises(deltaic.StoreError, match="read-only"):
                watcher.sql("DELETE FROM t")
            writer.close()
            cli("sql", "--store", "s", "INSERT INTO t VALUES (2)")
            assert watcher.version == 3


def test_a_transaction_cannot_write_over_a_commit_that_it_did_not_see(cli):
    cli("sql", "--store", "s", "CREATE TABLE t AS SELECT 1")
    with deltaic.open("s") as late:
        late.sql("BEGIN; FROM t")
        cli("sql", "--store", "s", 'UPDATE t SET "1" = 2')
        with pytest.raises(deltaic.ConflictError, match="another connection or process"):
            late.sql("CREATE TABLE u AS FROM t")
        assert late.sql("ROLLBACK; FROM t").fetchall() == [(2,)]


def test_a_lease_keeps_what_its_reader_needs():
    with deltaic.open("s") as writer, deltaic.open("s") as reader:
        writer.sql(LARGE + "; DELETE FROM t WHERE k < 9")
        reader.sql("BEGIN")
        files = data_files()
        writer.sql("DROP TABLE t; CALL compact()")
        assert files <= data_files()
        assert reader.sql("SELECT count(v) FROM t AT (VERSION => 2)").fetchall() == [(99999,)]
        reader.sql("COMMIT")
        writer.sql("CALL compact()")
        assert not data_files()


def test_commits_that_returned_survive_a_kill():
    program = """if True:
        import deltaic
        store = deltaic.open('s')
        store.sql('CREATE TABLE t (k BIGINT PRIMARY KEY)')
        for i in range(10**6):
            store.sql(f'INSERT INTO t FROM range({i * 5000}, {i * 5000 + 5000})')
            print(i + 1, flush=True)"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as child:
        returned = [int(child.stdout.readline()) for _ in range(40)][-1]
        child.send_signal(signal.SIGKILL)
        returned = max([returned, *map(int, child.stdout.read().split())])
    Path("s/data/999999.cols").write_text("left by a crash")
    with deltaic.open("s") as store:
        ((rows, last),) = store.sql("SELECT count(*), max(k) FROM t").fetchall()
        assert rows == last + 1
        assert rows in (returned * 5000, returned * 5000 + 5000)
        store.sql("DELETE FROM t WHERE k = 0; CALL verify()")
    assert not Path("s/data/999999.cols").exists()


@pytest.mark.parametrize(("ending", "query"), [("cols", "SELECT sum(k), sum(v) FROM t"), ("run", "CALL verify()")])
@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_a_damaged_file_is_named(ending, query, damage):
    with deltaic.open("s") as store:
        store.sql(LARGE)
    (file,) = Path("s/data").glob(f"*.{ending}")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 4
    file.write_bytes(content if damage == "flip" else content[:100])
    with deltaic.open("s") as store, pytest.raises(deltaic.StoreError, match=file.name):
        store.sql(query)


@pytest.mark.parametrize("table", ["head", "definitions", "states", "changes", "blobs"])
@pytest.mark.parametrize("damage", ["UPDATE {} SET record = substr(record, 2)", "DELETE FROM {}"])
def test_a_damaged_catalog_is_named(table, damage):
    with deltaic.open("s") as store:
        store.sql("CREATE TABLE t AS SELECT 1")
    with closing(sqlite3.connect("s/catalog.db")) as catalog, catalog:
        catalog.execute(damage.format(table))
    with pytest.raises(deltaic.StoreError, match=r"catalog\.db is damaged"), deltaic.open("s") as store:
        store.sql("CALL verify()")


def test_many_commits_leave_few_blobs():
    with deltaic.open("s") as store:
        store.sql("CREATE TABLE t (k INTEGER PRIMARY KEY, v INTEGER) WITH (retain_n = 3)")
        for k in range(700):
            store.sql(f"INSERT OR REPLACE INTO t VALUES ({k}, 0), ({k // 2}, {k})")
        store.sql("CALL verify()")
    with closing(sqlite3.connect("s/catalog.db")) as catalog:
        counts = [catalog.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in ("changes", "garbage", "blobs")]
    assert counts[:2] == [3, 0]
    assert counts[2] < 70


def test_deleted_rows_give_their_space_back():
    with deltaic.open("s") as store:
        store.sql(LARGE + "; ALTER TABLE t SET (retain_n = 1); DELETE FROM t WHERE k > 9; DELETE FROM t WHERE k = 9")
    assert not data_files()


def test_readers_see_whole_versions_while_a_writer_compacts():
    program = """if True:
        import deltaic
        with deltaic.open('s') as store:
            for i in range(60):
                store.sql(f'''BEGIN; UPDATE t SET v = v + 1 WHERE k % 3 = {i % 3};
                              UPDATE t SET v = v - 1 WHERE k % 3 = {(i + 1) % 3}; COMMIT''')"""
    with deltaic.open("s") as store:
        store.sql("""CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT) WITH (retain_n = 1);
                     INSERT INTO t SELECT range, 0 FROM range(9000)""")
    with deltaic.open("s", read_only=True) as reader, subprocess.Popen([sys.executable, "-c", program]) as writer:
        while writer.poll() is None:
            reader.sql("BEGIN")
            assert reader.sql("SELECT count(*), sum(v) FROM t").fetchall() == [(9000, 0)]
            reader.sql("CALL verify(); FROM changes('t'); COMMIT")
        assert (writer.returncode, reader.version) == (0, 62)
