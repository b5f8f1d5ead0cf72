"""Each row of a source knows its file, so files can be corrected, mirrored and forgotten."""

import gzip
import json
import random
import shutil
import warnings
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import deltaic
from jobs import Job, append, parsed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def read(store, query="FROM s ORDER BY ALL"):
    return store.sql(f"REFRESH; {query}").fetchall()


def report_of(store, name):
    return next((r.strategy, r.rows_in, r.rows_out) for r in store.refresh() if r.name == name)


def said_by(call):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        call()
    return [str(warning.message) for warning in said]


def test_the_file_is_a_hidden_column_that_views_can_use(store):
    put("in/a.csv", "n\n1\n2\n")
    put("in/sub/b.csv", "n\n3\n")
    store.sql("""CREATE SOURCE s FROM 'in'; CREATE SINK k FROM s TO 'out.ndjson'; REFRESH;
                 CREATE TABLE owner AS FROM (VALUES ('a.csv', 'ann'), ('sub/b.csv', 'bob')) t(file, name);
                 CREATE MATERIALIZED VIEW v WITH (p = 1) AS
                 SELECT name, sum(n) FROM s JOIN owner ON file = _file GROUP BY name""")
    assert store.sql("FROM s").columns == ["n"]
    append("in/a.csv", "4\n")
    append("in/sub/b.csv", "5\n")
    assert report_of(store, "v")[0] == "incremental"
    assert read(store, "FROM v ORDER BY ALL") == [("ann", 7), ("bob", 8)]
    store.sql("CALL compact(); CALL verify()")
    assert read(store, "SELECT n FROM s WHERE _file = 'a.csv'") == [(1,), (2,), (4,)]
    assert parsed(Path("out.ndjson").read_text()) == [{"n": n} for n in range(1, 6)]


def test_the_files_of_many_rows_are_duckdbs(store):
    Path("in").mkdir()
    for i in range(5):
        pq.write_table(pa.table({"n": range(i * 70_001, (i + 1) * 70_001)}), f"in/{i}.parquet")
    store.sql("CREATE SOURCE s FROM 'in/*.parquet'")
    query = "SELECT {}, min(n), max(n), count(*) FROM {} WHERE n % 7 > 0 GROUP BY 1 ORDER BY 1"
    expected = duckdb.sql(query.format("filename[4:]", "'in/*.parquet'")).fetchall()
    assert read(store, query.format("_file", "s")) == expected
    job = deltaic.query(query.format("_file", '"in"'), source="in", checkpoint="state", final=True)
    assert sorted(row[:4] for row in job.fetchall()) == expected


def test_a_column_of_that_name_is_the_files_own(store):
    put("a.csv", "_file\nx\n")
    store.sql("CREATE SOURCE s FROM 'a.csv'")
    assert read(store, "SELECT _file FROM s") == [("x",)]


def test_rows_keep_their_files_when_they_are_carried_to_other_columns(store):
    put("in/1.csv", "id,a,b\n1,1,1\n")
    put("in/2.csv", "id,a,b\n1,2,2\n")
    store.sql("CREATE SOURCE s (id INT PRIMARY KEY, a INT, b INT) FROM 'in'; REFRESH")
    shutil.rmtree("in")
    Path("in").mkdir()
    store.sql("CREATE OR REPLACE SOURCE s (id INT PRIMARY KEY, b INT) FROM 'in'")
    assert read(store, "SELECT _file, * FROM s") == [("2.csv", 1, 2)]
    assert read(store, "ALTER SOURCE s FORGET '2.csv'; SELECT _file, * FROM s") == [("1.csv", 1, 1)]


def test_a_mirror_reads_only_the_files_that_changed(store):
    for i in range(20):
        put(f"in/{i:02}.csv", "n\n" + "".join(f"{i * 100 + j}\n" for j in range(100)))
    store.sql("CREATE SOURCE s FROM 'in' WITH (mode = 'mirror'); REFRESH")
    put("in/03.csv", Path("in/03.csv").read_text().replace("350", "-1"))
    Path("in/04.csv").touch()
    assert report_of(store, "s") == ("incremental", 100, 2)
    Path("in/05.csv").unlink()
    assert report_of(store, "s") == ("incremental", 0, 100)
    assert report_of(store, "s") == ("skipped", 0, 0)
    Path("in/06.csv").rename("in/moved.csv")
    assert (
        read(store, "SELECT n, _file FROM s ORDER BY n")
        == duckdb.sql("SELECT n, filename[4:] FROM 'in/*.csv' ORDER BY n").fetchall()
    )


