"""`deltaic run`, for SQL and Python."""

from pathlib import Path

import pytest

import deltaic


def outcomes(done):
    return {line.split()[0]: line.split()[1] for line in done.stdout.splitlines()}


def stored(query):
    with deltaic.open(".deltaic") as store:
        return store.sql(query).fetchall()


def version():
    with deltaic.open(".deltaic") as store:
        return store.version


@pytest.mark.parametrize("pipeline", ["pipeline.sql", "pipeline.py"])
def test_the_demo_pipeline_follows_its_files(cli, pipeline):
    recomputed = """SELECT category, count(*), sum(quantity * unit_price::DECIMAL(10, 2))
                    FROM 'orders.csv' JOIN 'catalog.csv' USING (product_id) GROUP BY ALL ORDER BY ALL"""
    cli("demo", ".")
    assert "exists already" in cli("demo", ".", status=1).stderr
    cli("run", pipeline)
    first = version()
    cli("run", pipeline)
    assert version() == first
    Path("catalog.csv").write_text(Path("catalog.csv").read_text().replace("\n7,kitchen,", "\n7,toys,1"))
    Path("orders.csv").write_text(Path("orders.csv").read_text() + "5000,3,1\n")
    assert "revenue" in outcomes(cli("run", pipeline))
    assert stored("FROM revenue ORDER BY ALL") == stored(recomputed)


def run_sql(cli, script, *options, status=0):
    Path("p.sql").write_text(script)
    return cli("run", "p.sql", *options, status=status)


SCRIPT = """CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER);
            CREATE TABLE seeded AS SELECT 1 AS n;
            CREATE MACRO twice(x) AS 2 * x;
            CREATE VIEW plain AS SELECT twice(v) AS w FROM t;
            CREATE MATERIALIZED VIEW total AS SELECT sum(w)::INTEGER AS s FROM plain;
            CREATE MATERIALIZED VIEW report AS SELECT s + 1 AS r FROM total;
            INSERT INTO t (id, v) SELECT count(*), 10 FROM t;"""


def test_an_unchanged_create_does_nothing_and_other_statements_run_again(cli):
    run_sql(cli, SCRIPT)
    done = outcomes(run_sql(cli, "-- a new comment\n" + SCRIPT.replace("  ", " ")))
    assert [done[name] for name in ("seeded", "twice", "plain")] == ["unchanged"] * 3
    assert (stored("FROM report"), stored("FROM seeded")) == ([(41,)], [(1,)])


def test_a_changed_create_replaces_and_keeps_the_tables_rows(cli):
    run_sql(cli, SCRIPT)
    changed = SCRIPT.replace("2 * x", "3 * x").replace("v INTEGER", "v BIGINT, note VARCHAR DEFAULT 'none'")
    run_sql(cli, changed.replace("AS s ", "AS renamed ").replace("s + 1", "renamed + 1"))
    assert stored("FROM t ORDER BY id") == [(0, 10, "none"), (1, 10, "none")]
    assert stored("FROM report") == [(61,)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("v INTEGER", "v TINYINT", "table t"),
        ("id INTEGER PRIMARY KEY", "id INTEGER", "table t"),
        ("SELECT 1 AS n", "SELECT 2 AS n", "SYNC"),
        ("FROM t;", "FROM t; INSERT INTO t VALUES (0, 0);", "statement"),
        ("s + 1", "(s || 'x')::INTEGER", "line 6"),
    ],
)
def test_a_failed_script_leaves_the_store_as_it_was(cli, old, new, message):
    run_sql(cli, SCRIPT)
    before = version()
    assert message in run_sql(cli, "DELETE FROM seeded;" + SCRIPT.replace(old, new), status=1).stderr
    assert (version(), stored("FROM seeded")) == (before, [(1,)])


