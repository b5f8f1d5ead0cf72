"""Debezium's events, as its PostgreSQL connector writes them by default."""

import base64
import hashlib
import random
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

import deltaic
from jobs import append

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

UNAVAILABLE = "__debezium_unavailable_value"
TEXT, BYTES, INTEGER = {"type": "string"}, {"type": "bytes"}, {"type": "int32"}


def named(kind, name, **parameters):
    return {"type": kind, "name": f"io.debezium.{name}", "parameters": parameters}


def decimal(scale, precision=10):
    parameters = {"scale": str(scale), "connect.decimal.precision": str(precision)}
    return {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters}


def array(items):
    return {"type": "array", "items": items}


def encoded(value):
    if isinstance(value, int):
        value = value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True)
    return base64.b64encode(value).decode()


def event(op, before=None, after=None, lsn=None, **fields):
    """With its schema if `fields` describe the columns other than `id`."""
    payload = {"before": before, "after": after, "source": {"lsn": lsn}, "op": op, "ts_ms": 1}
    columns = [{"field": name, **kind} for name, kind in {"id": INTEGER, **fields}.items()]
    parts = [{"field": part, "type": "struct", "fields": columns} for part in ("before", "after")]
    return {"schema": {"type": "struct", "fields": parts}, "payload": payload} if fields else payload


def create(store, columns="", options=""):
    store.sql(f"CREATE OR REPLACE SOURCE s {columns} FROM 's.ndjson' WITH (format = 'debezium', key = 'id' {options})")


def read(store, query="FROM s ORDER BY id"):
    store.refresh()
    return store.sql(query).fetchall()


VARIABLE = named("struct", "data.VariableScaleDecimal")
DAY = 86_400_000


@pytest.mark.parametrize("is_listed", [False, True])
@pytest.mark.parametrize(
    ("kind", "sent", "sql_type", "text"),
    [
        (decimal(2), encoded(1999), "DECIMAL(10,2)", "19.99"),
        (decimal(2), "1234", "DECIMAL(10,2)", "-26588.24"),
        (decimal(2), encoded(-5), "DECIMAL(10,2)", "-0.05"),
        (decimal(0, 38), encoded(-(2**120)), "DECIMAL(38,0)", str(-(2**120))),
        (decimal(-2, 3), encoded(0), "DECIMAL(5,0)", "0"),
        (decimal(2), 19.99, "DECIMAL(10,2)", "19.99"),
        (VARIABLE, {"scale": 5, "value": encoded(314159)}, "DECIMAL(38,5)", "3.14159"),
        (array(decimal(1)), [encoded(15), None], "DECIMAL(10,1)[]", "[1.5, NULL]"),
        (named("int32", "time.Date"), 20454, "DATE", "2026-01-01"),
        (named("int32", "time.Date"), -800_000, "DATE", "0222-09-04 (BC)"),
        (named("int32", "time.Date"), 2146033979, "DATE", "infinity"),
        (named("int64", "time.Timestamp"), 14 * DAY, "TIMESTAMP", "1970-01-15 00:00:00"),
        (named("int64", "time.MicroTimestamp"), 14_000 * DAY, "TIMESTAMP", "1970-01-15 00:00:00"),
        (named("int64", "time.MicroTimestamp"), -500_000, "TIMESTAMP", "1969-12-31 23:59:59.5"),
        (named("int64", "time.MicroTimestamp"), 2**63 - 1, "TIMESTAMP", "infinity"),
        (named("int64", "time.NanoTimestamp"), -999_999_999, "TIMESTAMP_NS", "1969-12-31 23:59:59.000000001"),
        (named("string", "time.ZonedTimestamp"), "2026-03-01T10:34:56Z", "TIMESTAMPTZ", "2026-03-01 10:34:56+00"),
        (named("string", "time.ZonedTimestamp"), "-infinity", "TIMESTAMPTZ", "-infinity"),
        (named("int32", "time.Time"), 1500, "TIME", "00:00:01.5"),
        (named("int64", "time.MicroTime"), 1000 * DAY, "TIME", "24:00:00"),
        (named("int64", "time.NanoTime"), 1001, "TIME_NS", "00:00:00.000001001"),
        (named("string", "time.ZonedTime"), "10:00:00Z", "TIMETZ", "10:00:00+00"),
        (named("int64", "time.MicroDuration"), -90_000_000, "INTERVAL", "-00:01:30"),
        (named("string", "data.Json"), '{"a": [1, 2]}', "JSON", '{"a": [1, 2]}'),
        (named("string", "data.Uuid"), str(uuid.UUID(int=7)), "UUID", str(uuid.UUID(int=7))),
        (named("bytes", "data.Bits", length="10"), encoded(b"\x05\x01"), "BIT", "0100000101"),
        (BYTES, "AQID", "BLOB", r"\x01\x02\x03"),
        (TEXT, "2026-01-01", "VARCHAR", "2026-01-01"),
        (TEXT, "12345", "VARCHAR", "12345"),
        ({"type": "int16"}, 5, "SMALLINT", "5"),
        ({"type": "double"}, "NaN", "DOUBLE", "nan"),
        ({"type": "map"}, {"k": "v"}, "JSON", '{"k":"v"}'),
        ({"type": "struct", "fields": [{"field": "wkb", **BYTES}]}, {"wkb": "QQ=="}, "STRUCT(wkb BLOB)", "{'wkb': A}"),
    ],
)
def test_a_value_is_read_by_its_schema(store, is_listed, kind, sent, sql_type, text):
    append("s.ndjson", event("r", after={"id": 1, "v": None}, v=kind))
    create(store, f"(id INT, v {sql_type})" if is_listed else "")
    store.sql("SET TimeZone = 'UTC'; REFRESH")
    append("s.ndjson", event("u", after={"id": 1, "v": sent}, v=kind))
    assert read(store, f"SELECT typeof(v) = typeof(NULL::{sql_type}), v::VARCHAR FROM s") == [(True, text)]


