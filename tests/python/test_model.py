"""Random definitions, options, writes, moves and reopenings under views, sinks and mirrors, with DuckDB as the model.

A definition may be refused, and must then change nothing. A write or a refresh may not fail.
DELTAIC_MODEL_SEEDS sets how many seeds run, and DELTAIC_SEED the first.
"""

import json
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import duckdb
import pytest

import deltaic
from jobs import append

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FIRST_SEED = int(os.environ.get("DELTAIC_SEED", "0"))
SEEDS = int(os.environ.get("DELTAIC_MODEL_SEEDS", "12"))
TABLES = ["a", "b"]
VIEWS = ["u", "v", "w"]
# In each of them, id is unique.
QUERIES = [
    "SELECT id, n FROM {x} WHERE id % 3 <> 0",
    "SELECT id, f(n) AS n FROM {x}",
    "SELECT id % 4 AS id, max(n) AS n FROM {x} GROUP BY 1",
    "SELECT l.id, r.n FROM {x} l JOIN {y} r USING (id)",
    "SELECT id, n FROM {x} WHERE id NOT IN (SELECT id + 1 FROM {y})",
    "SELECT id, n FROM {x} ORDER BY id DESC LIMIT 4",
]


def rows_of(lines):
    """What a consumer holds who compares text, and takes a missing column for NULL."""
    held, by_key = Counter(), {}
    for line in lines:
        record = json.loads(line, parse_int=str, parse_float=str)
        weight, deleted = int(record.pop("_weight", 1)), record.pop("_deleted", None)
        row = frozenset((name, value) for name, value in record.items() if value is not None)
        if deleted is not None:
            by_key[record["id"]] = None if deleted else row
            continue
        held[row] += weight
        assert held[row] >= 0, f"{line} takes back what was not written"
    return +held + Counter(row for row in by_key.values() if row is not None)


