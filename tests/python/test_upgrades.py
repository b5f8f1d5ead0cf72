"""A store that an earlier release wrote goes on like one that this release wrote."""

import json
import runpy
import subprocess
import tarfile
from pathlib import Path

import pytest

import deltaic
import every_object
import kafka_objects
from jobs import append, eventually
from kafka_broker import Broker

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CHANGE = """INSERT INTO orders (id, shop, amount) VALUES (300, 5, 99); UPDATE orders SET amount = 0 WHERE id = 299;
            DELETE FROM orders WHERE id = 7; INSERT INTO shops (shop, name) VALUES (5, 'new');
            INSERT INTO archive.readings VALUES (3)"""


def unpack(fixture, folder):
    with tarfile.open(Path(__file__).parent / "stores" / f"{fixture}.tar.xz") as archive:
        archive.extractall(folder)


def contents(store):
    listed = store.sql("SELECT name FROM deltaic_objects() WHERE kind <> 'sink' AND name NOT LIKE '_chains.%'")
    names = [name for (name,) in listed.fetchall()]
    rejects = "(SELECT record, position.split(' line ')[2], _version FROM rejects('clicks'))"
    queries = [*names, "changes('summed')", "orders AT (VERSION => 6)", rejects, "large_orders"]
    rows = {query: store.sql(f"SELECT COLUMNS(*)::VARCHAR FROM {query} ORDER BY ALL").fetchall() for query in queries}
    return rows | {file: sorted(Path(file).read_text().splitlines()) for file in ("minutes.csv", "top.ndjson")}


def go_on(rebuilt):
    with deltaic.open("store") as store:
        before = contents(store)
        every_object.add_input(1)
        store.sql(CHANGE)
        assert every_object.run_python_steps(store) == 1
        strategies = {report.name: report.strategy for report in store.refresh()}
        assert {
            name for name in [*every_object.VIEWS, "minutes", "mirrored"] if strategies[name] != "incremental"
        } == rebuilt
        assert "shared index of shops" in store.sql("EXPLAIN INCREMENTAL joined").fetchall()[0][-1]
        store.sql("CALL verify()")
        with pytest.raises(deltaic.ConflictError, match="CHECK"):
            store.sql("INSERT INTO shops (shop, name) VALUES (-1, '')")
        return before, contents(store)


@pytest.mark.parametrize("fixture", ["format-1"])
def test_a_kept_store_is_read_changed_and_refreshed(fixture, tmp_path, monkeypatch):
    every_object.create()
    expected = go_on(rebuilt=set())
    unpack(fixture, tmp_path / "kept")
    monkeypatch.chdir(tmp_path / "kept")
    # Its join comes to use the shared indexes.
    assert go_on(rebuilt={"joined"}) == expected


def test_reading_a_kept_store_changes_nothing_and_the_first_write_says_that_it_upgrades():
    unpack("format-1", ".")

    def files():
        return {file: file.read_bytes() for file in [Path("store/catalog.db"), *Path("store/data").iterdir()]}

    kept = files()
    for read_only in (True, False):
        with deltaic.open("store", read_only=read_only) as store:
            rows = contents(store)
            assert store.sql("SELECT count(*) FROM orders WHERE id = 7").fetchall() == [(1,)]
        assert files() == kept
    with deltaic.open("store") as store:
        with pytest.warns(UserWarning, match="upgrading the store .* to format 2"):
            store.sql("CREATE SCHEMA new")
        assert contents(store) == rows
    assert not list(Path("store/data").glob("*.parquet"))


def check_large_store(read_only):
    """It has 3 million rows of 200 letters and a number below 1,000, less those whose number divides by 3."""
    numbers = [k for k in range(1000) if k % 3]
    with deltaic.open("large", read_only=read_only) as store:
        for rows, each in (("t", numbers), ("t AT (VERSION => 1)", range(1000))):
            expected = (3000 * sum(each), 3000 * sum(200 + len(str(k)) for k in each))
            assert store.sql(f"SELECT sum(k), sum(length(s)) FROM {rows}").fetchall() == [expected]
        if not read_only:
            assert [report.strategy for report in store.refresh()] == ["incremental"]
            assert store.sql("SELECT k, n FROM v ORDER BY k").fetchall() == [(k, 3000) for k in numbers]


def test_an_upgrade_stays_within_the_memory_limit():
    unpack("format-1-large", ".")
    measure = runpy.run_path(Path(__file__).parents[2] / "bench/memory.py")["run"]
    megabytes, _, _ = measure(Path("large"), "80MB", "CREATE SCHEMA new")
    assert 0 < megabytes <= 80
    assert not list(Path("large/data").glob("*.parquet"))
    check_large_store(read_only=False)


