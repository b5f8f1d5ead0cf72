"""Shards read the files of a source side by side. A store without shards, or DuckDB, is the oracle."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

import deltaic
from deltaic._shards import LostError
from jobs import eventually

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def write(name, rows):
    Path("in").mkdir(exist_ok=True)
    Path("in", name).write_text("".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows))


class Pair:
    """A store with shards, and one without."""

    def __init__(self, script):
        self.stores = [deltaic.open("sharded", shards=3), deltaic.open("plain")]
        for store in self.stores:
            store.sql(script)

    def agree(self, *names):
        for store in self.stores:
            store.refresh()
        for name in names:
            ours, theirs = (store.sql(f"FROM {name} ORDER BY ALL") for store in self.stores)
            assert (ours.columns, ours.types, ours.fetchall()) == (theirs.columns, theirs.types, theirs.fetchall())
            assert len(ours) > 0

    def reopen(self):
        self.stores[0].close()
        self.stores[0] = deltaic.open("sharded")


def test_files_come_grow_widen_and_are_replaced(cluster):
    for file in range(5):
        write(f"{file}.jsonl", ({"k": i % 17, "n": file * 100 + i} for i in range(100)))
    pair = Pair("""
        CREATE SOURCE s FROM 'in/*.jsonl' WITH (shard_key = 'k', on_replace = 'replace', on_error = 'skip');
        CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT k, sum(n) AS total FROM s GROUP BY k""")
    names = ["(SELECT *, _file FROM s)", "v"]
    pair.agree(*names)
    write("5.jsonl", [{"k": 1, "n": 1}, "{broken", {"k": None, "n": 2}])
    with Path("in/4.jsonl").open("a") as file:
        file.write('{"k": 3, "n": 3}\n')
    pair.agree(*names, "(SELECT reason, parse_filename(position) FROM rejects('s'))")
    pair.reopen()
    write("6.jsonl", [{"k": 2, "n": 0.5, "note": "new"}])
    write("1.jsonl", [{"k": 4, "n": 4}])
    pair.agree(*names)
    pair.stores[0].sql("CALL verify()")


def test_a_bad_record_stops_the_source_and_loses_nothing(cluster):
    write("a.jsonl", ({"k": i} for i in range(50)))
    with deltaic.open("store", shards=3) as store:
        store.sql("CREATE SOURCE s (k INT) FROM 'in/*.jsonl' WITH (shard_key = 'k'); REFRESH")
        write("b.jsonl", ({"k": i} for i in range(50, 60)))
        write("c.jsonl", [{"k": 60}, {"k": "x"}])
        with pytest.raises(deltaic.InputError, match=r"c\.jsonl.*line 2"):
            store.refresh()
        write("c.jsonl", [{"k": 60}, {"k": 61}])
        store.refresh()
        assert store.sql("FROM s ORDER BY k").fetchall() == [(k,) for k in range(62)]


def test_a_mirror_follows_parquet_files(cluster):
    Path("in").mkdir()
    for file in range(4):
        duckdb.sql(f"COPY (SELECT i AS k, {file} AS n FROM range(1000) r(i)) TO 'in/{file}.parquet'")
    pair = Pair("CREATE SOURCE s FROM 'in/*.parquet' WITH (shard_key = 'k', mode = 'mirror')")
    pair.agree("s")
    Path("in/2.parquet").unlink()
    duckdb.sql("COPY (SELECT 5::BIGINT AS k, 9 AS n) TO 'in/0.parquet'")
    pair.agree("s")


def test_windows_close_by_the_watermark(cluster):
    def minutes(start, end):
        return ({"k": i % 5, "at": f"2026-01-01 {i // 60:02}:{i % 60:02}:00"} for i in range(start, end))

    for file in range(3):
        write(f"{file}.jsonl", minutes(file * 50, file * 50 + 50))
    pair = Pair("""
        CREATE SOURCE s (k INT, "at" TIMESTAMP) FROM 'in/*.jsonl' WITH (shard_key = 'k', event_time = 'at');
        CREATE CONTINUOUS TABLE c AS SELECT date_trunc('hour', "at") AS hour, k, count(*) AS n FROM s GROUP BY ALL""")
    pair.agree("c")
    pair.reopen()
    write("3.jsonl", minutes(150, 250))
    pair.agree("c")
    assert pair.stores[0].sql("SELECT count(*), min(n), max(n) FROM c").fetchall() == [(20, 12, 12)]


def test_a_key_that_would_move_rows_keeps_its_type(cluster):
    write("a.jsonl", [{"k": 1, "n": 1}])
    with deltaic.open("store", shards=3) as store:
        store.sql("CREATE SOURCE s FROM 'in/*.jsonl' WITH (shard_key = 'k', on_error = 'skip'); REFRESH")
        write("b.jsonl", [{"k": 1.5, "n": 2}, {"k": 3, "n": 2.5}])
        store.refresh()
        assert store.sql("FROM s ORDER BY k").fetchall() == [(1, 1), (3, 2.5)]
        assert store.sql("SELECT position LIKE '%b.jsonl%' FROM rejects('s')").fetchall() == [(True,)]


@pytest.mark.parametrize("lost_call", range(1, 24, 3))
def test_a_follower_goes_on_after_a_shard_is_lost(in_process, lost_call):
    write("0.jsonl", ({"k": i} for i in range(10)))
    with deltaic.open("sharded", shards=3) as store:
        store.sql("""CREATE SOURCE s FROM 'in/*.jsonl' WITH (shard_key = 'k');
                     CREATE MATERIALIZED VIEW v AS SELECT count(*) AS n, sum(k) AS total FROM s;
                     CREATE SINK o FROM v TO 'o.jsonl' WITH (key = 'n'); REFRESH""")
        calls, stop = itertools.count(1), threading.Event()

        def lose(shard):
            if next(calls) == lost_call:
                raise LostError(f"shard {shard} was lost")

        in_process.newest.after = lose
        with ThreadPoolExecutor() as pool:
            following = pool.submit(store.follow, stop)
            try:
                for file in (1, 2):
                    write(f"{file}.jsonl", ({"k": i} for i in range(10 * file, 10 * file + 10)))
                    wanted = f'"n":{10 * file + 10}'
                    eventually(lambda wanted=wanted: following.done() or wanted in Path("o.jsonl").read_text())
            finally:
                stop.set()
            following.result()
        in_process.newest.after = lambda shard: None
        assert next(calls) > lost_call
        assert store.sql("FROM v").fetchall() == [(30, sum(range(30)))]
