"""Which files a run takes, in which order it runs their statements, and which rows those see."""

import random
from pathlib import Path

import duckdb
import pytest

from projects import SOURCE, put, run, stored, version

MODELS = [
    "CREATE TYPE size AS ENUM ('small', 'large')",
    "CREATE MACRO size_of(x) AS (CASE WHEN x > 2 THEN 'large' ELSE 'small' END)::size",
    "CREATE MACRO above(n) AS TABLE FROM stg WHERE a > n",
    "CREATE VIEW stg AS WITH s AS (FROM s) SELECT a, size_of(a) AS sized FROM s",
    "CREATE TABLE first_rows AS FROM stg",
    """CREATE VIEW sized AS WITH report AS (FROM above(0))
       SELECT sized, sum(a) AS report FROM report WHERE a IN (SELECT a FROM first_rows) GROUP BY ALL""",
    "CREATE VIEW report AS SELECT sized::VARCHAR AS sized, report::INT AS total FROM sized",
]


@pytest.mark.parametrize("seed", range(4))
def test_definitions_may_come_in_any_order(seed):
    put("in/1.csv", "a\n1\n2\n3\n")
    rng = random.Random(seed)
    statements = [SOURCE, *(model.replace("VIEW", rng.choice(["VIEW", "MATERIALIZED VIEW"]), 1) for model in MODELS)]
    statements.append("FROM report ORDER BY ALL")
    rng.shuffle(statements)
    for i, statement in enumerate(statements):
        put(f"p/{i % 3}/{i}.sql", statement)
    oracle = duckdb.connect()
    oracle.sql("CREATE VIEW s AS FROM 'in/*.csv';" + ";".join(MODELS[i] for i in (0, 1, 3, 2, 4, 5, 6)))
    assert run().results == [oracle.sql("FROM report ORDER BY ALL").fetchall()]
    before = version()
    assert {record["outcome"] for record in run().records} == {"unchanged", "read"}
    assert version() == before


READERS = [
    "FROM {n}",
    "DESCRIBE {n}",
    "SUMMARIZE {n}",
    "FROM (FROM range(1)) JOIN (SELECT (SELECT n FROM store.main.{n}) AS x) ON true",
    "PIVOT {n} ON n",
    "FROM query_table('{n}')",
    "FROM range(1) ORDER BY (FROM {n})",
    "WITH RECURSIVE r AS (FROM {n} UNION SELECT n - 1 FROM r WHERE n > 0) FROM r",
    "COPY (FROM {n}) TO 'n.csv'",
    "INSERT INTO t VALUES ((FROM {n}))",
    "UPDATE t SET x = n FROM {n}",
    "UPDATE t SET x = (FROM {n})",
    "DELETE FROM t USING {n} WHERE x = n",
    "DELETE FROM t WHERE x IN (FROM {n})",
    "MERGE INTO t USING {n} ON x = n WHEN NOT MATCHED THEN INSERT VALUES (n)",
    "SET VARIABLE v = (FROM {n})",
    "EXPLAIN FROM {n}",
    "COMMENT ON COLUMN {n}.n IS 'a count'",
    "CREATE INDEX i ON {n} (n)",
]


def test_any_statement_finds_the_definitions_that_it_needs():
    script = "CREATE TABLE t (x INT);"
    for i, reader in enumerate(READERS):
        script += reader.format(n=f"n{i}") + f"; CREATE MATERIALIZED VIEW n{i} AS SELECT 1 AS n;"
    report = run(script)
    assert [report.outcomes(f"n{i}") for i in range(len(READERS))] == [["created"]] * len(READERS)


def test_a_cycle_and_a_second_definition_are_named():
    put("p/a.sql", "CREATE VIEW a AS FROM b")
    put("p/b.sql", "\nCREATE MATERIALIZED VIEW b AS FROM c JOIN a USING (x); CREATE TABLE c (x INT)")
    assert "cycle: a (line 1 of p/a.sql) reads b (line 2 of p/b.sql) reads a" in run(status=1).errors
    put("p/a.sql", "CREATE VIEW C AS SELECT 1")
    assert "c is defined twice, on line 1 of p/a.sql and on line 2 of p/b.sql" in run(status=1).errors


def test_actions_keep_their_order_and_see_the_rows_so_far():
    script = """CREATE TABLE t (x INT); FROM total; INSERT INTO t VALUES (2); FROM shown;
                CREATE TABLE copied AS FROM t; INSERT INTO t VALUES (3); FROM copied;
                CREATE VIEW shown AS FROM total; CREATE MATERIALIZED VIEW total AS SELECT sum(x)::INT FROM t"""
    assert run(script).results == [[(None,)], [(2,)], [(2,)]]
    assert run().results == [[(5,)], [(7,)], [(2,)]]


