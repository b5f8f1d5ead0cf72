"""Random chains against DuckDB, and running metrics against plain folds."""

import math
from itertools import groupby

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deltaic
from deltaic import acc, agg

SMALL = st.none() | st.integers(0, 3)
TABLES = "abcd"
KINDS = ("inner", "left", "right", "full", "semi", "anti")
AGGREGATES = {
    "count(*)": agg.count(),
    "sum(x)": agg.sum("x"),
    "avg(x)": agg.mean("x"),
    "min(x)": agg.min("x"),
    "max(x)": agg.max("x"),
    "product(x)": agg.product("x"),
    "var_samp(x)": agg.var("x"),
    "var_pop(x)": agg.var("x", "pop"),
    "stddev_samp(x)": agg.stddev("x"),
    "stddev_pop(x)": agg.stddev("x", how="pop"),
    "sum(y)": agg.weight_total("y"),
    "sum(x * y)": agg.weighted_sum("x", "y"),
    "sum(x * y) / nullif(sum(y) FILTER (x IS NOT NULL), 0)": agg.weighted_average("x", "y"),
    "covar_samp(x, y)": agg.covariance("x", "y"),
    "covar_pop(x, y)": agg.covariance("x", "y", "pop"),
    "corr(x, y)": agg.pearson_correlation("x", "y"),
    "regr_slope(y, x)": agg.ols_slope("x", "y"),
    "regr_intercept(y, x)": agg.ols_intercept("x", "y"),
    "arg_min(x, id)": agg.argmin("x", "id"),
    "arg_max(x, id)": agg.argmax("x", "id"),
    "bool_and(x > 0)": agg.bool_and("x > 0"),
    "bool_or(x > 2)": agg.bool_or("x > 2"),
    "bit_and(x)": agg.bit_and("x"),
    "bit_or(x)": agg.bit_or("x"),
}


def close(got, want):
    def same(a, b):
        return a == b or (a is not None and b is not None and a == pytest.approx(b, abs=1e-9, nan_ok=True))

    return len(got) == len(want) and all(all(map(same, a, b)) for a, b in zip(got, want, strict=True))


def draw_chain(data, store, tables):
    """A builder over `tables`, and SQL written without it. Each has the key `k` and other distinct columns."""
    if len(tables) == 1:
        chain, sql = store.trickle(tables, p=1), f"FROM {tables}"
    else:
        cut = data.draw(st.integers(1, len(tables) - 1))
        (left, left_sql), (right, right_sql) = (draw_chain(data, store, part) for part in (tables[:cut], tables[cut:]))
        how = data.draw(st.sampled_from(KINDS))
        chain, sql = left.join(right, on="k", how=how), f"FROM ({left_sql}) l {how} JOIN ({right_sql}) r USING (k)"
    for step in data.draw(st.lists(st.sampled_from(["filter", "mutate", "select"]), max_size=2)):
        column = data.draw(st.sampled_from(list(chain.schema())))
        if step == "filter":
            chain, sql = chain.filter(f"{column} <> 1 OR k = 2"), f"FROM ({sql}) WHERE {column} <> 1 OR k = 2"
        elif step == "mutate":
            value = f"coalesce({column} + k, 3) % 4"
            chain, sql = chain.mutate(**{column: value}), f"SELECT * REPLACE ({value} AS {column}) FROM ({sql})"
        elif column != "k":
            chain, sql = chain.select(f"{column}, k"), f"SELECT {column}, k FROM ({sql})"
    return chain, sql


@settings(max_examples=40)
@given(st.data())
def test_a_random_chain_equals_its_sql(data):
    with deltaic.open() as store, duckdb.connect() as duck:

        def change(table):
            k, v = (data.draw(SMALL.map(lambda value: "NULL" if value is None else value)) for _ in "kv")
            insert = f"INSERT INTO {table} VALUES ({k}, {v}), ({v}, 2)"
            statement = data.draw(st.sampled_from([insert, insert, f"DELETE FROM {table} WHERE k = {k}"]))
            for engine in (store, duck):
                engine.sql(statement)

        tables = TABLES[: data.draw(st.integers(1, len(TABLES)))]
        for table in tables:
            for engine in (store, duck):
                engine.sql(f"CREATE TABLE {table} (k INTEGER, {table}v INTEGER); INSERT INTO {table} VALUES (2, 0)")
        chain, sql = draw_chain(data, store, tables)
        columns = list(chain.schema())
        assert columns == duck.sql(sql).columns
        for _ in range(4):
            for table in tables:
                change(table)
            chain.group_by(columns).aggregate(n=agg.count()).merge("out")
            want = duck.sql(f"SELECT *, count(*) FROM ({sql}) GROUP BY ALL ORDER BY ALL").fetchall()
            assert store.sql("FROM out ORDER BY ALL").fetchall() == want


def table_of(rows):
    schema = pa.schema((name, pa.int64()) for name in ("id", "g", "x", "y"))
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


@settings(max_examples=15)
@given(st.lists(st.dictionaries(st.integers(0, 9), st.tuples(SMALL, SMALL, SMALL)), min_size=2, max_size=4))
def test_each_aggregate_means_its_sql(states):
    metrics = {f"m{i}": metric for i, metric in enumerate(AGGREGATES.values())}
    with deltaic.open() as store:
        for state in states:
            t = table_of((key, *values) for key, values in state.items())
            store.merge_table("t", t, pk="id")
            store.trickle("t", p=1).aggregate(by="g", **metrics).merge("out")
            want = duckdb.sql(f"SELECT g, {', '.join(AGGREGATES)} FROM t GROUP BY g ORDER BY g").fetchall()
            assert close(store.sql("FROM out ORDER BY g").fetchall(), want)


