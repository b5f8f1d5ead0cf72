"""A source of files never skips, doubles or misses a change."""

import gzip
import shutil
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import deltaic
from jobs import append, eventually

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def ids(store):
    return [row[0] for row in store.sql("REFRESH; SELECT id FROM s").fetchall()]


def rotate(style, generation):
    if style == "dated":
        return Path("logs/app.log").rename(f"logs/app-2026-01-0{generation}.log")
    for old in sorted(Path("logs").glob("app.log.*"), reverse=True):
        number = old.name.split(".")[2]
        moved = old.rename(old.with_name(old.name.replace(number, str(int(number) + 1))))
        if style.startswith("compressed") and moved.suffix != ".gz":
            Path(f"{moved}.gz").write_bytes(gzip.compress(moved.read_bytes()))
            if style == "compressed":
                shutil.copystat(moved, f"{moved}.gz")
            moved.unlink()
    return Path("logs/app.log").rename("logs/app.log.1")


@pytest.mark.parametrize("uri", ["logs/app.log", "logs"])
@pytest.mark.parametrize("style", ["numbered", "dated", "compressed", "compressed with a new time"])
def test_any_number_of_rotations_between_refreshes_give_each_record_once_and_in_order(store, uri, style):
    Path("logs").mkdir()
    append("logs/app.log", {"id": 0})
    store.sql(f"CREATE SOURCE s FROM '{uri}'; REFRESH")
    last = 0
    for rotations in (2, 1, 3):
        for _ in range(rotations):
            append("logs/app.log", {"id": last + 1})
            rotate(style, last // 2)
            append("logs/app.log", {"id": last + 2})
            last += 2
        found = ids(store)
        assert found == ids(store)
        assert (sorted(found) if "new time" in style else found) == list(range(last + 1))


def test_a_log_that_was_empty_loses_nothing_when_it_is_rotated(store):
    append("app.log.2", {"id": -1})
    Path("app.log").touch()
    store.sql("CREATE SOURCE s (id INT) FROM 'app.log' WITH (format = 'ndjson'); REFRESH")
    append("app.log", {"id": 1})
    Path("app.log").rename("app.log.1")
    append("app.log", {"id": 2})
    assert ids(store) == [1, 2]
    append("app.log.1", {"id": 3})
    assert ids(store) == [1, 2, 3]


def large_csv(wrong_row=None):
    return "id,n\n" + "".join(f"{9_000_000 + i},{7 if i == wrong_row else 1}\n" for i in range(200_000))


@pytest.mark.parametrize("tail", ["", "1,1\n"], ids=["same length", "and grown"])
def test_an_edit_anywhere_in_a_file_is_noticed(store, tail):
    Path("s.csv").write_text(large_csv())
    store.sql("CREATE SOURCE s FROM 's.csv'; REFRESH")
    Path("s.csv").write_text(large_csv(130_000) + tail)
    with pytest.raises(deltaic.InputError, match=r"s\.csv was edited or replaced"):
        store.refresh()


def test_a_follower_notices_an_edit_in_a_file_that_grows(store):
    Path("s.csv").write_text(large_csv())
    store.sql("CREATE SOURCE s FROM 's.csv' WITH (key = 'id'); REFRESH")
    stop = threading.Event()
    follower = threading.Thread(target=store.follow, args=[stop])
    follower.start()
    try:
        with Path("s.csv").open("r+") as file:
            file.write(large_csv(130_000) + "1,1\n")
        with deltaic.open("store", read_only=True) as reader:
            eventually(lambda: reader.sql("SELECT max(n), count(*) FROM s").fetchall() == [(7, 200_001)])
    finally:
        stop.set()
        follower.join()


def test_a_rewritten_parquet_file_is_noticed(store):
    def write(wrong_row):
        values = pa.table({"id": [-1 if i == wrong_row else i for i in range(300_000)]})
        pq.write_table(values, "s.parquet", compression="none", use_dictionary=False, write_statistics=False)

    write(None)
    store.sql("CREATE SOURCE s FROM 's.parquet'; REFRESH")
    write(200_000)
    with pytest.raises(deltaic.InputError, match="was edited or replaced"):
        store.refresh()


def test_many_files_that_are_away_for_a_while_are_not_read_twice(store):
    Path("in").mkdir()
    for i in range(1100):
        append(f"in/{i:04}.ndjson", {"id": i})
    store.sql("CREATE SOURCE s FROM 'in'; REFRESH")
    Path("in").rename("away")
    Path("in").mkdir()
    store.refresh()
    Path("in").rmdir()
    Path("away").rename("in")
    assert ids(store) == list(range(1100))


def test_replacing_many_files_reads_each_a_few_times(store):
    def calls_to_read():
        return int(Path("/proc/self/io").read_text().split()[5])

    Path("in").mkdir()
    for version in (1, 2):
        for i in range(400):
            Path(f"in/data.{i:04}.ndjson").write_text(f'{{"id": {i}, "version": {version}}}\n')
        before = calls_to_read()
        store.sql("CREATE SOURCE IF NOT EXISTS s FROM 'in' WITH (key = 'id'); REFRESH")
    assert calls_to_read() - before < 400 * 60
    assert store.sql("SELECT version, count(*) FROM s GROUP BY 1").fetchall() == [(2, 400)]


def test_a_file_in_a_renamed_partition_counts_as_edited(store):
    Path("in/day=2062-01-01").mkdir(parents=True)
    append("in/day=2062-01-01/a.ndjson", {"id": 1})
    store.sql("CREATE SOURCE s FROM 'in' WITH (key = 'id', on_replace = 'fail'); REFRESH")
    Path("in/day=2062-01-01").rename("in/day=2026-01-01")
    with pytest.raises(deltaic.InputError, match="moved to another partition"):
        store.refresh()
    store.sql("ALTER SOURCE s SET (on_replace = 'reread'); REFRESH")
    assert store.sql("REFRESH; SELECT id, year(day) FROM s").fetchall() == [(1, 2026)]
