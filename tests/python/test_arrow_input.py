"""Arrow arrays and Python values are stored as they are, with pyarrow as the oracle."""

import os
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import deltaic

LEAVES = [
    (pa.bool_(), lambda rng: rng.random() < 0.5),
    (pa.int8(), lambda rng: rng.randint(-128, 127)),
    (pa.uint64(), lambda rng: rng.getrandbits(64)),
    (pa.float64(), lambda rng: rng.random()),
    (pa.float16(), lambda rng: rng.randint(-2000, 2000) / 2 ** rng.choice([0, 3, 24])),
    (pa.string(), lambda rng: "é" * rng.randint(0, 9) + str(rng.random())[: rng.randint(0, 9)]),
    (pa.large_string(), lambda rng: str(rng.random())),
    (pa.string_view(), lambda rng: str(rng.random())[: rng.randint(0, 18)]),
    (pa.binary(), lambda rng: rng.randbytes(rng.randint(0, 20))),
    (pa.binary(3), lambda rng: rng.randbytes(3)),
    (pa.decimal128(9, 2), lambda rng: Decimal(rng.randint(-(10**8), 10**8)) / 100),
    (pa.decimal256(50, 3), lambda rng: Decimal(rng.randint(-(10**25), 10**25)) / 1000),
    (pa.decimal128(3, -2), lambda rng: Decimal(rng.randint(-999, 999)).scaleb(2)),
    (pa.date32(), lambda rng: date.fromordinal(rng.randint(1, 900_000))),
    (pa.date64(), lambda rng: date.fromordinal(rng.randint(1, 900_000))),
    (pa.timestamp("ms"), lambda rng: datetime(1950, 1, 1) + timedelta(milliseconds=rng.getrandbits(41))),
    (pa.time32("s"), lambda rng: time(rng.randrange(24), rng.randrange(60))),
    (pa.duration("ns"), lambda rng: timedelta(microseconds=rng.randint(-(10**9), 10**9))),
    (pa.null(), lambda rng: None),
]


def random_maker(rng, depth):
    """A function that gives arrays of one random type and any length. Every level is a slice of a longer array."""
    kinds = ["struct", "list", "large_list", "view", "fixed", "map", "dictionary", "runs", "sparse", "dense"]
    kind = rng.choice(kinds) if depth > 0 else "leaf"
    kind_of_value, value = rng.choice(LEAVES)
    children = [random_maker(rng, depth - rng.choice([1, 1, 2])) for _ in range(2 if depth > 0 else 0)]
    share_of_nulls, codes, width = rng.choice([0, 0.3]), rng.sample(range(6), 2), rng.randint(1, 3)

    def whole(size):
        nulls = [rng.random() < share_of_nulls for _ in range(size)]
        mask = pa.array(nulls, pa.bool_())
        offsets = list(accumulate((rng.randint(0, 3) for _ in range(size)), initial=rng.randint(0, 2)))
        some = rng.randint(1, 6)
        match kind:
            case "leaf":
                return pa.array([None if null else value(rng) for null in nulls], kind_of_value)
            case "struct":
                return pa.StructArray.from_arrays([child(size) for child in children], ["a", "b"], mask=mask)
            case "list":
                return pa.ListArray.from_arrays(offsets, children[0](offsets[-1]), mask=mask)
            case "large_list":
                return pa.LargeListArray.from_arrays(offsets, children[0](offsets[-1]), mask=mask)
            case "view":
                starts, sizes = ([rng.randint(0, 3) for _ in range(size)] for _ in range(2))
                return pa.ListViewArray.from_arrays(starts, sizes, children[0](6), mask=mask)
            case "fixed":
                return pa.FixedSizeListArray.from_arrays(children[0](size * width), width, mask=mask)
            case "map":
                keys = pa.array(map(str, range(offsets[-1])), pa.string())
                return pa.MapArray.from_arrays(offsets, keys, children[0](offsets[-1]), mask=mask)
            case "dictionary":
                indices = pa.array([None if null else rng.randrange(some) for null in nulls], pa.int16())
                values = children[0](some)
                # Arrow has no dictionary of a dictionary.
                return (
                    children[0](size)
                    if pa.types.is_dictionary(values.type)
                    else pa.DictionaryArray.from_arrays(indices, values)
                )
            case "runs":
                ends = sorted({size, *(rng.randint(1, size) for _ in range(some))})
                values = children[0](len(ends))
                if pa.types.is_run_end_encoded(values.type):
                    return children[0](size)
                return pa.RunEndEncodedArray.from_arrays(pa.array(ends, pa.int32()), values)
        tags = pa.array([rng.choice(codes) for _ in range(size)], pa.int8())
        if kind == "sparse":
            return pa.UnionArray.from_sparse(tags, [child(size) for child in children], ["a", "b"], codes)
        places = pa.array(sorted(rng.randrange(some) for _ in range(size)), pa.int32())
        return pa.UnionArray.from_dense(tags, places, [child(some) for child in children], ["a", "b"], codes)

    def sliced(size):
        before = rng.choice([0, 1, 9])
        return whole(before + size + 1).slice(before, size)

    return sliced


