"""Replaying what a sink wrote gives its input's rows, through changes of definitions, keys and files."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import deltaic
from jobs import append

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def lines(*paths):
    """Numbers stay text, so that 1 and 1.0 differ, as they do for a consumer that compares bytes."""
    text = "".join(Path(path).read_text() for path in paths)
    return [json.loads(line, parse_int=str, parse_float=str) for line in text.splitlines()]


def replay(*paths):
    held = Counter()
    by_key = {}
    for line in lines(*paths):
        weight, deleted = int(line.pop("_weight", 1)), line.pop("_deleted", None)
        row = tuple((name, value) for name, value in line.items() if value is not None)
        if deleted is None:
            held[row] += weight
            assert held[row] >= 0, f"{row} is retracted but was not written"
        else:
            by_key[line["id"]] = None if deleted else row
    return +held + Counter(row for row in by_key.values() if row)


def assert_copied(store, name="t"):
    store.sql(f"REFRESH; COPY (FROM {name}) TO 'expected.ndjson'")
    assert replay("k.ndjson") == replay("expected.ndjson") != Counter()


FORMS = pytest.mark.parametrize("form", ["weights = true", "key = 'id'"])


@FORMS
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ADD COLUMN size INT DEFAULT 7",
        "ALTER TABLE t ADD COLUMN size INT",
        "ALTER TABLE t ALTER id TYPE DOUBLE",
        "ALTER TABLE t ALTER f TYPE DOUBLE",
        "DELETE FROM t WHERE id = 2; ALTER TABLE t ALTER id TYPE DECIMAL(20, 2); ALTER TABLE t ADD c INT DEFAULT 1",
    ],
)
def test_a_sink_follows_new_columns_and_types(store, form, change):
    store.sql(f"""CREATE TABLE t AS SELECT i::INT AS id, (i / 10)::FLOAT AS f FROM range(40) r(i);
                  CREATE SINK k FROM t TO 'k.ndjson' WITH ({form}); REFRESH; {change}""")
    assert_copied(store)
    store.sql("DELETE FROM t WHERE id = 1")
    assert_copied(store)


@FORMS
@pytest.mark.parametrize("refresh", ["manual", "on_commit"])
@pytest.mark.parametrize("change", ["CREATE OR REPLACE MACRO m(x) AS x::VARCHAR", "ALTER TABLE t ALTER id TYPE DOUBLE"])
def test_a_sink_follows_a_view_to_new_types(store, form, refresh, change):
    store.sql(f"""CREATE TABLE t AS SELECT 1 AS id; CREATE MACRO m(x) AS x * 1.5;
                  CREATE MATERIALIZED VIEW v WITH (refresh = '{refresh}') AS SELECT id, m(id) AS a FROM t;
                  CREATE SINK k FROM v TO 'k.ndjson' WITH ({form}); REFRESH; {change}; INSERT INTO t VALUES (2)""")
    assert_copied(store, "v")


@pytest.mark.parametrize(
    ("sink_of", "change", "cause"),
    [
        ("t", "ALTER TABLE t ADD COLUMN size INT DEFAULT 7", "plain rows cannot be corrected"),
        ("t", "ALTER TABLE t RESET (append_only)", "plain rows cannot say"),
        ("v", "ALTER TABLE t RESET (append_only)", "plain rows cannot say"),
        ("v", "CREATE OR REPLACE MACRO m(x) AS x + 1", "plain rows cannot say"),
        ("w", "CREATE OR REPLACE MACRO m(x) AS [x]", "could not take back"),
    ],
)
def test_what_a_sink_could_not_follow_is_refused_at_that_statement(store, sink_of, change, cause):
    store.sql(f"""CREATE TABLE t (id INT) WITH (append_only); INSERT INTO t VALUES (1); CREATE MACRO m(x) AS x;
                  CREATE MATERIALIZED VIEW v AS SELECT m(id) AS id FROM t;
                  CREATE MATERIALIZED VIEW w AS SELECT max(id) AS id FROM v;
                  CREATE SINK k FROM {sink_of} TO 'k.ndjson'; REFRESH""")
    with pytest.raises(deltaic.ConflictError, match=f"would break the sink k: .*{cause}"):
        store.sql(change)
    store.sql("INSERT INTO t VALUES (2)")
    assert_copied(store, sink_of)


@FORMS
def test_deletes_reach_every_reader_of_a_table_that_has_become_append_only(twin, form):
    twin.run("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1), (2), (3)")
    twin.view("v", "SELECT DISTINCT id FROM t WHERE id > 0")
    twin.store.sql(f"CREATE SINK k FROM t TO 'k.ndjson' WITH ({form}); REFRESH")
    with deltaic.open("other") as other:
        other.sql("CREATE SOURCE m FROM 'store' WITH (format = 'deltaic', table = 't'); REFRESH")
        twin.run("DELETE FROM t WHERE id = 3")
        twin.store.sql("ALTER TABLE t SET (append_only = true)")
        twin.run("INSERT INTO t VALUES (4)")
        assert_copied(twin.store)
        assert len(twin.check("v")) == 3
        assert other.sql("REFRESH; FROM m ORDER BY id").fetchall() == [(1,), (2,), (4,)]


def test_a_key_that_is_not_unique_is_refused_at_first_and_later_keeps_its_remaining_row(store):
    store.sql("CREATE TABLE t (id INT, v VARCHAR); INSERT INTO t VALUES (1, 'a'), (1, 'b'), (2, 'c')")
    create = "CREATE SINK k FROM t TO 'k.ndjson' WITH (key = 'id')"
    with pytest.raises(deltaic.ConflictError, match="several rows of t have the key 1"):
        store.sql(create)
    store.sql(f"DELETE FROM t WHERE v = 'b'; {create}; REFRESH; INSERT INTO t VALUES (1, 'z')")
    with pytest.warns(UserWarning, match="several rows for the key 1"):
        store.refresh()
    store.sql("DELETE FROM t WHERE v IN ('z', 'c')")
    assert_copied(store)


@pytest.mark.parametrize("rotation", ["rename", "rename and create", "copy and empty"])
@pytest.mark.parametrize("reopens", [False, True])
def test_a_sink_goes_on_in_a_new_file_after_a_rotation(twin, rotation, reopens):
    twin.store.sql("CREATE TABLE t (n INT) WITH (append_only); INSERT INTO t VALUES (1)")
    twin.store.sql("CREATE SINK k FROM t TO 'out.csv'; REFRESH")
    if rotation == "copy and empty":
        Path("out.csv.1").write_bytes(Path("out.csv").read_bytes())
    else:
        Path("out.csv").rename("out.csv.1")
    if rotation != "rename":
        Path("out.csv").write_text("")
    if reopens:
        twin.reopen()
    twin.store.sql("INSERT INTO t VALUES (2); REFRESH")
    assert (Path("out.csv.1").read_text(), Path("out.csv").read_text()) == ("n\n1\n", "n\n2\n")


LIMITED = """
import resource, signal, deltaic
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
with deltaic.open("store") as store:
    store.sql("INSERT INTO t SELECT i, repeat(chr(1), 200) FROM range(1, 3000) r(i)")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_500_000, 2_500_000))
    store.refresh()
