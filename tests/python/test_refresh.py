"""The order of refreshes, their failures, and changes that would break a reader."""

import pytest

import deltaic

CHAIN = """CREATE TABLE t (s VARCHAR); INSERT INTO t VALUES ('1');
           CREATE MACRO parse(s) AS s::INTEGER; CREATE VIEW plain AS SELECT parse(s) AS n FROM t;
           CREATE MATERIALIZED VIEW numbers AS FROM plain;
           CREATE MATERIALIZED VIEW total AS SELECT sum(n)::INTEGER FROM numbers;
           CREATE MATERIALIZED VIEW size AS SELECT count(*) FROM t"""


def stale(store):
    return [name for (name,) in store.sql("SELECT name FROM deltaic_objects() WHERE stale").fetchall()]


def test_a_named_refresh_takes_what_it_reads(store):
    store.sql(CHAIN + "; INSERT INTO t VALUES ('2')")
    assert stale(store) == ["numbers", "total", "size"]
    version = store.version
    assert [report.name for report in store.refresh("total")] == ["numbers", "total"]
    assert (stale(store), store.version, store.sql("FROM total").fetchall()) == (["size"], version + 1, [(3,)])
    assert [row[:2] for row in store.sql("REFRESH total FULL").fetchall()] == [
        ("numbers", "skipped"),
        ("total", "full"),
    ]


def test_a_view_may_come_to_read_a_later_one(store):
    store.sql(CHAIN + "; CREATE OR REPLACE MATERIALIZED VIEW numbers AS FROM size s(n); INSERT INTO t VALUES ('7')")
    assert [report.name for report in store.refresh()] == ["size", "numbers", "total"]
    assert store.sql("FROM total").fetchall() == [(2,)]


def test_a_failing_view_holds_back_only_its_readers(store):
    store.sql(CHAIN + "; INSERT INTO t VALUES ('oops')")
    with pytest.raises(deltaic.QueryError, match=r"numbers.*oops"):
        store.refresh()
    assert stale(store) == ["numbers", "total"]
    assert store.sql("SELECT name FROM deltaic_objects() WHERE error LIKE '%oops%'").fetchall() == [("numbers",)]
    store.sql("DELETE FROM t WHERE s = 'oops'; REFRESH")
    assert stale(store) == []
    history = store.sql("SELECT strategy = 'failed' FROM deltaic_history() WHERE name = 'numbers'").fetchall()
    assert history == [(False,), (True,), (False,)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("DROP TABLE t", "numbers reads it"),
        ("DROP MACRO parse", "numbers reads it"),
        ("DROP MATERIALIZED VIEW numbers", "total reads it"),
        ("ALTER TABLE t RENAME TO u", "numbers reads it"),
        ("CREATE OR REPLACE TABLE t (other INTEGER)", "break the materialized view numbers"),
        ("CREATE OR REPLACE MACRO parse(a, b) AS a", "break the materialized view numbers"),
        ("CREATE OR REPLACE MATERIALIZED VIEW numbers AS SELECT 1 AS m", "break the materialized view total"),
        ("CREATE OR REPLACE MATERIALIZED VIEW numbers AS FROM total t(n)", "read itself"),
        ("CREATE OR REPLACE VIEW plain AS FROM total t(n)", "read itself"),
        ("ALTER MATERIALIZED VIEW total SET (refresh = 'on_commit')", "numbers, which it reads"),
    ],
)
def test_a_change_that_would_break_a_reader_is_refused(store, statement, message):
    store.sql(CHAIN)
    version = store.version
    with pytest.raises(deltaic.ConflictError, match=message):
        store.sql(statement)
    assert (store.version, stale(store)) == (version, [])


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE OR REPLACE MACRO parse(s) AS s::INTEGER + 4",
        "CREATE OR REPLACE VIEW plain AS SELECT 5 AS n",
        "CREATE OR REPLACE TABLE t AS SELECT 5 AS s",
    ],
)
def test_readers_follow_a_replaced_input(store, statement):
    store.sql(f"{CHAIN}; {statement}")
    assert {"numbers", "total"} <= set(stale(store))
    assert store.sql("REFRESH; FROM total").fetchall() == [(5,)]


def test_cascade_drops_the_readers(store):
    store.sql(CHAIN + "; DROP VIEW plain CASCADE")
    assert store.sql("SHOW TABLES").fetchall() == [("size",), ("t",)]


def test_on_commit_views_change_with_their_inputs(store):
    store.sql("""CREATE TABLE t (s VARCHAR);
                 CREATE MATERIALIZED VIEW v WITH (refresh = 'on_commit') AS SELECT s::INTEGER AS n FROM t;
                 INSERT INTO t VALUES ('1')""")
    assert store.sql("FROM changes('v')").fetchall() == [(1, 1, 3)]
    with pytest.raises(deltaic.QueryError, match="cannot refresh v"):
        store.sql("INSERT INTO t VALUES ('oops')")
    assert store.sql("FROM t").fetchall() == [("1",)]


def test_a_refresh_inside_a_transaction_sees_it_and_rolls_back_with_it(store):
    store.sql(CHAIN + "; BEGIN; INSERT INTO t VALUES ('2'); REFRESH; UPDATE t SET s = '5' WHERE s = '2'; REFRESH")
    assert store.sql("FROM total").fetchall() == [(6,)]
    assert store.sql("ROLLBACK; REFRESH; FROM total").fetchall() == [(1,)]
