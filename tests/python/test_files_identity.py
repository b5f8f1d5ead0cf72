"""A function's results are reused only where it is shown to be unchanged."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import warnings
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import deltaic
from deltaic import acc

PRELUDE = """
import argparse, collections, configparser, dataclasses, decimal, enum, functools, logging, operator, os, pathlib
import re, string, sys, threading, types, typing
import numpy as np, pandas as pd, polars as pl, pyarrow as pa, requests
"""
#: A setting in which `N` is 1 or 2, and an expression that gives it back.
SETTINGS = [
    ("W, b = np.eye(2), np.array([N, 0])", "(W @ b)[0]"),
    ("A = np.array([0], dtype=f'u{N}')", "A.itemsize"),
    ("A = np.zeros((N, 2 // N))", "len(A)"),
    ("A = np.array([[0, 0], [N, 0]])[:, 0]", "A[1]"),
    ("LAYERS = [np.array([0]), np.array([N])]", "LAYERS[1][0]"),
    ("F = np.vectorize(lambda x, n=N: n)", "F(0)"),
    ("S = pd.Series([N])", "S[0]"),
    ("D = pd.DataFrame({'k': ['a'], 'n': [N]}).set_index('k')", "D.n['a']"),
    ("D = pl.DataFrame({'n': [N]})", "D['n'][0]"),
    ("T = pa.table({'n': [N]})", "T['n'][0].as_py()"),
    ("@dataclasses.dataclass(slots=True)\nclass C:\n    n: int\nc = C(N)", "c.n"),
    ("@dataclasses.dataclass\nclass C:\n    n: list = dataclasses.field(default_factory=lambda: [N])", "C().n[0]"),
    ("class C(typing.NamedTuple):\n    n: int = N", "C().n"),
    ("class C:\n    __slots__ = ('n',)\nc = C(); c.n = N", "c.n"),
    ("class B:\n    __slots__ = ('n',)\nclass C(B): pass\nc = C(); c.n = N", "c.n"),
    ("class C:\n    def __getstate__(self): return {}\nc = C(); c.n = N", "c.n"),
    ("class C:\n    n = N\n    def set(self, n): self.n = n", "C.n"),
    ("class C:\n    n_ = N", "C.n_"),
    ("class C(dict): pass\nc = C(); c.n = N", "c.n"),
    ("class E(enum.Enum):\n    A = N\n    B = 5\n    C = 6\nSOME = {E.A, E.B, E.C}", "min(e.value for e in SOME)"),
    ("D = collections.deque([N])", "D[0]"),
    ("D = collections.ChainMap({}, {'n': N})", "D['n']"),
    ("D = collections.defaultdict(lambda: N)", "D[0]"),
    ("D = {'n': N}", "D.setdefault('n', 0)"),
    ("D = {'n': N}", "D.update(m=0) or D['n']"),
    ("D = [N]; D.append(D)", "D[1][0]"),
    ("S = {'a', 'b', 'c', str(N)}", "min(S)"),
    ("PICK = operator.itemgetter(N)", "PICK([0, 1, 2])"),
    ("get = {'n': N}.get", "get('n')"),
    ("count = ([0] * N).count", "count(0)"),
    ("add = functools.partial(operator.add, N)", "add(0)"),
    ("def g(): return g.n\ng.n = N", "g()"),
    ("@functools.lru_cache(8)\ndef g(x): return N", "g(0)"),
    ("B = [N]\n@functools.cache\ndef g(): return B.pop()\ng()", "g()"),
    ("@functools.singledispatch\ndef g(x): return 0\ng.register(int, lambda x: N)", "g(0)"),
    ("P = configparser.ConfigParser(); P.read_dict({'s': {'n': N}})", "P['s']['n']"),
    ("os.environ['A'] = str(N)", "os.environ['A']"),
    ("os.environ['B'] = str(N)", "os.getenv('B', '0')"),
    ("os.environ.update({'C': ''} if N == 2 else {})", "1 + ('C' in os.environ)"),
    ("from os import environ; environ['D'] = str(N)", "environ.get('D')"),
    ("pass", "sys.argv[1]"),
    ("X = decimal.Decimal(N)", "X"),
    ("R = re.compile('a' * N)", "len(R.pattern)"),
    ("S = requests.Session(); S.headers['n'] = N", "S.headers['n']"),
    ("LOG, LOCK = logging.getLogger('x'), threading.Lock()", "LOG.debug('') or LOCK.locked() or N"),
    ("pathlib.Path(f'own{N}').mkdir(exist_ok=True); sys.path.append(f'own{N}')\n"
     "pathlib.Path(f'own{N}/rates.py').write_text(f'RATE = {N}')\n"
     "def g():\n    import rates\n    return rates.RATE", "g()"),
]  # fmt: skip
PROGRAM = """
import json, sys, deltaic
with deltaic.open("store") as store:
    for i, text in enumerate(json.load(sys.stdin)):
        names = {"__name__": "__main__", "N": int(sys.argv[1])}
        exec(text, names)
        saved = store.read_storage("data/a", delta=True).map(n=names["f"]).save(f"t{i}")
        print(saved.counts["n"].done, saved.select("n").fetchall()[0][0])
