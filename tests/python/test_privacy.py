"""A store is its owner's alone, keeps no secret that it need not, and a trial writes nowhere."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import pytest

import deltaic


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def test_new_stores_and_backups_are_private(cli):
    Path("empty").mkdir(0o755)
    for folder in ("new/store", "empty"):
        cli("sql", "--store", folder, "CREATE TABLE t (i INT)")
    cli("backup", "--store", "empty", "copy")
    assert {Path(folder).stat().st_mode & 0o777 for folder in ("new/store", "empty", "copy")} == {0o700}
    Path("empty").chmod(0o750)
    cli("sql", "--store", "empty", "INSERT INTO t VALUES (1)")
    assert Path("empty").stat().st_mode & 0o777 == 0o750


def test_spilled_rows_are_private(tmp_path):
    spills = tmp_path / "spills"
    spills.mkdir()
    query = "SELECT max(r) FROM (SELECT row_number() OVER (ORDER BY md5(i::VARCHAR)) AS r FROM range(1500000) t(i))"
    command = ["deltaic", "sql", "--memory-limit", "60MB", f"SET threads = 1; {query}"]
    modes = set()
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(spills)}, stdout=subprocess.PIPE) as job:
        while job.poll() is None:
            with suppress(OSError):
                modes |= {path.stat().st_mode & 0o777 for path in spills.iterdir()}
            time.sleep(0.005)
    assert (job.returncode, modes, list(spills.iterdir())) == (0, {0o700}, [])


def test_a_literal_password_draws_advice(cli):
    source = "CREATE OR REPLACE SOURCE s (id INT) FROM 'kafka://127.0.0.1:1/t' WITH (kafka.sasl.password = '{}')"
    assert cli("sql", source.format("env:PASSWORD")).stderr == ""
    advice = cli("sql", source.format("hunter2")).stderr
    assert "give it as 'env:NAME'" in advice
    assert "hunter2" not in advice


def test_a_view_stores_only_the_variables_that_it_reads(cli):
    cli(
        "sql",
        """SET VARIABLE password = 'hunter2'; SET VARIABLE low = 1; SET VARIABLE high = 3;
           CREATE TABLE t (password INT); CREATE MACRO small(x) AS x < getvariable('high');
           CREATE MATERIALIZED VIEW v AS FROM t WHERE password > getvariable('LOW') AND small(password)""",
    )
    assert b"hunter2" not in stored_bytes(".deltaic")
    shown = cli("sql", "--format", "csv", "INSERT INTO t FROM range(5); REFRESH v FULL; FROM v").stdout
    assert shown.endswith("password\n2\n")


def test_a_dropped_table_is_gone_after_compact(cli):
    Path("pipeline.sql").write_text("""CREATE TABLE other AS FROM range(10);
                                       CREATE TABLE t AS SELECT 'confidential' || i FROM range(9) r(i)""")
    cli("run", "pipeline.sql")
    with deltaic.open(".deltaic") as store:
        store.sql("DROP TABLE t; CALL compact()")
        assert subprocess.run(["grep", "-rq", "confidential", ".deltaic"]).returncode == 1


def test_status_shows_the_size_of_history(store):
    def history():
        return store.sql("SELECT history_bytes FROM deltaic_objects()").fetchall()[0][0]

    store.sql("CREATE TABLE t AS SELECT md5(i::VARCHAR) AS h FROM range(1000) r(i)")
    assert history() == 0
    store.sql("UPDATE t SET h = md5(h)")
    assert history() > 16_000
    store.sql("ALTER TABLE t SET (retain_n = 1); INSERT INTO t VALUES ('x')")
    assert history() == 0


WRITES = [
    "COPY t TO 'export.csv'",
    "EXPORT DATABASE 'exported'",
    "EXPLAIN ANALYZE COPY t TO 'export.csv'",
    "ATTACH 'other.db'; INSERT INTO other.kept FROM t",
    "CREATE SINK k FROM t TO 'sink.csv'; REFRESH",
]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("pipeline", ["pipeline.sql", "pipeline.py"])
def test_a_trial_writes_nowhere(write, pipeline):
    Path("pipeline.sql").write_text(f"CREATE TABLE t (id INT); {write}")
    Path("pipeline.py").write_text(f"from deltaic import step\n@step\ndef export(run):\n    run.sql({write!r})")
    Path("sample.csv").write_text("id\n99\n")
    with duckdb.connect("other.db") as other:
        other.sql("CREATE TABLE kept (id INT)")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    command = ["deltaic", "run", pipeline, "--stand-in", "t=sample.csv"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == int("EXPLAIN" in write or "ATTACH" in write), done.stderr
    assert {path: path.is_file() and path.read_bytes() for path in Path().iterdir()} == before


def test_a_value_in_an_error_goes_with_its_table(cli):
    cli("sql", "CREATE TABLE t (a TEXT); CREATE MATERIALIZED VIEW v AS SELECT a::INT FROM t")
    assert "hush-hush" in cli("sql", "INSERT INTO t VALUES ('hush-hush'); REFRESH", status=1).stderr
    assert "hush-hush" in cli("sql", "--format", "csv", "CALL compact(); FROM deltaic_history()").stdout
    cli("sql", "DROP TABLE t CASCADE; CALL compact(); CALL verify()")
    assert b"hush-hush" not in stored_bytes(".deltaic")
