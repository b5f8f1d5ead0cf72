"""A database of its own for each test of a PostgreSQL source or sink, and a table with every common type."""

import itertools
from collections import Counter

from jobs import eventually
from postgres import Postgres

NUMBERS = itertools.count()


class Database:
    def __init__(self, server):
        self.server, self.name = server, f"d{next(NUMBERS)}"
        with server.connect() as connection:
            connection.execute(f"CREATE DATABASE {self.name}")
        self.uri = server.uri(self.name)
        self._connection = self.connect()

    def connect(self):
        return self.server.connect(self.name)

    def __call__(self, sql, *params):
        """The rows of the last statement, if it has any."""
        cursor = self._connection.execute(sql, params or None, prepare=False)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else None

    def restart(self, mode="fast", meanwhile=lambda: None):
        self.server.stop(mode)
        meanwhile()
        self.server.start()
        self._connection = self.connect()

    def source(self, table, options="", name=None, columns=""):
        options = f"table = 'public.{table}'" + (options and f", {options}")
        return f"CREATE OR REPLACE SOURCE {name or table} {columns} FROM '{self.uri}' WITH ({options});"

    def sink(self, relation, table="copy", options=""):
        options = f"table = 'public.{table}'" + (options and f", {options}")
        return f"CREATE OR REPLACE SINK {table} FROM {relation} TO '{self.uri}' WITH ({options});"

    def slots(self):
        return [name for (name,) in self("SELECT slot_name FROM pg_replication_slots WHERE database = %s", self.name)]

    def published(self):
        return sorted(name for (name,) in self("SELECT tablename FROM pg_publication_tables"))

    def is_untouched(self):
        return not self.slots() and not self(
            "SELECT FROM pg_publication UNION ALL SELECT FROM pg_event_trigger "
            "UNION ALL SELECT FROM pg_namespace WHERE starts_with(nspname, 'deltaic_')"
        )

    def drop_slots(self):
        def is_done():
            mine = f"FROM pg_replication_slots WHERE database = '{self.name}'"
            self(f"SELECT pg_terminate_backend(active_pid, 5000) {mine} AND active")
            self(f"SELECT pg_drop_replication_slot(slot_name) {mine} AND NOT active")
            return not self.slots()

        eventually(is_done)

    def close(self):
        self.drop_slots()
        self._connection.close()


def start_server(**settings):
    return Postgres(wal_level="logical", **{"fsync": "off", "autovacuum": "off", **settings})


def add_odd_role(server):
    """Each of its settings changes how values are written, unless a client asks for its own."""
    odd = {"DateStyle": "German", "IntervalStyle": "sql_standard", "bytea_output": "escape", "extra_float_digits": -3}
    with server.connect() as connection:
        connection.execute("CREATE ROLE odd SUPERUSER LOGIN")
        for name, value in {**odd, "TimeZone": "Asia/Kathmandu"}.items():
            connection.execute(f"ALTER ROLE odd SET {name} = '{value}'")


def bag(rows):
    return Counter(map(repr, rows))


def assert_equal(pg, store, table, columns="*", relation=None):
    """The source or view has the rows of the table, and there are some."""
    rows = pg(f"SELECT {columns} FROM {table}")
    assert rows
    assert bag(store.sql(f"SELECT {columns} FROM {relation or table}").fetchall()) == bag(rows)


PRELUDE = """
CREATE TYPE mood AS ENUM ('sad', 'so so');
CREATE DOMAIN price AS numeric(8, 3) CHECK (VALUE > -5);
CREATE DOMAIN tags AS text[];"""

