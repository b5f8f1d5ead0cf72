"""Rows and results outlive a broken function, new code over deleted files, and a move of the project."""

import shutil
from pathlib import Path

import pytest

import deltaic

CALLS = []


def length(file) -> int:
    CALLS.append(file.path)
    return len(file.read_text())


def fill(folder, count):
    Path(folder).mkdir(parents=True)
    for i in range(count):
        Path(folder, f"{i:03}").write_text("x" * i)


def save(store, function=length, version=None, uri="data", **options):
    CALLS.clear()
    chain = store.read_storage(uri, delta=True, **options).map(n=function, version=version)
    return sorted(n for (n,) in chain.save("t").select("n").fetchall())


@pytest.mark.parametrize(("count", "calls"), [(3, 3), (100, 20)])
def test_a_misspelt_function_stops_early_and_costs_nothing(store, count, calls):
    def misspelt(file) -> int:
        CALLS.append(file.path)
        return lenght(file)  # noqa: F821

    fill("data", count)
    save(store)
    for _ in range(2):
        with pytest.raises(deltaic.QueryError, match=r"(?s)n failed on .*Traceback.*lenght"):
            save(store, misspelt)
        assert (len(CALLS), store.read_dataset("t").count()) == (calls, count)
    assert (save(store), CALLS) == (list(range(count)), [])


def test_a_run_of_bad_records_at_the_start_is_no_broken_function(store):
    fill("data", 100)
    with pytest.warns(UserWarning, match="80 records"):
        assert save(store, lambda file: file.size // (file.size >= 80)) == list(range(80, 100))


def test_new_code_leaves_a_deleted_file_its_result(store):
    fill("data", 3)
    save(store, keep_deleted=True)
    Path("data/001").unlink()
    assert save(store, lambda file: 10 * length(file), keep_deleted=True) == [0, 1, 20]
    assert save(store, lambda file: 10 * length(file), keep_deleted=True, delta_retry="n") == [0, 1, 20]
    assert save(store, lambda file: 100 * file.size, keep_deleted=True) == [0, 100, 200]
    with pytest.raises(deltaic.ConflictError, match="100 does not fit BLOB"):
        store.read_storage("data", delta=True, keep_deleted=True).map(n=lambda file: file.read(), output=bytes).save(
            "t"
        )
    with pytest.raises(deltaic.ConflictError, match="save without keep_deleted"):
        store.read_storage("data", delta=True, keep_deleted=True).map(other=length).save("t")
    assert store.read_dataset("t").count() == 3


def test_deleted_records_outlive_another_pattern_and_are_not_dropped_with_their_folder(store):
    fill("data", 4)
    fill("other", 1)
    save(store, keep_deleted=True)
    Path("data/001").unlink()
    Path("data/003").unlink()
    save(store, keep_deleted=True)
    assert (save(store, uri="data/00[012]", keep_deleted=True), CALLS) == ([0, 1, 2], [])
    with pytest.raises(deltaic.ConflictError, match="t keeps deleted records"):
        save(store, uri="other", keep_deleted=True)
    assert save(store, keep_deleted=True) == [0, 1, 2]
    assert save(store, uri="other") == save(store, uri="other", keep_deleted=True) == [0]
    assert save(store, keep_deleted=True) == [0, 2]


def test_a_moved_project_keeps_its_results_and_deleted_records(tmp_path, monkeypatch):
    fill("old/data", 3)
    monkeypatch.chdir("old")
    with deltaic.open("store") as store:
        save(store, keep_deleted=True)
        Path("data/001").unlink()
        save(store, keep_deleted=True)
    for before, name in [("old", "new"), ("new", "newer"), ("newer", "old")]:
        (tmp_path / before).rename(tmp_path / name)
        monkeypatch.chdir(tmp_path / name)
        with deltaic.open("store") as store:
            assert (save(store, keep_deleted=True), CALLS) == ([0, 1, 2], [])
            assert store.sql("SELECT DISTINCT file.source FROM t").fetchall() == [(str(tmp_path / name / "data"),)]


def test_a_copy_reads_its_own_files_and_its_results_point_at_them(tmp_path, monkeypatch):
    def run(folder):
        monkeypatch.chdir(tmp_path / folder)
        with deltaic.open("store") as store:
            lengths = save(store, keep_deleted=True)
            chain = store.read_storage("data", delta=True, delta_compare="file.size")
            saved = chain.map(place=lambda file: file.source).save("places")
            assert saved.select("place").distinct().fetchall() == [(str(tmp_path / folder / "data"),)]
            return lengths, saved.counts["place"].done

    fill("old/data", 3)
    run("old")
    Path("data/001").unlink()
    shutil.copytree(tmp_path / "old", tmp_path / "copy")
    (tmp_path / "copy/data/002").write_text("x" * 9)
    assert [run("copy"), run("copy"), run("old")] == [([0, 1, 9], 2), ([0, 1, 9], 0), ([0, 1, 2], 0)]


def test_a_store_that_moves_without_its_files_keeps_its_results():
    fill("data", 2)
    with deltaic.open("store") as store:
        save(store)
    Path("deeper").mkdir()
    Path("store").rename("deeper/store")
    with deltaic.open("deeper/store") as store:
        assert (save(store), CALLS) == ([0, 1], [])


def test_a_project_of_format_1_keeps_its_deleted_records_elsewhere():
    """Its folder held the files 000 to 002, and `save` ran before and after 001 was deleted."""
    shutil.unpack_archive(Path(__file__).parent / "stores/format-1-chain.tar.xz")
    with deltaic.open("store") as store:
        assert (save(store, version="1", keep_deleted=True, delta_compare="file.size"), CALLS) == ([0, 1, 2], [])
        assert save(store, keep_deleted=True, delta_compare="file.size") == [0, 1, 2]
