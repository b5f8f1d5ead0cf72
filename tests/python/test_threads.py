"""Threads, forks and Ctrl-C."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import deltaic

ENDLESS = "SELECT count(*) FROM range(1000000) a(i), range(1000000) b(j) WHERE hash(i, j) = 1"


def test_threads_share_a_store(store):
    store.sql("CREATE TABLE t (id BIGINT PRIMARY KEY); CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM t")

    def work(number):
        store.append_table("t", {"id": [number]})
        store.refresh()
        return store.sql("FROM n").fetchall()[0][0]

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(work, range(60))) == 60


def test_another_thread_runs_meanwhile_and_can_interrupt(store):
    done = threading.Event()

    def interrupt():
        while not done.wait(0.05):
            store.interrupt()

    thread = threading.Thread(target=interrupt)
    thread.start()
    with pytest.raises(deltaic.Error, match=r"(?i)interrupted"):
        store.sql(ENDLESS)
    done.set()
    thread.join()
    assert store.sql("SELECT 1").fetchall() == [(1,)]


def test_ctrl_c_stops_a_refresh_and_commits_nothing(store):
    store.sql("""CREATE TABLE t (i BIGINT);
                 CREATE MATERIALIZED VIEW pairs AS SELECT count(*) FROM t a, t b WHERE hash(a.i, b.i) = 1;
                 INSERT INTO t FROM range(1000000)""")
    version = store.version
    store.close()
    program = """
import deltaic, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
store = deltaic.open("store")
try:
    print("started", flush=True)
    store.refresh()
except KeyboardInterrupt:
    print(store.version, store.sql("FROM pairs").fetchall())
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "started\n"
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == f"{version} [(0,)]\n"
        finally:
            child.kill()


@pytest.mark.parametrize("path", ["store", None])
@pytest.mark.parametrize("ending", ["store.close()", "del store", "pass"])
def test_a_forked_child_is_refused_its_parents_store_and_can_open_its_own(path, ending):
    program = f"""
import os, deltaic
def fill(store):
    store.sql("CREATE TABLE t AS FROM range(50000); CREATE MATERIALIZED VIEW v AS SELECT DISTINCT * FROM t")
    return store
store = fill(deltaic.open({path!r}))
if os.fork() == 0:
    try:
        store.sql("INSERT INTO t VALUES (-1)")
    except deltaic.StoreError as error:
        print("a forked child cannot use it" in str(error))
    print(fill(deltaic.open()).sql("SELECT count(*) FROM v").fetchall())
    {ending}
else:
    print(os.wait()[1], store.sql("CALL verify(); CREATE TABLE u (a INTEGER); SELECT min(range) FROM t").fetchall())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.stdout == "True\n[(50000,)]\n0 [(0,)]\n", done.stderr


def test_a_store_that_a_forked_child_opens_again_outlives_its_parents():
    program = """
import os, subprocess, deltaic
store = deltaic.open("s")
store.sql("CREATE TABLE t AS SELECT 1 AS k")
closed, tell = os.pipe()
if os.fork() == 0:
    os.read(closed, 1)
    with deltaic.open("s") as own:
        for k in (2, 3):
            own.sql("INSERT INTO t VALUES (?)", [k])
            subprocess.run(["deltaic", "sql", "--store", "s", "FROM t"], check=True, capture_output=True)
else:
    store.close()
    os.write(tell, b".")
    print(os.wait()[1], deltaic.open("s").sql("SELECT sum(k) FROM t").fetchall())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.stdout == "0 [(6,)]\n", done.stderr