"""


def test_a_write_that_was_cut_short_leaves_the_rotated_file_too():
    with deltaic.open("store") as store:
        store.sql("CREATE TABLE t AS SELECT 0 AS id, 'x' AS pad; CREATE SINK k FROM t TO 'k.ndjson'; REFRESH")
    assert subprocess.run([sys.executable, "-c", LIMITED], env=os.environ | {"DELTAIC_TINY_SIZES": ""}).returncode < 0
    assert Path("k.ndjson").stat().st_size == 2_500_000
    Path("k.ndjson").rename("k.ndjson.1")
    with deltaic.open("store") as store:
        store.refresh()
    assert sorted(int(line["id"]) for line in lines("k.ndjson.1", "k.ndjson")) == list(range(3000))


@pytest.mark.parametrize("seed", ["1", "2"])
def test_a_checkpointed_job_delivers_an_input_of_many_rounds_and_deliveries(cli, monkeypatch, seed):
    monkeypatch.setenv("DELTAIC_TINY_SIZES", seed)
    for start in (0, 700):
        append("s.ndjson", *({"n": n} for n in range(start, start + 700)))
        cli("--from", "s.ndjson", "--checkpoint", "state", "--sink", "out.ndjson", "FROM s WHERE n >= 0")
    assert lines("out.ndjson") == lines("s.ndjson")


def test_the_rows_of_a_checkpointed_query_come_again_until_they_are_read():
    append("s.ndjson", {"n": 1})
    deltaic.query("FROM s", source="s.ndjson", checkpoint="state")
    append("s.ndjson", {"n": 2})
    assert deltaic.query("FROM s", source="s.ndjson", checkpoint="state").fetchall() == [(1,), (2,)]
    append("s.ndjson", {"n": 3})
    assert deltaic.query("FROM s", source="s.ndjson", checkpoint="state").arrow().to_pylist() == [{"n": 3}]
    assert deltaic.query("FROM s", source="s.ndjson", checkpoint="state").fetchall() == []


def test_a_sink_keeps_its_time_zone(store):
    sink = "CREATE OR REPLACE SINK k FROM t TO 'k.ndjson'; REFRESH"
    store.sql(f"SET TimeZone = 'UTC'; CREATE TABLE t AS SELECT TIMESTAMPTZ '2026-01-01 10:00:00+00' AS ts; {sink}")
    store.sql(f"SET TimeZone = 'Asia/Tokyo'; DELETE FROM t; {sink}")
    assert [line["ts"] for line in lines("k.ndjson")] == ["2026-01-01 10:00:00+00"] * 2
    assert store.sql("SELECT current_setting('TimeZone')").fetchall() == [("Asia/Tokyo",)]


def test_another_key_for_a_file_with_rows_is_refused_at_once(store):
    store.sql("CREATE TABLE t AS SELECT 1 AS id, 2 AS n; CREATE SINK k FROM t TO 'k.ndjson' WITH (key = 'id'); REFRESH")
    with pytest.raises(deltaic.ConflictError, match="is not empty"):
        store.sql("CREATE OR REPLACE SINK k FROM t TO 'k.ndjson' WITH (key = 'n')")
    store.sql("UPDATE t SET n = 3")
    assert_copied(store)


@pytest.mark.parametrize(("later", "values"), [(("9", "10"), [9, 10, None]), (("EU", "9"), ["9", "EU", "NA"])])
@pytest.mark.parametrize("copies", [1, 50_000])
def test_a_column_of_na_waits_for_its_type(store, later, values, copies):
    append("s.csv", "id,c\n", "1,NA\n" * copies)
    store.sql("""CREATE SOURCE s FROM 's.csv'; CREATE MATERIALIZED VIEW t AS SELECT DISTINCT c FROM s;
                 CREATE SINK k FROM s TO 'k.ndjson' WITH (weights = true); REFRESH""")
    append("s.csv", *(f"2,{value}\n" for value in later))
    assert_copied(store, "s")
    for query in ("FROM t", "CALL compact(); CALL verify(); SELECT DISTINCT c FROM s"):
        assert [c for (c,) in store.sql(f"{query} ORDER BY c").fetchall()] == values
