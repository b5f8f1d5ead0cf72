"""Changelogs, time travel, retention and SYNC."""

import time

import pytest

import deltaic


def test_changes_are_netted_within_each_version(store):
    store.sql("""CREATE TABLE t (v INTEGER); INSERT INTO t VALUES (1), (1), (2);
                 BEGIN; INSERT INTO t VALUES (3), (4); DELETE FROM t WHERE v IN (2, 3); INSERT INTO t VALUES (2);
                 COMMIT; DELETE FROM t WHERE v = 4""")
    assert store.sql("FROM changes('t')").fetchall() == [(1, 2, 2), (2, 1, 2), (4, 1, 3), (4, -1, 4)]
    assert store.sql("FROM changes('t', since := ?)", [3]).fetchall() == [(4, -1, 4)]
    assert store.sql("BEGIN; INSERT INTO t VALUES (5); FROM changes('t', since := 4)").fetchall() == [(5, 1, 5)]
    assert store.sql("SELECT count(*) FROM t AT (VERSION => 4)").fetchall() == [(3,)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("FROM t AT (VERSION => 1)", "did not exist at version 1"),
        ("FROM t AT (VERSION => 9)", "the newest is 5"),
        ("FROM t AT (VERSION => 2)", "reaches back only to version 3"),
        ("FROM changes('t', since := 2)", "reaches back only to version 3"),
        ("FROM t AT (TIMESTAMP => now())", "the number of a version"),
        ("FROM changes('nothing')", "no table or view named nothing"),
    ],
)
def test_history_that_is_not_there_is_an_error(store, statement, message):
    store.sql("""CREATE TABLE first (v INTEGER); CREATE TABLE t (v INTEGER) WITH (retain_n = 2);
                 INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); DELETE FROM t WHERE v = 1""")
    assert store.sql("FROM t AT (VERSION => 3)").fetchall() == [(1,)]
    with pytest.raises(deltaic.QueryError, match=message):
        store.sql(statement)


def test_retention_by_age_keeps_current_rows(store):
    store.sql("CREATE TABLE t WITH (retain_t = INTERVAL 1 HOUR) AS FROM range(3); DELETE FROM t WHERE range = 0")
    assert len(store.sql("FROM changes('t')").fetchall()) == 4
    time.sleep(0.01)
    store.sql("ALTER TABLE t SET (retain_t = '1 millisecond')")
    assert (store.sql("FROM changes('t')").fetchall(), store.sql("FROM t").fetchall()) == ([], [(1,), (2,)])


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_sync_stores_only_the_difference(store, key):
    store.sql(f"CREATE TABLE t (k INTEGER {key}, v DECIMAL(4, 1)); SYNC t FROM VALUES (1, 1), (2, 2), (3, 3)")
    assert store.sql("SYNC t FROM SELECT k, if(k = 2, 9, v) FROM t WHERE k > 1").fetchall() == [(3,)]
    assert store.sql("SELECT k, _weight FROM changes('t', since := 2)").fetchall() == [(1, -1), (2, -1), (2, 1)]
    store.sql("COPY (SELECT v, k FROM t) TO 't.csv'; SYNC t FROM 't.csv'")
    assert store.version == 3


def test_sync_refuses_a_repeated_key(store):
    store.sql("CREATE TABLE t (k INTEGER PRIMARY KEY); SYNC t FROM VALUES (1)")
    with pytest.raises(deltaic.ConflictError, match="duplicate key k = 1"):
        store.sql("SYNC t FROM VALUES (1), (1)")


def test_sync_adds_a_new_column(store):
    store.sql("CREATE TABLE t AS SELECT 1 AS k; SYNC t FROM SELECT 'x' AS s, 1 AS k")
    assert store.sql("FROM changes('t', since := 1)").fetchall() == [(1, "x", 1, 2), (1, None, -1, 2)]
