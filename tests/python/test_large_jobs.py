"""Each main job, on enough rows to need many rounds, segments and deliveries. DELTAIC_JOB_ROWS is how many.

The default is enough only with tiny sizes. `make torture` runs them with the usual sizes on 30 million rows.
"""

import os
from pathlib import Path

import duckdb
import pytest

import deltaic

ROWS = int(os.environ.get("DELTAIC_JOB_ROWS", "600"))
EVENTS = f"""SELECT i AS id, i % 1000 AS k, TIMESTAMP '2020-01-01' + to_seconds(i) AS ts FROM range({ROWS}) r(i)"""


def assert_same(ours, theirs):
    digest = "SELECT count(*), sum(hash(row(*COLUMNS(*))::VARCHAR)) FROM ({})"
    found, expected = (duckdb.sql(digest.format(query)).fetchall() for query in (ours, theirs))
    assert found == expected
    assert expected[0][0] > 0


@pytest.mark.parametrize(
    ("query", "written"),
    [
        ("SELECT id, k FROM s WHERE k <> 7", "FROM 'out.ndjson'"),
        (
            "SELECT date_trunc('minute', ts) AS minute, count(*) AS n FROM s GROUP BY 1",
            "SELECT minute::TIMESTAMP, n FROM 'out.ndjson'",
        ),
        (
            "SELECT id // 3 AS g, max(k) AS most FROM s GROUP BY 1",
            "SELECT g, most FROM 'out.ndjson' GROUP BY ALL HAVING sum(_weight) = 1",
        ),
    ],
    ids=["filter", "windows", "changes"],
)
def test_a_checkpointed_job(cli, query, written):
    Path("s").mkdir()
    for half, last in enumerate([[], ["--final"]]):
        duckdb.sql(f"COPY (FROM ({EVENTS}) WHERE (id > {ROWS // 2})::INT = {half}) TO 's/{half}.ndjson'")
        cli("--from", "s", "--checkpoint", "state", "--sink", "out.ndjson", *last, query)
    assert_same(written, f"WITH s AS ({EVENTS}) {query}")


def test_sinks_and_a_mirror_of_a_table_that_changes_whole(store):
    store.sql(f"""CREATE TABLE t AS SELECT id, k FROM ({EVENTS}) WHERE id % 3 = 0;
                  CREATE SINK weighted FROM t TO 'weighted.csv';
                  CREATE SINK keyed FROM t TO 'keyed.csv' WITH (key = 'id')""")
    with deltaic.open("mirror") as mirror:
        mirror.sql("CREATE SOURCE t FROM 'store' WITH (format = 'deltaic', table = 't')")
        for change in ("SELECT 1", "UPDATE t SET k = k + 1; DELETE FROM t WHERE k % 2 = 0"):
            store.sql(f"{change}; REFRESH")
            mirror.sql("REFRESH; COPY t TO 'mirrored.parquet'")
    expected = f"SELECT id, k + 1 FROM ({EVENTS}) WHERE id % 3 = 0 AND k % 2 = 0"
    assert_same("FROM 'mirrored.parquet'", expected)
    assert_same("SELECT id, k FROM 'weighted.csv' GROUP BY ALL HAVING sum(_weight) <> 0", expected)
    latest = "SELECT id, arg_max_null(k, line) AS k FROM (SELECT *, row_number() OVER () AS line FROM 'keyed.csv')"
    assert_same(f"FROM ({latest} GROUP BY id) WHERE k IS NOT NULL", expected)


def test_a_source_with_a_key_in_many_files(store):
    files = max(10, ROWS // 1500)
    duckdb.sql(f"COPY (SELECT id % {ROWS // 9} AS id, id AS n FROM ({EVENTS})) TO 'all.csv' (HEADER false)")
    Path("in").mkdir()
    with Path("all.csv").open() as lines:
        for number in range(files):
            Path(f"in/{number:06}.csv").write_text("id,n\n" + "".join(next(lines) for _ in range(ROWS // files)))
    store.sql("CREATE SOURCE s FROM 'in' WITH (key = 'id'); REFRESH; COPY s TO 'stored.parquet'")
    assert_same("FROM 'stored.parquet'", "SELECT id, max(n) FROM 'in/*.csv' GROUP BY id")
