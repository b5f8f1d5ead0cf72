"""`create_function`: what SQL gets, and how often the function is called."""

import asyncio
import dataclasses
import random
import subprocess
import threading
from datetime import datetime
from pathlib import Path

import duckdb
import pyarrow.compute as pc
import pytest

import deltaic
from oracle import records

CALLS = []
FACTOR = 2


def shout(text: str) -> str:
    CALLS.append(text)
    if text == "bad":
        raise ValueError("not that")
    return text.upper()


def calls():
    made = sorted(CALLS)
    CALLS.clear()
    return made


def rows(store, query):
    return sorted(store.sql(query).fetchall(), key=repr)


def is_stale(store, name):
    return store.sql("SELECT stale FROM deltaic_objects() WHERE name = ?", [name]).fetchall() == [(True,)]


@pytest.fixture(autouse=True)
def notes(store):
    CALLS.clear()
    store.sql("CREATE TABLE t (id INT PRIMARY KEY, text TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, NULL)")
    store.create_function("shout", shout)


@dataclasses.dataclass
class Point:
    x: int
    tags: list[str]


def test_types_come_from_annotations_or_arguments(store):
    def moved(point: Point, when: datetime) -> Point:
        return Point(point.x + when.day, [*point.tags, "moved"])

    def counted(counts: dict[str, int]) -> dict[str, int]:
        return {**counts, "b": 2}

    store.create_function("moved", moved)
    store.create_function("half", lambda n: n / 2, [duckdb.sqltypes.BIGINT], float)
    store.create_function("shown", repr, ["ANY"], "VARCHAR").create_function("seven", lambda: 7, None, int)
    store.create_function("counted", counted)
    assert rows(store, "SELECT counted(MAP {'a': 1})") == [({"a": 1, "b": 2},)]
    store.create_function("vector", lambda n: [n, 0.5], [int], "FLOAT[2]")
    query = """SELECT moved({x: id, tags: [text]}, '2026-01-05') m, half(id) h, shown([id]) s, seven() n, vector(id) v,
               shout(text) AS loud, loud || '!' AS louder FROM t WHERE id = 1"""
    store.sql(f"CREATE MATERIALIZED VIEW v AS {query}")
    expected = [({"x": 6, "tags": ["a", "moved"]}, 0.5, "[1]", 7, (1, 0.5), "A", "A!")]
    assert rows(store, query) == rows(store, "FROM v") == expected
    assert rows(store.connect(), "SELECT shout(text) FROM t") == [("A",), ("A",), (None,)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, shout(text) AS loud FROM t",
        "SELECT shout(text) AS loud, count(*) AS n FROM t WHERE shout(text) <> 'Z' GROUP BY ALL",
        "SELECT t.id, u.id AS other FROM t JOIN t u ON shout(t.text) = upper(u.text)",
        "SELECT t.id, u.id AS other FROM t LEFT JOIN t u ON shout(u.text) = upper(t.text)",
        "SELECT id, lag(shout(text)) OVER (ORDER BY id) AS before FROM t",
        "SELECT id, list_transform([text], lambda each: shout(each)) AS loud FROM t",
        "SELECT t.id FROM t SEMI JOIN t u ON t.id = u.id AND shout(least(t.text, u.text)) <> ''",
        "SELECT t.id, u.id AS other FROM t FULL JOIN t u ON t.id = u.id AND shout(least(t.text, u.text)) <> 'A'",
    ],
)
@pytest.mark.parametrize("options", ["p = 1", "ivm = false"])
@pytest.mark.filterwarnings("ignore:.*recomputes a part")
def test_once_for_each_new_argument_and_never_again(twin, query, options):
    def check(*expected):
        twin.store.refresh()
        assert twin.check("v") and calls() == list(expected)

    twin.store.sql("DROP TABLE t")
    twin.run("CREATE TABLE t (id INT, text TEXT)", "INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, NULL), (4, 'b')")
    twin.duck.sql(f"CREATE MACRO shout(text) AS upper(text); CREATE VIEW v AS {query}")
    twin.store.sql(f"CREATE MATERIALIZED VIEW v WITH ({options}) AS {query}")
    check("a", "b")
    twin.run("INSERT INTO t VALUES (5, 'b'), (6, 'c'), (7, 'c')", "UPDATE t SET id = 8 WHERE id = 1")
    check("c")
    twin.run("DELETE FROM t WHERE text = 'b'")
    check()
    twin.store.sql(f"REFRESH v FULL; CALL verify(); CALL compact(); CREATE MATERIALIZED VIEW w AS {query}")
    twin.store.sql(f"DROP MATERIALIZED VIEW w; CREATE OR REPLACE MATERIALIZED VIEW v WITH (p = 1) AS FROM ({query})")
    check()