def test_a_definition_stays_behind_the_drop_and_the_setting_before_it():
    put("p/a.sql", "FROM day")
    script = """SET TimeZone = 'Asia/Tokyo'; DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT 1 AS x;
                CREATE MATERIALIZED VIEW day AS SELECT day(TIMESTAMPTZ '2026-01-01 20:00:00+00')"""
    assert run(script).results == run().results == [[(2,)]]
    assert stored("FROM t") == [(1,)]


def test_a_new_column_ships_with_its_model_and_a_second_run_changes_nothing():
    script = SOURCE + "CREATE VIEW stg AS FROM s; CREATE MATERIALIZED VIEW wide AS FROM stg;"
    put("in/1.csv", "a\n1\n")
    run(script)
    put("in/2.csv", "a,b\n2,web\n")
    report = run(script + "CREATE MATERIALIZED VIEW m AS SELECT count(b) FROM wide; FROM m")
    assert (report.results, report.last("wide")["outcome"]) == ([[(1,)]], "rebuilt")
    before = version()
    run()
    assert version() == before


@pytest.mark.parametrize("kind", ["VIEW", "MATERIALIZED VIEW"])
def test_a_column_widens_with_the_model_that_could_not_take_it(kind):
    script = SOURCE + f"CREATE MATERIALIZED VIEW top AS FROM m; CREATE {kind} m AS SELECT {{}} AS x FROM s;"
    put("in/1.ndjson", '{"a": 1}\n')
    run(script.format("a & 1") + "CREATE MATERIALIZED VIEW removed AS SELECT a | 1 FROM s")
    put("in/2.ndjson", '{"a": 2.5}\n')
    run(status=1)
    run(script.format("a::DOUBLE"))
    assert (stored("FROM top ORDER BY x"), stored("FROM removed")) == ([(1,), (2.5,)], [(1,)])
    before = version()
    assert (run().outcomes("removed"), version()) == (["orphan"], before)


def test_views_stay_incremental_when_a_statement_reads_them():
    put("in/1.csv", "a\n1\n")
    run(SOURCE + "CREATE MATERIALIZED VIEW n WITH (p = 1) AS SELECT sum(a)::INT FROM s; FROM n")
    put("in/2.csv", "a\n2\n")
    report = run()
    assert (report.results, report.outcomes("n")) == ([[(3,)]], ["unchanged", "incremental"])


def test_rows_that_only_pass_wait_for_the_last_reader():
    put("in/1.csv", "a\n1\n2\n")
    script = """CREATE SOURCE s FROM 'in/' WITH (keep_rows = false);
                CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM s; FROM n;
                CREATE MATERIALIZED VIEW most AS SELECT max(a) FROM s; FROM most"""
    assert run(script).results == [[(2,)], [(2,)]]
    put("in/2.csv", "a\n3\n")
    assert run().results == [[(3,)], [(3,)]]
    assert stored("FROM s") == []


STEPS = """
from deltaic import step
from helper import QUERY

@step
def load(run):
    print("loading")
    run.write_table("raw", {{"a": [1, 2], {more}}})

@step
def score(run):
    run.write_table("scores", run.sql("SELECT 10 * total AS score FROM stg"))
    assert run.sql(QUERY).fetchall() == [(1,)], "told to fail"
"""


def test_steps_and_models_read_each_other_in_one_transaction():
    put("p/steps.py", STEPS.format(more=""))
    put("p/helper.py", "QUERY = 'SELECT 1'")
    put("p/tools/danger.py", "raise SystemExit('this is no part of the project')")
    put("p/.hidden/bad.sql", "nonsense")
    models = (
        "CREATE MATERIALIZED VIEW report AS FROM scores; CREATE MATERIALIZED VIEW stg AS SELECT {} AS total FROM raw"
    )
    assert "loading" in run(models.format("sum(a)::INT")).errors
    assert stored("FROM report") == [(30,)]
    assert run().outcomes("score") == ["skipped"]
    put("p/steps.py", STEPS.format(more='"b": [3, 4]'))
    assert run(models.format("sum(b)::INT"), "--dry-run", status=1).outcomes("load") == ["unknown"]
    run()
    assert stored("FROM report") == [(70,)]
    put("p/steps.py", STEPS.format(more='"b": [5, 6]'))
    put("p/helper.py", "QUERY = 'SELECT 1 + 1'")
    assert "told to fail" in run(status=1).errors
    assert stored("SELECT sum(b) FROM raw") == [(7,)]
    assert "told to fail" in stored("SELECT error FROM deltaic_objects() WHERE kind = 'run'")[0][0]
    put("p/helper.py", "QUERY = 'COMMIT'")
    assert "one transaction" in run(status=1).errors


def test_paths_that_hold_no_project_are_refused(cli):
    Path("empty").mkdir()
    assert "empty has no .sql file" in cli("run", "empty", status=1).stderr
    assert "cannot read nowhere" in cli("run", "nowhere", status=1).stderr
    assert not Path(".deltaic").exists()
    assert "line 2 of p/main.sql" in run("SELECT 1;\nSELEC 2", status=1).errors
