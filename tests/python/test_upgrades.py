"""A store that an earlier release wrote goes on like one that this release wrote."""

import tarfile
from pathlib import Path

import pytest

import deltaic
import every_object

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CHANGE = """INSERT INTO orders (id, shop, amount) VALUES (300, 5, 99); UPDATE orders SET amount = 0 WHERE id = 299;
            DELETE FROM orders WHERE id = 7; INSERT INTO shops (shop, name) VALUES (5, 'new');
            INSERT INTO archive.readings VALUES (3)"""


def contents(store):
    listed = store.sql("SELECT name FROM deltaic_objects() WHERE kind <> 'sink' AND name NOT LIKE '_chains.%'")
    names = [name for (name,) in listed.fetchall()]
    queries = [*names, "changes('summed')", "orders AT (VERSION => 6)", "rejects('clicks')", "large_orders"]
    rows = {query: store.sql(f"SELECT COLUMNS(*)::VARCHAR FROM {query} ORDER BY ALL").fetchall() for query in queries}
    return rows | {file: sorted(Path(file).read_text().splitlines()) for file in ("minutes.csv", "top.ndjson")}


def go_on():
    with deltaic.open("store") as store:
        before = contents(store)
        every_object.add_input(1)
        store.sql(CHANGE)
        assert every_object.run_python_steps(store) == 1
        strategies = {report.name: report.strategy for report in store.refresh()}
        assert {strategies[name] for name in [*every_object.VIEWS, "minutes", "mirrored"]} == {"incremental"}
        store.sql("CALL verify()")
        with pytest.raises(deltaic.ConflictError, match="CHECK"):
            store.sql("INSERT INTO shops (shop, name) VALUES (-1, '')")
        return before, contents(store)


@pytest.mark.parametrize("fixture", ["format-1"])
def test_a_kept_store_is_read_changed_and_refreshed(fixture, tmp_path, monkeypatch):
    every_object.create()
    expected = go_on()
    with tarfile.open(Path(__file__).parent / "stores" / f"{fixture}.tar.xz") as archive:
        archive.extractall(tmp_path / "kept")
    monkeypatch.chdir(tmp_path / "kept")
    assert go_on() == expected
