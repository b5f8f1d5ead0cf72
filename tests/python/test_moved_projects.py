"""A project can be moved or copied, and a source redefined, without losing rows that cannot be had again."""

import json
import shutil
from pathlib import Path

import pytest

import deltaic
from jobs import append

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PIPELINE = """CREATE SOURCE s FROM 'inbox';
              CREATE CONTINUOUS TABLE c AS FROM s;
              CREATE SINK k FROM s TO 'out.ndjson'"""


def ids(query, folder=".deltaic"):
    with deltaic.open(folder, read_only=True) as store:
        return sorted(row[0] for row in store.sql(query).fetchall())


def written(path):
    return [json.loads(line)["id"] for line in Path(path).read_text().splitlines()]


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    """It has read two files, and the first is gone."""
    Path("old/inbox").mkdir(parents=True)
    monkeypatch.chdir("old")
    Path("pipeline.sql").write_text(PIPELINE)
    append("inbox/1.ndjson", {"id": 1})
    append("inbox/2.ndjson", {"id": 2})
    cli("run", "pipeline.sql")
    Path("inbox/1.ndjson").unlink()
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("command", [("run", "pipeline.sql"), ("sql", "REFRESH")], ids=["run", "refresh"])
@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_goes_on_with_its_own_files(cli, monkeypatch, relocate, command):
    Path("deeper").mkdir()
    relocate("old", "deeper/new")
    monkeypatch.chdir("deeper/new")
    append("inbox/2.ndjson", {"id": 3})
    cli(*command)
    assert ids("FROM s") == ids("FROM c") == written("out.ndjson") == [1, 2, 3]
    if relocate is shutil.copytree:
        monkeypatch.chdir("../../old")
        append("inbox/2.ndjson", {"id": 4})
        cli(*command)
        assert ids("FROM s") == written("out.ndjson") == [1, 2, 4]


@pytest.mark.usefixtures("project")
def test_a_store_that_moves_alone_keeps_its_files(cli):
    Path("elsewhere").mkdir()
    shutil.move("old/.deltaic", "elsewhere/store")
    append("old/inbox/2.ndjson", {"id": 3})
    cli("sql", "--store", "elsewhere/store", "REFRESH")
    assert written("old/out.ndjson") == [1, 2, 3]


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("place", ["old/second", "backups/monday"])
def test_a_copy_of_the_store_alone_writes_nothing_until_the_original_is_gone(cli, place):
    shutil.copytree("old/.deltaic", place)
    append("old/inbox/2.ndjson", {"id": 3})
    assert "is a copy of" in cli("sql", "--store", place, "REFRESH", status=1).stderr
    assert written("old/out.ndjson") == [1, 2]
    shutil.rmtree("old/.deltaic")
    cli("sql", "--store", place, "REFRESH")
    assert written("old/out.ndjson") == [1, 2, 3]


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_checkpointed_job_moves_with_its_folder(cli, monkeypatch, relocate):
    job = ("--from", "s.ndjson", "--checkpoint", "state", "--sink", "out.ndjson", "FROM s")
    Path("old").mkdir()
    monkeypatch.chdir("old")
    append("s.ndjson", {"id": 1})
    cli(*job)
    monkeypatch.chdir("..")
    relocate("old", "new")
    monkeypatch.chdir("new")
    append("s.ndjson", {"id": 2})
    cli(*job)
    assert written("out.ndjson") == [1, 2]


@pytest.fixture
def consumed(store):
    """A source with a view, of whose two files the first is gone."""
    Path("in").mkdir()
    append("in/1.csv", "id,n,note\n1,10,a\n2,10,b\n")
    append("in/2.csv", "id,n,note\n3,30,c\n")
    store.sql("""CREATE SOURCE s (id INT, n INT, note VARCHAR) FROM 'in';
                 CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM s; REFRESH""")
    Path("in/1.csv").unlink()
    return store