def test_reopening_other_processes_and_changed_code(tmp_path, cli):
    def load(body, **options):
        names = {"CALLS": CALLS}
        exec(f"def f(n: int):\n    CALLS.append(n)\n    {body}", names)
        return deltaic.open("other").create_function("f", names["f"], **{"return_type": int, **options})

    def refreshed(body, **options):
        with load(body, **options) as store:
            (report,) = store.refresh()
            return report.strategy, calls(), [n for (n,) in rows(store, "FROM v")]

    with load("return 2 * n") as store:
        store.sql(
            "CREATE TABLE t AS SELECT 1 AS n; CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT f(n + f(0)) FROM t"
        )
    assert calls() == [0, 1]
    assert refreshed("return 2 * n  # the same") == ("skipped", [], [2])
    said = cli("sql", "--store", "other", "--format", "csv", "INSERT INTO t VALUES (2); REFRESH").stdout
    assert "only the program which defined it" in said
    with deltaic.open("other") as store:
        assert (rows(store, "FROM v"), is_stale(store, "v")) == ([(2,)], True)
        store.sql("ALTER TABLE t ADD COLUMN more INT; ALTER TABLE t DROP COLUMN more; CALL verify()")
        for statement in ("SELECT f(5)", "CREATE MATERIALIZED VIEW w AS SELECT f(n + 9) FROM t"):
            with pytest.raises(deltaic.QueryError, match="this process does not have the function f"):
                store.sql(statement)
    assert refreshed("return 2 * n") == ("incremental", [2], [2, 4])
    assert refreshed("return 3 * n") == ("full", [0, 1, 2], [3, 6])
    assert refreshed("return n", version=1) == ("full", [0, 1, 2], [1, 2])
    assert refreshed("return 4 * n", version=1) == ("skipped", [], [1, 2])
    assert refreshed("return n", version=1, return_type="INTEGER") == ("full", [0, 1, 2], [1, 2])


def test_a_value_that_it_uses_is_code_but_its_cache_is_not(store, monkeypatch):
    cache = {}

    def scaled(n: int) -> int:
        CALLS.append(n)
        return cache.setdefault((n, FACTOR), n * FACTOR)

    store.create_function("scaled", scaled)
    store.sql("CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT sum(scaled(id)) FROM t")
    assert (rows(store, "INSERT INTO t VALUES (4, ''); REFRESH; REFRESH; FROM v"), calls()) == ([(20,)], [1, 2, 3, 4])
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert (rows(store, "REFRESH; FROM v"), calls()) == ([(30,)], [1, 2, 3, 4])


def test_a_row_leaves_with_the_value_that_it_came_with(store):
    store.create_function("luck", lambda n: random.random(), [int], float)
    with pytest.warns(UserWarning, match="calls luck on every row again .* cannot be compared"):
        store.sql("CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT id, luck(id) FROM t")
    before = rows(store, "FROM v")
    assert rows(store, "DELETE FROM t WHERE id = 3; REFRESH; REFRESH v FULL; FROM v") == before[:2]


def test_it_is_not_called_where_it_is_not_reached(store):
    store.sql("""INSERT INTO t VALUES (4, 'bad'), (5, 'b'); CREATE MATERIALIZED VIEW v AS
                 SELECT CASE WHEN id < 4 THEN 'low' WHEN id > 4 THEN shout(text) END a, coalesce(text, shout(text)) b,
                        text = 'bad' OR id < 5 OR shout(text) = 'B' c
                 FROM (SELECT *, shout(text || '?') AS unread FROM t)""")
    store.sql("CREATE MATERIALIZED VIEW w AS FROM t WHERE shout(text) = 'B' AND id > 4")
    assert (calls(), rows(store, "FROM w")) == (["b"], [(5, "b")])


def test_a_failure_names_its_row_and_costs_no_other_call(store):
    store.sql("CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT shout(text) FROM t")
    store.sql("INSERT INTO t VALUES (4, 'b'), (5, 'bad'), (6, 'c')")
    for statement in ("REFRESH", "SELECT shout('bad')"):
        with pytest.raises(deltaic.QueryError, match=r"(?s)shout\('bad'\) failed: Traceback.*ValueError: not that"):
            store.sql(statement)
    assert len(rows(store, "DELETE FROM t WHERE id = 5; REFRESH; FROM v")) == 5
    assert [text for text in calls() if text != "bad"] == ["a", "b", "c"]