def plain(value):
    """The same for a value from pyarrow and from `fetchall`."""
    if isinstance(value, dict):
        return [plain(item) for item in value.items()]
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def test_random_nested_types_slices_chunks_and_dictionaries_come_back_equal(store):
    first = int(os.environ.get("DELTAIC_SEED", 0))
    for seed in range(first, first + int(os.environ.get("DELTAIC_EXAMPLES", 150))):
        print("seed", seed)
        rng = random.Random(seed)
        make = random_maker(rng, rng.randint(0, 3))
        sizes = [rng.choice([0, 1, 7, 40, 2100 if seed % 10 == 0 else 3]) for _ in range(rng.randint(1, 3))]
        rows = [
            pa.StructArray.from_arrays([pa.array(range(start - 2, end)), make(end - start + 2)], ["n", "c"])[2:]
            for start, end in pairwise([0, *accumulate(sizes)])
        ]
        want = plain([row["c"] for chunk in rows for row in chunk.to_pylist()])
        table = pa.Table.from_batches(map(pa.RecordBatch.from_struct_array, rows))
        store.append_table("t", table)
        for result in (
            store.sql("SELECT c FROM t ORDER BY n"),
            store.sql("SELECT c FROM given ORDER BY n", tables={"given": pa.chunked_array(rows)}),
        ):
            assert plain([c for (c,) in result.fetchall()]) == want, f"seed {seed}: {table.schema}"
        store.sql("DROP TABLE t")


NESTED = pa.table({"c": [{"address": {"zip": i}} for i in range(5000)]})


@pytest.mark.parametrize(
    "rows",
    [
        lambda: NESTED[2:],
        lambda: pa.Table.from_batches(NESTED[2:].to_batches(700)),
        lambda: ds.dataset("t.parquet").scanner(batch_size=700, use_threads=False).to_reader(),
        lambda: NESTED.to_pandas(types_mapper=pd.ArrowDtype)[2:],
        lambda: pl.from_arrow(NESTED)[2:],
    ],
    ids=["slice", "batches", "scanner", "pandas", "polars"],
)
def test_a_struct_in_a_struct_keeps_its_own_values(store, rows):
    pq.write_table(NESTED[2:], "t.parquet")
    store.append_table("t", rows())
    assert store.sql("FROM t").arrow()["c"].to_pylist() == NESTED[2:]["c"].to_pylist()


def test_an_array_of_categories_keeps_its_texts(store):
    store.append_table("t", pl.DataFrame({"c": [["x", "y"]]}, schema={"c": pl.Array(pl.Categorical, 2)}))
    assert plain(store.sql("FROM t").fetchall()) == [[["x", "y"]]]


def test_wide_integers_and_missing_objects_of_frames(store):
    wide = pl.DataFrame({"i": [-(2**100), None], "u": [2**127, 0]}, schema={"i": pl.Int128, "u": pl.UInt128})
    assert store.sql("FROM t", tables={"t": wide}).fetchall() == wide.rows()
    objects = pd.DataFrame({"s": ["x", np.nan], "b": [True, np.nan], "d": [date(2026, 1, 1), pd.NaT]}, dtype=object)
    assert store.sql("FROM t", tables={"t": objects}).fetchall() == [("x", True, date(2026, 1, 1)), (None,) * 3]


