"""Rows going into and out of Python."""

import datetime as dt
import decimal
import uuid

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import deltaic

ALL_TYPES = "SELECT COLUMNS(lambda c: c NOT LIKE '%enum' OR c = 'small_enum') FROM test_all_types()"


def duck():
    connection = duckdb.connect()
    connection.sql("SET TimeZone = 'UTC'")
    return connection


def test_fetchall_gives_duckdbs_values(store):
    store.sql("SET TimeZone = 'UTC'")
    ours, theirs = store.sql(ALL_TYPES), duck().sql(ALL_TYPES)
    assert (ours.columns, ours.types) == (theirs.columns, [str(kind) for kind in theirs.types])
    for our_row, their_row in zip(ours.fetchall(), theirs.fetchall(), strict=True):
        for name, got, want in zip(ours.columns, our_row, their_row, strict=True):
            if name == "timestamptz_array" and got:  # DuckDB's infinities lose their time zone
                got, want = got[::4], want[::4]
            assert type(got) is type(want), name
            assert got == want or repr(got) == repr(want), name


@pytest.mark.parametrize(
    "value",
    [
        "TIMESTAMP '1969-12-31 23:59:59.25'",
        "TIMESTAMP_S '1901-01-01 01:02:03'",
        "TIMESTAMPTZ '2026-07-01 12:00:00+02'",
        "INTERVAL '-1 month 2 days 3 microseconds'",
        "MAP {[1]: 'a', [2]: 'b'}",
        "{'a': [1, 2]}::VARIANT",
        "sum(9223372036854775807)",
    ],
)
def test_fetchall_of_awkward_values(store, value):
    assert store.sql(f"SELECT {value}").fetchall() == duck().sql(f"SELECT {value}").fetchall()


def test_arrow_gives_text_where_its_types_would_lose_the_value(store):
    values = {
        "170141183460469231731687303715884105727": "HUGEINT",
        "12:00:00+02": "TIMETZ",
        "101": "BIT",
        "9000000:00:00": "INTERVAL",
    }
    for text, kind in values.items():
        table = store.sql(f"SELECT '{text}'::{kind} AS v, [v] AS nested").arrow()
        assert table.to_pylist() == [{"v": text, "nested": [text]}]
    assert store.sql("SELECT 5::HUGEINT AS v").arrow().schema.field("v").type == pa.decimal128(38, 0)


def test_every_type_has_an_arrow_form(store):
    result = store.sql(ALL_TYPES)
    table = result.arrow()
    assert (table.column_names, table.num_rows) == (result.columns, 3)
    assert store.sql("SELECT max(uhugeint), max(bignum) IS NULL FROM t", tables={"t": table}).fetchall() == [
        (str(2**128 - 1), False)
    ]


def test_a_result_handed_back_keeps_its_types(store):
    result = store.sql(ALL_TYPES)
    again = store.sql("FROM given", tables={"given": result})
    assert (again.types, repr(again.fetchall())) == (result.types, repr(result.fetchall()))


def test_frames_keep_whole_numbers_whole(store):
    result = store.sql("""SELECT sum(v) AS total, max(nullif(v, 1)) AS big, INTERVAL 90 SECOND AS span
                          FROM (VALUES (1, 1), (2, 9007199254740993)) t(k, v) GROUP BY k ORDER BY k""")
    frame = result.df()
    assert [str(kind) for kind in frame.dtypes] == ["int64", "Int64", "timedelta64[us]"]
    assert frame["big"].tolist() == [pd.NA, 9007199254740993]
    assert result.pl().row(1) == (9007199254740993, 9007199254740993, dt.timedelta(seconds=90))


def test_a_large_result_outlives_its_store():
    with deltaic.open() as store:
        result = store.sql("SELECT i, repeat('x', 20) || i AS s FROM range(300000) t(i)")
    assert len(result) == result.arrow().num_rows == pl.DataFrame(result).height == 300_000
    assert result.fetchall()[-1] == (299_999, "x" * 20 + "299999")
    assert duckdb.sql("SELECT sum(i) FROM result").fetchall() == [(sum(range(300_000)),)]


def test_an_empty_result_keeps_its_columns(store):
    result = store.sql("SELECT 1 AS a, 'x' AS b WHERE false")
    assert (result.fetchall(), result.arrow().column_names, list(result.df())) == ([], ["a", "b"], ["a", "b"])