"""


@pytest.fixture(autouse=True)
def folder():
    Path("data").mkdir()
    for name in "ab":
        Path("data", name).write_text(name)


def save(store, function, **options):
    saved = store.read_storage("data", delta=True).map(n=function, **options).save("t")
    return saved.counts["n"].done, [n for (n,) in store.sql("SELECT n FROM t ORDER BY file.path").fetchall()]


def test_each_kind_of_constant_is_reused_by_another_process_until_it_changes():
    texts = [f"{PRELUDE}{setting}\ndef f(file) -> int:\n    return int({use})" for setting, use in SETTINGS]
    for seed, (n, calls) in enumerate([(1, 1), (1, 0), (2, 1)]):
        done = subprocess.run(
            [sys.executable, "-B", "-W", "error::UserWarning", "-c", PROGRAM, str(n)],
            input=json.dumps(texts),
            env={**os.environ, "PYTHONHASHSEED": str(seed)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        lines = zip(SETTINGS, done.stdout.splitlines(), strict=True)
        assert [(setting, line) for setting, line in lines if line != f"{calls} {n}"] == []


def test_what_cannot_be_compared_runs_again_and_is_named_until_it_is_pinned(store):
    prices = sqlite3.connect(":memory:")

    def price(file):
        return prices.execute("PRAGMA user_version").fetchone()[0]

    for n in (1, 1, 2):
        prices.execute(f"PRAGMA user_version = {n}")
        with pytest.warns(UserWarning, match=r"t: n runs on every record.* prices \(a sqlite3.Connection\).*version="):
            assert save(store, price) == (2, [n, n])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [save(store, price, version="1")[0] for _ in range(2)] == [2, 0]
    with pytest.warns(UserWarning, match="eval"):
        save(store, lambda file: eval("1"))
    with pytest.warns(UserWarning, match="random.choice"):
        save(store, lambda file: random.choice([1]))


def test_a_scan_that_cannot_be_compared_runs_again(store):
    factor = sqlite3.connect(":memory:", check_same_thread=False)

    def run(n, **pin):
        factor.execute(f"PRAGMA user_version = {n}")
        scan = acc.scan(lambda state, row: (0, factor.execute("PRAGMA user_version").fetchone()[0]), 0, **pin)
        store.trickle("t").along("i").accumulate(n=scan).merge("u", pk="i")
        return store.sql("SELECT n FROM u").fetchall()

    store.sql("CREATE TABLE t AS SELECT 1 AS i")
    with pytest.warns(UserWarning, match="factor"):
        assert (run(1), run(2)) == ([(1,)], [(2,)])
    assert run(3, version=1) == run(4, version=1) == [(3,)]


def test_constants_count_as_they_are_at_the_save(store):
    rate = 1
    chain = store.read_storage("data/a", delta=True).map(n=lambda file: rate).select("n")
    assert chain.save("t").fetchall() == [(1,)]
    rate = 2
    assert chain.save("t").fetchall() == [(2,)]


def test_what_a_function_only_writes_or_fills_itself_is_no_change(store):
    log, cache, total = [], {}, 0

    def size(file):
        nonlocal total
        total += 1
        log.append(file.path)
        return cache.setdefault(file.path, file.size)

    assert save(store, size) == (2, [1, 1])
    log.clear()
    total = 7
    assert save(store, size) == (0, [1, 1])
    cache["a"] = 5
    assert save(store, size) == (2, [5, 1])


@pytest.mark.parametrize("parallel", [0, 2])
def test_a_file_that_a_function_opens_is_one_of_its_inputs(store, parallel):
    def run():
        loaded = {}

        def scaled(file):
            with Path("calls.log").open("a") as log:
                log.write(file.read_text())
            if not loaded:
                loaded["rate"] = int(Path("rate").read_text())
            return loaded["rate"] * int(Path(f"labels/{file.path}.txt").read_text())

        saved = store.read_storage("data", delta=True).settings(parallel=parallel).map(n=scaled).save("t")
        return saved.counts["n"].done, sorted(n for (n,) in saved.select("n").fetchall())

    Path("labels").mkdir()
    for name, text in {"rate": "10", "labels/a.txt": "1", "labels/b.txt": "2"}.items():
        Path(name).write_text(text)
    assert run() == (2, [10, 20])
    Path("rate").write_text("10")
    assert run() == (0, [10, 20])
    Path("labels/b.txt").write_text("3")
    assert (run(), run()) == ((1, [10, 30]), (0, [10, 30]))
    Path("rate").write_text("20")
    assert (run(), run()) == ((2, [20, 60]), (0, [20, 60]))
    store.delete_dataset("t")
    assert store.sql("FROM deltaic_objects()").fetchall() == []


@pytest.mark.parametrize("reader", ["pyarrow", "folder", "duckdb", "program"])
def test_a_file_that_a_function_names_for_native_code_is_one_of_its_inputs(store, reader):
    here = Path.cwd()
    read = {
        "pyarrow": lambda: pq.read_table("r.parquet")["n"][0].as_py(),
        "folder": lambda: pq.read_table(here / "r.parquet")["n"][0].as_py(),
        "duckdb": lambda: duckdb.sql("SELECT n FROM 'r.parquet'").fetchall()[0][0],
        "program": lambda: int(subprocess.check_output("cat r.txt", shell=True)),
    }[reader]

    def logged(file):
        with Path("calls.log").open("a") as log:
            log.write(file.path)
        return read()

    for n, calls in [(1, 2), (1, 0), (2, 2), (2, 0)]:
        pq.write_table(pa.table({"n": [n]}), "r.parquet")
        Path("r.txt").write_text(str(n))
        assert save(store, logged) == (calls, [n, n])


def test_a_file_that_a_row_names_is_an_input_of_that_row(store):
    store.sql("CREATE TABLE paths AS SELECT unnest(['data/a', 'data/b']) AS path")
    chain = store.read_dataset("paths", delta=True).map(text=lambda path: subprocess.check_output(["cat", path]))
    chain.save("t")
    Path("data/a").write_text("edited")
    saved = chain.save("t")
    assert (saved.counts["text"], sorted(saved.select("text").fetchall())) == ((1, 1, 0), [(b"b",), (b"edited",)])


def test_the_files_that_a_function_makes_are_no_inputs(store):
    def converted(file):
        with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as scratch:
            Path(folder, "in").write_text(file.read_text())
            subprocess.run(["sh", "-c", 'sleep 0.02; cp "$1/in" out', "sh", folder], check=True)
            return Path("out").read_text() + Path(scratch.name).read_text()

    assert [save(store, converted) for _ in range(2)] == [(2, ["a", "b"]), (0, ["a", "b"])]


def test_another_edition_of_a_library_is_new_code():
    site = Path("site-packages").absolute()
    (site / "rates-1.dist-info").mkdir(parents=True)
    text = "import rates\ndef f(file): return rates.rate()"
    for rate, expected in [(1, "1 1"), (1, "0 1"), (2, "1 2")]:
        (site / "rates.py").write_text(f"def rate(): return {rate}")
        (site / "rates-1.dist-info/RECORD").write_text(f"rates.py,sha256={rate},20\n")
        program = f"import sys; sys.path.append({str(site)!r})" + PROGRAM
        output = subprocess.check_output(
            [sys.executable, "-B", "-c", program, "0"], input=json.dumps([text]), text=True
        )
        assert output.strip() == expected


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        ("./tool.sh {}", "tool.sh"),
        ("sh tool.sh {}", "lib.sh"),
        ("sh tool.sh {}", "word"),
        ("""sh -c './tool.sh "$1" | cat' sh {}""", "tool.sh"),
        (f"{sys.executable} -B tool.py {{}}", "helper.py"),
    ],
)
def test_map_runs_again_when_a_file_of_its_program_is_edited(cli, command, edited):
    files = {
        "tool.sh": '#!/bin/sh\necho "$1" >> calls.log\n. "$(dirname "$0")/lib.sh"\ncat word\necho old',
        "lib.sh": "echo old",
        "word": "old",
        "tool.py": "import helper",
        "helper.py": "print('old')",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    Path("tool.sh").chmod(0o755)
    arguments = "map", "data", "--name", "out", "--exec", command
    assert "2 done" in cli(*arguments).stderr
    assert "0 done" in cli(*arguments).stderr
    Path(edited).write_text(files[edited].replace("old", "new"))
    cli(*arguments)
    with deltaic.open(".deltaic") as store:
        assert store.read_dataset("out").filter("output LIKE '%new%'").count() == 2


def test_a_file_that_arrives_later_or_is_held_in_a_value_is_an_input(store):
    def database(n):
        with closing(sqlite3.connect("r.db")) as connection:
            connection.executescript(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {n}")

    def query(file):
        with closing(sqlite3.connect(settings["db"] + "db")) as connection:
            return connection.execute("SELECT * FROM t").fetchone()[0]

    settings = {"rates": "r.parquet", "db": "r."}
    functions = {
        "tested": lambda file: 1 + Path("labels", file.path).exists(),
        "listed": lambda file: len(os.listdir("rules")),  # noqa: PTH208
        "held": lambda file: pq.read_table(settings["rates"])["n"][0].as_py(),
        "joined": lambda file: pq.read_table(Path("tables") / file.path)["n"][0].as_py(),
        "database": query,
    }
    for folder in ("labels", "rules", "tables"):
        Path(folder).mkdir()
    for n in (1, 2):
        database(n)
        Path("rules", str(n)).touch()
        for path in ("r.parquet", "tables/a", "tables/b"):
            pq.write_table(pa.table({"n": [n]}), path)
        for name, function in functions.items():
            for calls in (2, 0):
                saved = store.read_storage("data", delta=True).map(n=function).save(name)
                assert (name, saved.counts["n"].done, saved.select("n").fetchall()) == (name, calls, [(n,), (n,)])
        Path("labels/a").touch(), Path("labels/b").touch()


def test_what_only_a_failing_call_has_asked_about_runs_no_other_record_again(store):
    def picky(file):
        if file.path == "b" and not Path("mended").exists():
            raise ValueError("not yet")
        return 1

    with pytest.warns(UserWarning, match="1 record is missing"):
        store.read_storage("data", delta=True).map(n=picky).save("picked")
    Path("mended").touch()
    saved = store.read_storage("data", delta=True, delta_retry=True).map(n=picky).save("picked")
    assert (saved.counts["n"].done, saved.select("n").fetchall()) == (1, [(1,), (1,)])


@pytest.mark.parametrize(
    "read",
    [
        lambda file: pq.read_table(f"{file.path}.parquet")["n"][0].as_py(),
        lambda file: pq.read_table(file.path + ".parquet")["n"][0].as_py(),
        lambda file: pq.read_table(Path(file.path).with_suffix(".parquet"))["n"][0].as_py(),
    ],
)
def test_a_path_that_is_computed_for_native_code_is_named(store, read):
    for n in (1, 2):
        for name in "ab":
            pq.write_table(pa.table({"n": [n]}), f"{name}.parquet")
        with pytest.warns(UserWarning, match=r"paths it computes for pyarrow.parquet.read_table.*version="):
            saved = store.read_storage("data", delta=True).map(n=read).save("t")
        assert saved.select("n").fetchall() == [(n,), (n,)]


def test_a_save_warns_once_of_failed_records(store):
    with pytest.warns(UserWarning) as heard:
        store.read_storage("data").map(n=lambda file: 1 // (file.path == "a")).save("t")
    assert len(heard) == 1