NOT_UTF8 = pa.array([b"fine", b"\xff\xfe"]).view(pa.string())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pa.array([1001], pa.duration("ns")), "c has a span of 1001 nanoseconds"),
        (pa.array([[{"d": (0, 0, 5)}]], pa.list_(pa.struct({"d": pa.month_day_nano_interval()}))), r"c\[\]\.d has"),
        (pa.array([2**62], pa.duration("s")), "too long"),
        (pa.array([1000], pa.int64()).view(pa.date64()), "no whole day"),
        (pa.array([Decimal(10**45)], pa.decimal256(50, 0)), r"does not fit DECIMAL\(38,0\)"),
        (NOT_UTF8, "c has text that is not UTF-8"),
        (pa.DictionaryArray.from_arrays([1], NOT_UTF8), "not UTF-8"),
        (pa.DictionaryArray.from_arrays([2], ["a"], safe=False), "past the end"),
        (pa.array(["{"], pa.json_()), "malformed JSON"),
        (pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())), "one key twice"),
        ([datetime(2026, 1, 1), datetime(2026, 1, 1, tzinfo=UTC)], "with and without a zone"),
        ([time(1, tzinfo=UTC)], "time of day with a zone"),
        ([date(2026, 1, 1), 5], "mixes date and int"),
        ([1.5, True], "mixes bool and float"),
        ([timedelta(1), pd.Timedelta(1)], "nanoseconds"),
    ],
)
def test_a_value_that_no_type_holds_is_refused(store, values, message):
    with pytest.raises(deltaic.InputError, match=message):
        store.append_table("t", {"c": values})
    assert store.version == 0


def test_what_no_row_shows_is_not_judged(store):
    hidden = {
        "unused": pa.DictionaryArray.from_arrays([0, 0], NOT_UTF8),
        "masked": pa.StructArray.from_arrays([NOT_UTF8], ["s"], mask=pa.array([False, True])),
        "missing": pa.array(np.array([5, "NaT"], "timedelta64[s]")),
    }
    store.append_table("t", hidden)
    assert store.sql("FROM t").fetchall() == [("fine", {"s": "fine"}, timedelta(seconds=5)), ("fine", None, None)]


@pytest.mark.parametrize(
    "form",
    [
        lambda values: [{"c": value} for value in values],
        lambda values: {"c": values},
        lambda values: pd.DataFrame({"c": pd.Series(values, dtype=object)}),
    ],
    ids=["dicts", "columns", "pandas"],
)
@pytest.mark.parametrize(
    ("values", "want"),
    [
        ([date(2026, 1, 1), None, datetime(2026, 1, 1, 12)], ["2026-01-01 00:00:00", None, "2026-01-01 12:00:00"]),
        ([datetime(2026, 1, 1, 12), date(2026, 1, 1)], ["2026-01-01 12:00:00", "2026-01-01 00:00:00"]),
        (
            [{"a": [date(2026, 1, 1)]}, None, {"a": [datetime(2026, 1, 1, 12)]}],
            ["{'a': ['2026-01-01 00:00:00']}", None, "{'a': ['2026-01-01 12:00:00']}"],
        ),
        ([pd.Timestamp("2026-01-01 00:00:00.000000001")], ["2026-01-01 00:00:00.000000001"]),
        (
            [np.array([date(2026, 1, 1)]), np.array([datetime(2026, 1, 1, 12)])],
            ["['2026-01-01 00:00:00']", "['2026-01-01 12:00:00']"],
        ),
        ([1, 2**70], ["1", str(2**70)]),
    ],
)
def test_python_values_of_several_kinds_lose_nothing(store, form, values, want):
    store.append_table("t", form(values))
    assert [text for (text,) in store.sql("SELECT c::VARCHAR FROM t").fetchall()] == want


def test_a_list_as_a_parameter_keeps_its_times(store):
    days = [date(2026, 1, 1), datetime(2026, 1, 1, 12)]
    assert store.sql("SELECT hour($1[2])", [days]).fetchall() == [(12,)]