def test_a_changed_schema_adds_and_widens_columns(store):
    append("s.ndjson", event("c", after={"id": 1, "n": 1, "d": encoded(15)}, n=INTEGER, d=decimal(1)))
    create(store)
    store.refresh()
    fields = {"n": {"type": "int64"}, "d": decimal(3, 20), "day": named("int32", "time.Date")}
    append("s.ndjson", event("c", after={"id": 2, "n": 2**40, "d": encoded(10**18 + 1), "day": 1}, **fields))
    assert read(store) == [(1, 1, Decimal("1.5"), None), (2, 2**40, Decimal(10**18 + 1) / 1000, date(1970, 1, 2))]


def test_an_integer_column_takes_a_time_as_it_was_sent(store):
    append("s.ndjson", event("c", after={"id": 1, "v": 5}, v=named("int64", "time.MicroTimestamp")))
    create(store, "(id INT, v BIGINT)")
    assert read(store) == [(1, 5)]


@pytest.mark.parametrize("fields", [{}, {"v": TEXT}], ids=["bare", "schema"])
@pytest.mark.parametrize(
    ("values", "greatest"), [(["9.50", "10.00"], Decimal(10)), (["1.9", "1.10"], "1.9"), (["9", "10"], "9")]
)
def test_decimals_sent_as_strings_are_numbers_and_codes_are_not(store, fields, values, greatest):
    append("s.ndjson", *(event("c", after={"id": i, "v": v}, **fields) for i, v in enumerate(values)))
    create(store)
    assert read(store, "SELECT max(v) FROM s") == [(greatest,)]
    append("s.ndjson", event("c", after={"id": 2, "v": "free"}, **fields))
    assert read(store, "SELECT v FROM s ORDER BY id") == [(v,) for v in [*values, "free"]]


