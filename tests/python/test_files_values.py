"""A chain's results are keyed by the values that a function is given. Also `limit`, and `async` functions."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import pytest

import deltaic

CALLS = []
PARAGRAPHS = [f"paragraph {number}" for number in range(20)]


def split(file) -> Iterator[str]:
    yield from file.read_text().split("\n\n")


def embed(text) -> list[float]:
    CALLS.append(text)
    return [len(text), 0.5]


def calls():
    made = sorted(CALLS)
    CALLS.clear()
    return made


@pytest.fixture(autouse=True)
def documents():
    CALLS.clear()
    Path("docs").mkdir()
    Path("docs/a").write_text("\n\n".join(PARAGRAPHS))


@pytest.mark.parametrize("version", [None, "1"])
def test_only_a_new_paragraph_is_embedded(store, version):
    def save(chunk="chunk", vector="vector"):
        chunks = store.read_storage("docs", delta=True).gen(**{chunk: split})
        saved = chunks.map(**{vector: embed}, params=chunk, version=version).save("d")
        assert saved.filter(f"{vector}[1] <> len({chunk})").count() == 0
        return calls(), saved.count()

    assert save() == (sorted(PARAGRAPHS), 20)
    Path("docs/a").write_text("\n\n".join(["a preface", *PARAGRAPHS]))
    assert save() == (["a preface"], 21)
    os.utime("docs/a", (5, 5))
    Path("docs/copy").write_text(PARAGRAPHS[3])
    assert save() == save(vector="embedding") == save("piece", "embedding") == save() == ([], 22)
    assert len(store.sql("FROM deltaic_objects() WHERE name LIKE '_chains.d:embedding%'")) == 0


def test_another_function_with_the_same_label_takes_over_nothing(store):
    def adding(amount):
        return lambda n: n + amount

    def save(**functions):
        return store.read_dataset("t", delta=True).map(**functions, version="1").save("d").fetchall()

    store.sql("CREATE TABLE t AS SELECT 10 AS n")
    assert save(a=lambda n: n + 1) == [(10, 11)]
    assert save(b=lambda n: n + 2) == [(10, 12)]
    assert save(c=adding(3), d=adding(4)) == [(10, 13, 14)]
    assert save(e=adding(4), a=adding(5)) == [(10, 14, 15)]


def test_a_renamed_column_still_watches_its_other_files(store):
    def save(column):
        chain = store.read_dataset("t", delta=True).map(**{column: lambda n: Path(f"docs/{n}").read_text()[:3]})
        return chain.save("d").select(column).fetchall()

    store.sql("CREATE TABLE t AS SELECT 'a' AS n")
    assert save("x") == [("par",)]
    Path("docs/a").write_text("new")
    assert save("y") == [("new",)]


def test_a_function_of_a_files_path_runs_again_when_the_file_is_edited(store):
    def save():
        chain = store.read_storage("docs", delta=True).mutate(place="file.source || '/' || file.path").select("place")
        return chain.map(size=lambda place: Path(place).stat().st_size, version="1").save("d").select("size").fetchall()

    save()
    Path("docs/a").write_text("four")
    assert save() == [(4,)]


def test_limit_takes_the_first_files_and_wastes_no_call(store):
    def save(count):
        chain = store.read_storage("docs", delta=True).limit(count).map(v=embed, params="file.path")
        return chain.save("d").count(), calls()

    for name in "dcb":
        Path("docs", name).touch()
    assert [save(2), save(3), save(9), save(0)] == [(2, ["a", "b"]), (3, ["c"]), (4, ["d"]), (0, [])]
    with pytest.raises(deltaic.QueryError, match="limit takes a number of rows"):
        save(-1)


@pytest.mark.parametrize(("settings", "most"), [({"concurrency": 3}, 3), ({}, 16), ({"batch_size": 10}, 2)])
def test_async_calls_in_flight_are_bounded(store, settings, most):
    flying = [0, 0]

    async def ask(chunk):
        flying[:] = flying[0] + 1, max(flying[1], flying[0] + 1)
        await asyncio.sleep(0.2 if most > 3 else 0.03)
        flying[0] -= 1
        if PARAGRAPHS[7] in chunk:
            raise ValueError("no answer")
        return [len(each) for each in chunk] if "batch_size" in settings else len(chunk)

    async def inside_another_loop():
        chain = store.read_storage("docs", delta=True).gen(chunk=split).settings(**settings).map(n=ask, version=1)
        return chain.save("d")

    with pytest.warns(UserWarning, match="1 record is missing"):
        saved = asyncio.run(inside_another_loop())
    assert (saved.counts["n"], flying, saved.filter("n = len(chunk)").count()) == ((19, 0, 1), [0, most], 19)


@pytest.mark.parametrize("parallel", [0, 2])
def test_async_generators_and_workers(store, parallel):
    async def words(file) -> AsyncIterator[str]:
        for word in file.read_text().split()[:2]:
            await asyncio.sleep(0)
            yield word

    chain = store.read_storage("docs").settings(parallel=parallel).gen(word=words)
    assert sorted(chain.select("word").fetchall()) == [("0",), ("paragraph",)]


def test_each_async_call_has_its_own_files(store):
    async def label(name) -> str:
        await asyncio.sleep(0.01)
        return Path(f"docs/{name}.txt").read_text()

    store.sql("CREATE TABLE t AS SELECT unnest(['x', 'y', 'z']) AS name")
    for name in "xyz":
        Path(f"docs/{name}.txt").write_text("old")
    chain = store.read_dataset("t", delta=True).map(label=label)
    chain.save("d")
    Path("docs/y.txt").write_text("new")
    assert chain.save("d").counts["label"] == (1, 2, 0)