def test_a_mirror_with_other_options_reads_all_again(store):
    put("in/1.csv", "t\n-\nx\n")
    store.sql("CREATE SOURCE s FROM 'in' WITH (mode = 'mirror'); REFRESH; ALTER SOURCE s SET (nullstr = '-')")
    assert read(store) == [("x",), (None,)]


def test_a_fixed_source_lets_its_rows_go_to_other_files_but_not_change(store):
    put("in/1.csv", "n\n1\n2\n")
    store.sql("CREATE SOURCE s FROM 'in' WITH (mode = 'fixed'); REFRESH")
    put("in/1.csv", "n\n2\n")
    put("in/2.csv", "n\n1\n")
    assert report_of(store, "s")[2] == 0
    Path("in/2.csv").unlink()
    with pytest.raises(deltaic.ConflictError, match="has changed since"):
        store.refresh()


def test_a_corrected_file_is_swapped_and_an_archived_one_stays(store):
    put("in/1.csv", "n\n1\n")
    put("in/2.csv", "n\n2\n2\n3\n")
    store.sql("""CREATE SOURCE s FROM 'in'; REFRESH;
                 CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT max(n), count(*) FROM s""")
    Path("in/1.csv").unlink()
    Path("in/2.csv").rename("in/2.csv~")
    put("in/2.csv", "n\n2\n0.5\n")
    with pytest.raises(deltaic.InputError, match="on_replace = 'replace'"):
        store.refresh()
    store.sql("ALTER SOURCE s SET (on_replace = 'replace')")
    assert report_of(store, "s") == ("incremental", 2, 3)
    assert read(store, "FROM v") == [(2, 3)]
    put("in/1.csv", "n\n7\n")
    assert report_of(store, "v")[0] == "incremental"
    assert read(store) == [(0.5,), (2,), (7,)]


def test_a_backup_beside_a_corrected_file_is_not_its_rotation(store):
    put("a.csv", "n\n1\n2\n")
    store.sql("CREATE SOURCE s FROM 'a.csv' WITH (on_replace = 'replace'); REFRESH")
    shutil.copy("a.csv", "a.csv.old")
    put("a.csv", "n\n1\n3\n")
    assert read(store) == [(1,), (3,)]


@pytest.mark.parametrize("options", ["on_replace = 'replace'", "on_replace = 'reread'", "mode = 'mirror'"])
def test_rejects_forget_the_records_of_a_replaced_file(store, options):
    put("in/1.csv", "n\n1\nbad\n")
    put("in/2.csv", "n\n2\nworse\n")
    store.sql(f"CREATE SOURCE s (n INT) FROM 'in' WITH (on_error = 'skip', {options}); REFRESH")
    put("in/1.csv", "n\n1\nstill\n")
    assert any("1 row was left out" in message for message in said_by(store.refresh))
    put("in/1.csv", "n\n1\n3\n")
    assert read(store, "SELECT position FROM rejects('s')") == [("in/2.csv line 3",)]


@pytest.mark.parametrize("glob", ["2026-02-*", "in/2026-02-??.csv"])
def test_forget_takes_files_back_from_an_append_only_source(store, glob):
    for n, day in enumerate(["01-31", "02-01", "02-02"]):
        put(f"in/2026-{day}.csv", f"n\n{n}\nbad\n")
    store.sql("""CREATE SOURCE s (n INT) FROM 'in' WITH (on_error = 'skip'); REFRESH;
                 CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT max(n) FROM s;
                 CREATE SINK k FROM s TO 'out.ndjson' WITH (weights = true); REFRESH""")
    Path("in/2026-02-02.csv").unlink()
    assert said_by(lambda: store.sql(f"ALTER SOURCE s FORGET '{glob}'")) == [
        "in/2026-02-01.csv is still there, so the next refresh reads it again"
    ]
    Path("in/2026-02-01.csv").rename("aside.csv")
    assert read(store, "SELECT *, (SELECT count(*) FROM rejects('s')) FROM v") == [(0, 1)]
    assert sum(row["_weight"] for row in parsed(Path("out.ndjson").read_text())) == 1
    Path("aside.csv").rename("in/2026-02-01.csv")
    assert report_of(store, "v")[0] == "incremental"
    assert read(store) == [(0,), (1,)]