def test_without_a_schema_base64_is_never_read_as_digits(store):
    append("s.ndjson", event("c", after={"id": 1, "v": "1234"}))
    create(store, "(id INT, v DECIMAL(10, 2))", ", on_error = 'skip'")
    with pytest.raises(deltaic.InputError, match=r"line 1: '1234' in v may be .* base64.*decimal_handling"):
        store.refresh()
    store.sql("ALTER SOURCE s SET (decimal_handling = 'precise')")
    assert read(store) == [(1, Decimal("-26588.24"))]
    store.sql("DROP SOURCE s")
    append("s.ndjson", event("c", after={"id": 2, "v": "9.50"}))
    create(store, "(id INT, v DECIMAL(10, 2))")
    assert read(store) == [(1, 1234), (2, Decimal("9.5"))]


def test_without_a_schema_listed_columns_take_the_default_encodings(store):
    row = {"id": 1, "b": "AQID", "j": '{"a": 1}', "t": 3_600_000_000, "d": -1, "r": {"scale": 1, "value": encoded(15)}}
    append("s.ndjson", event("c", after=row))
    create(store, "(id INT, b BLOB, j JSON, t TIME, d DATE, r DOUBLE)")
    assert read(store) == [(1, b"\1\2\3", '{"a": 1}', time(1), date(1969, 12, 31), 1.5)]


PLACEHOLDER_UUID = str(uuid.UUID(bytes=hashlib.md5(UNAVAILABLE.encode()).digest(), version=3))


@pytest.mark.parametrize("has_schema", [False, True])
@pytest.mark.parametrize(
    ("kind", "value", "placeholder"),
    [
        (TEXT, "a long text that is not inlined", UNAVAILABLE),
        (named("string", "data.Json"), '{"a": 1}', UNAVAILABLE),
        (named("string", "data.Json"), '{"a": "b"}', f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}'),
        ({"type": "map"}, {"a": "b"}, {UNAVAILABLE: UNAVAILABLE}),
        (BYTES, "AQID", encoded(UNAVAILABLE.encode())),
        (array(TEXT), ["x", None], [UNAVAILABLE]),
        (array(BYTES), ["AQID"], [encoded(UNAVAILABLE.encode())]),
        (array(named("string", "data.Uuid")), [str(uuid.UUID(int=7))], [PLACEHOLDER_UUID]),
        (array(INTEGER), [1, 2], list(UNAVAILABLE.encode())),
        (array({"type": "double"}), [1.5], list(map(float, UNAVAILABLE.encode()))),
        (array(decimal(2)), [encoded(150)], [encoded(100 * byte) for byte in UNAVAILABLE.encode()]),
    ],
)
def test_an_unchanged_large_value_is_kept(store, has_schema, kind, value, placeholder):
    fields = {"n": INTEGER, "v": kind} if has_schema else {}
    append("s.ndjson", *(event("c", after={"id": key, "n": 0, "v": value}, **fields) for key in (1, 2)))
    append("s.ndjson", event("u", after={"id": 2, "n": 1, "v": placeholder}, **fields))
    create(store)
    [(_, _, stored), second] = read(store)
    assert stored is not None
    assert second == (2, 1, stored)
    append("s.ndjson", event("u", after={"id": 2, "n": 2, "v": placeholder}, **fields))
    assert read(store) == [(1, 0, stored), (2, 2, stored)]


def test_an_unchanged_value_without_an_earlier_row_is_a_bad_record(store):
    append("s.ndjson", event("c", after={"id": 1, "v": "a"}), event("u", after={"id": 2, "v": UNAVAILABLE}))
    create(store)
    with pytest.raises(deltaic.InputError, match=r"line 2: it leaves out v as unchanged.*REPLICA IDENTITY FULL"):
        store.refresh()
    store.sql("ALTER SOURCE s SET (on_error = 'skip')")
    assert read(store) == [(1, "a")]
    assert store.sql("SELECT position FROM rejects('s')").fetchall() == [("s.ndjson line 2",)]


