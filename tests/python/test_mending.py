"""Backups, and what `REFRESH ... FULL` does about damage. tests/torture tries damage at random."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import deltaic

ROWS = "SELECT i AS k, repeat(md5(i::VARCHAR), 9) AS s FROM range(5000) r(i)"


def spoil_new_files(statements, ending):
    with deltaic.open("s") as store:
        before = set(Path("s").glob("data/*"))
        store.sql(statements)
    files = set(Path("s").glob(f"data/*.{ending}")) - before
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:-1])


def test_a_view_with_damaged_rows_is_rebuilt_and_so_are_its_readers():
    deltaic.open("s").sql(f"CREATE TABLE t AS {ROWS}")
    views = "CREATE MATERIALIZED VIEW v AS FROM t; CREATE MATERIALIZED VIEW n WITH (p = 1) AS SELECT count(s) FROM v"
    spoil_new_files(views, "cols")
    with deltaic.open("s") as store:
        with pytest.raises(deltaic.StoreError, match=r"rows of v: .*\.cols is damaged.*REFRESH v FULL"):
            store.sql("CALL verify()")
        store.sql("DELETE FROM t WHERE k < 10")
        with pytest.warns(UserWarning, match="without its history"):
            store.sql("REFRESH v FULL")
        assert store.sql("REFRESH; CALL verify(); FROM n").fetchall() == [(4990,)]


def test_a_sink_keeps_a_damaged_view_from_being_written_twice():
    deltaic.open("s").sql(f"CREATE TABLE t AS {ROWS}")
    spoil_new_files("CREATE MATERIALIZED VIEW v AS FROM t; CREATE SINK k FROM v TO 'out.csv'; REFRESH", "cols")
    with deltaic.open("s") as store:
        with pytest.raises(deltaic.StoreError, match="k needs what it held"):
            store.sql("REFRESH v FULL")
        with pytest.warns(UserWarning, match="built again"):
            store.sql("DROP SINK k; REFRESH FULL; CALL verify()")


def test_a_continuous_table_gets_its_state_back_and_writes_no_row_twice():
    deltaic.open("s").sql(f"""
        CREATE TABLE t (ts TIMESTAMP, s VARCHAR) WITH (append_only = true, event_time = 'ts');
        INSERT INTO t VALUES ('2026-01-01', 'a'); INSERT INTO t SELECT '2026-01-02', s FROM ({ROWS})""")
    days = "SELECT date_trunc('day', ts) AS day, count(DISTINCT s) AS n FROM t GROUP BY ALL"
    spoil_new_files(f"CREATE CONTINUOUS TABLE c AS {days}", "run")
    with deltaic.open("s") as store:
        with pytest.warns(UserWarning, match="state of c"):
            store.sql("REFRESH c FULL")
        store.sql("INSERT INTO t VALUES ('2026-01-02', 'b'), ('2026-01-03', 'c'); REFRESH; CALL verify()")
        assert store.sql("SELECT n FROM c ORDER BY day").fetchall() == [(1,), (5001,)]
        with pytest.raises(deltaic.QueryError, match="never rebuilt"):
            store.sql("REFRESH c FULL")


def test_damaged_history_is_cut_off_and_later_history_stays():
    spoil_new_files(f"CREATE TABLE t AS {ROWS}; DELETE FROM t; INSERT INTO t VALUES (1, 'a')", "cols")
    with deltaic.open("s") as store:
        with pytest.warns(UserWarning, match="starts at version 2"):
            store.sql("REFRESH t FULL; CALL verify()")
        assert store.sql("FROM changes('t', since := 2)").fetchall() == [(1, "a", 1, 3)]
        with pytest.raises(deltaic.QueryError, match="only to version 2"):
            store.sql("FROM t AT (VERSION => 1)")


def flip_every_page(file):
    with file.open("r+b") as opened:
        for offset in range(0, file.stat().st_size, 4096):
            flipped = os.pread(opened.fileno(), 1, offset)[0] ^ 1
            os.pwrite(opened.fileno(), bytes([flipped]), offset)


@pytest.mark.parametrize("start", ["SELECT 1", "BEGIN"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: os.truncate(file, 0),
        lambda file: os.truncate(file, file.stat().st_size - 6),
        lambda file: (os.truncate(file, 100), file.unlink()),
        flip_every_page,
    ],
    ids=["emptied", "cut in its last page", "cut and removed", "flipped"],
)
def test_state_that_is_damaged_while_the_store_is_open_is_an_error_and_can_be_mended(store, spoil, start):
    store.sql(f"CREATE TABLE t AS {ROWS}")
    before = set(Path("store").glob("data/*"))
    store.sql(f"""CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT k % 100 AS g, max(s) AS s FROM t GROUP BY g;
                  {start}; DELETE FROM t WHERE k < 100; REFRESH""")
    for file in set(Path("store").glob("data/*.run")) - before:
        spoil(file)
    with pytest.raises(deltaic.StoreError, match=r"\.run is damaged"):
        store.sql("DELETE FROM t WHERE k < 200; REFRESH")
    store.sql("ROLLBACK" if start == "BEGIN" else start)
    store.sql("REFRESH v FULL; CALL verify()")


@pytest.mark.parametrize("spoil", [lambda file: os.truncate(file, 0), flip_every_page], ids=["emptied", "flipped"])
def test_a_commit_copies_no_damage_and_goes_through_once_the_file_is_put_back(store, spoil):
    store.sql("CREATE TABLE t AS SELECT i AS k, md5(i::VARCHAR) AS s FROM range(40000) r(i)")
    [file] = Path("store").glob("data/*.cols")
    shutil.copy(file, "sound")
    halve = "SELECT max(s) FROM t; BEGIN; DELETE FROM t WHERE k % 2 = 0"
    store.sql(halve)
    spoil(file)
    with pytest.raises(deltaic.StoreError, match=rf"{file.name} is damaged"):
        store.sql("COMMIT")
    Path("sound").rename(file)
    store.sql(f"{halve}; COMMIT; CALL verify()")
    assert store.sql("SELECT count(*) FROM t WHERE s = md5(k::VARCHAR)").fetchall() == [(20000,)]


def test_a_file_that_was_moved_away_is_still_watched(store):
    store.sql(f"CREATE TABLE t AS {ROWS}; SELECT max(s) FROM t")
    [file] = Path("store").glob("data/*.cols")
    file.rename("aside")
    assert store.sql("SELECT count(DISTINCT s) FROM t").fetchall() == [(5000,)]
    os.truncate("aside", 0)
    with pytest.raises(deltaic.StoreError, match=rf"{file.name} is damaged"):
        store.sql("SELECT max(s) FROM t")


def cut_in_half(file):
    os.truncate(file, file.stat().st_size // 2)


@pytest.mark.parametrize("spoil", [Path.unlink, cut_in_half])
@pytest.mark.parametrize("name", ["catalog.db", "catalog.db-wal", "catalog.db-shm"])
def test_no_commit_returns_once_a_file_of_the_open_catalog_is_removed_or_cut(store, name, spoil):
    store.sql("CREATE TABLE t AS SELECT 1 AS k")
    spoil(Path("store", name))
    for statement in ("INSERT INTO t VALUES (2)", "CALL verify()"):
        with pytest.raises(deltaic.StoreError, match=f"{name} was (cut|removed)"):
            store.sql(statement)


@pytest.mark.parametrize("name", ["catalog.db", "catalog.db-wal"])
def test_a_backup_saves_an_open_store_that_has_lost_its_catalog(store, name):
    store.sql(f"CREATE TABLE t AS {ROWS}; CREATE TABLE one AS SELECT 1 AS k")
    Path("store", name).unlink()
    store.backup("saved")
    with deltaic.open("saved") as saved:
        assert saved.sql("CALL verify(); SELECT count(s), sum(one.k) FROM t, one").fetchall() == [(5000, 5000)]


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("catalog.db-shm", lambda file: os.truncate(file, 0)),
        ("catalog.db-shm", cut_in_half),
        ("catalog.db-shm", Path.unlink),
        ("lock", Path.unlink),
    ],
)
def test_opening_again_mends_the_files_that_hold_no_data(store, name, spoil):
    store.sql("CREATE TABLE t AS SELECT 1 AS k")
    spoil(Path("store", name))
    with pytest.raises(deltaic.StoreError, match=f"{name} was .* open it again"):
        store.sql("INSERT INTO t VALUES (2)")
    store.close()
    with deltaic.open("store") as again:
        assert again.sql("INSERT INTO t VALUES (3); CALL verify(); FROM t ORDER BY k").fetchall() == [(1,), (3,)]


def test_a_reader_that_has_lost_the_index_of_the_log_drops_no_commit_when_it_closes():
    deltaic.open("s").sql("CREATE TABLE t AS SELECT 1 AS k")
    program = "import deltaic\nwith deltaic.open('s') as s: s.sql('FROM t'); print(); input()"
    with subprocess.Popen([sys.executable, "-uc", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        Path("s/catalog.db-shm").unlink()
        deltaic.open("s").sql("INSERT INTO t VALUES (2)")
        reader.communicate(b"\n")
    assert deltaic.open("s").sql("FROM t ORDER BY k").fetchall() == [(1,), (2,)]


def test_verify_reads_the_schema_of_the_catalog_afresh(store):
    store.sql("CREATE TABLE t AS SELECT 1 AS k")
    log = Path("store/catalog.db-wal")
    spoiled = log.read_bytes().replace(b"CREATE TABLE garbage", b"CREATE TABLD garbage")
    log.write_bytes(spoiled)
    with pytest.raises(deltaic.StoreError, match=r"catalog\.db: malformed"):
        store.sql("CALL verify()")


def test_a_missing_catalog_is_not_taken_for_a_new_store():
    deltaic.open("s").sql("CREATE TABLE t AS SELECT 1")
    Path("s/catalog.db").unlink()
    with pytest.raises(deltaic.StoreError, match=r"catalog\.db .* holds 0 of 1 commits"):
        deltaic.open("s")


def test_a_record_of_an_earlier_commit_is_damage():
    deltaic.open("s").sql("CREATE TABLE t AS SELECT 1")
    with closing(sqlite3.connect("s/catalog.db")) as catalog:
        earlier = catalog.execute("SELECT * FROM states").fetchall()
    deltaic.open("s").sql("INSERT INTO t VALUES (2)")
    with closing(sqlite3.connect("s/catalog.db")) as catalog, catalog:
        catalog.executemany("REPLACE INTO states VALUES (?, ?)", earlier)
    with pytest.raises(deltaic.StoreError, match=r"catalog\.db is damaged"):
        deltaic.open("s").sql("FROM t")


def test_a_backup_of_a_live_store_is_one_whole_version(cli):
    deltaic.open("s").sql(f"CREATE TABLE t WITH (retain_n = 2) AS SELECT *, 1 AS version FROM ({ROWS})")
    program = "import deltaic\ns = deltaic.open('s')\nwhile True: s.sql('UPDATE t SET version = version + 1'); print()"
    with subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        try:
            versions = [int(cli("backup", "--store", "s", f"copy{i}").stdout.split()[2]) for i in range(3)]
        finally:
            writer.kill()
    for i, version in enumerate(versions):
        with deltaic.open(f"copy{i}") as copy:
            for at in (version, version - 1):
                rows = copy.sql(f"SELECT version, count(s) FROM t AT (VERSION => {at}) GROUP BY ALL").fetchall()
                assert rows == [(at, 5000)]
            copy.sql("DELETE FROM t WHERE k = 1; CALL compact(); CALL verify()")


def test_a_backup_overwrites_nothing_and_copies_no_damage():
    deltaic.open("s").sql("CREATE TABLE one AS SELECT 1")
    with deltaic.open("s") as store:
        assert store.backup("copy") == 1
        for taken in ("copy", "s"):
            with pytest.raises(deltaic.StoreError, match="not empty"):
                store.backup(taken)
    spoil_new_files(f"CREATE TABLE t AS {ROWS}", "cols")
    with pytest.raises(deltaic.StoreError, match=r"\.cols is damaged"):
        deltaic.open("s").backup("second")
    assert not list(Path("second").iterdir())


CUT_DURING_A_REFRESH = """
import os, pathlib, threading, deltaic
store = deltaic.open("store")
store.sql('''CREATE TABLE t (i BIGINT PRIMARY KEY, h VARCHAR); CREATE TABLE o (i BIGINT);
             INSERT INTO t SELECT i, md5(i::VARCHAR) FROM range(100000) r(i);
             CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT max(sha256(repeat(h, 900))) FROM o JOIN t USING (i);
             INSERT INTO o FROM range(100000)''')
