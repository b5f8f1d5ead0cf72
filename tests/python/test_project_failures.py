"""Tests of data, and what a run that fails leaves behind."""

import subprocess
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

import deltaic
from jobs import Job, append, parsed
from projects import SOURCE, kinds, put, run, stored, version
from serving import Server, events

TABLES = """CREATE TABLE parent (id INT, part INT); CREATE TABLE child (id INT, "odd ""name" INT, state VARCHAR);"""
SHORT_FORMS = {
    'UNIQUE (id, "odd ""name")': """
        SELECT id, n, count(*) FROM child c(id, n) WHERE id + n NOTNULL GROUP BY ALL HAVING count(*) > 1""",
    "NOT NULL (id, state)": "FROM child WHERE id IS NULL OR state IS NULL",
    "CHECK (state IN ('s0', 's1'))": "FROM child WHERE state = 's2'",
    "FOREIGN KEY (id) REFERENCES parent": """
        SELECT id, count(*) FROM child ANTI JOIN parent USING (id) WHERE id NOTNULL GROUP BY id""",
    'FOREIGN KEY (id, "odd ""name") REFERENCES parent (id, part)': """
        SELECT c.id, n, count(*) FROM child c(id, n) ANTI JOIN parent p ON c.id = p.id AND n = part
        WHERE c.id + n NOTNULL GROUP BY ALL""",
}


@pytest.mark.filterwarnings("ignore:the test")
@pytest.mark.parametrize("form", SHORT_FORMS)
def test_a_short_form_finds_its_violations_from_the_change_alone(store, form):
    oracle = duckdb.connect()
    oracle.sql(TABLES)
    store.sql(TABLES + f"CREATE TEST t WITH (severity = 'warn', p = 1) ON child {form}")
    for change in [
        "INSERT INTO child SELECT nullif(i % 7, 0), nullif(i % 4, 0), 's' || nullif(i % 5 % 4, 3) FROM range(90) r(i)",
        "INSERT INTO parent VALUES (1, 1), (2, NULL), (NULL, 2); DELETE FROM child WHERE id = 3",
    ]:
        store.sql(change)
        oracle.sql(change)
        assert [report.strategy for report in store.refresh()] == ["incremental"]
        expected = oracle.sql(f"FROM ({SHORT_FORMS[form]}) ORDER BY ALL").fetchall()
        assert store.sql("FROM t ORDER BY ALL").fetchall() == expected != []


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE TEST t ON child POSITIVE (id)", "expected UNIQUE"),
        ("CREATE TEST t ON child UNIQUE (nothing)", "nothing"),
        ("CREATE TEST t ON child FOREIGN KEY (id) REFERENCES parent (id, part)", "as many columns"),
        ("CREATE TEST t WITH (severity = 'fatal') AS FROM child", "'error' or 'warn'"),
        ("CREATE MATERIALIZED VIEW t WITH (severity = 'warn') AS FROM child", "no option severity"),
        ("CREATE MATERIALIZED VIEW t AS FROM child; CREATE OR REPLACE TEST t AS FROM child", "as a materialized view"),
    ],
)
def test_a_bad_test_is_refused(store, statement, message):
    with pytest.raises(deltaic.QueryError, match=message):
        store.sql(TABLES + statement)


GUARDED = f"""{SOURCE} CREATE SINK k FROM s TO 'sink.csv'; COPY s TO 'copy.csv';
              CREATE TEST positive ON s CHECK (a > 0);
              CREATE TEST small WITH (severity = 'warn') AS FROM s WHERE a > 9;"""


def test_a_failing_test_rolls_the_run_back_and_shows_everywhere(cli):
    put("in/1.csv", "a\n10\n")
    report = run(GUARDED)
    assert (report.last("positive")["outcome"], report.last("small")["outcome"]) == ("passed", "warned")
    assert "the test small found 1 row" in run().errors
    before = version()
    put("in/2.csv", "a\n" + "".join(f"{-n}\n" for n in range(770, 778)))
    report = run(GUARDED + "CREATE VIEW extra AS SELECT 1", status=1)
    assert (report.last("positive")["rows"], report.last("p")["outcome"]) == (8, "failed")
    assert "-777" in report.errors
    assert "-770" not in report.errors
    assert (version(), "extra" in kinds()) == (before, False)
    assert Path("sink.csv").read_text() == Path("copy.csv").read_text() == "a\n10\n"
    assert "the test positive" in cli("status", "--format", "ndjson", status=1).stdout
    assert stored("SELECT name FROM deltaic_history() WHERE strategy = 'failed'") == [("p",)]
    with Server(".deltaic") as server:
        assert server.get("/health")[0] == 503
        assert 'deltaic_failing{name="p",kind="run"} 1' in server.get("/metrics")[1]
        with closing(events(server.port, f"/page/objects?token={server.token}")) as overviews:
            assert '"kind":"run"' in next(filter(None, overviews))["data"]
        put("in/2.csv", "a\n5\n")
        run()
        assert server.get("/health")[0] == 200
    cli("status")
    assert Path("sink.csv").read_text() == "a\n10\n5\n"


def test_a_failure_stays_until_its_own_files_run_or_it_is_dropped(cli):
    put("other.sql", "SELECT 1")
    run("SELECT 'hunter2' nonsense nonsense", status=1, paths=["p/main.sql"])
    run(paths=["other.sql"])
    assert kinds() == {"p/main.sql": "run"}
    assert "hunter2" not in cli("status", "--format", "ndjson", status=1).stdout
    run("SELECT 1")
    assert kinds() == {}
    run("FROM missing", status=1)
    stored("CALL compact(); CALL verify(); DROP RUN p")
    assert kinds() == {}


