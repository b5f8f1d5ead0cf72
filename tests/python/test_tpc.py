"""Every TPC-H and TPC-DS query stays right, incrementally, at a small scale, on one store and on four shards."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from oracle import Twin
from tpcds_plots import PLOTS, THINNING

SUITES = {"tpch": ("0.01", 22), "tpcds": ("0.01", 99)}
UPDATES = {
    "tpch": [
        "UPDATE customer SET c_nationkey = (c_nationkey + 3) % 25 WHERE c_custkey % 7 = 0",
        "UPDATE lineitem SET l_quantity = l_quantity + 2, l_discount = 0.05 WHERE l_orderkey % 23 = 0",
    ],
    "tpcds": [
        "UPDATE item SET i_current_price = i_current_price * 2, i_category = 'Music' WHERE i_item_sk % 7 = 0",
        "UPDATE store_sales SET ss_quantity = ss_quantity + 2, ss_customer_sk = NULL WHERE ss_ticket_number % 23 = 0",
    ],
}
SHARD_KEYS = {
    "lineitem": "l_orderkey",
    "orders": "o_orderkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey",
    "inventory": "inv_item_sk",
    **{
        f"{name}_{kind}": f"{name[0]}{kind[0]}_item_sk"
        for name in ("store", "catalog", "web")
        for kind in ("sales", "returns")
    },
}


def without_ties(query, columns):
    """Orders by every column too, so that a final LIMIT has one right answer."""
    head, limit = re.fullmatch(r"(.*?)(LIMIT\s+\d+)?[\s;]*", query, re.S | re.I).groups()
    if not limit:
        return head
    outermost = head
    while (flatter := re.sub(r"\([^()]*\)", "", outermost)) != outermost:
        outermost = flatter
    joint = "," if re.search(r"ORDER\s+BY", outermost, re.I) else "ORDER BY"
    return f"{head} {joint} {', '.join(str(i + 1) for i in range(columns))} {limit}"


def has_values(rows):
    return any(cell not in ("None", "'0'", None, 0) for exact, floats in rows for cell in exact + floats)


def check_plot(twin, name, updates):
    """Gives the view rows and takes some away again, in a transaction that is undone."""
    seen = [twin.check(name)]
    for engine in (twin.store, twin.duck):
        engine.sql("BEGIN")
    for statements in ([f"UPDATE {update}" for update in updates], THINNING):
        for engine in (twin.store, twin.duck):
            engine.sql("; ".join(statements))
        assert twin.refresh(name) == "incremental"
        seen.append(twin.check(name))
    for engine in (twin.store, twin.duck):
        engine.sql("ROLLBACK")
    assert seen[0] != seen[1] != seen[2], name
    assert has_values(seen[1]), name


@pytest.mark.parametrize("shards", [None, 4], ids=["alone", "shards"])
@pytest.mark.parametrize("suite", SUITES)
def test_suite(tmp_path, suite, shards, cluster):
    """Every other view is defined while the tables are empty, so its joins are ordered by their shape alone."""
    if shards and suite == "tpcds" and "DELTAIC_RAY" not in os.environ:
        pytest.skip("it is a long form; set DELTAIC_RAY to 1, or to 0 for shards in this process")
    scale, count = SUITES[suite]
    files = sorted((Path(os.environ["DELTAIC_QUERIES"]) / suite).glob("*.sql"))
    assert len(files) == count
    subprocess.run(["tpcgen-cli", suite, "parquet", "-s", scale, "--output-dir", "data"], check=True)
    twin, loads, changes = Twin(tmp_path / "store", shards=shards), [], []
    for path in sorted(Path("data").glob("*.parquet")):
        columns = twin.duck.sql(f"SELECT column_name, column_type FROM (DESCRIBE '{path}')").fetchall()
        lot = f"hash({', '.join(name for name, _ in columns[:3])}) % 10"
        key = columns[0][0] if path.stem == "customer" else SHARD_KEYS.get(path.stem)
        twin.table(path.stem, ", ".join(map(" ".join, columns)), shards and key)
        loads.append(f"INSERT INTO {path.stem} FROM '{path}' WHERE {lot} > 0 LIMIT 100000")
        changes += [
            f"INSERT INTO {path.stem} FROM '{path}' WHERE {lot} = 0 LIMIT 10000",
            f"DELETE FROM {path.stem} WHERE {lot} = 1 AND (SELECT count(*) > 100 FROM '{path}')",
        ]
    names = [f"q{file.stem.lstrip('q')}" for file in files]
    for half in (0, 1):
        for name, file in zip(names[half::2], files[half::2], strict=True):
            query = file.read_text()
            twin.view(name, without_ties(query, len(twin.duck.sql(query).columns)))
        if half == 0:
            twin.run(*loads)
            twin.store.refresh()
    before = {name: twin.check(name) for name in names}
    twin.run(*changes, *UPDATES[suite])
    twin.reopen()
    assert {report.strategy for report in twin.store.refresh()} <= {"incremental", "skipped"}
    for name in names:
        rows = twin.check(name)
        if suite == "tpcds" and int(name[1:]) in PLOTS:
            check_plot(twin, name, PLOTS[int(name[1:])])
        elif suite == "tpcds":
            assert has_values(rows), name
            assert rows != before[name], name
    twin.store.close()