@pytest.mark.parametrize(
    "definition",
    [
        "(id INT, n INT, note VARCHAR) FROM 'in' WITH (key = 'id')",
        "(id INT, n INT) FROM 'in'",
        "(n SMALLINT, id VARCHAR) FROM 'in'",
        "FROM 'in'",
        "(id INT, n INT) FROM 'in/*.csv'",
    ],
)
def test_a_new_definition_keeps_the_rows_of_files_that_are_gone(consumed, definition):
    append("in/2.csv", "4,40,d\n")
    consumed.sql(f"CREATE OR REPLACE SOURCE s {definition}; REFRESH")
    assert consumed.sql("SELECT id::INT, n FROM s ORDER BY 1").fetchall() == [(1, 10), (2, 10), (3, 30), (4, 40)]
    assert consumed.sql("FROM v").fetchall() == [(90,)]


@pytest.mark.parametrize(
    "definition",
    [
        "(id INT, n INT, note VARCHAR) FROM 'in' WITH (key = 'n')",
        "(id INT, n INT, note INT) FROM 'in'",
        "(id INT, n INT, note VARCHAR) FROM 'in' WITH (mode = 'mirror')",
        "(id INT, n INT, note VARCHAR) FROM 'other.csv'",
    ],
)
def test_a_new_definition_that_would_lose_rows_is_refused(consumed, definition):
    append("other.csv", "id,n,note\n9,9,z\n")
    with pytest.raises(deltaic.ConflictError, match="DROP SOURCE s drops its rows on purpose"):
        consumed.sql(f"CREATE OR REPLACE SOURCE s {definition}")
    assert consumed.sql("REFRESH; SELECT id FROM s").fetchall() == [(1,), (2,), (3,)]


def test_a_source_follows_its_renamed_folder(consumed):
    Path("in").rename("incoming")
    append("incoming/2.csv", "4,40,d\n")
    consumed.sql("CREATE OR REPLACE SOURCE s (id INT, n INT, note VARCHAR) FROM 'incoming'; REFRESH")
    assert consumed.sql("SELECT id FROM s").fetchall() == [(1,), (2,), (3,), (4,)]


def test_a_source_can_be_told_to_read_on_elsewhere(consumed):
    Path("next").mkdir()
    append("next/3.csv", "id,n,note\n4,40,d\n")
    consumed.sql("ALTER SOURCE s SET (uri = 'next'); REFRESH")
    assert consumed.sql("SELECT id FROM s").fetchall() == [(1,), (2,), (3,), (4,)]


def test_the_rows_of_a_rotated_log_cannot_be_had_again(store):
    append("app.log", {"id": 1})
    store.sql("CREATE SOURCE s FROM 'app.log'; REFRESH")
    Path("app.log").rename("app.log.1")
    append("app.log", {"id": 2})
    store.sql("REFRESH; REFRESH; CREATE OR REPLACE SOURCE s FROM 'app.log' WITH (key = 'id'); REFRESH")
    assert store.sql("FROM s").fetchall() == [(1,), (2,)]


@pytest.fixture
def passed(store):
    """A view over rows that were not kept."""
    append("s.ndjson", {"ts": "2026-01-01 10:00:00", "n": 1}, {"ts": "2026-01-01 10:01:00", "n": 2})
    store.sql("""CREATE SOURCE s FROM 's.ndjson' WITH (keep_rows = false);
                 CREATE TABLE rates AS SELECT 1 AS rate; CREATE MACRO m(x) AS x;
                 CREATE MATERIALIZED VIEW v AS SELECT sum(abs(m(n)) * rate) FROM s, rates; REFRESH""")
    return store


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER SOURCE s SET (event_time = 'ts'); REFRESH v FULL",
        "CREATE OR REPLACE MACRO m(x) AS 2 * x",
        "CREATE MACRO abs(x) AS 100 * x",
        "CREATE OR REPLACE TABLE rates AS SELECT 2 AS rate",
        "ALTER MATERIALIZED VIEW v SET (ivm = false)",
        "CREATE OR REPLACE MATERIALIZED VIEW v AS FROM rates",
    ],
)
def test_what_would_rebuild_a_view_without_its_rows_is_refused(passed, statement):
    with pytest.raises(deltaic.ConflictError, match="s did not keep its rows"):
        passed.sql(statement)
    append("s.ndjson", {"ts": "2026-01-01 10:02:00", "n": 4})
    assert passed.sql("REFRESH; FROM v").fetchall() == [(7,)]