def test_results_go_with_their_last_row(store):
    def state():
        return store.sql(
            "REFRESH; CALL compact(); SELECT state_bytes FROM deltaic_objects() WHERE name = 'v'"
        ).fetchall()

    store.sql("CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT len(shout(text)) FROM t")
    small = state()
    store.sql("INSERT INTO t SELECT 10 + i, md5(i::TEXT) FROM range(5000) r(i)")
    assert state()[0][0] > 5000 * 32
    store.sql("DELETE FROM t WHERE id >= 10")
    assert state() == small


def test_arrow_batches(store):
    def doubled(texts):
        CALLS.append(sorted(texts.to_pylist()))
        return pc.binary_repeat(texts, 2)

    store.create_function("doubled", doubled, [str], str, type="arrow")
    store.sql("CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT doubled(text) FROM t")
    store.sql("INSERT INTO t VALUES (4, 'a'), (5, 'b'), (6, 'c'), (7, 'b'); REFRESH")
    assert calls() == [["a"], ["b", "c"]]
    assert (
        rows(store, "FROM v") == rows(store, "SELECT doubled(text) FROM t") == rows(store, "SELECT text || text FROM t")
    )
    store.create_function("short", lambda texts: texts[1:], [str], str, type="arrow")
    with pytest.raises(deltaic.QueryError, match="short failed: a batch of 2 rows needs as many results, not 1"):
        store.sql("SELECT short(text) FROM t WHERE id < 4")


def test_async_calls_are_bounded(store):
    flying = [0, 0]

    async def slow(n: int) -> int:
        flying[:] = flying[0] + 1, max(flying[1], flying[0] + 1)
        await asyncio.sleep(0.02)
        flying[0] -= 1
        return -n

    store.create_function("slow", slow, concurrency=4, version=1)
    store.sql("CREATE MATERIALIZED VIEW v AS SELECT sum(slow(i)) FROM range(20) r(i)")
    assert (rows(store, "FROM v"), flying) == ([(-190,)], [0, 4])


def test_continuous_tables_on_commit_and_the_builder(store):
    store.sql("""CREATE TABLE log (ts TIMESTAMP, text TEXT) WITH (append_only = true, event_time = 'ts');
        CREATE CONTINUOUS TABLE c WITH (on_error = 'skip') AS SELECT ts, shout(text) AS loud FROM log;
        CREATE CONTINUOUS TABLE days AS SELECT ts::DATE AS day, shout(max(text)) AS loud FROM log GROUP BY day;
        CREATE MATERIALIZED VIEW v WITH (refresh = 'on_commit') AS SELECT shout(text) FROM t;
        INSERT INTO log VALUES ('2026-01-01', 'x'), ('2026-01-01', 'bad'), ('2026-01-02', 'y')""")
    with pytest.warns(UserWarning, match="reject"):
        store.refresh()
    assert (rows(store, "SELECT loud FROM c"), rows(store, "SELECT loud FROM days")) == ([("X",), ("Y",)], [("X",)])
    assert "not that" in records(store.sql("FROM rejects('c')"))[0]["reason"]
    assert ("Q",) in rows(store, "INSERT INTO t VALUES (9, 'q'); FROM v")
    store.trickle("t").mutate(loud="shout(text)").merge("built", pk="id")
    assert rows(store, "SELECT loud FROM built WHERE id = 9") == [("Q",)] and calls().count("q") == 1


def test_mistakes_are_named(store):
    store.sql("CREATE MACRO taken(x) AS x")
    for arguments, message in [
        (("upper", shout), "built-in function or a macro named upper"),
        (("taken", shout), "a macro named taken"),
        (("f", lambda x: x), "f needs a return_type"),
        (("f", shout, ["VARCHR"]), "f: 'VARCHR' is not a type"),
        (("f", shout, None, None, "pandas"), "type must be"),
        (("f", lambda *all: 1, None, int), "f takes any number of arguments"),
        (("f", 3), "takes a function"),
    ]:
        with pytest.raises(deltaic.QueryError, match=message):
            store.create_function(*arguments)
    store.create_function("wrong", lambda: "seven", [], int)
    store.create_function("nosy", lambda: len(store.sql("FROM t")), [], int, version=1)
    with pytest.raises(deltaic.QueryError, match="seven does not fit BIGINT"):
        store.sql("SELECT wrong()")
    with pytest.raises(deltaic.QueryError, match="nosy cannot use its store"):
        store.sql("SELECT nosy()")


