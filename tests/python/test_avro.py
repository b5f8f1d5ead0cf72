"""Avro's container files, with fastavro as the oracle."""

import datetime as dt
import io
import json
import random
import struct
import uuid
from decimal import Decimal
from pathlib import Path

import fastavro
import pytest

import deltaic
from avro_samples import CHANGES, CODECS, ENVELOPE, EVERYTHING, ROWS_AFTER_CHANGES, VALUES, container, record

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def write(name, schema, records, **options):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(container(schema, records, **options))


def read(name):
    with Path(name).open("rb") as file:
        return list(fastavro.reader(file))


def rows(store, query):
    return store.sql(query).arrow().to_pylist()


def types(store, name="s"):
    return {row[0]: row[1] for row in store.sql(f"DESCRIBE {name}").fetchall()}


@pytest.mark.parametrize("codec", CODECS)
def test_every_type_is_read_with_every_codec(store, codec):
    write("in", EVERYTHING, [{name: value for name, (_, _, value) in VALUES.items()}] * 3, codec=codec, sync_interval=1)
    store.sql("CREATE SOURCE s FROM 'in'; REFRESH")
    assert types(store) == {name: ours for name, (_, ours, _) in VALUES.items()}
    for found, expected in zip(store.sql("FROM s").fetchall(), read("in"), strict=True):
        for value, (name, (_, ours, _)) in zip(found, VALUES.items(), strict=True):
            assert (json.loads(value) if ours == "JSON" else value) == expected[name], name


def test_the_logical_types_that_fastavro_passes_through(store):
    def fixed(name, size):
        return {"type": "fixed", "name": name, "size": size, "logicalType": name}

    schema = record(
        span=fixed("duration", 12),
        id=fixed("uuid", 16),
        fine={"type": "long", "logicalType": "local-timestamp-nanos"},
        other={"type": "long", "logicalType": "unheard-of"},
    )
    plain = json.loads(json.dumps(schema).replace("logicalType", "logicalTypo"))
    values = {"span": struct.pack("<III", 14, 3, 1500), "id": bytes(range(16)), "fine": -1, "other": 5}
    Path("in.avro").write_bytes(container(plain, [values]).replace(b"logicalTypo", b"logicalType"))
    store.sql("CREATE SOURCE s FROM 'in.avro'; REFRESH")
    assert store.sql("SELECT COLUMNS(*)::VARCHAR FROM s").fetchall() == [
        ("1 year 2 months 3 days 00:00:01.5", str(uuid.UUID(bytes=values["id"])), "1969-12-31 23:59:59.999999999", "5")
    ]


def test_a_schema_evolves_as_avro_resolves_it(store):
    first = record(id="int", price="float", old_name="string", gone={"type": "int", "default": -1})
    added = {
        "region": {"type": "string", "default": "north"},
        "note": {"type": ["string", "null"], "default": "none"},
        "tags": {"type": {"type": "array", "items": "long"}, "default": [1, 2]},
        "raw": {"type": "bytes", "default": "ab"},
    }
    second = record(id="long", price="double", name={"type": "string", "aliases": ["old_name"]}, **added)
    write("in/1.avro", first, [{"id": 1, "price": 0.1, "old_name": "a", "gone": 5}])
    store.sql("CREATE SOURCE s FROM 'in'; CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT sum(id) FROM s; REFRESH")
    new = {"id": 1 << 40, "price": 0.1, "name": "b", "region": "south", "note": None, "tags": [], "raw": b"\xff"}
    write("in/2.avro", second, [new])
    store.refresh()
    write("in/3.avro", first, [{"id": 3, "price": 1.5, "old_name": "c", "gone": 6}])
    assert store.refresh()[-1].strategy == "incremental"

    reader = {**second, "fields": [*second["fields"], first["fields"][-1]]}
    expected = [
        row for name in "123" for row in fastavro.reader(io.BytesIO(Path(f"in/{name}.avro").read_bytes()), reader)
    ]
    for row in expected:
        row["raw"] = row["raw"] if isinstance(row["raw"], bytes) else row["raw"].encode()
    assert rows(store, "SELECT * RENAME old_name AS name FROM s") == expected
    assert store.sql("FROM v").fetchall() == [((1 << 40) + 4,)]
    store.sql("CREATE SOURCE fresh FROM 'in'; REFRESH")
    assert rows(store, "FROM fresh") == rows(store, "FROM s")


