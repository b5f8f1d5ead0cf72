"""Chains over folders: listings, what runs again, failures and versions."""

import dataclasses
import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import deltaic

CALLS = []


def words(file) -> int:
    CALLS.append(file.path)
    if file.read_text() == "flaky" and not Path("mended").exists():
        raise ValueError("try later")
    return len(file.read_text().split())


def write(**texts):
    for name, text in texts.items():
        Path("data", name).write_text(text)


def calls():
    seen = sorted(CALLS)
    CALLS.clear()
    return seen


def counts(store, function=words, uri="data", **options):
    """Saves the word counts, and returns the files that ran and the rows."""
    saved = store.read_storage(uri, **{"delta": True, **options}).map(n=function).save("counts")
    return calls(), dict(saved.select("file.path", "n").fetchall())


def paths(store, uri, **options):
    return sorted(path for (path,) in store.read_storage(uri, **options).select("file.path").fetchall())


@pytest.fixture(autouse=True)
def folder():
    Path("data").mkdir()
    write(a="one", b="one two")
    CALLS.clear()


def test_a_file_has_its_fields_and_content(store):
    Path("data/a").write_bytes(b"caf\xc3\xa9\r\n")
    os.utime("data/a", (0, 1_000_000_000))
    seen = []
    store.read_storage("data/a").map(x=lambda file: seen.append(file)).count()
    (file,) = seen
    assert (file.path, file.size, file.source) == ("a", 7, str(Path("data").absolute()))
    assert file.mtime == datetime.fromtimestamp(1e9, timezone.utc)
    assert (file.read(), file.read_text()) == (b"caf\xc3\xa9\r\n", "café\r\n")
    with file.open("r") as opened:
        assert opened.read() == "café\n"
    with pytest.raises(ValueError, match="for reading"):
        file.open("w")


def test_folders_globs_and_links(store):
    Path("data/sub/deep").mkdir(parents=True)
    Path("odd [1]").mkdir()
    for name in ("data/c.txt", "data/sub/d.txt", "data/sub/deep/e.txt", "odd [1]/it's [a].txt"):
        Path(name).touch()
    Path("data/link").symlink_to("a")
    Path("data/dangling").symlink_to("nothing")
    Path("data/sub/circle").symlink_to("..")
    os.mkfifo("data/pipe")
    assert paths(store, "data/") == ["a", "b", "c.txt", "link", "sub/d.txt", "sub/deep/e.txt"]
    assert paths(store, f"file://{Path('data').absolute()}/*.txt") == ["c.txt"]
    assert paths(store, "data/**/*.txt") == ["c.txt", "sub/d.txt", "sub/deep/e.txt"]
    assert paths(store, "data/s*/") == ["sub/d.txt", "sub/deep/e.txt"]
    assert paths(store, "odd [1]/*.txt") == paths(store, "odd [1]/it's [a].txt") == ["it's [a].txt"]
    assert not [path for path in paths(store, ".") if path.startswith("store")]


def test_a_folder_that_cannot_be_listed_loses_nothing(store):
    counts(store)
    Path("data").rename("away")
    with pytest.raises(deltaic.InputError, match=r"cannot list .*data.*No such file"):
        counts(store)
    Path("away").rename("data")
    bad = Path(os.fsdecode(b"data/caf\xe9"))
    bad.touch()
    with pytest.raises(deltaic.InputError, match=r"caf\\xE9 is not UTF-8"):
        counts(store)
    bad.unlink()
    assert counts(store) == ([], {"a": 1, "b": 2})


def test_an_unreadable_folder_is_an_error(store):
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        closed = Path(folder, "closed")
        closed.mkdir()
        (closed / "c").write_text("x")
        counts(store, uri=folder)
        closed.chmod(0)
        os.seteuid(user or 65534)  # root can read any folder
        try:
            with pytest.raises(deltaic.InputError, match="closed/: Permission denied"):
                counts(store, uri=folder)
        finally:
            os.seteuid(user)
            closed.chmod(0o755)
        assert counts(store, uri=folder) == ([], {"closed/c": 1})


