"""Real Debezium gives the rows that a direct source does. It is slow to fetch and start, so `make torture` runs it."""

import os
from pathlib import Path

import pytest

import postgres_tables as tables
from debezium_engine import debezium
from jobs import eventually

pytestmark = pytest.mark.skipif("DELTAIC_DEBEZIUM" not in os.environ, reason="make torture runs it")


def test_both_ways_give_the_same_rows(pg, store):
    large = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) AS n)"
    text = f"c{list(tables.TYPES).index('text')}"
    tables.create_typed_table(pg, tables.TYPES)
    tables.fill_typed_table(pg, tables.TYPES, 0)
    store.sql(pg.source("typed", name="direct") + "REFRESH")
    with debezium(pg) as engine:

        def has_written(part):
            assert engine.poll() is None, Path("debezium.log").read_text()
            return part in Path("events.ndjson").read_text()

        eventually(lambda: has_written('"snapshot":"last'), 180)
        tables.fill_typed_table(pg, tables.TYPES, 100)
        tables.fill_typed_table(pg, tables.TYPES, 200)
        pg(f"UPDATE typed SET {text} = {large} WHERE id IN (200, 201)")
        pg("UPDATE typed SET c0 = NOT c0 WHERE id = 200; UPDATE typed SET id = 301 WHERE id = 201")
        pg("DELETE FROM typed WHERE id = 202; INSERT INTO typed (id) VALUES (999999)")
        eventually(lambda: has_written('"id":999999') and Path("events.ndjson").read_text().endswith("\n"))
    assert "__debezium_unavailable_value" in Path("events.ndjson").read_text()

    store.sql("CREATE SOURCE events FROM 'events.ndjson' WITH (format = 'debezium', key = 'id'); REFRESH")
    ids = [store.sql(f"SELECT id FROM {name} ORDER BY id").fetchall() for name in ("direct", "events")]
    assert ids == 2 * [pg("SELECT id FROM typed ORDER BY id")]
    differences = {}
    for i, name in enumerate(tables.TYPES):
        pairs = f"SELECT typeof(d.c{i}), d.c{i}::VARCHAR, typeof(e.c{i}), e.c{i}::VARCHAR FROM direct d JOIN events e"
        pairs += " USING (id)"
        if found := store.sql(
            f"{pairs} WHERE d.c{i} IS DISTINCT FROM e.c{i} OR typeof(d.c{i}) <> typeof(e.c{i})"
        ).fetchall():
            differences[name] = set(found)
    assert differences == {}