def test_a_plain_refresh_is_held_back_too(store):
    put("in/1.csv", "a\n1\n")
    store.sql(SOURCE + "CREATE SINK k FROM s TO 'sink.csv'; CREATE TEST positive ON s CHECK (a > 0); REFRESH")
    put("in/2.csv", "a\n-1\n")
    with pytest.raises(deltaic.ConflictError, match="the test positive found 1 row"):
        store.refresh()
    assert (store.sql("FROM s").fetchall(), Path("sink.csv").read_text()) == ([(1,)], "a\n1\n")
    store.sql("ALTER TEST positive SET (severity = 'warn')")
    with pytest.warns(UserWarning, match="the test positive"):
        store.refresh()
    assert Path("sink.csv").read_text() == "a\n1\n-1\n"
    store.sql("DROP TEST positive")


def test_a_test_on_commit_refuses_the_write(store):
    store.sql("CREATE TABLE t (x INT); CREATE TEST few WITH (refresh = 'on_commit') AS FROM t LIMIT 1 OFFSET 1")
    store.sql("INSERT INTO t VALUES (1)")
    with pytest.raises(deltaic.ConflictError, match="the test few"):
        store.sql("INSERT INTO t VALUES (2)")
    assert store.sql("FROM t").fetchall() == [(1,)]


def test_a_follower_holds_a_round_back_until_it_passes():
    def errors():
        with deltaic.open(".deltaic", read_only=True) as store:
            return store.sql("SELECT name FROM deltaic_objects() WHERE error NOTNULL").fetchall()

    def written():
        return [row["id"] for row in parsed(Path("out.ndjson").read_text())] if Path("out.ndjson").exists() else []

    append("orders.ndjson", {"id": 1})
    append("known.ndjson", {"id": 1})
    put(
        "p/main.sql",
        """CREATE SOURCE orders FROM 'orders.ndjson'; CREATE SOURCE known FROM 'known.ndjson';
           CREATE TEST fits ON orders FOREIGN KEY (id) REFERENCES known; CREATE SINK k FROM orders TO 'out.ndjson'""",
    )
    with Job("run", "p", "--follow") as job:
        job.wait_for(lambda: written() == [1])
        append("orders.ndjson", {"id": 2})
        job.wait_for(lambda: "held back" in job.errors)
        assert (errors(), written()) == ([("fits",)], [1])
        job.stop()
    with Job("run", "p", "--follow") as job:
        job.wait_for(lambda: "held back" in job.errors)
        append("known.ndjson", {"id": 2})
        job.wait_for(lambda: written() == [1, 2])
        job.stop()
        assert (errors(), job.errors.count("held back")) == ([], 1)


def test_a_follower_stops_where_it_could_not_read_the_held_rows_again():
    put("p/main.sql", "CREATE SOURCE s (a INT) FROM '-' WITH (format = 'ndjson'); CREATE TEST t ON s CHECK (a > 0)")
    with Job("run", "p", "--follow", stdin=subprocess.PIPE) as job:
        job.process.stdin.write(b'{"a": -1}\n')
        job.process.stdin.flush()
        assert job.process.wait(60) == 1
        assert "the test t found 1 row" in job.errors


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def files():
    return {str(path): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


COPIES = """COPY s TO 'out/all.csv.gz'; COPY s TO 'out/link.parquet';
            COPY (SELECT max(a) AS day, count(*) AS n FROM s) TO 'out/days' (PARTITION_BY day, OVERWRITE);
            COPY (SELECT max(a) AS day, count(*) AS n FROM s) TO 'out/log' (PARTITION_BY day, APPEND);"""


def test_copies_appear_only_when_the_run_commits():
    put("in/1.csv", "a\n1\n")
    put("out/real.parquet", "")
    Path("out/link.parquet").symlink_to("real.parquet")
    run(SOURCE + COPIES)
    before = files()
    put("in/2.csv", "a\n2\n")
    run(SOURCE + COPIES + "COPY s TO 'out/new.csv'; SELECT error('no')", status=1)
    assert files() == before
    run(SOURCE + COPIES)
    assert names("out") == ["all.csv.gz", "days", "link.parquet", "log", "real.parquet"]
    for file in ["all.csv.gz", "real.parquet"]:
        assert duckdb.sql(f"FROM 'out/{file}' ORDER BY a").fetchall() == [(1,), (2,)]
    assert (names("out/days"), names("out/log")) == (["day=2"], ["day=1", "day=2"])


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("COPY s TO 'out/old.csv'; FROM 'out/*.csv'", "only when the run commits"),
        ("COPY s TO 'out/old.csv'; FROM read_csv(['out/old.csv'])", "only when the run commits"),
        ("COPY (SELECT a, 1 FROM s) TO 'out' (PARTITION_BY a)", "not empty"),
        ("COPY s TO 'out'", "it is a folder"),
    ],
)
def test_a_copy_that_would_go_wrong_fails_before_the_commit(statement, message):
    put("in/1.csv", "a\n1\n")
    put("out/old.csv", "a\n0\n")
    assert message in run(SOURCE + statement, status=1).errors
    assert (files(), names("out")) == ({"out/old.csv": b"a\n0\n"}, ["old.csv"])


def test_a_step_publishes_its_copy_when_it_commits(cli):
    program = "from deltaic import step\n@step\ndef export(run):\n    run.sql(\"COPY (SELECT 1 AS a) TO 'a.csv'\")\n"
    put("p.py", program + "    raise ValueError('no')")
    cli("run", "p.py", status=1)
    assert (Path("a.csv").exists(), kinds()) == (False, {"p.py": "run"})
    put("p.py", program)
    cli("run", "p.py")
    assert (Path("a.csv").read_text(), kinds()) == ("a\n1\n", {})