@pytest.mark.parametrize("mode", ["append", "mirror"])
@pytest.mark.parametrize("seed", range(3))
def test_random_changes_give_the_table_that_made_them(store, seed, mode):
    print("seed", seed)
    rng, table = random.Random(seed), {}
    fields = {"ts": named("int64", "time.MicroTimestamp"), "body": TEXT}
    Path("s.ndjson").touch()
    create(store, "(id INT, ts TIMESTAMP NOT NULL, body TEXT NOT NULL)", f", mode = '{mode}'")
    store.sql("CREATE MATERIALIZED VIEW v WITH (p = 1) AS FROM s")
    for lsn in range(200):
        key, other, action = rng.randrange(6), rng.randrange(6), rng.random()
        deleted = [event("d", {"id": key, "ts": 0, "body": ""}, lsn=lsn, **fields), "null\n"]
        if action < 0.04:
            table.clear()
            append("s.ndjson", event("t", lsn=lsn, **fields))
        elif key not in table or action < 0.2:
            table[key] = (lsn, f"text {lsn}")
            append("s.ndjson", event("c", after={"id": key, "ts": lsn, "body": f"text {lsn}"}, lsn=lsn, **fields))
        elif action < 0.4:
            del table[key]
            append("s.ndjson", *deleted)
        else:
            new = key if other in table else other
            table[new] = (lsn, table.pop(key)[1])
            after = {"id": new, "ts": lsn, "body": UNAVAILABLE}
            append("s.ndjson", *deleted[: 2 * (new != key)], event("uc"[new != key], after=after, lsn=lsn, **fields))
        if rng.random() < 0.2:
            want = [(key, datetime(1970, 1, 1) + timedelta(microseconds=ts), body) for key, (ts, body) in table.items()]
            assert read(store, "FROM v ORDER BY id") == sorted(want)


def test_a_truncate_alone_empties_the_source(store):
    append("s.ndjson", event("c", after={"id": 1}))
    create(store)
    assert read(store) == [(1,)]
    append("s.ndjson", event("t"))
    assert read(store) == []


@pytest.mark.parametrize(
    ("listed", "value", "filler"), [("TIMESTAMP", 1767261600000, 0), ("UUID", str(uuid.UUID(int=7)), "")]
)
def test_a_delete_needs_only_its_key(store, listed, value, filler):
    append("s.ndjson", event("c", after={"id": 1, "v": value}), event("d", {"id": 1, "v": filler}))
    create(store, f"(id INT, v {listed})")
    assert read(store) == []
    append("s.ndjson", event("d", {"v": value}))
    with pytest.raises(deltaic.InputError, match="line 3: it deletes a row without telling its id"):
        store.refresh()


def test_a_change_of_key_keeps_an_unchanged_value_across_refreshes(store):
    append("s.ndjson", event("c", after={"id": 1, "v": "long"}, lsn=1))
    create(store)
    store.refresh()
    append("s.ndjson", event("d", {"id": 1}, lsn=2), "null\n")
    assert read(store) == []
    store.close()
    append("s.ndjson", event("c", after={"id": 2, "v": UNAVAILABLE, "more": 1}, lsn=2))
    with deltaic.open("store") as store:
        assert read(store) == [(2, "long", 1)]


@pytest.mark.parametrize(("filler", "kind"), [("", TEXT), ("none", {**TEXT, "default": "none"})])
def test_a_filler_in_the_key_of_the_source_deletes_no_other_row(store, filler, kind):
    append("s.ndjson", *(event("c", after={"id": i, "email": v}, email=kind) for i, v in [(1, "a"), (2, filler)]))
    store.sql("CREATE SOURCE s FROM 's.ndjson' WITH (format = 'debezium', key = 'email'); REFRESH")
    append("s.ndjson", event("d", {"id": 1, "email": filler}, email=kind))
    with pytest.raises(deltaic.InputError, match="line 3: it deletes a row without telling its email"):
        store.refresh()
    store.sql("ALTER SOURCE s SET (on_error = 'skip')")
    assert read(store) == [(1, "a"), (2, filler)]
    append("s.ndjson", event("d", {"id": 2, "email": filler}, email=kind))
    assert read(store) == [(1, "a")]


@pytest.mark.parametrize("later", ["2.1", "3", "2.125", "+2.10", "-0.00", "2.1-beta"])
def test_a_string_keeps_its_spelling(store, later):
    append("s.ndjson", event("c", after={"id": 1, "v": "2.10"}, v=TEXT))
    create(store)
    assert read(store) == [(1, Decimal("2.10"))]
    append("s.ndjson", event("c", after={"id": 2, "v": later}, v=TEXT))
    assert read(store) == [(1, "2.10"), (2, later)]


