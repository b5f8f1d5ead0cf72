"""Models that change their kind, are renamed or are removed, and the dry run that tells of it."""

import itertools
import shutil
from collections import Counter
from pathlib import Path

import pytest

import deltaic
from jobs import parsed
from projects import SOURCE, kinds, put, run, stored, version

FORMS = {
    "view": "CREATE VIEW stg AS {}",
    "materialized view": "CREATE MATERIALIZED VIEW stg WITH (p = 1) AS {}",
    "table": "SYNC stg FROM {}",
    "declared table": "CREATE TABLE stg (a BIGINT PRIMARY KEY); SYNC stg FROM {}",
}
MART = "CREATE MATERIALIZED VIEW mart WITH (p = 1) AS SELECT sum(a)::INT AS total FROM stg;"


def test_a_model_goes_from_each_kind_to_each_other_under_its_readers():
    put("in/0.csv", "a\n0\n")
    for day, form in enumerate(itertools.chain(*itertools.permutations(FORMS, 2)), 1):
        put(f"in/{day}.csv", f"a\n{day}\n")
        script = MART + FORMS[form].format("FROM inner_model") + "; FROM mart;"
        report = run(script + SOURCE + "CREATE MATERIALIZED VIEW inner_model AS FROM s")
        stored("CREATE MATERIALIZED VIEW IF NOT EXISTS by_hand AS SELECT max(a) FROM stg")
        assert report.results == [[(day * (day + 1) // 2,)]]
        assert (kinds()["stg"], stored("FROM by_hand")) == (form.removeprefix("declared "), [(day,)])
    put("in/last.csv", "a\n1000\n")
    assert run().last("mart")["outcome"] == "incremental"
    assert stored("CALL verify()")


def test_a_sink_follows_a_model_between_kinds_that_have_rows():
    sink = "; CREATE SINK copy FROM stg TO 'copy.ndjson' WITH (weights = true)"
    for day, form in enumerate(["materialized view", "table", "materialized view"]):
        put(f"in/{day}.csv", f"a\n{day}\n")
        run(SOURCE + FORMS[form].format("SELECT max(a) AS a FROM s") + sink)
    copy = Counter()
    for change in parsed(Path("copy.ndjson").read_text()):
        copy[change["a"]] += change["_weight"]
    assert copy == {0: 0, 1: 0, 2: 1}
    assert "the sink copy" in run(SOURCE + FORMS["view"].format("FROM s") + sink, status=1).errors


def test_a_sink_of_plain_rows_goes_on_while_the_models_above_it_only_grow():
    rest = "; CREATE MATERIALIZED VIEW mart WITH (p = 1) AS FROM stg; CREATE SINK copy FROM mart TO 'copy.ndjson'"
    for day, form in enumerate(["view", "materialized view", "materialized view", "view", "materialized view"]):
        put(f"in/{day}.csv", f"a\n{day}\n")
        run(SOURCE + FORMS[form].format("SELECT a FROM s") + rest)
    assert parsed(Path("copy.ndjson").read_text()) == [{"a": day} for day in range(5)]
    shrinking = FORMS["materialized view"].format("SELECT a FROM s ORDER BY a DESC LIMIT 9")
    assert "plain rows cannot say" in run(SOURCE + shrinking + rest, status=1).errors
    with pytest.raises(deltaic.ConflictError, match="would break the sink copy"):
        stored("CREATE OR REPLACE MATERIALIZED VIEW stg AS SELECT a FROM s ORDER BY a DESC LIMIT 9")


def test_a_new_model_has_the_time_of_its_first_build():
    run("CREATE MATERIALIZED VIEW v AS SELECT 1 AS a")
    assert stored("SELECT name FROM deltaic_status() WHERE refreshed_at <= now()") == [("v",)]


def test_a_synced_model_takes_the_columns_of_its_query():
    put("in/1.csv", "a,b\n1,2\n")
    for columns in ["a", "a, b", "b::VARCHAR AS c"]:
        run(SOURCE + f"CREATE MATERIALIZED VIEW mart AS FROM stg; SYNC stg FROM SELECT {columns} FROM s")
        assert stored("FROM mart") == stored(f"SELECT {columns} FROM s")
    before = version()
    assert (run().outcomes("stg"), version()) == (["unchanged"], before)


@pytest.mark.parametrize(
    "write", ["INSERT INTO stg VALUES (1)", "CREATE VIEW old AS FROM stg; SYNC stg FROM FROM old UNION SELECT 1"]
)
def test_a_table_with_rows_of_its_own_keeps_its_kind(write):
    run(f"CREATE TABLE stg (a INT); {write}")
    assert "DROP TABLE stg" in run("CREATE VIEW stg AS SELECT 2 AS a", status=1).errors
    assert stored("FROM stg") == [(1,)]


def test_a_materialized_view_is_renamed_with_its_state(store):
    store.sql("""CREATE TABLE t AS SELECT 1 AS x; CREATE MATERIALIZED VIEW a WITH (p = 1) AS SELECT sum(x) FROM t;
                 ALTER MATERIALIZED VIEW a RENAME TO b; ALTER MATERIALIZED VIEW IF EXISTS a RENAME TO b;
                 INSERT INTO t VALUES (2)""")
    assert [report[:2] for report in store.refresh()] == [("b", "incremental")]
    assert store.sql("FROM b").fetchall() == [(3,)]
    with pytest.raises(deltaic.QueryError, match="already exists"):
        store.sql("ALTER MATERIALIZED VIEW b RENAME TO t")
    with pytest.raises(deltaic.QueryError, match="RENAME TO"):
        store.sql("ALTER MATERIALIZED VIEW b ADD COLUMN y INT")


def test_a_project_renames_a_model_without_building_it_again():
    run("CREATE MATERIALIZED VIEW a AS SELECT 1 AS x; CREATE MATERIALIZED VIEW reader AS FROM a")
    script = "ALTER MATERIALIZED VIEW IF EXISTS a RENAME TO b; CREATE MATERIALIZED VIEW b AS SELECT 1 AS x;"
    for _ in range(2):
        report = run(script + "CREATE MATERIALIZED VIEW reader AS FROM b")
        assert (report.outcomes("a"), report.outcomes("b")) == ([], ["unchanged"])
    assert (kinds()["reader"], stored("FROM reader")) == ("materialized view", [(1,)])


def test_an_orphan_is_named_on_each_run_and_never_fails_one():
    model = SOURCE + "CREATE MATERIALIZED VIEW m AS SELECT {} FROM s;"
    put("in/1.csv", "a,b\n1,2\n")
    put("other/1.csv", "x\n1\n")
    removed = """CREATE MATERIALIZED VIEW broken AS SELECT sum(b) AS b FROM m;
                 CREATE MATERIALIZED VIEW above AS FROM broken;
                 CREATE MATERIALIZED VIEW failing WITH (refresh = 'on_commit') AS SELECT a::TINYINT FROM s;
                 CREATE TEST small ON m CHECK (a < 10);
                 CREATE SINK copy FROM m TO 'copy.csv';
                 CREATE SOURCE gone FROM 'other/';
                 CREATE MACRO unused() AS 1"""
    put("p/removed.sql", removed)
    run(model.format("a, b"))
    Path("p/removed.sql").unlink()
    shutil.rmtree("other")
    put("in/2.csv", "a,b\n1000,2\n")
    assert run(model.format("a")).outcomes("copy") == ["dropped"]
    orphans = {"broken", "above", "failing", "small", "gone", "unused"}
    assert {record["name"] for record in run().records if record["outcome"] == "orphan"} == orphans
    assert (stored("FROM broken"), stored("FROM m ORDER BY a")) == ([(2,)], [(1,), (1000,)])
    put("p/back.sql", "CREATE MATERIALIZED VIEW broken AS SELECT sum(a) AS b FROM m")
    assert "--prune --force" in run(None, "--prune").last("gone")["reason"]
    assert kinds() == {"s": "source", "m": "materialized view", "broken": "materialized view", "gone": "source"}
    assert stored("FROM broken") == [(1001,)]


def test_prune_asks_for_more_before_it_drops_rows_that_cannot_be_had_again():
    put("in/1.csv", "a\n1\n")
    put("kept/1.csv", "a\n1\n")
    run(f"""{SOURCE} CREATE SOURCE kept FROM 'kept/'; CREATE SEQUENCE ids; SYNC derived FROM s; SYNC edited FROM s;
            CREATE TABLE own (id INT DEFAULT nextval('ids')); INSERT INTO own DEFAULT VALUES;
            CREATE TABLE bare (x INT)""")
    stored("INSERT INTO edited VALUES (7); CREATE TABLE by_hand AS SELECT 1")
    Path("in/1.csv").unlink()
    run("SELECT 1", "--prune")
    assert set(kinds()) == {"s", "own", "edited", "by_hand"}
    assert run(None, "--prune", "--force").outcomes("ids") == ["dropped"]
    assert set(kinds()) == {"by_hand"}


def test_an_orphan_that_is_still_read_stays_current():
    put("in/1.csv", "a\n1\n")
    run(SOURCE + "CREATE MATERIALIZED VIEW base AS FROM s; CREATE VIEW plain AS FROM base")
    stored("CREATE VIEW by_hand AS FROM plain")
    put("in/2.csv", "a\n2\n")
    assert "by_hand still uses it" in run(SOURCE, "--prune", "--force").last("plain")["reason"]
    assert stored("SELECT count(*) FROM by_hand") == [(2,)]


def test_each_file_answers_only_for_its_own_objects(tmp_path, monkeypatch):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    for name in "abc":
        put(f"p/{name}.sql", f"CREATE VIEW {name} AS SELECT 1")
    put("other.sql", "CREATE VIEW other AS SELECT 1")
    run(paths=["p/a.sql", "p/b.sql", "p/c.sql"])
    run(None, "--prune", paths=["other.sql"])
    Path("p/c.sql").unlink()
    Path("other.sql").unlink()
    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    assert run(None, "--prune", paths=["p/a.sql"]).outcomes("c") == ["dropped"]
    assert set(kinds()) == {"a", "b", "other"}


def test_a_dry_run_says_what_would_happen_and_why():
    put("in/1.csv", "a\n1\n")
    script = f"""{SOURCE} CREATE MACRO f(x) AS x + 1; CREATE MATERIALIZED VIEW calls AS SELECT f(a) FROM s;
                 CREATE MATERIALIZED VIEW edited AS SELECT a FROM s; CREATE VIEW kind AS FROM s;
                 CREATE SINK k FROM s TO 'sink.csv'; COPY s TO 'copy.csv';"""
    assert run(script, "--dry-run").outcomes("calls") == ["created"]
    assert sorted(path.name for path in Path().iterdir()) == ["in", "p"]
    run(script + "CREATE VIEW old AS SELECT 1")
    put("in/2.csv", "a\n2\n")
    written = {name: Path(name).read_bytes() for name in ["sink.csv", "copy.csv"]}
    before = version(), kinds(), stored("FROM deltaic_history()")
    script = (
        script.replace("x + 1", "x + 2").replace("SELECT a", "SELECT -a").replace("VIEW kind", "MATERIALIZED VIEW kind")
    )
    report = run(script + "CREATE VIEW new AS SELECT 1", "--dry-run", "--prune")
    expected = {
        "f": ("replaced", "its definition has changed"),
        "calls": ("rebuilt", "f has changed"),
        "edited": ("replaced", "its query has changed"),
        "kind": ("replaced", "it was a view"),
        "new": ("created", ""),
        "old": ("dropped", "it is no longer defined"),
    }
    assert {name: (report.last(name)["outcome"], report.last(name)["reason"]) for name in expected} == expected
    run(script + "FROM missing", "--dry-run", status=1)
    assert (version(), kinds(), stored("FROM deltaic_history()")) == before
    assert {name: Path(name).read_bytes() for name in written} == written
    done = run(script + "CREATE VIEW new AS SELECT 1", "--prune")
    assert {name: (done.last(name)["outcome"], done.last(name)["reason"]) for name in expected} == expected


def test_a_dry_run_writes_to_no_attached_database():
    run("ATTACH 'other.db'; CREATE TABLE other.t AS SELECT 1")
    before = Path("other.db").read_bytes()
    assert run("ATTACH 'other.db'; DELETE FROM other.t", "--dry-run").outcomes("delete other.t") == ["unknown"]
    assert Path("other.db").read_bytes() == before


def test_models_that_are_defined_one_by_one_give_way_to_each_other(store):
    store.define("SYNC base FROM SELECT 1 AS a")
    store.define("CREATE MATERIALIZED VIEW top WITH (p = 1) AS SELECT sum(a) FROM base")
    with pytest.warns(UserWarning, match="top is a plain table until"):
        store.define("CREATE VIEW base AS SELECT 2 AS b")
    assert store.sql("FROM top").fetchall() == [(1,)]
    [report] = store.define("CREATE MATERIALIZED VIEW top AS SELECT sum(b) FROM base")
    assert (report.outcome, store.sql("FROM top").fetchall()) == ("replaced", [(2,)])


def test_a_view_made_by_hand_follows_a_model_to_other_inputs():
    put("in/1.csv", "a\n1\n")
    later = "CREATE MATERIALIZED VIEW later AS SELECT 10 * a AS a FROM s;"
    run(SOURCE + "CREATE VIEW stg AS FROM s")
    stored("CREATE MATERIALIZED VIEW by_hand AS SELECT max(a) FROM stg")
    run(SOURCE + later + "CREATE VIEW stg AS FROM s")
    put("in/2.csv", "a\n2\n")
    assert run(SOURCE + later + "CREATE VIEW stg AS FROM later; FROM by_hand").results == [[(20,)]]