def test_it_can_be_interrupted(store):
    def wait(n: int) -> int:
        threading.Thread(target=store.interrupt).start()
        return threading.Event().wait(0.01) + n

    store.create_function("wait", wait, version=1)
    with pytest.raises(deltaic.Error, match="interrupted"):
        store.sql("CREATE MATERIALIZED VIEW v AS SELECT wait(i) FROM range(100000) r(i)")


def test_a_function_that_is_created_again_replaces_itself_in_prepared_statements(store):
    for answer in (1, 2):
        store.create_function("f", lambda n, answer=answer: answer, [int], int)
        assert [store.sql("SELECT f(id) FROM t WHERE id = ?", [1]).fetchall() for _ in range(3)] == [[(answer,)]] * 3


def test_in_a_project(cli):
    Path("models").mkdir()
    Path("models/a.sql").write_text("""CREATE TABLE IF NOT EXISTS t (n INT);
                                       CREATE MATERIALIZED VIEW v AS SELECT sum(scaled(n)) AS total FROM t""")

    def run(factor, *options):
        code = f"def scaled(n: int) -> int:\n    print('called', n)\n    return {factor} * n"
        Path("models/z.py").write_text(f"import deltaic\n@deltaic.function\n{code}")
        return cli("run", "models", *options).stdout.count("called")

    assert run(2, "--dry-run") == run(2) == 0
    cli("sql", "INSERT INTO t VALUES (1), (1), (5)")
    assert [run(2), run(2), run(3)] == [2, 0, 2]
    assert cli("sql", "--format", "csv", "FROM v").stdout.split() == ["total", "21"]


def test_a_run_that_fails_or_is_killed_leaves_its_results_for_the_next(cli):
    Path("models").mkdir()
    Path("models/a.sql").write_text("""CREATE TABLE IF NOT EXISTS t (n INT);
                                       CREATE MATERIALIZED VIEW v AS SELECT sum(f(n)) AS total FROM t""")
    Path("models/f.py").write_text("""import os, deltaic
@deltaic.function(version=1)
def f(n: int) -> int:
    if n == 100 and os.path.exists("fails"): raise OSError("try later")
    if n == 2500 and os.path.exists("dies"): os.kill(os.getpid(), 9)
    print("called", flush=True)
    return 2 * n""")

    def run(accident):
        Path(accident).touch()
        done = subprocess.run(["deltaic", "run", "models"], capture_output=True, text=True)
        Path(accident).unlink()
        return done.stdout.count("called")

    cli("sql", "CREATE TABLE t (n INT); INSERT INTO t FROM range(3000)")
    assert [run("fails"), run("fails"), run("dies")] == [100, 0, 2400]
    largest = max(Path(".deltaic/spare").iterdir(), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-9] + bytes(9))
    assert run("nothing") == 3000 - 2048 + 1
    assert cli("sql", "--format", "csv", "FROM v").stdout.split() == ["total", str(2999 * 3000)]
    assert list(Path(".deltaic/spare").iterdir()) == []
    cli("sql", "DELETE FROM t WHERE n >= 99; CALL compact()")
    assert run("nothing") == 0
    cli("sql", "INSERT INTO t VALUES (99), (100)")
    assert (run("fails"), len(list(Path(".deltaic/spare").iterdir()))) == (1, 1)
    cli("sql", "CALL compact()")
    assert list(Path(".deltaic/spare").iterdir()) == []


def test_a_chain_and_a_view_share_their_results(store):
    def save():
        return store.read_dataset("t", delta=True).filter("text NOT NULL").map(loud=shout).save("d")

    store.sql("CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT id, shout(text) FROM t")
    assert (save().counts["loud"], calls()) == ((0, 1, 0), ["a"])
    store.sql("INSERT INTO t VALUES (4, 'b')")
    assert (sorted(save().select("loud").fetchall()), calls()) == ([("A",), ("A",), ("B",)], ["b"])
    assert (rows(store, "REFRESH; FROM v WHERE id = 4"), calls()) == ([(4, "B")], [])
    store.sql("DROP MATERIALIZED VIEW v")
    other = store.read_dataset("t", delta=True).filter("text NOT NULL").map(upper=shout).save("other")
    assert (sorted(other.select("upper").fetchall()), calls()) == ([("A",), ("A",), ("B",)], [])


def test_a_chain_takes_no_result_that_another_keeps_for_an_older_value(store):
    def save(name):
        return store.read_dataset("u", delta=True, delta_on="id", delta_compare="ver").map(loud=shout).save(name)

    store.sql("CREATE TABLE u AS SELECT 1 AS id, 1 AS ver, 'old' AS text")
    save("first")
    store.sql("UPDATE u SET text = 'new'")
    assert save("second").select("loud").fetchall() == [("NEW",)]