@pytest.mark.parametrize("option", ["delta_on", "delta_compare"])
def test_an_unknown_field_fails_before_any_work(store, option):
    with pytest.raises(deltaic.QueryError, match=rf"{option}: there is no field file.nope; .*file.etag"):
        store.read_storage("data", delta=True, **{option: "file.nope"})
    assert store.version == 0
    store.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    with pytest.raises(deltaic.QueryError, match=f"{option}: there is no field nope"):
        store.read_dataset("t", delta=True, **{option: ["id", "nope"]})


def test_other_mistakes_are_named(store):
    store.sql("CREATE TABLE t (id INT)")
    chain = store.read_storage("data")
    for mistake, message in [
        (lambda: chain.map(n=words).save("t"), "already exists as a table"),
        (lambda: chain.map(n=lambda nope: 1).save("x"), "a parameter of n: there is no field nope"),
        (lambda: chain.map(n=3), "takes a function"),
        (lambda: chain.map(_deltaic_key=words).count(), "cannot be named"),
        (lambda: chain.mutate(r="random()").count(), "another value"),
        (lambda: chain.settings(executor="spark"), "executor must be"),
        (lambda: chain.settings(parallel=-3), "whole number"),
        (lambda: chain.union(store.read_dataset("t")).count(), "same columns"),
        (lambda: chain.union(deltaic.open().read_storage("data")), "two stores"),
        (lambda: store.read_storage("data", keep_deleted=True), "needs delta"),
        (lambda: store.read_dataset("t", delta=True, keep_deleted=True), "has no key"),
        (lambda: store.read_dataset("nope"), "no table or view named nope"),
        (lambda: store.read_dataset("t", 1), "not saved by a chain"),
        (lambda: store.delete_dataset("t"), "no chain has saved"),
    ]:
        with pytest.raises(deltaic.QueryError, match=message):
            mistake()
    with pytest.raises(TypeError, match="no option delta_key"):
        store.read_storage("data", delta_key="id")
    assert calls() == []


def test_delta_false_runs_everything_and_update_false_lists_nothing(store):
    assert counts(store, delta=False) == counts(store, delta=False) == (["a", "b"], {"a": 1, "b": 2})
    write(c="")
    assert counts(store, update=False) == ([], {"a": 1, "b": 2})
    assert counts(store, update=True, delta_unsafe=True) == (["c"], {"a": 1, "b": 2, "c": 0})


def test_only_compared_fields_count_but_the_rows_are_current(store):
    counts(store, delta_compare="file.size")
    write(a="two", b="three")
    os.utime("data/a", (5, 5))
    assert counts(store, delta_compare="file.size") == (["b"], {"a": 1, "b": 1})
    assert store.sql("SELECT epoch(file.mtime) FROM counts WHERE file.path = 'a'").fetchall() == [(5,)]