def test_a_field_inside_a_struct_keeps_its_former_name(store):
    def schema(city, sku):
        place = {"type": "record", "name": "Place", "fields": [{"name": "zip", "type": "int"}, city]}
        line = {"type": "record", "name": "Line", "fields": [sku, {"name": "to", "type": "Place"}]}
        return record(home=["null", place], lines={"type": "array", "items": line})

    def row(city, sku, text):
        return {"home": {"zip": 1, city: text}, "lines": [{sku: text, "to": {"zip": 2, city: text}}]}

    first = schema({"name": "town", "type": "string"}, {"name": "code", "type": "string"})
    second = schema(
        {"name": "city", "type": "string", "aliases": ["village", "town"]},
        {"name": "sku", "type": "string", "aliases": ["code"]},
    )
    write("in/1.avro", first, [row("town", "code", "a")])
    store.sql("CREATE SOURCE s FROM 'in'; REFRESH")
    write("in/2.avro", second, [row("city", "sku", "b")])
    write("new/2.avro", second, [row("city", "sku", "b")])
    store.sql("CREATE SOURCE fresh FROM 'in'; CREATE SOURCE later FROM 'new'; REFRESH")
    assert rows(store, "FROM s") == rows(store, "FROM fresh") == [row("town", "code", text) for text in "ab"]
    assert rows(store, "FROM later") == read("new/2.avro")


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_an_int_that_is_promoted_to_a_float_keeps_its_digits(store, names):
    files = {"a": ("int", (1 << 24) + 1), "b": ("float", 1.5)}
    for name in names:
        write(f"in/{name}.avro", record(n=files[name][0]), [{"n": files[name][1]}])
        store.sql("CREATE SOURCE IF NOT EXISTS s FROM 'in'; REFRESH")
    assert store.sql("FROM s ORDER BY n").fetchall() == [(1.5,), ((1 << 24) + 1,)]


def test_a_block_that_is_half_written_waits(store):
    whole = container(record(n="long"), [{"n": n} for n in range(300)], sync_interval=100, codec="deflate")
    Path("in.avro").write_bytes(container(record(n="long"), [], sync_marker=whole[-16:], codec="deflate"))
    store.sql("CREATE SOURCE s FROM 'in.avro'; REFRESH")
    counts = []
    for end in [*range(Path("in.avro").stat().st_size, len(whole), 37), len(whole)]:
        with Path("in.avro").open("ab") as file:
            file.write(whole[file.tell() : end])
        store.refresh()
        counts.append(len(store.sql("FROM s").fetchall()))
    assert len(set(counts)) > 3
    assert store.sql("FROM s").fetchall() == [(n,) for n in range(300)]


def test_damage_is_named_and_a_bad_value_harms_only_its_record(store):
    whole = container(record(s="string"), [{"s": "first"}, {"s": "second"}])
    for damaged, error in [
        (whole[:-3], "is cut off"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "from record 1 on: a block does not end in the file's marker"),
        (whole.replace(b'"string"', b'"strung"'), "has the unknown type strung"),
        (container(record(s="string"), [], codec="bzip2"), "its codec is bzip2"),
        (b"s\nfirst\n", "does not start as an Avro file does"),
    ]:
        Path("in.avro").write_bytes(damaged)
        with pytest.raises(deltaic.InputError, match=error):
            store.sql("CREATE SOURCE s FROM 'in.avro' WITH (mode = 'mirror')")
    Path("in.avro").write_bytes(whole.replace(b"first", b"fir\xff\xff"))
    store.sql("CREATE SOURCE s FROM 'in.avro' WITH (on_error = 'skip'); REFRESH")
    assert store.sql("FROM s").fetchall() == [("second",)]
    assert store.sql("SELECT position FROM rejects('s')").fetchall() == [("in.avro record 1",)]