def test_an_upgrade_that_is_killed_leaves_format_1():
    unpack("format-1-large", ".")
    kept = {file: file.read_bytes() for file in Path("large/data").iterdir()}
    with subprocess.Popen(["deltaic", "sql", "--store", "large", "--memory-limit", "80MB", "CREATE SCHEMA new"]) as run:
        while run.poll() is None and len(list(Path("large/data").iterdir())) < len(kept) + 2:
            continue
        run.kill()
    assert run.returncode < 0
    assert {file: file.read_bytes() for file in Path("large/data").glob("*.parquet")} == kept
    check_large_store(read_only=True)
    check_large_store(read_only=False)


@pytest.mark.xdist_group("kafka")
@pytest.mark.parametrize("fixture", ["format-1-kafka"])
def test_a_kept_source_and_sink_go_on_from_their_places_in_kafka(fixture, tmp_path, monkeypatch, request):
    unpack(fixture, tmp_path)
    broker = Broker(tmp_path)
    request.addfinalizer(broker.stop)
    monkeypatch.setenv("KEPT_BROKER", broker.address)
    kafka_objects.sell(broker, (1, 100), (4, 7))
    with deltaic.open("store") as store:
        assert store.sql("FROM totals ORDER BY shop").fetchall() == [(1, 30), (2, 5)]
        assert {report.name: report.strategy for report in store.refresh()}["totals"] == "incremental"
        assert store.sql("CALL verify(); FROM totals ORDER BY shop").fetchall() == [(1, 130), (2, 5), (4, 7)]

    def written():
        return sorted(tuple(json.loads(message.value()).values()) for message in broker.messages("totals"))

    eventually(lambda: written() == [(1, 30), (1, 130), (2, 5), (4, 7)])


def ids_in(file):
    return [json.loads(line)["id"] for line in Path(file).read_text().splitlines()]


def test_a_kept_project_goes_on_in_another_folder(cli):
    """Its paths are absolute ones of a folder that is gone, and the first of the two files that it read is too."""
    unpack("format-1-project", ".")
    append("inbox/2.ndjson", {"id": 3})
    append("job.ndjson", {"id": 2})
    cli("run", "pipeline.sql")
    cli("--from", "job.ndjson", "--checkpoint", "state", "--sink", "job-out.ndjson", "FROM job")
    assert (ids_in("out.ndjson"), ids_in("job-out.ndjson")) == ([1, 2, 3], [1, 2])


def test_a_kept_source_knows_the_files_of_its_new_rows_only():
    unpack("format-1-project", ".")
    append("inbox/3.ndjson", {"id": 3})
    with deltaic.open(".deltaic") as store:
        rows = store.sql("DROP SINK k; DROP CONTINUOUS TABLE c; REFRESH; SELECT id, _file FROM s").fetchall()
        assert rows == [(1, None), (2, None), (3, "3.ndjson")]
        with pytest.raises(deltaic.ConflictError, match="did not note which rows"):
            store.sql("ALTER SOURCE s FORGET '*'")
        store.sql("ALTER SOURCE s SET (on_replace = 'replace')")
        Path("inbox/3.ndjson").write_text('{"id": 4}\n')
        assert store.sql("REFRESH; FROM s").fetchall() == [(1,), (2,), (4,)]
        Path("inbox/2.ndjson").write_text('{"id": 5}\n')
        with pytest.raises(deltaic.InputError, match="did not note which rows"):
            store.refresh()


def test_a_kept_store_recovers_from_a_wild_time_and_an_unsent_delete():
    """A row of the year 2926 has made two others late. A table became append-only between a delete and its sink."""
    unpack("format-1-project", ".")
    with deltaic.open("hit") as store:
        counts = store.sql("CALL reset_watermark('events'); REFRESH; SELECT hour(hour), n FROM c").fetchall()
    assert counts == [(9, 1), (10, 1)]
    assert json.loads(Path("keyed.ndjson").read_text().splitlines()[-1]) == {"id": 1, "_deleted": True}


def test_a_kept_job_whose_history_starts_inside_a_change_goes_on(cli):
    unpack("format-1-stuck", ".")
    cli("--from", "s.ndjson", "--checkpoint", "state", "--sink", "out.ndjson", "FROM s WHERE n >= 0")
    assert Path("out.ndjson").stat().st_size == Path("s.ndjson").stat().st_size
    cli("sql", "--store", "state", "CALL verify()")


def test_kept_views_that_cannot_be_rebuilt_keep_their_plans():
    """Their source keeps no rows, and they have laterals and subqueries that a new view would plan otherwise."""
    unpack("format-1-laterals", ".")
    for number in (3, 4):
        append(f"inbox/{number}.ndjson", {"id": number, "tags": ["b"]})
        with deltaic.open("store") as store:
            assert {it.strategy for it in store.refresh() if it.name != "s"} == {"incremental"}
            assert store.sql("FROM tagged ORDER BY ALL").fetchall() == [("a", 1), ("b", number)]
            assert store.sql("FROM counted ORDER BY ALL").fetchall() == [(i, number - i) for i in range(number)]
            assert store.sql("FROM last").fetchall() == [(number,)]
