"""`CREATE SOURCE` on files."""

import gzip
import json
import random
import shutil
import time
from pathlib import Path

import duckdb
import pytest

import deltaic
from jobs import append

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def read(store, query="FROM s"):
    store.refresh()
    return store.sql(query).fetchall()


def numbers(store):
    return [n for (n,) in read(store, "SELECT n FROM s")]


def test_new_lines_and_files_reach_a_view_incrementally(store):
    Path("in").mkdir()
    append("in/b.csv", "k,n\na,1\n")
    store.sql(
        "CREATE SOURCE s FROM 'in'; CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT k, sum(n) FROM s GROUP BY k"
    )
    assert read(store, "FROM v") == [("a", 1)]
    append("in/b.csv", "a,2\n")
    append("in/a.csv", "N;K\n4;b\n")
    append("in/c.csv.tmp", "k,n\nx,100\n")
    assert [(r.name, r.strategy, r.rows_in) for r in store.refresh()] == [
        ("s", "incremental", 2),
        ("v", "incremental", 2),
    ]
    assert sorted(read(store, "FROM v")) == [("a", 3), ("b", 4)]
    version = store.version
    assert {r.strategy for r in store.refresh()} == {"skipped"}
    assert store.version == version
    store.sql("CALL verify()")


FORMS = {
    "s.csv": lambda rows: (
        "n,text\r\n" + "".join(f'{n},"{t.replace(chr(34), 2 * chr(34))}"\r\n' for n, t in rows)
    ).encode(),
    "s.ndjson": lambda rows: "".join(
        json.dumps({"n": n, "text": t}, ensure_ascii=False) + "\n" for n, t in rows
    ).encode(),
    "s.json": lambda rows: json.dumps([{"n": n, "text": t} for n, t in rows], indent=1).encode("utf-16"),
    "s.csv.gz": lambda rows: gzip.compress(FORMS["s.csv"](rows)),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_that_grows_by_any_pieces_gives_each_record_once(name):
    seed = 7
    print("seed", seed)
    rng = random.Random(seed)
    rows = [(n, "".join(rng.choices('ab"é€,\n}{\\', k=rng.randint(1, 6))) + "x") for n in range(60)]
    data, store = FORMS[name](rows), deltaic.open("store")
    Path(name).touch()
    store.sql(f"CREATE SOURCE s (n INT, text TEXT) FROM '{name}'")
    while data:
        cut = rng.randint(1, 90)
        with Path(name).open("ab") as file:
            file.write(data[:cut])
        data = data[cut:]
        if rng.random() < 0.2:
            store.close()
            store = deltaic.open("store")
        so_far = read(store)
        assert so_far == rows[: len(so_far)]
    assert so_far == rows
    store.close()


def test_a_last_line_without_its_end_waits_and_says_so(store):
    append("s.csv", "n\n1\n2")
    with pytest.warns(UserWarning, match="s.csv ends inside a record"):
        store.sql("CREATE SOURCE s FROM 's.csv'; REFRESH")
    assert numbers(store) == [1]
    store.sql("ALTER SOURCE s SET (complete_files = true)")
    assert numbers(store) == [1, 2]
    append("s.csv", "3\n")
    with pytest.raises(deltaic.InputError, match=r"line 3 has grown.*on_replace = 'replace'"):
        store.refresh()
    store.sql("ALTER SOURCE s SET (on_replace = 'replace')")
    assert numbers(store) == [1, 23]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_last_record_that_has_grown_is_a_correction(store, encoding):
    for number, (text, wanted) in enumerate([("2", [2]), ("25", [25]), ("25\n3", [3, 25]), ("25\n31\n", [25, 31])]):
        Path("s.csv").write_text(f"n\n{text}", encoding)
        if number == 0:
            store.sql("CREATE SOURCE s FROM 's.csv' WITH (complete_files = true, on_replace = 'replace')")
        assert sorted(numbers(store)) == wanted


@pytest.mark.parametrize("uri", ["logs/app.log", "logs"])
@pytest.mark.parametrize("rotate", [shutil.move, shutil.copy])
def test_a_rotated_file_is_read_to_its_end_and_then_the_new_one(store, uri, rotate):
    Path("logs").mkdir()
    append("logs/app.log", {"n": 1})
    store.sql(f"CREATE SOURCE s FROM '{uri}'; REFRESH")
    for generation in (1, 2):
        append("logs/app.log", {"n": 10 * generation})
        if generation == 2:
            Path("logs/app.log.1").rename("logs/app.log.2")
        rotate("logs/app.log", "logs/app.log.1")
        Path("logs/app.log").write_text(json.dumps({"n": 10 * generation + 1, "padding": None}) + "\n")
        store.refresh()
    assert numbers(store) == [1, 10, 11, 20, 21]


@pytest.mark.parametrize("count", [2, 200_000])
def test_a_file_that_is_compressed_later_is_read_once(store, count):
    Path("logs").mkdir()
    plain, packed = Path("logs/a.csv"), Path("logs/a.csv.gz")
    append(plain, "n\n" + "".join(f"{n}\n" for n in range(count)))
    store.sql("CREATE SOURCE s FROM 'logs'; REFRESH")
    append(plain, f"{count}\n")
    whole = gzip.compress(plain.read_bytes(), 1)
    packed.write_bytes(whole[: len(whole) // 2])
    store.refresh()
    append(plain, f"{count + 1}\n")
    packed.write_bytes(gzip.compress(plain.read_bytes(), 1))
    plain.unlink()
    store.refresh()
    assert numbers(store) == list(range(count + 2))


@pytest.mark.parametrize("uri", ["logs/app.log", "logs"])
def test_a_rotation_may_compress(store, uri):
    Path("logs").mkdir()
    log = Path("logs/app.log")
    append(log, {"n": 0})
    store.sql(f"CREATE SOURCE s FROM '{uri}'; REFRESH")
    for turn in range(3):
        append(log, {"n": 2 * turn + 1})
        for age in range(turn, 0, -1):
            Path(f"{log}.{age}.gz").rename(f"{log}.{age + 1}.gz")
        Path(f"{log}.1.gz").write_bytes(gzip.compress(log.read_bytes()))
        log.write_text(json.dumps({"n": 2 * turn + 2}) + "\n")
        store.refresh()
    assert numbers(store) == list(range(7))


def test_a_new_file_is_not_taken_for_a_deleted_one_whose_inode_it_has(store):
    Path("in").mkdir()
    append("in/0.ndjson", {"n": 1})
    store.sql("CREATE SOURCE s FROM 'in'; REFRESH")
    for n in range(1, 4):
        time.sleep(0.02)
        Path(f"in/{n - 1}.ndjson").unlink()
        append(f"in/{n}.ndjson", {"n": 1})
        store.refresh()
    assert numbers(store) == [1] * 4


def test_links_are_followed_and_no_file_is_read_twice(store):
    for n, folder in enumerate(["in/day", "outside"]):
        Path(folder).mkdir(parents=True)
        append(f"{folder}/a.ndjson", {"n": n})
    links = {"in/current": "day/a.ndjson", "in/all": "day", "in/more": "../outside", "outside/back": "../in"}
    for link, target in links.items():
        Path(link).symlink_to(target)
    deltaic.open("in/checkpoint").close()
    store.sql("CREATE SOURCE s FROM 'in'")
    assert numbers(store) == [0, 1]


def test_a_glob_leaves_out_hidden_and_temporary_folders_that_it_does_not_name(store):
    for n, folder in enumerate(["day", ".snapshot", "_temporary"]):
        Path(".in", folder).mkdir(parents=True)
        append(f".in/{folder}/a.ndjson", {"n": n})
    store.sql("CREATE SOURCE s FROM '.in/**/*.ndjson'")
    assert numbers(store) == [0]


@pytest.mark.parametrize("replacement", ["n\n7\n", "n\n7\n8\n", "n\n1\n7\n8\n9\n"])
def test_a_truncated_or_replaced_file_is_never_resumed(store, replacement):
    append("s.csv", "n\n1\n2\n")
    store.sql("CREATE SOURCE s FROM 's.csv'; REFRESH")
    Path("s.csv").write_text(replacement)
    with pytest.raises(deltaic.InputError, match=r"s\.csv was .* replaced.*on_replace"):
        store.refresh()
    assert "replaced" in store.sql("SELECT error FROM deltaic_objects()").fetchall()[0][0]
    store.sql("ALTER SOURCE s SET (on_replace = 'reread')")
    assert numbers(store) == [1, 2, *map(int, replacement.split()[1:])]


def test_a_mirror_retracts_what_was_edited_or_deleted(store):
    Path("in").mkdir()
    append("in/a.csv", "n\n1\n2\n")
    append("in/b.csv", "n\n3")
    store.sql("CREATE SOURCE s FROM 'in/*.csv' WITH (mode = 'mirror'); REFRESH")
    version = store.version
    Path("in/a.csv").write_text("n\n1\n4\n")
    Path("in/b.csv").unlink()
    assert sorted(read(store, f"SELECT n, _weight FROM changes('s', since := {version})")) == [(2, -1), (3, -1), (4, 1)]
    append("in/a.csv", "4.5\n")
    assert sorted(numbers(store)) == [1, 4, 4.5]
    shutil.rmtree("in")
    with pytest.raises(deltaic.InputError, match="no file or folder"):
        store.refresh()
    assert len(store.sql("FROM s")) == 3


def test_a_key_keeps_the_last_record_and_debezium_deletes(store):
    def event(op, before=None, after=None):
        return {"schema": {}, "payload": {"op": op, "before": before, "after": after, "source": {"ts_ms": 1}}}

    append(
        "s.ndjson", *(event("r", after={"id": i, "v": "a"}) for i in range(3)), event("u", after={"id": 0, "v": "b"})
    )
    store.sql("CREATE SOURCE s FROM 's.ndjson' WITH (format = 'debezium', key = 'id')")
    assert sorted(read(store)) == [(0, "b"), (1, "a"), (2, "a")]
    append("s.ndjson", event("d", {"id": 1}), "null\n", event("u", {"id": 2, "v": "a"}, {"id": 5, "v": "c"}))
    assert sorted(read(store)) == [(0, "b"), (5, "c")]
    append("s.ndjson", event("c", after={"v": "no key"}))
    with pytest.raises(deltaic.InputError, match="line 8: it has no value for id"):
        store.refresh()


def test_the_stored_schema_widens_and_its_readers_go_on(store):
    append("s.ndjson", {"n": 1, "at": {"x": 1}})
    store.sql("""CREATE SOURCE s FROM 's.ndjson'; CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM s;
                 CREATE CONTINUOUS TABLE c AS SELECT n FROM s; REFRESH""")
    append("s.ndjson", {"N": 2.5, "at": {"y": "b"}, "new": "2026-01-02"})
    with pytest.warns(UserWarning, match="new column, new DATE"):
        assert read(store, "FROM v") == [(3.5,)]
    assert store.sql("FROM s").types == ["DOUBLE", "STRUCT(x BIGINT, y VARCHAR)", "DATE"]
    assert read(store, "SELECT s.at FROM s") == [({"x": 1, "y": None},), ({"x": None, "y": "b"},)]
    assert read(store, "FROM c") == [(1.0,), (2.5,)]


@pytest.mark.parametrize(
    ("first", "later"), [("1", "007"), ("9007199254740993", "0.5"), ("0.5", "9007199254740993"), ("2026-01-02", "soon")]
)
def test_what_no_widening_holds_is_reported(store, first, later):
    append("s.csv", f"v\n{first}\n")
    store.sql("CREATE SOURCE s FROM 's.csv'; REFRESH")
    append("s.csv", f"{later}\n")
    with pytest.raises(deltaic.InputError, match=rf"s\.csv line 3: '?{later}'? does not fit v"):
        store.refresh()
    store.sql("CREATE OR REPLACE SOURCE s FROM 's.csv' WITH (type.v = 'VARCHAR')")
    assert read(store) == [(first,), (later,)]


def test_declared_columns_take_only_what_they_hold_exactly(store):
    good = {"i": "007", "d": 1.5, "t": 1767261600, "l": [[1], []], "j": {"a": [1, 2]}, "u": "10:30:00", "other": 1}
    bad = [
        {"i": 128},
        {"i": 1.5},
        {"d": 1.234},
        {"d": 100},
        {"t": "2026-01-01 00:00:00.0000001"},
        {"l": [[1, "x"]]},
        [1],
    ]
    append("s.ndjson", *bad, good, {})
    store.sql("""CREATE SOURCE s (i TINYINT, d DECIMAL(4, 2), t TIMESTAMP, l INT[][], j JSON, u TIME)
                 FROM 's.ndjson' WITH (on_error = 'skip', format = 'ndjson')""")
    want = ("7", "1.50", "2026-01-01 10:00:00", "[[1], []]", '{"a": [1, 2]}', "10:30:00")
    assert read(store, "SELECT COLUMNS(*)::TEXT FROM s") == [want, (None,) * 6]
    rejects = store.sql("SELECT position, record FROM rejects('s')").fetchall()
    assert [position for position, _ in rejects] == [f"s.ndjson line {n + 1}" for n in range(len(bad))]
    assert json.loads(rejects[0][1]) == bad[0]


def test_a_bad_record_commits_nothing_past_it_and_holds_back_only_its_readers(store):
    append("s.csv", "n\n1\n")
    append("other.csv", "n\n1\n")
    store.sql("CREATE SOURCE s (n INT) FROM 's.csv'; CREATE SOURCE other FROM 'other.csv'; REFRESH")
    append("s.csv", "x\n3\n")
    append("other.csv", "2\n")
    with pytest.raises(deltaic.InputError, match=r"s\.csv line 3"):
        store.refresh()
    assert store.sql("SELECT (SELECT count(*) FROM s), (SELECT count(*) FROM other)").fetchall() == [(1, 2)]
    Path("s.csv").write_text("n\n1\n2\n3\n")
    assert numbers(store) == [1, 2, 3]


def test_parquet_files_are_read_once_and_a_half_written_one_waits(store):
    Path("in").mkdir()
    duckdb.sql("COPY (SELECT range::INT AS n FROM range(300000)) TO 'in/a.parquet'")
    duckdb.sql("COPY (SELECT 5000000000 AS N, 'x' AS extra) TO 'b.parquet'")
    store.sql("CREATE SOURCE s FROM 'in'")
    Path("in/b.parquet").write_bytes(Path("b.parquet").read_bytes()[:-9])
    summary = "SELECT count(*), count(DISTINCT n), max(n) FROM s"
    assert read(store, summary) == [(300_000, 300_000, 299_999)]
    shutil.copy("b.parquet", "in/b.parquet")
    assert read(store, summary) == [(300_001, 300_001, 5_000_000_000)]


def test_rows_that_are_not_kept_still_count_but_cannot_be_rebuilt(store):
    append("s.csv", "n\n1\n2\n")
    store.sql(
        "CREATE SOURCE s FROM 's.csv' WITH (keep_rows = false); CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM s"
    )
    assert read(store) == []
    append("s.csv", "3\n" * 10)
    assert read(store, "FROM v") == [(33,)]
    for statement in ("REFRESH v FULL", "CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT max(n) FROM s"):
        with pytest.raises(deltaic.ConflictError, match="s did not keep its rows"):
            store.sql(statement)
    store.sql("REFRESH FULL; CALL verify()")
    assert read(store, "FROM v") == [(33,)]


def test_a_rolled_back_read_is_read_again(store):
    append("s.csv", "n\n1\n")
    store.sql("CREATE SOURCE s FROM 's.csv'; BEGIN; REFRESH; ROLLBACK")
    assert numbers(store) == [1]


def test_a_look_up_loads_before_the_first_event(store):
    append("events.csv", "k\n1\n")
    append("names.csv", "k,name\n1,one\n")
    store.sql("""CREATE SOURCE events FROM 'events.csv'; REFRESH; CREATE SOURCE names FROM 'names.csv' WITH (key = 'k');
                 CREATE CONTINUOUS TABLE c AS FROM events LEFT JOIN names USING (k)""")
    append("events.csv", "2\n")
    append("names.csv", "1,uno\n2,two\n")
    assert read(store, "FROM c") == [(1, "one"), (2, "two")]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("INSERT INTO s VALUES (1)", "only its connector writes"),
        ("SYNC s FROM SELECT 1 AS n", "is a source"),
        ("CREATE SOURCE s FROM 's.csv'", "already exists"),
        ("CREATE SOURCE t FROM 'missing.csv'", "no file or folder missing.csv"),
        ("CREATE SOURCE t FROM 's.csv' WITH (colour = 1)", "has no option colour"),
        ("CREATE SOURCE t FROM 's.csv' WITH (mode = 'both')", "mode must be one of"),
        ("CREATE SOURCE t FROM 's.csv' WITH (key = 'id')", "key names id, but the columns are n"),
        ("CREATE SOURCE t FROM 'nonesuch://host/s.csv'", "give a path"),
        ("CREATE SOURCE t (m INT) FROM 's.csv'; REFRESH", "s.csv has no column m"),
        ("ALTER SOURCE s SET (key = 'n')", "CREATE OR REPLACE SOURCE"),
        ("DROP SOURCE s", "c reads it"),
        ("CREATE OR REPLACE SOURCE s FROM 'other.csv'", "c cannot take back its rows"),
        ("REFRESH s FULL", "never rebuilt"),
    ],
)
def test_mistakes_are_refused_by_name(store, statement, message):
    append("s.csv", "n\n1\n")
    store.sql("CREATE SOURCE s FROM 's.csv'; CREATE CONTINUOUS TABLE c AS FROM s; REFRESH")
    with pytest.raises(deltaic.Error, match=message):
        store.sql(statement)
    assert store.sql("FROM c").fetchall() == [(1,)]


def test_one_column_with_decimal_commas_is_refused_with_the_option_that_reads_it(store):
    append("s.csv", "n\n1,5\n2,25\n")
    with pytest.raises(
        deltaic.InputError, match=r"line 2: it has 2 fields, but there is one column.*another delimiter"
    ):
        store.sql("CREATE SOURCE s FROM 's.csv'")
    store.sql("CREATE SOURCE s FROM 's.csv' WITH (delimiter = ';')")
    assert numbers(store) == [1.5, 2.25]