@pytest.mark.parametrize(
    ("setup", "glob", "message"),
    [
        ("", "none*", "has read no file that matches none"),
        ("CREATE SINK k FROM s TO 'out.ndjson'", "*", "would break the sink k"),
        ("CREATE CONTINUOUS TABLE c AS FROM s", "*", "would break the continuous table c"),
        ("CREATE OR REPLACE SOURCE s FROM 'in' WITH (mode = 'mirror')", "*", "follow its files"),
        ("DROP SOURCE s; CREATE TABLE s AS SELECT 1", "*", "is a table, not a source"),
    ],
)
def test_forget_is_refused_where_it_cannot_be_followed(store, setup, glob, message):
    put("in/1.csv", "n\n1\n")
    store.sql(f"CREATE SOURCE s FROM 'in'; REFRESH; {setup}; REFRESH")
    with pytest.raises(deltaic.Error, match=message):
        store.sql(f"ALTER SOURCE s FORGET '{glob}'")
    assert read(store) == [(1,)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "options",
    [
        "key = 'id', on_replace = 'replace'",
        "key = 'id', order_by = 'at', on_replace = 'replace'",
        "key = 'id', mode = 'mirror'",
        "on_replace = 'replace'",
        "mode = 'mirror'",
    ],
)
def test_any_history_of_files_gives_the_rows_of_reading_them_in_order(store, options, seed):
    rng = random.Random(f"{options} {seed}")
    files = {}

    def records():
        values = [1, 2, 3, 2.5] if len(files) > 3 else [1, 2, 3]
        return [(rng.randrange(8), rng.choice([None, 1, 2, 3]), rng.choice(values)) for _ in range(rng.randint(1, 6))]

    def write(name, rows):
        files[name] = rows
        put(f"in/{name}", "id,at,v\n" + "".join(f"{key},{at or ''},{v}\n" for key, at, v in rows))

    def expected():
        rows = [(name, *row) for name in sorted(files) for row in files[name]]
        if "order_by" in options:
            rows.sort(key=lambda row: row[2] or 0)
        return list({row[1]: row for row in rows}.values()) if "key" in options else rows

    write("5.csv", [(0, 1, 1)])
    store.sql(f"""CREATE SOURCE s FROM 'in' WITH ({options});
                  CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT _file, id, "at", v FROM s""")
    for _ in range(30):
        for name in rng.sample([f"{i}.csv" for i in range(8)], rng.randint(1, 2)):
            action = rng.choice(["write", "write", "grow", "archive", "forget"]) if name in files else "write"
            if action in ("write", "grow"):
                write(name, (files[name] if action == "grow" else []) + records())
                continue
            store.refresh()
            Path("in", name).unlink(missing_ok=True)
            if "mirror" not in options and action == "forget":
                store.sql(f"ALTER SOURCE s FORGET '{name}'")
            if "mirror" in options or action == "forget":
                del files[name]
        found = read(store, "SELECT * REPLACE (v::DOUBLE AS v) FROM v")
        assert sorted(found, key=repr) == sorted([(*row[:3], float(row[3])) for row in expected()], key=repr)
    store.sql("CALL verify(); DROP SOURCE s CASCADE")


def test_correcting_an_early_file_leaves_the_updates_of_later_ones(store):
    put("in/1.csv", "id,state\n1,placed\n2,plcaed\n")
    put("in/2.csv", "id,state\n1,shipped\n")
    store.sql("CREATE SOURCE s FROM 'in' WITH (key = 'id'); REFRESH")
    put("in/1.csv", "id,state\n1,placed\n2,placed\n")
    assert report_of(store, "s") == ("incremental", 2, 2)
    assert read(store) == [(1, "shipped"), (2, "placed")]


def test_one_file_that_is_written_anew_with_each_batch_adds_to_its_keys(store):
    put("batch.csv", "id,v\n1,1\n2,1\n")
    store.sql("CREATE SOURCE s FROM 'batch.csv' WITH (key = 'id'); REFRESH")
    put("batch.csv", "id,v\n2,2\n")
    assert read(store) == [(1, 1), (2, 2)]


