"""Many commits leave the cost of a store bounded. TORTURE_COMMITS is how many."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import deltaic

COMMITS = int(os.environ.get("TORTURE_COMMITS", 1200))


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def cost_of_opening():
    before, start = bytes_read(), time.perf_counter()
    with deltaic.open("s", read_only=True) as reader:
        reader.sql("FROM totals WHERE g = 1")
        return bytes_read() - before, time.perf_counter() - start


def test_many_commits_leave_files_runs_the_log_and_opening_bounded():
    with deltaic.open("s") as store:
        store.sql("""CREATE TABLE t (k BIGINT PRIMARY KEY, g BIGINT, note VARCHAR);
                     CREATE MATERIALIZED VIEW totals WITH (p = 1) AS
                     SELECT g, count(*) AS n, max(note) AS last FROM t GROUP BY g""")
        descriptors = len(list(Path("/proc/self/fd").iterdir()))
        for i in range(COMMITS // 2):
            store.sql("INSERT INTO t SELECT i, i % 50, md5(i::VARCHAR) FROM range($1, $1 + 20) r(i)", [20 * i])
            store.refresh()
            if (i + 1) % (COMMITS // 10):
                continue
            with closing(sqlite3.connect("file:s/catalog.db?mode=ro", uri=True)) as catalog:
                [(blobs,)] = catalog.execute("SELECT count(*) FROM blobs")
            # Each refresh after the first leaves one piece of replaced rows in the view's history.
            blobs -= i
            opened = len(list(Path("/proc/self/fd").iterdir())) - descriptors
            files, log = len(list(Path("s/data").iterdir())), Path("s/catalog.db-wal").stat().st_size
            read, seconds = cost_of_opening()
            print(f"{2 * i + 2} commits: {opened} more descriptors, {files} files, {blobs} runs and segments, ", end="")
            print(f"log of {log / 1e6:.1f} MB; opening reads {read / 1e3:.0f} KB in {seconds * 1e3:.0f} ms")
            # SQLite keeps one descriptor of a closed connection, as closing it would drop this process's locks.
            assert opened <= 3
            assert blobs < 200
            assert log < 8e6
            assert read < 1e6
        history = store.sql("SELECT sum(history_bytes) FROM deltaic_objects()").fetchall()[0][0]
        assert 0 < history < COMMITS // 2 * 20 * 100
        store.sql("CALL verify()")