def test_an_edit_that_keeps_size_and_time_is_seen(store):
    counts(store)
    before = Path("data/a").stat()
    write(a="x y")
    os.utime("data/a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(store) == (["a"], {"a": 2, "b": 2})


@pytest.mark.parametrize("compare", [None, "file.mtime"])
def test_a_file_that_changes_while_it_is_read_runs_again(store, compare):
    def meddle(file):
        n = words(file)
        if file.read_text() == "one":
            write(a="x y")
        return n

    assert counts(store, meddle, delta_compare=compare) == (["a", "b"], {"a": 1, "b": 2})
    assert counts(store, meddle, delta_compare=compare) == (["a"], {"a": 2, "b": 2})


def test_keep_deleted(store):
    counts(store)
    Path("data/a").unlink()
    assert counts(store, keep_deleted=True) == ([], {"a": 1, "b": 2})
    write(b="x y z")
    assert counts(store, keep_deleted=True) == (["b"], {"a": 1, "b": 3})
    write(a="")
    Path("data/b").unlink()
    assert counts(store, keep_deleted=True) == (["a"], {"a": 0, "b": 3})
    assert counts(store) == ([], {"a": 0})


def test_new_code_runs_again_unless_it_is_pinned(store):
    def run(body, **pin):
        names = {"words": words}
        exec(f"def f(file):\n    {body}", names)
        return store.read_storage("data", delta=True).map(n=names["f"], **pin).save("t").counts["n"]

    assert run("return words(file)") == (2, 0, 0)
    assert run("# only a comment\n    return words(file)") == (0, 2, 0)
    assert run("return str(words(file))") == (2, 0, 0)
    assert run("return 1", version="1") == (2, 0, 0)
    assert run("return 2", version="1") == (0, 2, 0)
    assert len(store.sql("FROM deltaic_objects() WHERE name LIKE '_chains.t:n:%'")) == 2


@pytest.mark.parametrize(
    ("setting", "expression"),
    [
        ("import re; P = re.compile('a{%d}')", "int(P.pattern[2])"),
        ("import re; find = re.compile('a{%d}').match", "find('aaa').end()"),
        ("import argparse; args = argparse.Namespace(n=%d)", "args.n"),
        ("class Config:\n    N = %d", "Config.N"),
        ("class A:\n    @staticmethod\n    def n(): return %d\nclass B(A): pass", "B.n()"),
        ("class A:\n    @property\n    def n(self): return %d\na = A()", "a.n"),
        ("import types; m = types.ModuleType('m'); m.__file__ = 'm.py'; m.add = lambda: %d", "m.add()"),
    ],
)
def test_a_changed_constant_or_helper_is_new_code_wherever_it_is_kept(store, setting, expression):
    for n, counts in [(1, (2, 0, 0)), (1, (0, 2, 0)), (2, (2, 0, 0))]:
        names = {"__name__": "__main__"}
        exec(f"{setting % n}\ndef f(file):\n    return {expression}", names)
        saved = store.read_storage("data", delta=True).map(n=names["f"]).save("t")
        assert (saved.counts["n"], saved.select("n").fetchall()) == (counts, [(n,), (n,)])


def test_a_cache_in_a_class_is_no_code(store):
    class Model:
        loaded = None

        @classmethod
        def get(cls):
            cls.loaded = cls.loaded or 7
            return cls.loaded

    for counts in [(2, 0, 0), (0, 2, 0)]:
        assert store.read_storage("data", delta=True).map(n=lambda file: Model.get()).save("t").counts["n"] == counts


def test_a_later_function_runs_only_where_its_arguments_changed(store):
    def run(first):
        return store.read_storage("data", delta=True).map(n=first).map(m=lambda n: -n).save("t").counts["m"]

    assert run(words) == (2, 0, 0)
    assert run(lambda file: 1) == (0, 1, 0)
    assert run(lambda file: 7) == (1, 0, 0)


def test_the_same_values_under_other_names_are_other_arguments(store):
    def run(first):
        return store.read_storage("data/a", delta=True).map(r=first).map(output=lambda r: str(r)).save("t")

    for name in "xy":
        assert run(lambda file, name=name: {name: 1}).select("output").fetchall() == [(str({name: 1}),)]


def test_a_function_that_always_fails_is_named_when_its_fields_are_missed(store):
    with pytest.raises(deltaic.QueryError, match=r"(?s)r has no result yet.*2 records are missing.*ZeroDivisionError"):
        store.read_storage("data").map(r=lambda file: {"x": 1 // 0}).filter("r.x > 1").save("t")


def test_a_step_can_save_a_chain(cli):
    chain = "run.read_storage('data', delta=True).map(n=lambda file: file.size).save('t')"
    Path("p.py").write_text(f"import deltaic\n@deltaic.step\ndef sizes(run):\n    print({chain}.counts['n'])")
    assert "done=2, reused=0" in cli("run", "p.py").stdout
    write(c="")
    assert "done=1, reused=2" in cli("run", "p.py").stdout


def test_rejects_list_what_fails_now(store):
    write(b="flaky")
    for expected in (["a", "b"], []):
        with pytest.warns(UserWarning, match=r"counts: 1 record is missing .* rejects\('counts'\)"):
            assert counts(store) == (expected, {"a": 1})
    ((reason, position, record, _),) = store.sql("FROM rejects('counts')").fetchall()
    assert "Traceback" in reason and "in words" in reason and reason.endswith("ValueError: try later")
    assert (position, json.loads(record)["file"]["size"]) == ("b", 5)
    write(b="edited and due")
    assert counts(store, delta_retry=True) == (["b"], {"a": 1, "b": 3})
    assert len(store.sql("FROM rejects('counts')")) == 0


def checked(file):
    CALLS.append(file.path)
    return {"error": "empty" if file.size == 0 else ""}


def test_retry_by_a_field_of_the_result(store):
    write(b="")
    assert counts(store, checked, delta_retry="n.error")[0] == ["a", "b"]
    assert counts(store, checked, delta_retry=True)[0] == []
    assert counts(store, checked, delta_retry="n.error")[0] == ["b"]


def test_retry_by_a_later_column_uses_delta_result_on(store):
    def run(**options):
        chain = store.read_storage("data", delta=True, **options).map(r=checked)
        chain.select("file.path AS name", "r.error AS problem").save("t")
        return calls()

    write(b="")
    assert run() == ["a", "b"]
    assert run(delta_retry="problem", delta_result_on="name") == ["b"]
    for options in ({"delta_retry": "problem"}, {"delta_retry": "nope"}, {"delta_result_on": "nope"}):
        with pytest.raises(deltaic.QueryError, match="there is no field"):
            run(**options)


def test_gen_replaces_all_rows_of_a_record(store):
    def split(file) -> Iterator[str]:
        CALLS.append(file.path)
        yield from file.read_text().split()

    def run(**options):
        saved = store.read_storage("data", delta=True, **options).gen(word=split).save("t")
        return calls(), sorted(saved.select("file.path", "word").fetchall())

    write(b="x x y")
    assert run() == (["a", "b"], [("a", "one"), ("b", "x"), ("b", "x"), ("b", "y")])
    write(b="")
    assert run() == (["b"], [("a", "one")])
    assert run() == ([], [("a", "one")])
    assert run(delta_retry=True) == (["b"], [("a", "one")])


def test_a_table_as_the_source(store):
    def shout(text):
        CALLS.append(text)
        return text.upper()

    def run(**options):
        saved = store.read_dataset("t", delta=True, **options).map(loud=shout).save("loud")
        return calls(), sorted(saved.select("id", "note", "loud").fetchall())

    store.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, text TEXT, note TEXT); INSERT INTO t VALUES (1, 'a', ''), (2, 'a', '')"
    )
    assert run(delta_compare="text") == (["a", "a"], [(1, "", "A"), (2, "", "A")])
    store.sql("UPDATE t SET note = 'n' WHERE id = 1; UPDATE t SET text = 'b' WHERE id = 2")
    # Without the function, a refresh could only lose the edited row.
    assert {report.strategy for report in store.refresh()} == {"skipped"}
    assert store.sql("SELECT stale, rows FROM deltaic_objects() WHERE name = 'loud'").fetchall() == [(True, 2)]
    assert run(delta_compare="text") == (["b"], [(1, "n", "A"), (2, "", "B")])
    store.sql("DELETE FROM t WHERE id = 1; ALTER TABLE t ALTER id TYPE BIGINT")
    assert run(delta_compare="text", keep_deleted=True) == ([], [(1, "n", "A"), (2, "", "B")])
    store.sql("INSERT INTO t VALUES (3, 'b', 'other')")
    with pytest.raises(deltaic.ConflictError, match="delta_on does not identify a record"):
        run(delta_on="text", delta_compare="text")


def test_equal_rows_share_one_call(store):
    store.sql("CREATE TABLE t AS SELECT i % 3 AS x FROM range(5000) r(i)")
    saved = store.read_dataset("t", delta=True).map(y=lambda x: x + 1).save("u")
    assert (saved.counts["y"].done, saved.count(), saved.filter("y = x + 1").count()) == (3, 5000, 5000)


def test_versions_count_saves_that_change_rows_and_outlive_columns(store):
    def save(*fields):
        return store.read_storage("data", delta=True).map(n=words).select(*fields).save("t").version

    assert (save("n"), save("n")) == (1, 1)
    store.sql("CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t")
    write(a="other")
    assert save("n") == 1
    write(c="x y z")
    assert (save("n"), save("file.path", "n"), save("file.path", "n")) == (2, 3, 3)
    assert [sorted(store.read_dataset("t", version).fetchall()) for version in (1, 2, 3)] == [
        [(1,), (2,)],
        [(1,), (2,), (3,)],
        [("a", 1), ("b", 2), ("c", 3)],
    ]
    assert store.sql("REFRESH; CALL verify(); FROM total").fetchall() == [(6,)]
    for version, reused in ((1, 0), (2, 2)):
        assert store.read_dataset("t", version, delta=True).map(m=lambda n: -n).save("u").counts["m"].reused == reused
    with pytest.raises(deltaic.QueryError, match="no version 4; it has 1 to 3"):
        store.read_dataset("t", 4)
    with pytest.raises(deltaic.ConflictError, match="total"):
        save("file.path")
    store.sql("DROP MATERIALIZED VIEW total")
    store.delete_dataset("u")
    store.delete_dataset("t")
    assert store.sql("SELECT name FROM deltaic_objects()").fetchall() == []


def test_a_column_of_nulls_makes_no_new_version(store):
    chain = store.read_storage("data", delta=True).mutate(x="NULL", y="[]").map(z=lambda x: x)
    assert chain.save("t").version == chain.save("t").version == 1


def test_an_unchanged_run_and_an_unsaved_chain_write_nothing(tmp_path):
    def run():
        with deltaic.open(tmp_path / "store") as store:
            counts(store)
            assert store.read_storage("data/*").map(n=words).filter("n > 1").count() == 1
            version = store.version
        return version, {file: file.stat().st_size for file in (tmp_path / "store").rglob("*")}

    assert run() == run()


def test_a_chain_joins_a_transaction(store):
    with pytest.raises(ZeroDivisionError), store.transaction():
        assert counts(store)[1] == dict(store.read_storage("data").map(n=words).select("file.path", "n").fetchall())
        assert store.read_dataset("counts", 1).count() == 2
        raise ZeroDivisionError
    assert store.version == 0


@dataclasses.dataclass
class Box:
    label: str
    sides: list[float]
    depth: int | None = None


def results(store, values, **arguments):
    """Saves one result for each value, with a commit after each, and returns the type and the rows."""

    def give(i):
        time.sleep(0.03 if len(values) > 1 else 0)
        return values[i]

    store.sql(f"CREATE OR REPLACE TABLE t AS FROM range({len(values)}) r(i)")
    store.read_dataset("t").map(x=give, **arguments).save("u")
    rows = store.sql("SELECT x FROM u ORDER BY i")
    return rows.types[0], [x for (x,) in rows.fetchall()]


def test_values_come_back_as_they_were(store):
    now = datetime(2024, 2, 29, 1, 2, 3, 4)
    zoned = now.replace(tzinfo=timezone(timedelta(hours=2)))
    value = {"a": [True, None], "b": 2**100, "c": -0.5, "d": "é\0", "e": b"\xff", "f": date(1, 1, 1), "g": now}
    value |= {
        "h": zoned,
        "i": now.time(),
        "j": timedelta(-1, 5),
        "k": Decimal("1.50"),
        "l": uuid.uuid4(),
        "m": [{"x": []}],
    }
    assert results(store, [value])[1] == [value]
    assert results(store, [(np.float32(1), np.float64(2))]) == ("DOUBLE[]", [[1, 2]])


def test_vectors_are_stored_as_they_are(store):
    vector = np.linspace(0, 1, 384, dtype=np.float32)
    assert results(store, [vector, None], output="FLOAT[384]") == ("FLOAT[384]", [tuple(vector.tolist()), None])
    assert results(store, [vector, vector[:1]]) == ("FLOAT[]", [vector.tolist(), [0]])
    assert results(store, [{"v": vector.reshape(2, -1), "s": vector[1]}])[0] == "STRUCT(v FLOAT[][], s FLOAT)"
    assert results(store, [vector[1], 2**24 + 1]) == ("DOUBLE", [vector[1].item(), 2**24 + 1])
    assert results(store, [{"a": 1}, {}], output="MAP(VARCHAR, INT)")[1] == [{"a": 1}, {}]
    assert results(store, [np.array(["2026-01-02"], "datetime64[ns]")])[1] == [[datetime(2026, 1, 2)]]


def test_the_type_grows_with_the_results(store):
    values = [None, {"a": 1, "b": None}, {"a": 2.5, "c": ["x"]}, {"b": {"d": True}}]
    kind, rows = results(store, values)
    assert sorted(kind.removeprefix("STRUCT(")[:-1].split(", ")) == ["a DOUBLE", "b STRUCT(d BOOLEAN)", "c VARCHAR[]"]
    assert rows == [value and {"a": None, "b": None, "c": None, **value} for value in values]


@pytest.mark.parametrize(
    ("value", "output", "message"),
    [
        (2.6, int, "DOUBLE 2.6 does not fit BIGINT"),
        ("7", int, "VARCHAR 7 does not fit BIGINT"),
        (2**53 + 1, float, "does not fit DOUBLE"),
        ({"label": "", "other": 1}, Box, "has no field other"),
        ([1, "x"], None, "does not fit BIGINT"),
        ({"a": 1, "A": 2}, None, "cannot name a field"),
        ({str(i): i for i in range(1001)}, None, "at most 1000 fields"),
        ([1, 2], "FLOAT[3]", "a list of 2 does not fit FLOAT[3]"),
        (np.datetime64(1, "ns"), None, "nanoseconds"),
        (2**200, None, "does not fit HUGEINT"),
        ("\ud800", None, "surrogates"),
        (object(), None, "type object cannot be stored"),
    ],
    ids=range(12),
)
def test_a_result_that_does_not_fit_is_rejected_and_never_rounded(store, value, output, message):
    with pytest.warns(UserWarning):
        assert results(store, [value], output=output)[1] == []
    assert message in store.sql("SELECT reason FROM rejects('u')").fetchall()[0][0]


def test_annotations_give_types_and_arguments(store):
    def pack(file) -> Box | None:
        return Box(file.path, [1])

    def label(box: Box, suffix="!", *, file) -> str:
        return box.label + file.path + suffix

    chain = store.read_storage("data/a").map(box=pack, label=label).map(n=abs, params="file.size", output="TINYINT")
    rows = chain.select("* EXCLUDE (file)").result()
    assert rows.types == ['STRUCT("label" VARCHAR, sides DOUBLE[], depth BIGINT)', "VARCHAR", "TINYINT"]
    assert rows.fetchall() == [({"label": "a", "sides": [1.0], "depth": None}, "aa!", 3)]
    assert store.read_storage("data/*.none").map(box=pack).filter("box.depth > 1").save("none").count() == 0


def test_the_progress_bar(store, capsys):
    counts(store)
    write(c="flaky", d="")
    with pytest.warns(UserWarning):
        store.read_storage("data", delta=True).settings(progress=True).map(n=words).save("counts")
    assert capsys.readouterr().err.endswith(f"\rn [{'#' * 24}] 1 done, 2 reused, 1 failed of 4\n")


def test_module_functions_use_the_default_store_and_let_go_of_it(cli):
    chain = deltaic.read_storage("data/", update=True, delta=True).map(result=lambda file: {"text": file.read_text()})
    assert chain.save(name="texts").count() == deltaic.read_dataset("texts").arrow().num_rows == 2
    del chain
    gc.collect()
    assert (
        cli("sql", "--format", "csv", "CREATE TABLE t (x INT); SELECT max(result.text) m FROM texts").stdout
        == "m\none two\n"
    )


INTERRUPTED = """
import os, time, deltaic
main = os.getpid()
def slow(file) -> int:
    if file.path == "c" and "SIGNAL" in os.environ:
        time.sleep(float(os.environ["PAUSE"]))
        os.kill(main, int(os.environ["SIGNAL"]))
        time.sleep(60)
    if file.path == "b" and "SIGNAL" in os.environ:
        time.sleep(1.2)  # results wait for their commit for up to a second
    return file.size
chain = deltaic.read_storage("data", delta=True).settings(parallel=int(os.environ["PARALLEL"]))
print(tuple(chain.map(n=slow, version=1).save("t").counts["n"]))
"""


@pytest.mark.parametrize("parallel", [0, 1])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_an_interrupted_process_keeps_finished_results(stop, parallel):
    def run(**more):
        environment = {**os.environ, "PARALLEL": str(parallel), "PAUSE": str(2 * parallel), **more}
        return subprocess.run([sys.executable, "-c", INTERRUPTED], env=environment, capture_output=True, timeout=30)

    write(c="", d="")
    assert run(SIGNAL=str(int(stop))).returncode == -stop
    assert run().stdout == b"(2, 2, 0)\n"
