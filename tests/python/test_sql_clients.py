"""Real drivers against the SQL port. A real PostgreSQL has the same tables, and each driver must see no difference."""

import asyncio
import fcntl
import json
import os
import re
import subprocess
from pathlib import Path

import adbc_driver_postgresql.dbapi as adbc
import asyncpg
import psycopg
import pytest
import sqlalchemy

from postgres import Postgres
from serving import SqlServer, psql

pytestmark = pytest.mark.xdist_group("clients")
CLIENTS = Path(__file__).parent.parent / "clients"

#: Each column's type here and there, and its values. A pair is the text of a value here and there.
COLUMNS = {
    "flag": ("BOOLEAN", "boolean", ["true", "false"]),
    "tiny": ("TINYINT", "smallint", ["-128", "127"]),
    "small": ("SMALLINT", "smallint", ["-32768", "32767"]),
    "usual": ("INTEGER", "integer", ["-2147483648", "2147483647"]),
    "big": ("BIGINT", "bigint", ["-9223372036854775808", "9223372036854775807"]),
    "utiny": ("UTINYINT", "smallint", ["255"]),
    "usmall": ("USMALLINT", "integer", ["65535"]),
    "uusual": ("UINTEGER", "bigint", ["4294967295"]),
    "ubig": ("UBIGINT", "numeric", ["18446744073709551615", "0"]),
    "huge": ("HUGEINT", "numeric", ["-170141183460469231731687303715884105727", "10000"]),
    "uhuge": ("UHUGEINT", "numeric", ["340282366920938463463374607431768211455"]),
    "bignum": ("BIGNUM", "numeric", ["1" + "0" * 59 + "7"]),
    "single": ("REAL", "real", ["1.1", "-Infinity", "3.4e38"]),
    "twice": ("DOUBLE", "double precision", ["0.1", "NaN", "-1.5e-300"]),
    "price": ("DECIMAL(10,2)", "numeric(10,2)", ["-12345678.90", "0.05", "0"]),
    "exact": ("DECIMAL(38,20)", "numeric(38,20)", ["123456789012345678.00000000000000000001", "0.00001"]),
    "words": ("VARCHAR", "text", ['it\'s "é"\t😀\\N,\n', "", "NULL"]),
    "mood": ("ENUM ('sad', 'glad')", "text", ["glad"]),
    "bytes": ("BLOB", "bytea", [(r"\x00\xFF\x5C", r"\x00ff5c"), ""]),
    "day": ("DATE", "date", ["2026-02-28", "1969-12-31", "9999-12-30"]),
    "clock": ("TIME", "time", ["23:59:59.999", "00:00:00"]),
    "zoned": ("TIMETZ", "timetz", ["12:00:00.5+05:30", "01:02:03-08"]),
    "stamp": ("TIMESTAMP", "timestamp", ["2026-01-02 03:04:05.678", "1969-12-31 23:59:59"]),
    "seconds": ("TIMESTAMP_S", "timestamp", ["2026-01-02 03:04:05"]),
    "millis": ("TIMESTAMP_MS", "timestamp", ["2026-01-02 03:04:05.007"]),
    "nanos": ("TIMESTAMP_NS", "text", ["2026-01-02 03:04:05.123456789"]),
    "instant": ("TIMESTAMPTZ", "timestamptz", ["2026-07-02 03:04:05.678+02", "1960-01-01 00:00:00+00"]),
    "span": ("INTERVAL", "interval", ["1 day 02:03:04.5", "00:00:00", "-3 days"]),
    "identity": ("UUID", "uuid", ["f81d4fae-7dec-11d0-a765-00a0c91e6bf6", "00000000-0000-0000-0000-000000000001"]),
    "bits": ("BIT", "varbit", ["101100111"]),
    "document": ("JSON", "json", ['{"a":[1,null,"x"]}', '"text"']),
    "numbers": ("INTEGER[]", "integer[]", [("[1, NULL, -3]", "{1,NULL,-3}"), ("[]", "{}")]),
    "fixed": ("DOUBLE[2]", "double precision[]", [("[0.5, 2]", "{0.5,2}")]),
    "texts": ("VARCHAR[]", "text[]", [(r"""['a "b"', '', 'NULL', '{,}\\']""", r'{"a \"b\"","","NULL","{,}\\"}')]),
    "prices": ("DECIMAL(5,2)[]", "numeric(5,2)[]", [("[1.5, 100]", "{1.5,100}")]),
    "nested": ("INTEGER[][]", "json", ["[[1,2],[],[3]]"]),
    "record": ("STRUCT(a INT, b VARCHAR)", "json", [("{'a': 1, 'b': 'x'}", '{"a":1,"b":"x"}')]),
    "lookup": ("MAP(VARCHAR, INT)", "json", [("{k=1}", '{"k":1}')]),
}
#: What few drivers' own types can hold.
EXTREMES = {
    "day": ("DATE", "date", ["infinity", "-infinity", ("0044-03-15 (BC)", "0044-03-15 BC"), "12345-01-01"]),
    "clock": ("TIME", "time", ["24:00:00", "00:00:00.000001"]),
    "zoned": ("TIMETZ", "timetz", ["23:59:59.999999-15:59:59"]),
    "stamp": (
        "TIMESTAMP",
        "timestamp",
        ["infinity", "-infinity", ("0001-12-31 (BC) 01:02:03.000004", "0001-12-31 01:02:03.000004 BC")],
    ),
    "instant": (
        "TIMESTAMPTZ",
        "timestamptz",
        ["infinity", "1800-01-01 00:00:00+00", "2026-10-25 00:30:00+00", "2026-10-25 01:30:00+00"],
    ),
    "span": (
        "INTERVAL",
        "interval",
        ["14 months -3 days 100:00:00", "-1 month 1 day -00:00:00.000001", "1 year", "-3 days -00:00:01"],
    ),
    "instants": (
        "TIMESTAMPTZ[]",
        "timestamptz[]",
        [("['2026-01-01 00:00:00+00', NULL]", '{"2026-01-01 00:00:00+00",NULL}')],
    ),
    "blobs": ("BLOB[]", "bytea[]", [("['ab']", r'{"\\x6162"}')]),
}
SCHEMA = """
CREATE TABLE "Line" ("order" INT, n INT, code TEXT NOT NULL DEFAULT 'none', price DECIMAL(8,3) CHECK (price > 0),
  serial_number INT UNIQUE, PRIMARY KEY (n, "order"));
CREATE INDEX by_code ON "Line" (code, price);
COMMENT ON TABLE "Line" IS 'What was sold'; COMMENT ON COLUMN "Line".code IS 'Its code';
CREATE VIEW codes AS SELECT code, n FROM "Line";
CREATE MATERIALIZED VIEW sold AS SELECT code, count(*) AS lines FROM "Line" GROUP BY code;
CREATE SCHEMA archive; CREATE TABLE archive.old (at_time TIMESTAMPTZ)"""


