"""A step is skipped only if it is shown to read nothing but the store."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import deltaic

PRELUDE = """
import collections, dataclasses, datetime, enum, json, logging, math, os, re, subprocess, threading, time, typing
import duckdb, numpy as np, pandas as pd, polars as pl, pyarrow as pa, pyarrow.compute as pc
import pyarrow.dataset as ds, pyarrow.parquet as pq
from pathlib import Path
from polars import col
from pyarrow.parquet import read_table
from deltaic import agg, step
import deltaic

TABLE, LAZY, DATASET = pq.read_table("p.parquet"), pl.scan_parquet("p.parquet"), ds.dataset("p.parquet")
PARQUET, TEXT, SHARED = pq.ParquetFile("p.parquet"), Path("n.txt"), {}
LOG, LOCK, WORD = logging.getLogger("steps"), threading.Lock(), re.compile("a")

@dataclasses.dataclass
class Rate:
    n: int = 1

class Pair(typing.NamedTuple):
    n: int

class Color(enum.Enum):
    RED = 1

def imports_inside():
    import pyarrow.parquet
    return pyarrow.parquet.read_table("p.parquet")["n"][0].as_py()

@step
def shares(run):
    run.read_table("t")
    SHARED["n"] = TABLE["n"][0].as_py()
"""
#: Each gives the number that the test has put in its files and its environment.
READERS = {
    "native": 'pq.read_table("p.parquet")["n"][0].as_py()',
    "by_name": 'read_table("p.parquet")["n"][0].as_py()',
    "inside": "imports_inside()",
    "duck": "duckdb.sql(\"FROM 'p.parquet'\").fetchall()[0][0]",
    "frame_sql": 'run.read_table("t").pl().sql("SELECT n FROM read_parquet(\'p.parquet\')").item()',
    "at_import": 'TABLE["n"][0].as_py()',
    "lazy": "LAZY.collect().item()",
    "dataset": 'DATASET.to_table()["n"][0].as_py()',
    "handle": 'PARQUET.read()["n"][0].as_py()',
    "numpy": 'np.loadtxt("n.txt")',
    "opened": "TEXT.read_text()",
    "size": "TEXT.stat().st_size",
    "program": 'subprocess.check_output(["cat", "n.txt"])',
    "variable": 'os.environ["N"]',
    "other_query": "deltaic.query(\"FROM 'p.parquet'\").fetchall()[0][0]",
    "shared": 'SHARED["n"]',
    "listing": 'run.read_storage("n.txt").select("file.size").fetchall()[0][0]',
}
CLOCKS = {
    "clock": "time.time()",
    "today": "datetime.date.today().year",
    "sql_random": 'run.sql("SELECT random()").fetchall()[0][0]',
    "sql_view": 'run.sql("FROM this_year").fetchall()[0][0]',
    "sql_clock": 'run.sql("SELECT year(now())").fetchall()[0][0]',
    "sql_date": "run.sql(\"SELECT count(*) FROM t WHERE date_trunc('day', current_date) > DATE '2000-01-01'\")"
    ".fetchall()[0][0]",
}
PURE = {
    "standard": 'math.floor(json.loads("1")) + len(collections.Counter("a")) + datetime.date(2000, 1, 1).day',
    "classes": "Rate().n + Pair(1).n + Color.RED.value",
    "tools": 'LOG.info("") or LOCK.locked() or WORD.match("a").end()',
    "frames": 'run.read_table("t").df().v.sum() + len(pd.DataFrame({"a": np.sqrt(np.ones(1))}))',
    "expressions": 'run.read_table("t").pl().select(pl.col("v").cast(pl.Int64) + col("v")).item()',
    "arrow": 'pc.sum(pa.table({"a": [1]})["a"]).as_py()',
    "builder": 'run.trickle("t").aggregate(s=agg.sum("v")).merge("summed").count()',
    "chain": 'run.read_dataset("t", delta=True).map(w=lambda v: v).save("mapped").count()',
    "logs": 'open("calls.log", "a").write("x")',
}


def step_text(name, expression, options=""):
    return f"""
@step({options})
def {name}(run):
    run.write_table("{name}_out", run.sql("SELECT v, ? AS n FROM t", [int({expression})]))
"""


def test_a_step_runs_again_unless_all_that_it_reads_is_shown_unchanged(cli, monkeypatch):
    steps = [step_text(*each) for each in (READERS | CLOCKS | PURE).items()]
    Path("p.py").write_text(PRELUDE + "".join(steps) + step_text("pinned", READERS["native"], "version=1"))
    cli("sql", "CREATE TABLE t AS SELECT 1 AS v; CREATE VIEW this_year AS SELECT year(now())")
    for n in (1, 2):
        pq.write_table(pa.table({"n": [n]}), "p.parquet")
        Path("n.txt").write_text(str(n).ljust(n))
        monkeypatch.setitem(os.environ, "N", str(n))
        lines = {line.split()[0]: line for line in cli("run", "p.py").stdout.splitlines()}
        with deltaic.open(".deltaic") as store:
            read = {name: store.sql(f"SELECT n FROM {name}_out").fetchall()[0][0] for name in READERS}
        assert read == dict.fromkeys(READERS, n)
    assert [lines[name] for name in [*PURE, "pinned"] if lines[name].split()[1] != "skipped"] == []
    assert [name for name in CLOCKS if lines[name].split()[1] == "skipped"] == []
    assert "pyarrow.parquet.read_table" in lines["native"] and "version=" in lines["native"]
    assert "it reads n.txt" in lines["opened"] and "LAZY" in lines["lazy"]
    lines = {line.split()[0]: line.split()[1] for line in cli("run", "p.py").stdout.splitlines()}
    assert [lines[name] for name in ("at_import", "variable", "shares", "shared")] == [
        "skipped",
        "skipped",
        "unchanged",
        "skipped",
    ]
