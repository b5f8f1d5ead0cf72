"""`CREATE SINK` on files."""

import random
from collections import Counter
from pathlib import Path

import pytest

import deltaic
from jobs import append, parsed


def lines(name):
    return parsed(Path(name).read_text())


def test_append_only_results_are_plain_rows_written_once_after_their_commit(store):
    store.sql("""CREATE TABLE t (n INT, s TEXT) WITH (append_only, retain_n = 1); INSERT INTO t VALUES (1, 'a,b');
                 CREATE MATERIALIZED VIEW v AS FROM t WHERE n > 0; CREATE SINK k FROM v TO 'out.csv'; REFRESH""")
    store.sql("BEGIN; INSERT INTO t VALUES (2, 'rolled back'); REFRESH; ROLLBACK")
    store.sql("INSERT INTO t VALUES (3, NULL); INSERT INTO t VALUES (-1, '')")
    assert [(r.name, r.rows_out) for r in store.refresh()] == [("v", 1), ("k", 1)]
    store.refresh()
    assert Path("out.csv").read_text() == 'n,s\n1,"a,b"\n3,\n'


def test_replaying_weights_or_upserts_gives_the_view(store):
    seed = 3
    print("seed", seed)
    rng = random.Random(seed)
    store.sql("""CREATE TABLE t (k INT, n INT);
                 CREATE MATERIALIZED VIEW v WITH (p = 1, retain_n = 1) AS SELECT k, sum(n) AS n FROM t GROUP BY k;
                 CREATE SINK weights FROM v TO 'weights.ndjson';
                 CREATE SINK keyed FROM v TO 'keyed.ndjson' WITH (key = k)""")
    seen = 0
    for _ in range(15):
        for _ in range(rng.randint(1, 3)):
            store.sql(
                f"INSERT INTO t VALUES ({rng.randint(0, 4)}, 1); DELETE FROM t WHERE k = {rng.randint(0, 8)}; REFRESH v"
            )
        store.refresh()
        want = dict(store.sql("FROM v").fetchall())
        weights = Counter()
        for row in lines("weights.ndjson"):
            weights[row["k"], row["n"]] += row["_weight"]
        assert {row: weight for row, weight in weights.items() if weight} == dict.fromkeys(want.items(), 1)
        upserts = lines("keyed.ndjson")
        assert {k: row["n"] for k, row in {row["k"]: row for row in upserts}.items() if not row["_deleted"]} == want
        assert len({row["k"] for row in upserts[seen:]}) == len(upserts[seen:]), "an update sends no tombstone"
        seen = len(upserts)


def test_a_sink_never_cuts_what_it_did_not_write():
    append("theirs.ndjson", {"mine": True})
    with deltaic.open("store") as store:
        store.sql("CREATE TABLE t (n INT) WITH (append_only); CREATE SINK k FROM t TO 'theirs.ndjson'")
        with pytest.raises(deltaic.InputError, match=r"theirs\.ndjson is not empty"):
            store.refresh()
        store.sql("CREATE OR REPLACE SINK k FROM t TO 'out.ndjson'; INSERT INTO t VALUES (1); REFRESH")
    append("out.ndjson", {"mine": True})
    with deltaic.open("store") as store, pytest.raises(deltaic.InputError, match="not as the sink left it"):
        store.sql("INSERT INTO t VALUES (2); REFRESH")
    assert lines("theirs.ndjson") + lines("out.ndjson") == [{"mine": True}, {"n": 1}, {"mine": True}]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("DROP TABLE t", "the sink k reads it"),
        ("CREATE OR REPLACE TABLE t (n INT)", "would break the sink k"),
        ("CREATE SINK j FROM t TO 'out.xlsx'", "NDJSON, CSV, Avro or Parquet"),
        ("CREATE SINK j FROM t TO 'j.csv' WITH (key = 'id')", "key names id"),
        ("CREATE SINK j FROM t TO 'out.csv'; REFRESH", "another sink"),
        ("CREATE SINK j FROM t TO 'missing/j.csv'; REFRESH", "cannot open missing/j.csv"),
        ("ALTER TABLE t ADD COLUMN m INT", "header without the new column"),
    ],
)
def test_what_would_spoil_a_file_is_refused(store, statement, message):
    store.sql("CREATE TABLE t AS SELECT 1 AS n; CREATE SINK k FROM t TO 'out.csv'; REFRESH")
    with pytest.raises(deltaic.Error, match=message):
        store.sql(statement)
    assert Path("out.csv").read_text() == "n,_weight\n1,1\n"


@pytest.mark.parametrize("uri", ["in", "in/*.ndjson", "in/**/*.ndjson"])
def test_a_sink_cannot_write_where_its_source_reads(store, uri):
    Path("in").mkdir()
    append("in/a.ndjson", {"n": 1})
    store.sql(f"CREATE SOURCE s FROM '{uri}'; CREATE MATERIALIZED VIEW v AS FROM s")
    with pytest.raises(deltaic.QueryError, match=r"in/out\.ndjson, since its source s would read those rows again"):
        store.sql("CREATE SINK k FROM v TO 'in/out.ndjson'")
    store.sql("CREATE SINK k FROM v TO 'in/.out.ndjson'; REFRESH; REFRESH")
    assert lines("in/.out.ndjson") == [{"n": 1}]