def fill(connection, table, columns, side):
    def literal(values, row):
        value = values[row] if row < len(values) else None
        value = value[side] if isinstance(value, tuple) else value
        return "NULL" if value is None else "'" + value.replace("'", "''") + "'"

    definition = ", ".join(f"{name} {types[side]}" for name, (*types, _) in columns.items())
    for name in (table, f"{table}_copy"):
        connection.execute(f"CREATE TABLE {name} (id INT, {definition})")
    for row in range(5):
        cells = ", ".join(literal(values, row) for *_, values in columns.values())
        connection.execute(f"INSERT INTO {table} VALUES ({row}, {cells})")


@pytest.fixture(scope="module")
def uris(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        ours = SqlServer(folder / "store")
    with ours, Postgres(fsync="off") as theirs:
        both = ours.uri(), theirs.uri().replace("postgres://", "postgresql://")
        for side, uri in enumerate(both):
            with psycopg.connect(uri, autocommit=True) as connection:
                fill(connection, "every", COLUMNS, side)
                fill(connection, "extreme", EXTREMES, side)
                connection.execute(SCHEMA)
        yield both


@pytest.fixture
def same(uris):
    """Runs a client on both. What it returns must be equal, and so must the copies that it has made."""

    def run(client, table="every"):
        outcomes = []
        for uri in uris:
            psql(uri, f"DELETE FROM {table}_copy")
            outcomes.append((client(uri), rows_as_text(uri, f"{table}_copy")))
        assert outcomes[0][0] == outcomes[1][0]
        assert outcomes[0][1] == outcomes[1][1] == rows_as_text(uris[0], table)
        return outcomes[0][0]

    return run


def rows_as_text(uri, table):
    """A driver may lay out JSON anew."""
    text = psql(uri, f"COPY (SELECT * FROM {table} ORDER BY id) TO STDOUT").decode()
    return re.split("[\t\n]", re.sub(r"(?<=[:,]) ", "", text))


@pytest.mark.parametrize("table", ["every", "extreme"])
@pytest.mark.parametrize(
    "options", ["", "(FORMAT csv, HEADER)", "WITH CSV DELIMITER ';' NULL 'none' ESCAPE '\\'", "BINARY"]
)
def test_psql_shows_and_copies_the_same_bytes(same, table, options):
    def client(uri):
        zone = "SET TIME ZONE 'Europe/Berlin'"
        copied = psql(uri, zone, f"COPY (SELECT * FROM {table} ORDER BY id) TO STDOUT {options}")
        psql(uri, f"COPY {table}_copy FROM STDIN {options}", stdin=copied)
        return copied, psql(uri, zone, f"SELECT * FROM {table} ORDER BY id").decode()

    assert len(same(client, table)[0]) > 100


def test_psql_describes_the_same_objects(uris):
    def describe(uri):
        commands = [
            r"\d",
            r"\dt archive.*",
            r"\di",
            r"\d every",
            r'\d "Line"',
            r"\d codes",
            r"\d sold",
            r"\d archive.old",
        ]
        text = psql(uri, r"\pset format unaligned", *commands).decode()
        for ours, theirs in [
            ("main", "public"),
            ("deltaic", "postgres"),
            ("hash", "btree"),
            ("'none'", "'none'::text"),
        ]:
            text = text.replace(theirs, ours)
        return re.sub(r"CHECK .*", "CHECK", text.replace("Line_price_check", "Line_check")).splitlines()

    assert describe(uris[0]) == describe(uris[1])
    shown = psql(uris[0], r"\d+ sold", r'\d+ "Line"', r"\dn", r"\l", r"\du", r"\df", r"\d by_code").decode()
    assert all(part in shown for part in ["GROUP BY code", "Its code", "(price > 0)", "archive", "store"])


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg(same, binary):
    def client(uri):
        with psycopg.connect(uri) as connection:
            cursor = connection.cursor(binary=binary)
            rows = cursor.execute("SELECT * FROM every WHERE id >= %s ORDER BY id", [0]).fetchall()
            types = [(column.type_code, column.precision, column.scale) for column in cursor.description]
            names = [column.name for column in cursor.description]

            def parameter(name, oid, value):
                if name == "bits" and binary and value:
                    return "".join(f"{byte:08b}" for byte in value[4:])[: value[3]]
                return psycopg.types.json.Json(value) if oid == 114 and value is not None else value

            values = [
                [parameter(n, t[0], value) for n, t, value in zip(names, types, row, strict=True)] for row in rows
            ]
            cursor.executemany(f"INSERT INTO every_copy VALUES ({', '.join(['%s'] * len(types))})", values)
            return repr(rows).replace("Etc/UTC", "UTC"), types

    assert "Decimal('-12345678.90')" in same(client)[0]


def test_the_bounds_that_bi_tools_write_are_the_same_times(uris):
    query = """SELECT TO_DATE('2026-01-05', 'YYYY-MM-DD'),
               TO_TIMESTAMP('2026-07-05 01:02:03.000400', 'YYYY-MM-DD HH24:MI:SS.US'),
               TIMESTAMP '2026-07-05 01:02:03' >= to_timestamp('2026-07-05 01:02:03', 'YYYY-MM-DD HH24:MI:SS')"""
    ours, theirs = (psql(uri, "SET TIME ZONE 'Asia/Tokyo'", f"COPY ({query}) TO STDOUT") for uri in uris)
    assert ours == theirs == b"2026-01-05\t2026-07-05 01:02:03.0004+09\tt\n"


def test_asyncpg(same):
    async def client(uri):
        async with asyncpg.create_pool(uri, min_size=1, max_size=1) as pool:
            rows = await pool.fetch("SELECT * FROM every WHERE id >= $1 ORDER BY id", 0)
            places = ", ".join(f"${number + 1}" for number in range(len(rows[0])))
            await pool.executemany(f"INSERT INTO every_copy VALUES ({places})", rows[:2])
            await pool.copy_records_to_table("every_copy", records=rows[2:])
            async with pool.acquire() as connection, connection.transaction():
                query = "SELECT id + $1, price * $2 FROM every WHERE id = ANY($3) ORDER BY id"
                fetched = [tuple(row) async for row in connection.cursor(query, 10, 2, [0, 1, 4], prefetch=2)]
            return repr([tuple(row) for row in rows]), fetched

    assert [first for first, _ in same(lambda uri: asyncio.run(client(uri)))[1]] == [10, 11, 14]


def test_sqlalchemy(same):
    def client(uri):
        engine = sqlalchemy.create_engine(uri.replace("postgresql:", "postgresql+psycopg:"))
        inspector, metadata = sqlalchemy.inspect(engine), sqlalchemy.MetaData()
        metadata.reflect(engine, views=True)
        columns = {
            name: [(c.name, repr(c.type), c.nullable, c.primary_key, c.comment) for c in table.columns]
            for name, table in metadata.tables.items()
        }
        indexes = [(i["name"], i["unique"], i["column_names"]) for i in inspector.get_indexes("Line")]
        every, copy = metadata.tables["every"], metadata.tables["every_copy"]
        with engine.begin() as connection:
            rows = connection.execute(every.select().order_by(every.c.id)).mappings().all()
            with connection.begin_nested():
                for row in rows:
                    connection.execute(copy.insert(), {name: value for name, value in row.items() if value is not None})
        found = [inspector.get_pk_constraint("Line"), inspector.get_unique_constraints("Line"), indexes]
        found += [
            inspector.get_materialized_view_names(),
            inspector.get_view_names(),
            inspector.get_table_names("archive"),
        ]
        found += [
            inspector.get_table_comment("Line"),
            inspector.has_table("missing"),
            len(inspector.get_check_constraints("Line")),
        ]
        engine.dispose()
        return columns, found, repr(rows).replace("Etc/UTC", "UTC")

    assert same(client)[1][0]["constrained_columns"] == ["n", "order"]


def test_adbc(uris):
    def client(uri):
        with adbc.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT * FROM every ORDER BY id")
            rows = cursor.fetch_arrow_table()
            plain = rows.select(["id", "flag", "big", "twice", "words", "bytes", "day", "stamp", "instant", "numbers"])
            cursor.adbc_ingest("ingested", plain)
            cursor.execute("SELECT * FROM ingested WHERE id >= $1 ORDER BY id", (0,))
            assert repr(cursor.fetch_arrow_table().to_pylist()) == repr(plain.to_pylist())
            cursor.execute("DROP TABLE ingested")
            [catalog] = (
                connection.adbc_get_objects(catalog_filter=connection.adbc_current_catalog).read_all().to_pylist()
            )
            tables = [table for schema in catalog["catalog_db_schemas"] for table in schema["db_schema_tables"]]
            listed = {
                t["table_name"]: {c["ordinal_position"]: c["column_name"] for c in t["table_columns"]} for t in tables
            }
            keys = sorted(
                (c["constraint_type"], c["constraint_column_names"])
                for t in tables
                for c in t["table_constraints"]
                if c["constraint_type"] != "CHECK"
            )
            return repr(rows.to_pylist()), rows.schema, connection.adbc_get_table_schema("Line"), listed, keys

    ours = client(uris[0])
    assert ours == client(uris[1])
    assert "sold" in ours[3]


def fetched(name, *command):
    """A folder in the cache, in which the command has run once."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deltaic" / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            subprocess.run(command, cwd=folder, check=True)
            (folder / "done").touch()
    return folder


def output_of(*command, **environment):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_node(same):
    modules = fetched("pg-8.23.1", "npm", "install", "--silent", "--prefix", ".", "pg@8.23.1") / "node_modules"
    read = same(lambda uri: json.loads(output_of("node", CLIENTS / "client.js", uri, NODE_PATH=str(modules))))
    assert (read["rows"][0]["big"], read["code"]) == ("-9223372036854775808", "42P01")


def test_jdbc(uris):
    artifact = "-Dartifact=org.postgresql:postgresql:42.7.13"
    jars = fetched("pgjdbc-42.7.13", "mvn", "-q", "-B", "dependency:copy", artifact, "-DoutputDirectory=.")
    arguments = []
    for uri, schema in zip(uris, ["main", "public"], strict=True):
        psql(uri, "DELETE FROM every_copy")
        arguments += [re.sub(r"//(\w+):?(.*)@(.*)", r"//\3?user=\1&password=\2", f"jdbc:{uri}"), schema]
    output = output_of("java", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*", CLIENTS / "Client.java", *arguments)
    ours, theirs, _ = (part.splitlines() for part in output.split("\nend\n"))
    assert sorted(ours) == sorted(theirs)
    assert {"price numeric 2 -12345678.90", "order|2|Line_pkey", "23505", "12502500 2"} <= set(ours)
    assert rows_as_text(uris[0], "every_copy") == rows_as_text(uris[1], "every_copy") == rows_as_text(uris[0], "every")