@pytest.mark.parametrize("has_schema", [False, True])
def test_an_unchanged_value_that_the_stored_row_lacks_is_a_bad_record(store, has_schema):
    append("s.ndjson", event("c", after={"id": 1, "body": "long"}), {"op": "m", "message": {"prefix": "x"}})
    create(store)
    assert read(store) == [(1, "long")]
    append("s.ndjson", event("u", after={"id": 1, "content": UNAVAILABLE}, **({"content": TEXT} if has_schema else {})))
    with pytest.raises(deltaic.InputError, match="line 3: it leaves out content as unchanged"):
        store.refresh()


@pytest.mark.parametrize("is_read_between", [False, True])
def test_after_a_snapshot_an_update_that_changes_another_key_than_the_tables_is_refused(store, is_read_between):
    def snapshot(place, **row):
        return {"op": "r", "after": row, "source": {"snapshot": place}}

    append("s.ndjson", snapshot("first", id=1, email="a", n=0), snapshot("last", id=2, email="b", n=0))
    append("s.ndjson", event("u", after={"id": 2, "email": "b", "n": 1}))
    store.sql("CREATE SOURCE s FROM 's.ndjson' WITH (format = 'debezium', key = 'email')")
    if is_read_between:
        assert read(store) == [(1, "a", 0), (2, "b", 1)]
    append("s.ndjson", event("u", after={"id": 1, "email": "new", "n": 0}))
    with pytest.raises(deltaic.InputError, match="line 4: it updates a row without telling its former email"):
        store.refresh()
    create(store)
    assert read(store) == [(1, "new", 0), (2, "b", 1)]


@pytest.mark.parametrize("sizes", [1, 2])
def test_a_mirror_builds_on_the_events_of_its_earlier_rounds(cli, monkeypatch, sizes):
    monkeypatch.setenv("DELTAIC_TINY_SIZES", str(sizes))
    rng, table, events = random.Random(sizes), {}, []
    for lsn in range(3000):
        key = rng.randrange(200)
        if lsn == 1000:
            table.clear()
            events.append(event("t"))
        elif key not in table:
            table[key] = (key, f"text {lsn}", lsn)
            events.append(event("c", after={"id": key, "v": f"text {lsn}", "n": lsn}, lsn=lsn))
        elif lsn % 5 == 0:
            events.append(event("d", before={"id": table.pop(key)[0]}, lsn=lsn))
        else:
            table[key] = (*table[key][:2], lsn)
            later = {"extra": None if lsn < 2500 else 1}
            events.append(event("u", after={"id": key, "v": UNAVAILABLE, "n": lsn, **later}, lsn=lsn))
    append("s.ndjson", *events)
    cli(
        "sql",
        "--store",
        "s",
        "CREATE SOURCE s FROM 's.ndjson' WITH (format = 'debezium', key = 'id', mode = 'mirror'); REFRESH",
    )
    with deltaic.open("s") as store:
        assert store.sql("SELECT id, v, n FROM s ORDER BY id").fetchall() == sorted(table.values())


def test_a_record_that_never_fits_does_not_widen_a_decimal_back_and_forth(store):
    fields = {"f": {"type": "float"}, "d": named("struct", "data.VariableScaleDecimal")}
    for key, real, scale in [(1, 3.4028235e38, 5), (2, 1e39, 0)]:
        append(
            "events.ndjson", event("c", after={"id": key, "f": real, "d": {"scale": scale, "value": "AA=="}}, **fields)
        )
    store.sql("CREATE SOURCE s FROM 'events.ndjson' WITH (format = 'debezium', key = 'id', on_error = 'skip'); REFRESH")
    assert store.sql("SELECT id, f, typeof(d) FROM s").fetchall() == [(1, (2 - 2**-23) * 2.0**127, "DECIMAL(38,5)")]
