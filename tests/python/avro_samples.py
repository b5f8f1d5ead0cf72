"""Schemas and records for the tests of Avro, and for its fuzzer."""

import datetime as dt
import io
import uuid
from decimal import Decimal

import fastavro

CODECS = ["null", "deflate", "snappy", "zstandard"]


def record(record_name="Row", /, **fields):
    """A field is its type, or a dict with that and its default or aliases."""

    def describe(name, field):
        is_whole = isinstance(field, dict) and ("default" in field or "aliases" in field)
        return {"name": name, **(field if is_whole else {"type": field})}

    return {"type": "record", "name": record_name, "fields": [describe(*field) for field in fields.items()]}


def container(schema, records, **options):
    file = io.BytesIO()
    fastavro.writer(file, schema, records, **options)
    return file.getvalue()


def logical(base, name, /, **more):
    return {"type": base, "logicalType": name, **more}


MOMENT = dt.datetime(1969, 12, 31, 23, 59, 58, 123000)
INSTANT = MOMENT.replace(tzinfo=dt.timezone.utc)
ZONED = "TIMESTAMP WITH TIME ZONE"

#: For each field: its type in Avro and here, and a value.
VALUES = {
    "flag": ("boolean", "BOOLEAN", True),
    "small": ("int", "INTEGER", -(2**31)),
    "large": ("long", "BIGINT", -(2**63)),
    "single": ("float", "FLOAT", 0.1),
    "twice": ("double", "DOUBLE", 5e-324),
    "endless": ("double", "DOUBLE", float("-inf")),
    "raw": ("bytes", "BLOB", b"\x00\xff\\x"),
    "text": ("string", "VARCHAR", "2026-01-01"),
    "absent": (["null", "int"], "INTEGER", None),
    "present": (["string", "null"], "VARCHAR", "é 😀"),
    "suit": ({"type": "enum", "name": "cards.Suit", "symbols": ["hearts", "spades"]}, "VARCHAR", "spades"),
    "suits": ({"type": "array", "items": "cards.Suit"}, "VARCHAR[]", ["hearts", "spades"]),
    "pair": ({"type": "fixed", "name": "Pair", "size": 2}, "BLOB", b"ab"),
    "inner": (
        record("Inner", a="Pair", b={"type": "array", "items": "int"}),
        "STRUCT(a BLOB, b INTEGER[])",
        {"a": b"cd", "b": []},
    ),
    "counts": ({"type": "map", "values": "long"}, "JSON", {"a": 1, 'b"': 2}),
    "either": (["int", "string"], "JSON", "x"),
    "chain": (
        ["null", record("Link", n="int", next=["null", "Link"]), "int"],
        "JSON",
        {"n": 1, "next": {"n": 2, "next": None}},
    ),
    "price": (logical("bytes", "decimal", precision=10, scale=2), "DECIMAL(10,2)", Decimal("-1.28")),
    "wide": (logical("fixed", "decimal", name="Wide", size=16, precision=38), "DECIMAL(38,0)", Decimal("9" * 38)),
    "id": (logical("string", "uuid"), "UUID", uuid.UUID(int=2**127 + 5)),
    "day": (logical("int", "date"), "DATE", dt.date(1, 2, 3)),
    "milli": (logical("int", "time-millis"), "TIME", MOMENT.time()),
    "micro": (logical("long", "time-micros"), "TIME", dt.time(0, 0, 0, 1)),
    "instant": (logical("long", "timestamp-millis"), ZONED, INSTANT),
    "finer": (logical("long", "timestamp-micros"), ZONED, INSTANT.replace(microsecond=1)),
    "wall": (logical("long", "local-timestamp-millis"), "TIMESTAMP", MOMENT),
    "walls": (logical("long", "local-timestamp-micros"), "TIMESTAMP", MOMENT.replace(year=9999)),
}
EVERYTHING = record(**{name: theirs for name, (theirs, _, _) in VALUES.items()})


def connect(base, name, /, **more):
    """An optional field as Kafka Connect's Avro converters describe it."""
    return {"type": ["null", {"type": base, "connect.name": name, **more}], "default": None}


_SCALE = {"scale": "2", "connect.decimal.precision": "10"}
_ROW = record(
    "Value",
    id={"type": "int", "connect.type": "int16"},
    price=connect(
        "bytes",
        "org.apache.kafka.connect.data.Decimal",
        logicalType="decimal",
        precision=10,
        scale=2,
        **{"connect.parameters": _SCALE},
    ),
    free=[
        "null",
        {**record("Free", scale="int", value="bytes"), "connect.name": "io.debezium.data.VariableScaleDecimal"},
    ],
    day=connect("int", "io.debezium.time.Date"),
    seen=connect("long", "io.debezium.time.MicroTimestamp"),
    raw=["null", "bytes"],
    body=["null", "string"],
)
KEY = record("Key", id="int")
ENVELOPE = record(
    "Envelope",
    before=["null", _ROW],
    after=["null", "Value"],
    source=record("Source", ts_ms="long", lsn=["null", "long"]),
    op="string",
)


def _change(op, key, lsn, body="large"):
    row = {
        "id": key,
        "price": Decimal("-12.34"),
        "free": {"scale": 1, "value": b"\x0f"},
        "day": -1,
        "seen": 1,
        "raw": b"\xff",
        "body": body,
    }
    images = (
        {"before": {**dict.fromkeys(row), "id": key}, "after": None} if op == "d" else {"before": None, "after": row}
    )
    return {"id": key}, {**images, "source": {"ts_ms": lsn, "lsn": lsn}, "op": op}


UNAVAILABLE = "__debezium_unavailable_value"
#: Pairs of a key and a value.
CHANGES = [
    _change("r", 1, 1),
    _change("c", 2, 2, "small"),
    _change("u", 1, 3, UNAVAILABLE),
    _change("d", 1, 4),
    ({"id": 1}, None),
    _change("c", 3, 4, UNAVAILABLE),
]
_REST = (Decimal("-12.34"), Decimal("1.5"), dt.date(1969, 12, 31), dt.datetime(1970, 1, 1, 0, 0, 0, 1), b"\xff")
ROWS_AFTER_CHANGES = [(2, *_REST, "small"), (3, *_REST, "large")]