def test_verify_says_what_it_did_not_compare(passed):
    passed.sql("""CREATE MATERIALIZED VIEW plain AS FROM rates;
                  CREATE TABLE log (n INT) WITH (append_only = true); CREATE CONTINUOUS TABLE c AS FROM log""")
    checked = {name: how for name, _, how in passed.sql("CALL verify()").fetchall()}
    assert checked["plain"] == "storage and query"
    assert checked["v"] == "storage only, as s did not keep its rows"
    assert checked["c"].startswith("storage only, as ")


def test_a_macro_that_hides_a_function_is_a_change(twin):
    twin.run("CREATE TABLE t AS SELECT -1 AS i")
    twin.view("v", "SELECT abs(i) AS a FROM t")
    twin.view("other", "SELECT i FROM t")
    twin.run("CREATE MACRO abs(x) AS 100 * x")
    assert {report.name: report.strategy for report in twin.store.refresh()} == {"v": "full", "other": "skipped"}
    assert twin.check("v") == [(["'-100'"], [])]


@pytest.mark.parametrize("accident", ["restore", "create again", "lose append_only"])
def test_a_mirror_keeps_the_rows_that_it_has_outlived(store, accident):
    create = "CREATE OR REPLACE TABLE t (ts DATE, id INT) WITH (append_only, event_time = 'ts', expire_after = '1 day')"
    with deltaic.open("original") as original:
        original.sql(f"{create}; INSERT INTO t VALUES ('2026-03-01', 1), ('2026-03-01', 1)")
        store.sql("CREATE SOURCE m FROM 'original' WITH (format = 'deltaic', table = 't'); REFRESH")
        original.backup("early")
        original.sql("INSERT INTO t VALUES ('2026-03-05', 2); REFRESH")
        store.refresh()
        original.backup("backup")
        if accident == "create again":
            original.sql(f"{create}; INSERT INTO t VALUES ('2026-03-05', 2)")
        if accident == "lose append_only":
            original.sql("ALTER TABLE t RESET (append_only)")
    for backup in ["backup", "early"] if accident == "restore" else []:
        shutil.rmtree("original")
        Path(backup).rename("original")
        store.refresh()
    store.refresh()
    expected = [(1,), (1,)] if accident == "restore" else [(1,), (1,), (2,)]
    assert store.sql("SELECT id FROM m ORDER BY id").fetchall() == expected


def test_other_reading_options_apply_to_every_row(store):
    create = "CREATE OR REPLACE SOURCE s FROM 's.csv' WITH ({}); REFRESH; SELECT month(d), n FROM s"
    append("s.csv", "d,n\n01/02/2026,-999\n")
    assert store.sql(create.format("date_order = 'mdy'")).fetchall() == [(1, -999)]
    append("s.csv", "01/02/2026,-999\n")
    assert store.sql(create.format("date_order = 'dmy', nullstr = '-999'")).fetchall() == [(2, None)] * 2
    store.sql("CREATE SINK k FROM s TO 'k.ndjson'")
    with pytest.raises(deltaic.ConflictError, match="read with other options"):
        store.sql(create.format("date_order = 'mdy'"))


@pytest.mark.parametrize("renames", [False, True])
@pytest.mark.parametrize("sink", ["out/k.ndjson", "{}/disk/k.ndjson"])
def test_a_copy_writes_neither_through_a_link_nor_once_its_original_is_renamed(
    cli, tmp_path, monkeypatch, sink, renames
):
    def insert(folder, number, status):
        monkeypatch.chdir(tmp_path / folder)
        cli("sql", f"INSERT INTO t VALUES ({number}); REFRESH", status=status)

    Path("disk").mkdir(), Path("old").mkdir()
    Path("old/out").symlink_to(tmp_path / "disk")
    monkeypatch.chdir("old")
    cli("sql", f"CREATE TABLE t (id INT); CREATE SINK k FROM t TO '{sink.format(tmp_path)}'")
    insert("old", 1, 0)
    shutil.copytree(tmp_path / "old", tmp_path / "copy", symlinks=True)
    original = (tmp_path / "old").rename(tmp_path / ("new" if renames else "old"))
    insert("copy", 666, 1)
    insert(original, 2, 0)
    assert written(tmp_path / "disk/k.ndjson") == [1, 2]