def count_changes(state, row):
    last, changes = state
    changes += row["x"] != last
    return (row["x"], changes), changes


def smoothed(points, weight):
    level = before = None
    for time, x in points:
        if x is not None:
            level, before = x if level is None else level + weight(time - before) * (x - level), time
    return level


def present(points):
    return [x for _, x in points if x is not None]


def back(points, n):
    return points[-1 - n][1] if len(points) > n else None


# Each fold takes the (id, x) of a group's rows so far.
RUNNING = [
    (acc.count(), len),
    (acc.sum("x"), lambda points: sum(present(points)) if present(points) else None),
    (acc.min("x"), lambda points: min(present(points), default=None)),
    (acc.max("x"), lambda points: max(present(points), default=None)),
    (acc.first("x"), lambda points: next(iter(present(points)), None)),
    (acc.product("x"), lambda points: math.prod(present(points)) if present(points) else None),
    (acc.prev("x"), lambda points: back(points, 1)),
    (acc.lag("x", 3), lambda points: back(points, 3)),
    (
        acc.convolution("x", [0.5, -2, 1]),
        lambda points: (
            sum(k * (x or 0) for k, (_, x) in zip([0.5, -2, 1], points[-3:], strict=True)) if len(points) > 2 else None
        ),
    ),
    (acc.ema("x", 0.25), lambda points: smoothed(points, lambda gap: 0.25)),
    (acc.tema("x", 0.1), lambda points: smoothed(points, lambda gap: 1 - math.exp(-0.1 * gap))),
    (
        acc.scan(count_changes, (None, 0), "INTEGER"),
        lambda points: sum(back(points[: i + 1], 1) != x for i, (_, x) in enumerate(points)),
    ),
]


def folded(rows):
    want = []
    for _, group in groupby(sorted(rows, key=lambda row: (row[1], row[0])), key=lambda row: row[1]):
        points = []
        for row in group:
            points.append((row[0], row[2]))
            want.append((*row, *(fold(points) for _, fold in RUNNING)))
    return sorted(want, key=lambda row: row[0])


def running(store):
    return store.trickle("t", p=1).along("id").accumulate(by="g", **{f"m{i}": m for i, (m, _) in enumerate(RUNNING)})


ROWS = st.lists(
    st.tuples(st.integers(0, 60), st.integers(0, 1), SMALL, st.none()), unique_by=lambda row: row[0], min_size=1
)


@settings(max_examples=15)
@given(ROWS, st.lists(st.integers(0, 12), max_size=4))
def test_running_metrics_equal_their_folds_at_any_batch_boundary(rows, cuts):
    rows.sort(key=lambda row: row[0])
    with deltaic.open() as store:
        for end in [*sorted(cuts), len(rows)]:
            store.append_table("t", table_of(rows[:end]), pk="id")
            running(store).append("out", pk="id")
            assert close(store.sql("FROM out ORDER BY id").fetchall(), folded(rows[:end]))


@settings(max_examples=15)
@given(st.lists(ROWS, min_size=2, max_size=4))
def test_merge_folds_again_after_late_and_deleted_rows(states):
    with deltaic.open() as store:
        for rows in states:
            store.merge_table("t", table_of(rows), pk="id")
            running(store).merge("out", pk="id")
            assert close(store.sql("FROM out ORDER BY id").fetchall(), folded(rows))


def test_a_late_row_is_a_conflict_for_append(store):
    store.append_table("t", table_of([(1, 0, 1, None), (5, 0, 1, None)]), pk="id")
    running(store).append("out", pk="id")
    store.append_table("t", table_of([(3, 0, 1, None)]))
    with pytest.raises(deltaic.ConflictError, match="out"):
        running(store).append("out", pk="id")


def test_tema_measures_gaps_in_seconds(store):
    store.sql("CREATE TABLE t AS FROM (VALUES (TIMESTAMP '2026-01-01', 0), ('2026-01-01 00:01:00', 1)) v(time, x)")
    store.trickle("t").along("time").accumulate(level=acc.tema("x", 0.01)).merge("out", pk="time")
    assert store.sql("SELECT max(level) FROM out").fetchall() == [(pytest.approx(1 - math.exp(-0.6)),)]


def test_a_scan_continues_after_reopening_and_its_error_reaches_the_caller(store):
    seen = []

    def total(state, row):
        seen.append(row["id"])
        return state + 1 / row["x"], state

    def run(store, rows):
        store.append_table("t", table_of(rows), pk="id")
        store.trickle("t").along("id").accumulate(before=acc.scan(total, 0)).append("out", pk="id")

    run(store, [(i, 0, 1, None) for i in range(1000)])
    store.close()
    seen.clear()
    with deltaic.open("store") as again:
        run(again, [(1000, 0, 1, None)])
        assert again.sql("SELECT max(before) FROM out").fetchall() == [(1000.0,)]
        assert min(seen) > 900
        with pytest.raises(deltaic.QueryError, match="ZeroDivisionError"):
            run(again, [(1001, 0, 0, None)])