def test_a_rotated_log_comes_before_the_one_that_took_its_name(store):
    put("in/app.log", '{"id": 1, "v": 1}\n')
    store.sql("CREATE SOURCE s FROM 'in' WITH (key = 'id'); REFRESH")
    append("in/app.log", {"id": 1, "v": 2})
    Path("in/app.log").rename("in/app.log.1")
    append("in/app.log", {"id": 1, "v": 3})
    assert read(store, "SELECT _file, v FROM s") == [("app.log", 3)]


def test_deletes_and_truncates_keep_their_place_among_late_files(store):
    def events(name, *changes):
        rows = [{"op": op, "before" if op == "d" else "after": key and {"id": key}} for op, key in changes]
        put(f"in/{name}.ndjson", "".join(json.dumps(row) + "\n" for row in rows))
        store.sql("CREATE SOURCE IF NOT EXISTS s (id INT PRIMARY KEY) FROM 'in' WITH (format = 'debezium')")
        return [key for (key,) in read(store)]

    assert events("3", ("c", 3), ("d", 1)) == [3]
    assert events("1", ("c", 1), ("c", 2)) == [2, 3]
    assert events("5", ("c", 4), ("t", None), ("c", 5)) == [5]
    assert events("4", ("c", 6)) == [5]
    assert store.sql("ALTER SOURCE s FORGET '5.*'; FROM s ORDER BY id").fetchall() == [(2,), (3,), (6,)]


@pytest.mark.parametrize("extension", ["csv", "json", "parquet"])
def test_files_that_lack_a_column_are_reported_once(store, extension):
    Path("in").mkdir()
    duckdb.sql(f"COPY (SELECT 1 AS id, 5 AS amount, 'x' AS note) TO 'in/1.{extension}'")
    assert not said_by(lambda: store.sql("CREATE SOURCE s FROM 'in'; REFRESH"))
    for i in (2, 3):
        duckdb.sql(f"COPY (SELECT {i} AS id, NULL::VARCHAR AS note) TO 'in/{i}.{extension}'")
    assert said_by(store.refresh) == [
        f"s: in/2.{extension} and 1 more file lack the column amount, so those rows have NULL there"
    ]
    assert not said_by(store.refresh)


TEXT = "id,n\n1,1\n2,2\n3,3\n"


@pytest.mark.parametrize("name", ["archive/a.csv", "archive/2026/a.csv.gz", "a.csv.done"])
@pytest.mark.parametrize("looks", ["never", "between", "during the copy", "first between"])
def test_a_move_by_copy_and_remove_gives_each_row_once(store, name, looks):
    put("in/a.csv", TEXT)
    store.sql("CREATE SOURCE s FROM 'in'")
    if looks != "first between":
        store.refresh()
    content = gzip.compress(TEXT.encode()) if name.endswith(".gz") else TEXT.encode()
    copy = Path("in", name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(content[:-4] if looks == "during the copy" else content)
    if looks != "never":
        assert "waits for that to be removed" in said_by(store.refresh)[0]
    copy.write_bytes(content)
    Path("in/a.csv").unlink()
    put("in/b.csv", "id,n\n4,4\n")
    assert read(store, "SELECT id, _file FROM s") == [(1, "a.csv"), (2, "a.csv"), (3, "a.csv"), (4, "b.csv")]
    assert not said_by(store.refresh)


def test_the_copy_of_a_file_that_had_grown_is_read_on(store):
    put("in/a.csv", TEXT)
    store.sql("CREATE SOURCE s FROM 'in'; REFRESH")
    put("in/old/a.csv", TEXT + "4,4\n")
    Path("in/a.csv").unlink()
    assert read(store, "SELECT id FROM s") == [(1,), (2,), (3,), (4,)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1.csv", "2.csv"),
        ("part-3fa9.csv", "part-beef.csv"),
        ("host1/a.csv", "host2/a.csv"),
        ("k=a/x.csv", "k=b/x.csv"),
    ],
)
def test_two_files_with_the_same_bytes_are_both_read(store, first, second):
    put(f"in/{first}", TEXT)
    store.sql("CREATE SOURCE s FROM 'in'; REFRESH")
    put(f"in/{second}", TEXT)
    assert len(read(store)) == 6
    Path("in", first).unlink()
    assert len(read(store)) == 6


