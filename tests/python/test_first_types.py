"""A column of a table that has only been NULL takes the first real type that is written to it."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

import deltaic


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (None, "hello"),
        (None, 2.6),
        (None, date(2026, 1, 1)),
        (None, {"x": [1]}),
        ([], ["a"]),
        ([None], [2.5]),
        ({"a": 1, "b": None}, {"a": 2, "b": "text"}),
    ],
    ids=str,
)
def test_arrow_rows_give_the_type(store, first, later):
    store.append_table("t", [{"id": 1, "v": first}])
    store.sql("CREATE MATERIALIZED VIEW copy AS FROM t")
    store.append_table("t", [{"id": 2, "v": later}])
    store.append_table("t", [{"id": 3, "v": first}])
    assert store.sql("REFRESH; SELECT v FROM copy ORDER BY id").fetchall() == [(first,), (later,), (first,)]


@pytest.mark.parametrize(
    "statement",
    [
        "SYNC t FROM SELECT 1 AS id, 2.6 AS v",
        "SYNC t FROM VALUES (1, 2.6)",
        "INSERT INTO t VALUES (2, 2.6)",
        "INSERT INTO t (v, id) VALUES (2.6, 2), (NULL, 3)",
        "INSERT INTO t BY NAME SELECT 2.6 AS v",
        "UPDATE t SET v = id * 0 + 2.6",
        "MERGE INTO t USING (SELECT 1 AS id, 2.6 AS v) n ON t.id = n.id WHEN MATCHED THEN UPDATE SET v = n.v",
        "MERGE INTO t USING (SELECT 2 AS id, 2.6 AS v) n ON t.id = n.id WHEN NOT MATCHED THEN INSERT",
    ],
)
def test_a_statement_gives_the_type(store, statement):
    store.append_table("t", [{"id": 1, "v": None}])
    store.sql("INSERT INTO t VALUES (9, NULL)")
    assert store.sql(f"{statement}; SELECT max(v) FROM t").fetchall() == [(Decimal("2.6"),)]


def test_a_parameter_gives_the_type(store):
    store.append_table("t", [{"id": 1, "v": None}])
    store.sql("INSERT INTO t VALUES (?, ?)", [2, "text"])
    assert store.sql("SELECT max(v) FROM t").fetchall() == [("text",)]


@pytest.mark.parametrize("then", ["SELECT 1", "DELETE FROM t"])
def test_only_the_first_real_type_counts(store, then):
    store.append_table("t", [{"v": None}])
    store.sql(f"INSERT INTO t VALUES (1); {then}")
    with pytest.raises(deltaic.InputError, match="v is INTEGER but the rows have VARCHAR"):
        store.append_table("t", [{"v": "1"}])


@pytest.mark.parametrize(
    "statement",
    [
        "COPY t FROM 'later.csv'",
        "COPY t (id, v) FROM 'later.txt' (FORMAT csv, DELIMITER ';', HEADER)",
        "COPY t FROM 'later.json'",
        "INSERT INTO t VALUES (1, NULL) ON CONFLICT DO UPDATE SET v = id + 1.6",
        "INSERT INTO t VALUES (1, 2.6) ON CONFLICT DO UPDATE SET v = excluded.v",
        "INSERT INTO t AS o VALUES (1, 1) ON CONFLICT DO UPDATE SET v = excluded.v + o.id + 0.6",
        "CREATE OR REPLACE TABLE t AS FROM t; INSERT INTO t VALUES (2, 2.6)",
        "CREATE OR REPLACE TABLE t AS SELECT 1 AS id, NULL AS v; INSERT INTO t VALUES (2, 2.6)",
        "CREATE OR REPLACE TABLE t AS FROM 'empty.csv'; SYNC t FROM 'empty.csv'; SYNC t FROM 'later.csv'",
    ],
)
def test_other_ways_to_write_give_the_type(store, statement):
    store.append_table("t", [{"id": 1, "v": None}], pk="id")
    Path("empty.csv").write_text("id,v\n1,\n")
    Path("later.csv").write_text("id,v\n2,2.6\n")
    Path("later.txt").write_text("id;v\n2;2.6\n")
    Path("later.json").write_text('{"v": 2.6, "id": 2}')
    assert store.sql(f"{statement}; SELECT (max(v) + 0)::VARCHAR FROM t").fetchall() == [("2.6",)]


def test_the_first_literal_does_not_round_the_later_ones(store):
    store.sql("CREATE TABLE t AS SELECT NULL AS v, NULL::INTEGER AS declared")
    store.sql("CREATE MATERIALIZED VIEW total AS SELECT sum(v), sum(declared) FROM t")
    for value in ("2", "2.6", "2.75", "3000000000.125"):
        store.sql(f"INSERT INTO t VALUES ({value}, 0.6); REFRESH")
    assert store.sql("FROM total").fetchall() == [(Decimal("3000000007.475"), 4)]
