"""Input at a stated limit works, and input past it is refused. Work larger than `memory_limit` spills."""

import subprocess
import sys
from pathlib import Path

import pytest

import deltaic

VIEW = "CREATE MATERIALIZED VIEW v AS "


def columns(count):
    return ", ".join(f"k AS c{i}" for i in range(count))


def joins(count):
    return "SELECT count(*) FROM t " + " ".join(f"JOIN t t{i} USING (k)" for i in range(count))


def scans(count):
    return f"SELECT count(*) FROM ({' UNION ALL '.join(['FROM t'] * count)})"


REFUSED = {
    "4097 columns": f"CREATE TABLE v AS SELECT {columns(4097)} FROM t",
    "5000 columns": f"{VIEW} SELECT {columns(5000)} FROM t",
    "201 joins": VIEW + joins(201),
    "1001 scans": VIEW + scans(1001),
    "depth limit of 1000": f"{VIEW} SELECT k{' + k' * 1001} FROM t",
    "limit of 1000": f"CREATE TABLE v (k INTEGER{'[]' * 1001})",
    "257 MiB is over the limit": "CREATE TABLE v AS SELECT [repeat(repeat('x', 1 << 10), 257 << 10)]",
}
TAKEN = {
    "columns": (f"SELECT {columns(4096)} FROM t", (1,) * 4096),
    "joins": (joins(200), (1,)),
    "scans": (scans(1000), (1000,)),
    "depth": (f"SELECT k{' + k' * 900} FROM t", (901,)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_past_a_limit(store, message):
    store.sql("CREATE TABLE t AS SELECT 1 AS k")
    with pytest.raises((deltaic.QueryError, deltaic.InputError), match=message):
        store.sql(REFUSED[message])
    assert store.sql("SHOW TABLES").fetchall() == [("t",)]


@pytest.mark.parametrize("limit", TAKEN)
def test_at_a_limit(store, limit):
    query, row = TAKEN[limit]
    store.sql(
        f"CREATE TABLE t (k INTEGER); CREATE MATERIALIZED VIEW v WITH (p = 1) AS {query}; INSERT INTO t VALUES (1)"
    )
    assert [report.strategy for report in store.refresh()] == ["incremental"]
    assert store.sql("FROM v").fetchall() == [row]


def test_a_time_at_the_end_of_the_range_stops_no_continuous_table(store):
    store.sql("""CREATE TABLE t (ts TIMESTAMP) WITH (append_only = true, event_time = 'ts');
                 CREATE CONTINUOUS TABLE c AS SELECT ts, count(*) OVER (
                     ORDER BY ts RANGE BETWEEN INTERVAL 30 DAY PRECEDING AND CURRENT ROW) AS n FROM t;
                 CREATE CONTINUOUS TABLE later AS SELECT ts + INTERVAL 30 DAY AS due, count(*) FROM t GROUP BY ALL;
                 INSERT INTO t VALUES ('2026-01-01'), ('2026-01-02');
                 CALL advance_watermark('t', TIMESTAMP '294247-01-09'); REFRESH;
                 INSERT INTO t VALUES ('290000-01-01 (BC)'); REFRESH""")
    assert store.sql("SELECT n FROM c ORDER BY ts").fetchall() == [(1,), (2,)]
    assert store.sql("SELECT count(*), (SELECT count(*) FROM rejects('later')) FROM later").fetchall() == [(2, 1)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT g, max(s), min(k), median(k), count(DISTINCT s) FROM t GROUP BY g",
        "SELECT a.k, b.k AS other FROM t a JOIN t b ON a.g = b.g AND b.k < 2",
        "SELECT k, sum(k) OVER (ORDER BY k) AS so_far, rank() OVER (ORDER BY g) AS place FROM t",
    ],
)
def test_spilled_work_gives_the_same_rows(store, query):
    store.sql(f"""CREATE TABLE t AS SELECT i AS k, 0 AS g, md5(i::VARCHAR) AS s FROM range(300_000) r(i);
                  SET memory_limit = '60MB'; CREATE MATERIALIZED VIEW v WITH (p = 1) AS {query};
                  DELETE FROM t WHERE k % 3 = 1""")
    assert [report.strategy for report in store.refresh()] == ["incremental"]
    held = "SELECT sum(memory_usage_bytes) FROM duckdb_memory() WHERE tag = 'EXTENSION'"
    assert store.sql(held).fetchall() == [(0,)]
    digest = "RESET memory_limit; SELECT count(*), sum(hash(r)) FROM ({}) r"
    assert store.sql(digest.format("FROM v")).fetchall() == store.sql(digest.format(query)).fetchall()


def test_state_larger_than_the_limit_is_built_within_it():
    bench = Path(__file__).parents[2] / "bench/memory.py"
    command = [sys.executable, bench, "--rows=700000", "--limit=150MB", "--view=large state"]
    row = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    state, *peaks = (int(cell.split()[0]) for cell in row.split("|")[3:6])
    assert max(peaks) <= 150 < state / 2


def test_the_flag_sets_the_limit(cli):
    assert "64.0 MiB" in cli("sql", "--memory-limit", "64MiB", "SELECT current_setting('memory_limit')").stdout
    assert "512MB" in cli("sql", "--memory-limit", "plenty", "SELECT 1", status=1).stderr


def test_a_join_in_duckdb_leaves_room_for_the_rows_that_it_writes(store):
    store.sql("""CREATE TABLE t AS SELECT i AS k, repeat(md5(i::VARCHAR), 16) AS s FROM range(300_000) r(i);
                 CREATE TABLE pairs (k BIGINT PRIMARY KEY, s VARCHAR); SET threads = 2; SET memory_limit = '300MB';
                 INSERT INTO pairs SELECT a.k, b.s FROM t a JOIN t b USING (s)""")
    assert store.sql("SELECT count(*), sum(k) FROM pairs").fetchall() == [(300_000, sum(range(300_000)))]
