"""Rows in files of columns come back as DuckDB gave them, whichever are asked for."""

import random
from pathlib import Path

import duckdb
import pytest

import deltaic

ROWS = 9001
NOISE = "(hash(i) >> 1)::BIGINT"
#: Each has another encoding, or an edge of one.
VALUES = {
    "sequence": "7 - 3 * i",
    "narrow": f"({NOISE} % 256 - 128)::TINYINT",
    "wide": f"{NOISE} * if(i % 2 = 0, 1, -1)",
    "unsigned": "hash(i)",
    "flag": "i % 3 = 0",
    "huge": f"({NOISE}::HUGEINT << (i // 150)) * if(i % 2 = 0, 1, -1)",
    "small huge": "(i - 4500)::DECIMAL(38, 2)",
    "uuid": "md5(i::VARCHAR)::UUID",
    "seconds": f"TIMESTAMP '2020-01-01' + to_seconds({NOISE} % 86400)",
    "interval": "to_days((i % 40)::INT) + to_months((i % 3)::INT)",
    "prices": f"({NOISE} % 100000 - 50000) / 100",
    "float prices": "(i / 8)::FLOAT",
    "fractions": "sqrt(i) - 50",
    "odd floats": "['nan', '-inf', '-0.0', '0.0', '1e308', '5e-324'][i // 1000 % 6 + 1]::DOUBLE",
    "dictionary": "['', 'a', 'rather more than twelve bytes', 'é'][i // 700 % 4 + 1]",
    "bits": "(i % 5)::BIT",
    "short texts": "i::VARCHAR",
    "sentences": "i || repeat(' the quick brown fox', i % 9) || chr((i % 500 + 1)::INT)",
    "collated": "(if(i < 5000, 'a', 'A') || i % 7) COLLATE nocase",
    "noise": "unhex(sha256(i::VARCHAR) || md5(i::VARCHAR))",
    "nested": "{'n': i, 'words': list_transform(range(i % 4), lambda x: if(x = 2, NULL, 'a rather long word ' || x))}",
}


@pytest.mark.parametrize("nulls", ["false", "i < 2100 OR hash(i, 1) % 5 = 0"])
@pytest.mark.parametrize("name", VALUES)
def test_a_column_gives_the_rows_that_duckdb_does(store, name, nulls):
    seed = 11
    print("seed", seed)
    oracle = duckdb.connect()
    for engine in (store, oracle):
        engine.sql(f"CREATE TABLE t AS SELECT i, if({nulls}, NULL, {VALUES[name]}) AS v FROM range({ROWS}) r(i)")
        engine.sql("DELETE FROM t WHERE i % 1000 = 1")
    assert list(Path("store/data").glob("*.cols"))
    [(kind,)] = oracle.sql("SELECT typeof(v) FROM t LIMIT 1").fetchall()
    texts = [text for (text,) in oracle.sql("SELECT v::VARCHAR FROM t WHERE v IS NOT NULL ORDER BY i").fetchall()]
    conditions = ["true", "v IS NULL", "i BETWEEN 2040 AND 2050", "i >= 8990"]
    for text in random.Random(seed).sample(texts, 4):
        value = "'{}'::{}".format(text.replace("'", "''"), kind)
        conditions += [f"v {comparison} {value}" for comparison in ("=", "<", ">=")]
    for condition in conditions:
        query = f"SELECT i, v::VARCHAR FROM t WHERE {condition} ORDER BY i"
        assert store.sql(query).fetchall() == oracle.sql(query).fetchall(), condition


def test_a_scan_reads_no_block_that_its_condition_rules_out():
    with deltaic.open("s") as store:
        store.sql("CREATE TABLE t AS SELECT i, hash(i) AS h FROM range(100_000) r(i)")
    [file] = Path("s/data").glob("*.cols")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with deltaic.open("s") as store:
        assert store.sql("SELECT count(*) FROM t WHERE i < 3000 AND h = hash(i)").fetchall() == [(3000,)]
        with pytest.raises(deltaic.StoreError, match=f"{file.name} is damaged"):
            store.sql("SELECT max(h) FROM t")


def test_the_sizes_of_rows_index_and_history_are_those_of_their_files(store):
    def on_disk(pattern):
        return sum(file.stat().st_size for file in Path("store/data").glob(pattern))

    sizes = "SELECT row_bytes, index_bytes, history_bytes FROM deltaic_objects()"
    store.sql(
        "CREATE TABLE t (k BIGINT PRIMARY KEY, h UBIGINT); INSERT INTO t SELECT i, hash(i) FROM range(50000) r(i)"
    )
    rows = on_disk("*.cols")
    assert store.sql(sizes).fetchall() == [(rows, on_disk("*.run"), 0)]
    store.sql("DELETE FROM t WHERE k < 5000")
    assert on_disk("*.cols") == rows
    assert store.sql(sizes).fetchall()[0][2] > rows // 10
    live, _, history = store.sql(f"CALL compact(); {sizes}").fetchall()[0]
    assert live + history == pytest.approx(on_disk("*.cols"), rel=0.02)
    assert live < rows