@pytest.mark.parametrize(("choice", "count"), [("read", 6), ("skip", 3)])
@pytest.mark.parametrize("is_removed", [False, True])
def test_what_may_be_a_move_or_another_file_is_refused_until_it_is_settled(store, choice, count, is_removed):
    put("in/east/a.csv", TEXT)
    store.sql("CREATE SOURCE s FROM 'in'; REFRESH")
    put("in/west/a.csv", TEXT)
    if is_removed:
        Path("in/east/a.csv").unlink()
    with pytest.raises(deltaic.InputError, match=r"in/west/a\.csv has the same bytes as in/east/a\.csv.*on_copy"):
        store.refresh()
    store.sql(f"ALTER SOURCE s SET (on_copy = '{choice}')")
    assert len(read(store)) == count
    Path("in/east/a.csv").unlink(missing_ok=True)
    assert len(read(store)) == count


@pytest.mark.parametrize(("twin", "looks_first"), [("new/b.csv", True), ("new/b.csv", False), ("done/a.csv", False)])
def test_a_twin_that_was_read_is_refused_once_it_looks_like_a_move(store, twin, looks_first):
    put("in/new/a.csv", TEXT)
    store.sql("CREATE SOURCE s FROM 'in'" + "; REFRESH" * looks_first)
    put(f"in/{twin}", TEXT)
    store.refresh()
    Path("in/new/a.csv").unlink()
    with pytest.raises(deltaic.InputError, match=r"FORGET 'new/a\.csv'"):
        store.refresh()
    store.sql("ALTER SOURCE s FORGET 'new/a.csv'")
    assert len(read(store)) == 3


def test_half_a_copy_in_another_folder_is_not_read(store):
    put("in/new/a.csv", TEXT)
    store.sql("CREATE SOURCE s FROM 'in'; REFRESH")
    put("in/done/a.csv", TEXT[:-4])
    assert len(read(store)) == 3


def test_a_copy_that_stays_is_refused(cli):
    put("in/a.csv", TEXT)
    job = ["--from", "in", "--checkpoint", "state", 'FROM "in"']
    cli(*job)
    put("in/old/a.csv", TEXT)
    assert "which is still there" in cli(*job, "--final", status=1).stderr
    assert len(cli("--from", "in", 'FROM "in"').stdout.splitlines()) == 6


def test_a_follower_sees_a_move_through():
    put("in/a.csv", TEXT)
    with Job("--from", "in", "--follow", 'FROM "in"') as job:
        job.wait_for_rows(3)
        put("in/old/a.csv", TEXT)
        put("in/b.csv", "id,n\n4,4\n")
        job.wait_for_rows(4)
        Path("in/a.csv").unlink()
        put("in/c.csv", "id,n\n5,5\n")
        assert [row["id"] for row in job.wait_for_rows(5)] == [1, 2, 3, 4, 5]
        job.stop()


def test_a_name_that_each_batch_takes_loses_no_key_by_default(store):
    for day in range(3):
        put("in/orders.csv", f"id,day\n{day},{day}\n9,{day}\n")
        store.sql("CREATE SOURCE IF NOT EXISTS s FROM 'in' WITH (key = 'id'); REFRESH")
        Path("in/orders.csv").rename(f"archived-{day}.csv")
    assert read(store) == [(0, 0), (1, 1), (2, 2), (9, 2)]


@pytest.mark.parametrize(("choice", "expected"), [("replace", [(6,)]), ("fail", [(5,), (6,)])])
@pytest.mark.parametrize("archive", ["in/0/1.csv", "in/done/1.csv"])
def test_a_file_that_is_archived_over_another_is_not_read_again(store, archive, choice, expected):
    Path(archive).parent.mkdir(parents=True)
    for value in (5, 6):
        put("in/1.csv", f"n\n{value}\n")
        store.sql(f"CREATE SOURCE IF NOT EXISTS s FROM 'in' WITH (on_replace = '{choice}'); REFRESH")
        Path("in/1.csv").rename(archive)
        store.refresh()
    assert read(store) == expected


def test_a_renamed_file_takes_the_place_of_its_new_name(store):
    put("in/0-upload.csv", "id,v\n1,renamed\n")
    put("in/2026-03-02.csv", "id,v\n1,other\n")
    store.sql("CREATE SOURCE s FROM 'in' WITH (key = 'id'); REFRESH")
    Path("in/0-upload.csv").rename("in/2026-03-03.csv")
    assert read(store, "SELECT v, _file FROM s") == [("renamed", "2026-03-03.csv")]
    Path("in/2026-03-03.csv").rename("in/2026-03-01.csv")
    assert read(store, "SELECT v, _file FROM s") == [("other", "2026-03-02.csv")]