def test_a_test_that_lacks_its_function_holds_up_no_other_table(tmp_path):
    with deltaic.open(tmp_path / "own") as store:
        store.create_function("shout", shout, version=1)
        store.sql("""SET deltaic_clock = '2026-01-01'; CREATE TABLE t AS SELECT 'yes' AS text, now() AS ts;
                     CREATE TEST polite WITH (refresh = 'on_commit') AS
                     FROM t WHERE shout(text) = 'NO' AND ts > now() - INTERVAL 1 DAY""")
    with deltaic.open(tmp_path / "own") as store:
        assert rows(store, "CREATE TABLE u AS SELECT 1; FROM u") == [(1,)]


def test_another_views_refresh_drops_no_results_of_a_failed_run(store):
    store.sql("CREATE MATERIALIZED VIEW v AS SELECT shout(text) FROM t; CREATE TABLE u (text TEXT)")
    store.sql("INSERT INTO u VALUES ('x'), ('y'), ('bad')")
    with pytest.raises(deltaic.Error, match="not that"):
        store.sql("CREATE MATERIALIZED VIEW w AS SELECT shout(text) FROM u")
    store.sql("INSERT INTO t VALUES (9, 'new'); DELETE FROM u WHERE text = 'bad'; REFRESH")
    store.sql("CREATE MATERIALIZED VIEW w AS SELECT shout(text) FROM u")
    assert calls() == ["a", "bad", "new", "x", "y"]


@pytest.mark.parametrize("tested", ["t WHERE shout(text) = 'NO'", "v WHERE loud = 'NO'"])
@pytest.mark.parametrize("options", ["", "WITH (refresh = 'on_commit')"])
def test_a_test_that_lacks_its_function_lets_nothing_pass(tmp_path, tested, options):
    with deltaic.open(tmp_path / "own") as store:
        store.create_function("shout", shout, version=1)
        store.sql(f"""CREATE TABLE t AS SELECT 'yes' AS text;
                      CREATE MATERIALIZED VIEW v {options} AS SELECT shout(text) AS loud FROM t;
                      CREATE TEST polite {options} AS FROM {tested}; CREATE SINK o FROM t TO 'o.ndjson'; REFRESH""")
    with deltaic.open(tmp_path / "own") as store:
        store.refresh()
        with pytest.raises(deltaic.ConflictError, match="the test polite cannot check the new rows"):
            store.sql("INSERT INTO t VALUES ('no'); REFRESH")
        assert len(rows(store, "FROM t")) == (1 if options else 2)
    assert len(Path("o.ndjson").read_text().splitlines()) == 1


def test_a_chain_takes_no_result_that_a_file_went_into(store):
    def labelled(text: str) -> str:
        return Path(f"{text}.txt").read_text()

    store.create_function("labelled", labelled)
    Path("a.txt").write_text("old")
    store.sql("CREATE MATERIALIZED VIEW v AS SELECT labelled(text) FROM t")
    for label in ("new", "newer"):
        Path("a.txt").write_text(label)
        for name in (label, "d"):
            saved = store.read_dataset("t", delta=True).filter("id = 1").map(label=labelled).save(name)
            assert saved.select("label").fetchall() == [(label,)]


def test_a_process_without_a_tables_function_does_all_that_needs_no_call(tmp_path):
    with deltaic.open(tmp_path / "own") as store:
        store.create_function("shout", shout, version=1)
        store.create_function("louder", shout, version=1)
        store.sql("""CREATE TABLE t (id INT, text VARCHAR CHECK (shout(text) <> 'NO')); CREATE TABLE u (id INT);
                     ALTER TABLE u ADD COLUMN text VARCHAR DEFAULT louder('x');
                     INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO u (id) VALUES (1)""")
    with deltaic.open(tmp_path / "own") as store:
        store.sql("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD COLUMN more INT; INSERT INTO u VALUES (2, 'y')")
        for statement in (
            "INSERT INTO t VALUES (3, 'no', 0)",
            "UPDATE t SET text = 'no'",
            "INSERT INTO u (id) VALUES (3)",
        ):
            with pytest.raises(deltaic.QueryError, match="this process does not have the function"):
                store.sql(statement)
        assert (rows(store, "FROM t"), rows(store, "FROM u")) == ([(2, "b", None)], [(1, "X"), (2, "y")])
        store.sql("TRUNCATE t")
    calls()