threading.Timer(0.4, lambda: [os.truncate(f, 100) for f in pathlib.Path("store/data").iterdir()]).start()
try:
    store.refresh()
except deltaic.StoreError as error:
    print(error)
"""


def test_a_file_that_is_cut_during_a_refresh_is_an_error():
    done = subprocess.run([sys.executable, "-c", CUT_DURING_A_REFRESH], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "store/data/" in done.stdout


def test_a_glob_that_reaches_the_catalog_does_not_stop_its_commits(store, cli):
    store.sql("CREATE TABLE t AS SELECT 1 AS id")
    assert len(store.sql("SELECT md5(content) FROM read_blob('store/*')")) >= 4
    cli("status", "--store", "store")
    store.sql("INSERT INTO t VALUES (2)")
    assert cli("sql", "--store", "store", "--format", "csv", "FROM t").stdout == "id\n1\n2\n"


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), signal.SIGBUS)", "os.truncate('own', 0); own[0]"])
def test_a_cut_file_is_an_error_after_another_library_has_taken_the_signal(ending):
    script = f"""
import deltaic, faulthandler, glob, mmap, os, resource, signal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with open("own", "wb+", buffering=0) as file:
    file.write(b"x")
    own = mmap.mmap(file.fileno(), 1)
store = deltaic.open("s")
store.sql("CREATE TABLE t AS SELECT md5(i::VARCHAR) AS s FROM range(40000) r(i); SELECT max(s) FROM t")
faulthandler.enable()
for name in glob.glob("s/data/*"):
    os.truncate(name, 100), os.remove(name)
try:
    store.sql("SELECT max(s) FROM t")
except deltaic.StoreError:
    print("refused", flush=True)
{ending}"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.returncode != 0) == ("refused\n", bool(ending))
    assert done.stderr.count("Bus error") == bool(ending)
