"""Random edits, failures and interruptions: chains equal a full run, and run on just what they have to."""

import contextlib
import random
import warnings
from pathlib import Path

import duckdb
import pytest

import deltaic
from deltaic import agg

NAMES = [f"{folder}{i}" for folder in ("", "sub/") for i in range(6)]


class World:
    """The folder, and a model of which files have an outcome."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.texts, self.outcomes, self.broken = {}, {}, set()
        self.calls, self.calls_left = [], None
        Path("data/sub").mkdir(parents=True)

    def change(self):
        for name in self.random.sample(NAMES, self.random.randrange(6)):
            self.outcomes.pop(name, None)
            if name in self.texts and self.random.random() < 0.4:
                del self.texts[name]
                Path("data", name).unlink()
            else:
                self.texts[name] = " ".join(self.random.choices("xyz", k=self.random.randrange(4)))
                Path("data", name).write_text(self.texts[name])
        self.broken = set(self.random.sample(NAMES, self.random.randrange(3)))

    def split(self, file):
        if len(self.calls) == self.calls_left:
            raise KeyboardInterrupt
        self.calls.append(file.path)
        if file.path in self.broken:
            raise OSError("broken")
        return file.read_text().split()


@pytest.mark.parametrize("seed", range(4))
def test_the_function_runs_on_exactly_what_it_has_to(seed):
    world = World(seed)
    saved, version = None, 0
    for _ in range(15):
        world.change()
        retry = world.random.random() < 0.4
        if retry:
            world.outcomes = {name: words for name, words in world.outcomes.items() if words}
        due = sorted(world.texts.keys() - world.outcomes.keys())
        world.calls, world.calls_left = [], world.random.choice([None, None, 0, 1, 3])
        with deltaic.open("store") as store, warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            chain = store.read_storage("data", delta=True, delta_retry=retry).gen(word=world.split, version=1)
            result = None
            with contextlib.suppress(KeyboardInterrupt):
                result = chain.select("file.path", "word").save("words")
            assert world.calls == due[: world.calls_left]
            assert (result is None) == (len(world.calls) < len(due))
            world.outcomes |= {
                name: None if name in world.broken else world.texts[name].split() for name in world.calls
            }
            if result is not None:
                rows = sorted((name, word) for name, words in world.outcomes.items() for word in words or ())
                saved, version = rows, version + (rows != saved)
                failed = sorted((name,) for name, words in world.outcomes.items() if words is None)
                assert sorted(store.sql("SELECT position FROM rejects('words')").fetchall()) == failed
                assert (result.version, bool(warned)) == (version, bool(failed))
            if saved is not None:
                assert sorted(store.sql("REFRESH; CALL verify(); FROM words").fetchall()) == saved


CALLS = []


def double(v) -> int:
    CALLS.append(v)
    return None if v is None else 2 * v


def total(w):
    yield sum(filter(None, w))


SAME = "b.k IS NOT DISTINCT FROM a.k"
#: Each method on the chains over two tables, and its meaning in SQL. Those have the columns id, k, v and w.
METHODS = {
    "filter": (
        lambda a, b: a.filter("w > 2").mutate(w="w + 1", z="w * k").select("w", "z"),
        "SELECT w + 1, (w + 1) * k FROM a WHERE w > 2",
    ),
    "merge": (lambda a, b: a.merge(b, on="k"), "SELECT a.*, b.id, b.v, b.w FROM a LEFT JOIN b USING (k)"),
    "inner": (lambda a, b: a.merge(b, "w", "v", inner=True), "FROM a JOIN b ON a.w = b.v"),
    "full": (
        lambda a, b: a.merge(b, "k", full=True).map(z=lambda k, right_w: [k, right_w], output=list[int]).select("z"),
        "SELECT [k, b.w] FROM a FULL JOIN b USING (k)",
    ),
    "self": (lambda a, b: a.merge(a, "id").select("w", "right_w"), "SELECT w, w FROM a"),
    "union": (lambda a, b: a.union(b.select("w", "v", "k", "id")), "FROM a UNION ALL FROM b"),
    "subtract": (lambda a, b: a.subtract(b), "FROM a EXCEPT FROM b"),
    "subtract_on": (lambda a, b: a.subtract(b, on="k"), f"FROM a ANTI JOIN b ON {SAME}"),
    "diff": (
        lambda a, b: a.diff(b, on="id", compare="w", same=True, status_col="s").select("id", "w", "s"),
        """SELECT id, if(a.id IS NULL, b.w, a.w), CASE WHEN a.id IS NULL THEN 'D' WHEN b.id IS NULL THEN 'A'
           WHEN a.w IS NOT DISTINCT FROM b.w THEN 'S' ELSE 'M' END FROM a FULL JOIN b USING (id)""",
    ),
    "distinct": (lambda a, b: a.select("k", "w").distinct(), "SELECT DISTINCT k, w FROM a"),
    "distinct_on": (lambda a, b: a.distinct("k"), "SELECT DISTINCT ON (k) * FROM a ORDER BY id"),
    "group_by": (
        lambda a, b: a.group_by(n=agg.count(), s="sum(w)", partition_by="k").map(m=lambda n: -n, output=int),
        "SELECT k, count(*), sum(w), -count(*) FROM a GROUP BY k",
    ),
    "metrics": (lambda a, b: a.group_by("k").agg(m=agg.max("w")), "SELECT k, max(w) FROM a GROUP BY k"),
    "agg": (lambda a, b: a.agg(s=total, partition_by="k"), "SELECT k, coalesce(sum(w), 0) FROM a GROUP BY k"),
    "agg_all": (lambda a, b: a.agg(n=lambda id: len(id)), "SELECT count(*) FROM a HAVING count(*) > 0"),
}


@pytest.mark.parametrize("method", METHODS)
def test_each_method_equals_recomputation(store, method):
    build, query = METHODS[method]
    rng = random.Random(method)
    tables = {"a": {}, "b": {}}
    duck = duckdb.connect()
    for name in tables:
        store.sql(f"CREATE TABLE {name} (id INT PRIMARY KEY, k INT, v INT)")
        duck.sql(
            f"CREATE TABLE {name}_ (id INT, k INT, v INT); CREATE VIEW {name} AS SELECT *, 2 * v AS w FROM {name}_"
        )
    known = {name: set() for name in tables}
    for turn in range(5):
        for name, rows in tables.items():
            for key in rng.sample(range(10), 2 if turn else 7):
                rows.pop(key, None)
                script = f"DELETE FROM {{0}} WHERE id = {key};"
                if rng.random() < 0.7:
                    rows[key] = f"({key}, {rng.choice([1, 2, 3, 'NULL'])}, {rng.choice([1, 2, 4, 'NULL'])})"
                    script += f"INSERT INTO {{0}} VALUES {rows[key]}"
                store.sql(script.format(name))
                duck.sql(script.format(f"{name}_"))
        CALLS.clear()
        saved = build(*(store.read_dataset(name, delta=True).map(w=double) for name in tables)).save("t")
        assert sorted(saved.fetchall(), key=repr) == sorted(duck.sql(query).fetchall(), key=repr)
        values = {name: set(duck.sql(f"SELECT v FROM {name}").fetchall()) for name in tables}
        if " b" not in query:
            values["b"] = set()
        # The two steps share their results, but one that the first no longer needs may be gone by the second.
        new = (values["a"] | values["b"]) - known["a"] - known["b"]
        called = {(value,) for value in CALLS}
        assert len(called) == len(CALLS) and new <= called <= new | (values["b"] - known["b"] - values["a"])
        known = values
        store.sql("ALTER MATERIALIZED VIEW t SET (p = 1)")
    strategies = store.sql(
        "SELECT DISTINCT strategy FROM deltaic_history() WHERE name = 't' AND reason <> 'it was created'"
    ).fetchall()
    assert strategies == [("incremental",)]


def test_file_diff_between_a_folder_and_its_saved_listing(store):
    Path("data").mkdir()
    for name in "abc":
        Path("data", name).touch()
    old = store.read_storage("data").save("old")
    Path("data/a").unlink()
    Path("data/b").write_text("edited")
    Path("data/d").touch()
    now = store.read_storage("data", delta=True)
    assert sorted(now.file_diff(old).select("file.path").fetchall()) == [("b",), ("d",)]
    assert now.file_diff(store.read_dataset("old"), deleted=True).save("changes").count() == 3
    new = now.save("old")
    changes = new.file_diff(old, deleted=True, same=True, status_col="s").select("file.path", "s")
    assert sorted(changes.fetchall()) == [("a", "D"), ("b", "M"), ("c", "S"), ("d", "A")]