def test_changed_bytes_never_crash_it():
    seed = 21
    print("seed", seed)
    generator = random.Random(seed)
    whole = container(EVERYTHING, [{name: value for name, (_, _, value) in VALUES.items()}] * 2)
    outcomes = set()
    for _ in range(60):
        changed = bytearray(whole)
        changed[generator.choice([generator.randrange(len(whole)), -generator.randrange(17, 300)])] = (
            generator.randrange(256)
        )
        Path("in.avro").write_bytes(changed)
        try:
            outcomes.add(len(deltaic.query("FROM s", dimensions={"s": "in.avro"}).fetchall()))
        except deltaic.InputError:
            outcomes.add("refused")
    assert outcomes == {2, "refused"}


def test_change_events_in_a_container(store):
    write("in.avro", ENVELOPE, [value for _, value in CHANGES if value])
    store.sql("CREATE SOURCE s FROM 'in.avro' WITH (format = 'debezium', key = 'id'); REFRESH")
    assert store.sql("FROM s ORDER BY id").fetchall() == ROWS_AFTER_CHANGES


def test_a_sink_writes_what_fastavro_and_a_source_read(store):
    moment = dt.datetime(1969, 12, 31, 23, 59, 59, 999999)
    columns = {
        "true": True,
        "(-128)::TINYINT": -128,
        "4000000000::UINTEGER": 4000000000,
        "-2::HUGEINT * (1::HUGEINT << 100)": Decimal(-2 << 100),
        "1.5::FLOAT": 1.5,
        "0.1::DOUBLE": 0.1,
        "-1.28::DECIMAL(4, 2)": Decimal("-1.28"),
        "128::DECIMAL(9, 0)": Decimal(128),
        "'é'": "é",
        "'\\xFF'::BLOB": b"\xff",
        f"'{uuid.UUID(int=5)}'::UUID": uuid.UUID(int=5),
        "DATE '1969-12-31'": moment.date(),
        f"TIME '{moment.time()}'": moment.time(),
        f"TIMESTAMP '{moment}'": moment,
        f"TIMESTAMPTZ '{moment}+00'": moment.replace(tzinfo=dt.timezone.utc),
        "[[1], NULL, []]": [[1], None, []],
        "{'a': {'b': 1}, 'c': [{'a': NULL::INTEGER}]}": {"a": {"b": 1}, "c": [{"a": None}]},
        "MAP {1: 'x'}": [{"key": 1, "value": "x"}],
        "INTERVAL '-1 day'": "-1 day",
        "MAP {'k': 2}": {"k": 2},
    }
    selected = ", ".join(f"{sql} AS c{i}" for i, sql in enumerate(columns))
    store.sql(f"CREATE TABLE t WITH (append_only) AS SELECT {selected}; CREATE SINK k FROM t TO 'out.avro'; REFRESH")
    store.sql("INSERT INTO t DEFAULT VALUES; REFRESH; CREATE SOURCE s FROM 'out.avro'; REFRESH")
    expected = [tuple(columns.values()), (None,) * len(columns)]
    assert [tuple(row.values()) for row in read("out.avro")] == expected
    assert [row[:-1] for row in store.sql("FROM s").fetchall()] == [row[:-1] for row in expected]


def test_a_sink_has_weights_or_tombstones_and_keeps_its_schema(store):
    store.sql("""CREATE TABLE t AS SELECT 1 AS id, 'a' AS s; CREATE SINK weighted FROM t TO 'weighted.avro';
      CREATE SINK keyed FROM t TO 'keyed' WITH (format = 'avro', key = 'id'); REFRESH; DELETE FROM t; REFRESH""")
    assert read("weighted.avro") == [{"id": 1, "s": "a", "_weight": weight} for weight in (1, -1)]
    assert read("keyed") == [{"id": 1, "s": "a", "_deleted": False}, {"id": 1, "s": None, "_deleted": True}]
    for change in ["ADD n INTEGER", "ALTER id TYPE BIGINT"]:
        with pytest.raises(deltaic.ConflictError, match="has a header with the old schema"):
            store.sql(f"ALTER TABLE t {change}")
    with pytest.raises(deltaic.QueryError, match=r"'count_star\(\)' is no name for Avro"):
        store.sql("CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t; CREATE SINK k FROM v TO 'v.avro'")