DATA = {"id": [1, 2, 3], "name": ["a", None, "longer than an inlined string"]}
INPUTS = {
    "dict": lambda: DATA,
    "records": lambda: [{"id": 1, "name": "a"}, {"id": 2}, {"id": 3, "name": DATA["name"][2]}],
    "pyarrow": lambda: pa.table(DATA),
    "sliced": lambda: pa.concat_tables([pa.table(DATA)] * 2).slice(3),
    "batch": lambda: pa.record_batch(DATA),
    "reader": lambda: pa.table(DATA).to_reader(max_chunksize=1),
    "pandas": lambda: pd.DataFrame(DATA, index=[9, 4, 7]),
    "pandas_indexed": lambda: pd.DataFrame(DATA).set_index("id"),
    "categorical": lambda: pd.DataFrame(DATA).astype({"name": "category"}),
    "polars": lambda: pl.DataFrame(DATA),
    "lazy": lambda: pl.LazyFrame(DATA),
    "duckdb": lambda: duckdb.connect().from_arrow(pa.table(DATA)),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_rows_come_from_any_library(store, kind):
    want = list(zip(*DATA.values(), strict=True))
    twice = "SELECT id, x.name FROM t x JOIN t y USING (id) ORDER BY id"
    assert store.sql(twice, tables={"t": INPUTS[kind]()}).fetchall() == want
    assert store.append_table("stored", INPUTS[kind](), pk="id")
    assert sorted(store.sql("FROM stored").columns) == ["id", "name"]
    assert store.sql("SELECT id, name FROM stored ORDER BY id").fetchall() == want


def failing_stream():
    def batches():
        yield pa.record_batch(DATA)
        raise OSError("the disk is gone")

    return pa.RecordBatchReader.from_batches(pa.table(DATA).schema, batches())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda: 7, "cannot read rows from a int"),
        (list, "an empty list has no columns"),
        (lambda: pd.DataFrame({"v": [1, "x"]}), "column v"),
        (lambda: pa.table([[1], [2]], names=["v", "V"]), "two columns named"),
        (lambda: pa.chunked_array([[1]]), "must be a table"),
        (failing_stream, "the disk is gone"),
    ],
)
def test_bad_rows_are_refused_and_leave_nothing(store, rows, message):
    with pytest.raises(deltaic.InputError, match=message):
        store.append_table("t", rows())
    assert store.sql("SHOW TABLES").fetchall() == []


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -7,
        2**70,
        0.1,
        "it's; DROP TABLE t",
        b"\x00\xff",
        decimal.Decimal("1.50"),
        dt.date(2026, 1, 2),
        dt.datetime(2026, 1, 2, 3, 4, 5, 6),
        dt.datetime(2026, 1, 2, tzinfo=dt.timezone.utc),
        dt.timedelta(days=1, microseconds=5),
        uuid.UUID(int=5),
        [1, None],
        {"a": 1},
    ],
    ids=repr,
)
def test_parameters_come_back_as_they_went(store, value):
    assert store.sql("SELECT ?", [value]).fetchall() == [(value,)]
    assert store.sql("SELECT $x, $y", {"y": 1, "x": value}).fetchall() == [(value, 1)]


def test_a_result_reads_well_and_shows_text_as_text(store):
    result = store.sql("SELECT * FROM (VALUES (1, '<b>' || chr(27) || '[2J'), (250, '日本'), (NULL, e'a\\nb')) t(n, s)")
    assert repr(result).splitlines() == [
        "   n │ s",
        "─────┼───────────",
        "   1 │ <b>\\x1b[2J",
        " 250 │ 日本",
        "NULL │ a",
        "     │ b",
        "(3 rows)",
    ]
    assert "<b>" not in result._repr_html_()
    assert "&lt;b&gt;" in result._repr_html_()
    assert repr(store.sql("FROM range(5000)")).endswith("39\n(first 40 of 5000 rows)")


def test_the_repr_cuts_long_cells(store):
    result = store.sql("SELECT repeat('é', 5000) AS text, repeat('a' || chr(10), 5000) AS lines FROM range(3)")
    assert "é" * 99 + "…" in repr(result)
    assert len(repr(result)) < 25_000
    assert len(result._repr_html_()) < 2000
    assert result.fetchall()[0][0] == "é" * 5000