class Model:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.duck = duckdb.connect()
        self.numbers = iter(range(1, 10**6))
        self.home = Path.cwd()
        self.project = self.home / "project0"
        self.sinks = {}
        self.grows_only = set()
        self.frozen = {}
        (self.project / "inbox").mkdir(parents=True)
        self.open()
        self.both("CREATE MACRO f(x) AS x")
        self.duck.sql("CREATE TABLE s (id INTEGER, n INTEGER)")
        self.store.sql("CREATE SOURCE s (id INTEGER, n INTEGER) FROM 'inbox'")
        self.both("CREATE TABLE a (id INTEGER, n SMALLINT)")
        self.duck.sql("CREATE TABLE b (id INTEGER, n SMALLINT)")
        self.store.sql("CREATE TABLE b (id INTEGER PRIMARY KEY, n SMALLINT)")
        for name in VIEWS:
            self.define_view(name)
        self.mirrored = [self.rng.choice(TABLES), self.rng.choice(VIEWS)]
        for name in self.mirrored:
            self.mirror.sql(f"CREATE SOURCE {name} FROM 'store' WITH (format = 'deltaic', table = '{name}')")
        for step in (self.insert, self.insert, self.deliver_file, self.add_sink, self.add_sink):
            step()

    def open(self):
        os.chdir(self.project)
        self.store, self.mirror = deltaic.open("store"), deltaic.open("mirror")

    def close(self):
        self.store.close()
        self.mirror.close()

    def both(self, statement):
        print(statement)
        self.store.sql(statement)
        self.duck.sql(statement)

    def define(self, ours, theirs=None):
        version = self.store.version
        try:
            self.store.sql(ours)
        except deltaic.ConflictError as error:
            print(ours, "-- refused:", error)
            assert self.store.version == version
            return False
        print(ours)
        if theirs:
            self.duck.sql(theirs)
        return True

    def insert(self):
        rows = ", ".join(f"({next(self.numbers)}, {self.rng.randrange(9)})" for _ in range(self.rng.randint(1, 12)))
        self.both(f"INSERT INTO {self.rng.choice(TABLES)} (id, n) VALUES {rows}")

    def change_rows(self):
        table, some = self.rng.choice(TABLES), f"id % 5 = {self.rng.randrange(5)}"
        if table not in self.grows_only:
            self.both(self.rng.choice([f"DELETE FROM {table}", f"UPDATE {table} SET n = 9 - n"]) + f" WHERE {some}")

    def deliver_file(self):
        rows = [{"id": next(self.numbers), "n": self.rng.randrange(9)} for _ in range(self.rng.randint(1, 30))]
        append(f"inbox/{rows[0]['id']}.ndjson", *rows)
        self.duck.executemany("INSERT INTO s VALUES ($id, $n)", rows)

    def consume_files(self):
        self.check()
        for file in sorted(Path("inbox").iterdir())[::2]:
            file.unlink()

    def redefine_source(self):
        columns = self.rng.choice(["id INTEGER, n INTEGER", "id INTEGER, n INTEGER, unused VARCHAR"])
        key = self.rng.choice(["", " WITH (key = 'id')"])
        self.define(f"CREATE OR REPLACE SOURCE s ({columns}) FROM 'inbox'{key}")

    def define_view(self, name=None):
        name = name or self.rng.choice(VIEWS)
        inputs = [*TABLES, "s", *VIEWS[: VIEWS.index(name)]]
        query = self.rng.choice(QUERIES).format(x=self.rng.choice(inputs), y=self.rng.choice(inputs))
        self.define(
            f"CREATE OR REPLACE MATERIALIZED VIEW {name} WITH (p = 1) AS {query}",
            f"CREATE OR REPLACE VIEW {name} AS {query}",
        )

    def alter(self):
        table = self.rng.choice(TABLES)
        column, _, kind = self.rng.choice(["id BIGINT", "n INTEGER", "n DOUBLE", "id DOUBLE"]).partition(" ")
        now = self.duck.sql(f"SELECT {column} FROM {table}").types[0]
        widens = now == "SMALLINT" or (now == "INTEGER" and kind != "INTEGER")
        statement = self.rng.choice(
            [
                f"ALTER TABLE {table} ADD COLUMN c{next(self.numbers)} INT {self.rng.choice(['', 'DEFAULT 7'])}",
                f"CREATE OR REPLACE MACRO f(x) AS {self.rng.choice(['x', 'x + 1', 'x::DOUBLE', 'x::BIGINT'])}",
                *[f"ALTER TABLE {table} ALTER {column} TYPE {kind}"] * widens,
            ]
        )
        self.define(statement, statement)

    def set_option(self):
        table, view, grows_only = self.rng.choice(TABLES), self.rng.choice(VIEWS), self.rng.random() < 0.5
        if self.rng.random() < 0.5:
            if self.define(f"ALTER TABLE {table} SET (append_only = {grows_only})"):
                (self.grows_only.add if grows_only else self.grows_only.discard)(table)
            return
        self.define(
            self.rng.choice(
                [
                    f"ALTER TABLE {table} SET (retain_n = 1)",
                    f"ALTER MATERIALIZED VIEW {view} SET (retain_n = 1)",
                    f"ALTER MATERIALIZED VIEW {view} SET (refresh = '{self.rng.choice(['on_commit', 'manual'])}')",
                    "CALL compact()",
                ]
            )
        )

    def add_sink(self):
        name, read = f"k{self.rng.randrange(3)}", self.rng.choice(TABLES + VIEWS)
        form, file = self.rng.choice(["", "WITH (weights = true)", "WITH (key = 'id')"]), f"k{next(self.numbers)}.out"
        if self.define(f"CREATE OR REPLACE SINK {name} FROM {read} TO '{file}' {form}"):
            self.sinks[name] = read, [file]

    def rotate(self):
        for _, files in self.sinks.values():
            if Path(files[-1]).exists():
                files.insert(-1, str(Path(files[-1]).rename(f"{files[-1]}.{next(self.numbers)}")))

    def reopen(self):
        self.close()
        relocate = self.rng.choice([None, shutil.move, shutil.copytree])
        print("reopen", relocate)
        if relocate:
            old, self.project = self.project, self.home / f"project{next(self.numbers)}"
            relocate(old, self.project)
            self.frozen |= {file: file.read_bytes() for file in old.glob("k*")}
        self.open()

    def check(self):
        print("REFRESH")
        self.store.refresh()
        self.mirror.refresh()
        for name in [*TABLES, "s", *VIEWS]:
            query = f"SELECT {'id, n' if name == 's' else '*'} FROM {name} ORDER BY id"
            expected = self.duck.sql(query).fetchall()
            assert self.store.sql(query).fetchall() == expected, name
            assert name not in self.mirrored or self.mirror.sql(query).fetchall() == expected, f"mirror of {name}"
        for name, (read, files) in self.sinks.items():
            self.duck.sql(f"COPY (FROM {read}) TO '{self.home}/expected.ndjson'")
            written = [line for file in files if Path(file).exists() for line in Path(file).read_text().splitlines()]
            assert rows_of(written) == rows_of((self.home / "expected.ndjson").read_text().splitlines()), name
        assert {file: file.read_bytes() for file in self.frozen} == self.frozen


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_every_copy_equals_the_model(seed):
    print("seed", seed)
    model = Model(seed)
    weights = {
        model.insert: 6,
        model.change_rows: 5,
        model.deliver_file: 2,
        model.consume_files: 1,
        model.redefine_source: 1,
        model.define_view: 2,
        model.alter: 4,
        model.set_option: 4,
        model.add_sink: 2,
        model.rotate: 1,
        model.reopen: 2,
        model.check: 4,
    }
    for step in model.rng.choices(list(weights), list(weights.values()), k=50):
        step()
    model.check()
    assert model.store.sql("CALL verify(); FROM s").fetchall()
    model.close()