def test_a_stand_in_takes_a_tables_place_in_a_scratch_store(cli):
    Path("sample.csv").write_text("v,id\n123,1\n")
    done = run_sql(cli, SCRIPT + "INSERT INTO t FROM 'production.csv'", "--stand-in", "t=sample.csv")
    assert "247" in done.stdout
    Path("p.py").write_text("""
from deltaic import agg, step
@step
def load(run):
    run.append_table("t", {"id": [9], "v": [1000]})
@step
def total(run):
    run.trickle("t").aggregate(s=agg.sum("v * 3")).merge("total")
""")
    assert "369" in cli("run", "p.py", "--stand-in", "t=sample.csv").stdout
    assert not Path(".deltaic").exists()


STEPS = """
import json
import polars
from deltaic import step

FACTOR = 2

def scaled(column):
    return f"{column} * {FACTOR}"

@step
def copy(run):
    run.append_table("copied", run.read_delta("t").upserts)
    assert run.sql("SELECT count(*) FROM switch").fetchall() == [(0,)], "told to fail"

@step
def through_a_frame(run):
    run.write_table("doubled", run.sql(f"SELECT {scaled('v')} AS v FROM plain").pl())

@step
def sql_file(run):
    run.write_table("a", run.sql("FROM t, 'n.csv'"))

@step
def python_file(run):
    run.write_table("b", run.sql("SELECT v, ? AS n FROM t", [json.load(open("n.json"))]))

@step
def polars_file(run):
    run.write_table("c", run.sql("FROM t, n", tables={"n": polars.read_csv("n.csv")}))

@step
def no_table(run):
    run.write_table("d", {"v": [1]})

@step(always=True)
def quiet(run):
    run.write_table("e", run.sql("SELECT v, random() AS r FROM t"))
    run.skip()
"""


@pytest.fixture
def steps(cli):
    Path("n.csv").write_text("n\n1\n")
    Path("n.json").write_text("1")
    cli("sql", "CREATE TABLE t AS SELECT 1 AS v; CREATE VIEW plain AS FROM t; CREATE TABLE switch (fails INT)")

    def run(text=STEPS, status=0):
        Path("steps.py").write_text(text)
        return cli("run", "steps.py", status=status)

    run()
    return run


def test_a_step_is_skipped_only_if_its_code_and_its_tables_are_unchanged(cli, steps):
    def skipped(text):
        done = outcomes(steps(text))
        assert done["quiet"] == "unchanged"
        return [name for name, outcome in done.items() if outcome == "skipped"]

    assert skipped("# a comment\n\n" + STEPS) == ["copy", "through_a_frame"]
    changed = STEPS.replace("FACTOR = 2", "FACTOR = 3")
    assert skipped(changed) == ["copy"]
    cli("sql", "DROP TABLE doubled")
    assert skipped(changed) == ["copy"]
    cli("sql", "INSERT INTO t VALUES (5)")
    assert skipped(changed) == []
    assert stored("FROM doubled ORDER BY v") == [(3,), (15,)]


def test_a_failed_step_commits_nothing_and_its_retry_neither_misses_nor_doubles(cli, steps):
    cli("sql", "INSERT INTO t VALUES (2)")
    cli("sql", "INSERT INTO switch VALUES (1)")
    error = steps(status=1).stderr
    assert "step copy failed" in error
    assert 'steps.py", line 14' in error
    assert "_pipeline" not in error
    assert stored("FROM copied") == [(1,)]
    cli("sql", "INSERT INTO t VALUES (2)")
    cli("sql", "DELETE FROM switch")
    steps()
    steps(STEPS.replace("told to", "asked to"))
    assert stored("FROM copied ORDER BY v") == [(1,), (2,), (2,)]


def test_a_step_sees_its_own_writes_once(cli):
    Path("p.py").write_text("""
from deltaic import step
@step(always=True)
def both(run):
    run.append_table("t", {"v": [1]})
    run.append_table("copied", run.read_delta("t").upserts)
    run.append_table("t", {"v": [2]})
""")
    cli("run", "p.py")
    cli("run", "p.py")
    assert stored("FROM copied ORDER BY v") == [(1,), (1,), (2,)]


def test_a_file_that_is_no_pipeline_is_refused(cli):
    assert "missing.py" in cli("run", "missing.py", status=1).stderr
    Path("empty.py").touch()
    assert "@step" in cli("run", "empty.py", status=1).stderr