#: For each type: its type here, and pairs of a value as PostgreSQL reads it and as DuckDB does.
TYPES = {
    "boolean": ("BOOLEAN", ["true", "false"]),
    "smallint": ("SMALLINT", ["-32768", "32767"]),
    "integer": ("INTEGER", ["-2147483648", "7"]),
    "bigint": ("BIGINT", ["-9223372036854775808", "9223372036854775807"]),
    "real": ("FLOAT", ["3.4028235e38", "7.038531e-26", "1e-45", "NaN", "-Infinity", "0.1"]),
    "double precision": ("DOUBLE", ["1.7976931348623157e308", "5e-324", "0.1", "NaN", "Infinity", "-0"]),
    "numeric(10, 2)": ("DECIMAL(10,2)", ["-99999999.99", "0.10", "12.34"]),
    "numeric(38, 0)": ("DECIMAL(38,0)", ["9" * 38, "-1"]),
    "numeric": ("DECIMAL(38,5)", ["1", "-0.00001", "123456789012345678901234567890.5"]),
    "text": ("VARCHAR", ["", "tab\there\nline \\N \\ ü 😀", "NULL", " 007 ", "\\N"]),
    "varchar(5)": ("VARCHAR", ["abc"]),
    "char(4)": ("VARCHAR", [("ab", "ab  ")]),
    "bytea": ("BLOB", [("\\x00ff5c0a", "\\x00\\xFF\\x5C\\x0A"), ""]),
    "date": ("DATE", ["0001-01-01", "1969-12-31", "2026-02-03", "infinity", "-infinity"]),
    "time": ("TIME", ["00:00:00", "23:59:59.999999", "12:00:00.5"]),
    "timetz": ("TIME WITH TIME ZONE", ["10:11:12.5+00"]),
    "timestamp": ("TIMESTAMP", ["1900-01-02 03:04:05.678901", "2026-12-31 00:00:00", "infinity", "-infinity"]),
    "timestamptz": ("TIMESTAMP WITH TIME ZONE", ["2026-03-29 02:30:00.25+02", "1960-01-01 00:00:00+00", "infinity"]),
    "interval": ("INTERVAL", ["3 days 04:05:06.789", ("-0.5 seconds", "-500 milliseconds"), "0 seconds"]),
    "uuid": ("UUID", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000"]),
    "json": ("JSON", ['{"b": 1,  "a": [null]}', '"x"']),
    "jsonb": ("JSON", ['{"a": "q\\"\\t", "b": 1.50}', "null"]),
    "inet": ("VARCHAR", ["10.0.0.0/8"]),
    "mood": ("VARCHAR", ["so so"]),
    "price": ("DECIMAL(8,3)", ["-4.125"]),
    "integer[]": ("INTEGER[]", [("{1,NULL,-3}", "[1, NULL, -3]"), ("{}", "[]")]),
    "text[]": ("VARCHAR[]", [('{"a,b","","NULL",NULL,"q\\"\\\\",x}', "['a,b', '', 'NULL', NULL, 'q\"\\\\', x]")]),
    "numeric(4, 1)[]": ("DECIMAL(4,1)[]", [("{1.5,2}", "[1.5, 2]")]),
    "uuid[]": ("UUID[]", [("{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}", "[a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11]")]),
    "mood[]": ("VARCHAR[]", [('{sad,"so so"}', "[sad, 'so so']")]),
}

#: The same for what Debezium's default settings round or leave out.
RARE_TYPES = {
    "date ": ("DATE", [("0044-03-15 BC", "0044-03-15 (BC)"), "12345-06-07", "0026-02-01"]),
    "timestamp ": ("TIMESTAMP", [("0044-03-15 10:00:00.5 BC", "0044-03-15 (BC) 10:00:00.5"), "12345-06-07 08:09:10"]),
    "timestamptz ": ("TIMESTAMP WITH TIME ZONE", [("0044-03-15 10:00:00+00 BC", "0044-03-15 (BC) 10:00:00+00")]),
    "time ": ("TIME", ["24:00:00"]),
    "timetz ": ("TIME WITH TIME ZONE", ["10:11:12-05:30"]),
    "interval ": ("INTERVAL", [("1 year -2 mons 3 days -04:05:06.7", "10 months 3 days -14706700 milliseconds")]),
    "numeric(60, 2)": ("VARCHAR", ["1" * 50 + ".50", "NaN"]),
    "numeric(3, -2)": ("DECIMAL(5,0)", ["12300"]),
    "integer[][]": ("INTEGER[][]", [("{{1,2},{3,NULL}}", "[[1, 2], [3, NULL]]")]),
    "tags": ("VARCHAR[]", [("{a}", "[a]")]),
    "bytea[]": ("BLOB[]", [('{"\\\\x41"}', "[A]")]),
    "timestamptz[]": (
        "TIMESTAMP WITH TIME ZONE[]",
        [("{2026-01-01 00:00+01,infinity}", "[2025-12-31 23:00:00+00, infinity]")],
    ),
    "int4range": ("VARCHAR", ["[1,5)"]),
    "bit(3)": ("VARCHAR", ["101"]),
    "point": ("VARCHAR", ["(1,2.5)"]),
}
MOST_VALUES = 7


def value_at(values, number, side):
    """Each column ends in NULL."""
    value = values[number] if number < len(values) else None
    return value[side] if isinstance(value, tuple) else value


def create_typed_table(pg, types):
    columns = ", ".join(f"c{i} {name}" for i, name in enumerate(types))
    pg(f"{PRELUDE} CREATE TABLE typed (id integer PRIMARY KEY, {columns})")


def fill_typed_table(pg, types, first_id):
    for number in range(MOST_VALUES):
        row = [value_at(values, number, 0) for _, values in types.values()]
        pg(f"INSERT INTO typed VALUES (%s{', %s' * len(row)})", first_id + number, *row)
