"""What a run exports is this run's rows, and its sinks go on through changes to the project."""

import subprocess
from pathlib import Path

import duckdb
import pytest

from projects import SOURCE, put, run, stored

TOTAL = "CREATE MATERIALIZED VIEW v AS SELECT sum(n)::INT AS total FROM {};"


@pytest.fixture(autouse=True)
def first_file(scratch):
    put("in/1.csv", "id,n\n1,5\n")


@pytest.mark.parametrize("query", ["FROM v", "FROM query('FROM v')"])
def test_an_export_in_an_earlier_file_has_the_rows_of_this_run(query):
    put("p/exports.sql", f"COPY ({query}) TO 'v.csv'")
    keyed = "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT); SYNC t FROM FROM s;"
    for total in (5, 11):
        assert run(SOURCE + keyed + TOTAL.format("t")).outcomes("copy") == ["written"]
        assert Path("v.csv").read_text() == f"total\n{total}\n"
        put("in/2.csv", "id,n\n2,6\n")


def test_an_export_that_needs_a_later_write_is_refused():
    put("p/exports.sql", "COPY v TO 'v.csv'")
    errors = run(SOURCE + TOTAL.format("t") + "CREATE OR REPLACE TABLE t AS FROM s", status=1).errors
    assert "exports.sql needs the rows that line 2 of p/main.sql writes later" in errors


def test_a_follower_exports_no_row_that_fails_a_test():
    run(SOURCE + TOTAL.format("s") + "CREATE TEST positive ON s CHECK (n > 0); COPY v TO 'v.csv'")
    put("in/2.csv", "id,n\n2,-50\n")
    done = subprocess.run(["deltaic", "run", "p", "--follow"], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "positive" in done.stderr) == (1, True)
    assert (stored("FROM v"), Path("v.csv").read_text()) == ([(5,)], "total\n5\n")


def test_a_plain_view_that_no_longer_fits_fails_the_run():
    script = SOURCE + TOTAL.format("s") + "CREATE VIEW shown AS SELECT total FROM v"
    run(script)
    assert "total" in run(script.replace("AS total", "AS other"), status=1).errors
    assert stored("FROM shown") == [(5,)]


def test_a_sink_goes_on_when_it_or_its_input_is_renamed_or_changes_its_form():
    script = SOURCE + "CREATE MATERIALIZED VIEW staged AS FROM s; CREATE MATERIALIZED VIEW one AS FROM staged;"
    script += "CREATE SINK first FROM one TO 'out/'"
    changes = [
        lambda text: text,
        lambda text: text.replace("MATERIALIZED VIEW staged", "VIEW staged"),
        lambda text: "ALTER MATERIALIZED VIEW IF EXISTS one RENAME TO two;" + text.replace(" one ", " two "),
        lambda text: text.replace("first", "second"),
    ]
    for day, change in enumerate(changes, 2):
        put(f"in/{day}.csv", f"id,n\n{day},5\n")
        script = change(script)
        assert "orphan" not in [record["outcome"] for record in run(script).records]
        written = duckdb.sql("SELECT id, _weight FROM 'out/*.parquet' ORDER BY id").fetchall()
        assert written == [(key, 1) for key in range(1, day + 1)]


def test_a_removed_test_leaves_no_failure(cli):
    run(SOURCE + "CREATE TEST positive ON s CHECK (n > 0)")
    put("in/2.csv", "id,n\n2,-50\n")
    cli("sql", "REFRESH", status=1)
    run(SOURCE)
    cli("status")
