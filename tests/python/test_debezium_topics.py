"""Debezium's keys and tombstones, on a real broker."""

import json

import pytest

import deltaic
from kafka_broker import Broker

pytestmark = [pytest.mark.xdist_group("kafka"), pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    started = Broker(tmp_path_factory.mktemp("broker"))
    yield started
    started.stop()


def follow(broker, store, topic, key, *messages):
    broker.create(topic)
    producer = broker.producer()
    for message_key, value in messages:
        producer.produce(topic, value and json.dumps(value), key=message_key and json.dumps(message_key))
    assert producer.flush(120) == 0
    store.sql(f"CREATE SOURCE s FROM '{broker.uri(topic)}' WITH (format = 'debezium', key = '{key}'); REFRESH")
    return sorted(store.sql("FROM s").fetchall())


def created(**row):
    return {"id": row["id"]}, {"op": "c", "after": row}


def test_a_tombstone_without_the_key_of_the_source_is_ignored(broker, store):
    deleted = [({"id": 1}, {"op": "d", "before": {"id": 1, "email": "a"}}), ({"id": 1}, None), (None, None)]
    users = [created(id=1, email="a"), created(id=2, email="b")]
    assert follow(broker, store, "users", "email", *users, *deleted) == [(2, "b")]


@pytest.mark.parametrize("column", ["schema", "payload"])
def test_a_tombstone_deletes_if_its_delete_is_gone_whatever_the_key_is_called(broker, store, column):
    rows = [({column: name}, {"op": "c", "after": {column: name}}) for name in "abc"]
    tombstones = [({column: "a"}, None), ({"schema": {"type": "struct"}, "payload": {column: "b"}}, None)]
    assert follow(broker, store, column, column, *rows, *tombstones) == [("c",)]


def test_a_filler_is_not_taken_for_the_key_of_a_delete(broker, store):
    deleted = ({"id": 1}, {"op": "d", "before": {"id": 1, "email": ""}})
    with pytest.raises(deltaic.InputError, match="offset 1: it deletes a row without telling its email"):
        follow(broker, store, "fillers", "email", created(id=1, email="a"), deleted)


def test_an_update_without_its_old_row_may_not_change_the_key(broker, store):
    def updated(**row):
        return {"id": row["id"]}, {"op": "u", "before": None, "after": row}

    changes = [created(id=1, email="a", n=0), updated(id=1, email="a", n=1), updated(id=1, email="b", n=2)]
    with pytest.raises(deltaic.InputError, match="offset 2: it updates a row without telling its former email"):
        follow(broker, store, "emails", "email", *changes)


def test_a_truncate_has_no_key(broker, store):
    assert follow(broker, store, "cut", "id", created(id=1), (None, {"op": "t"}), created(id=2)) == [(2,)]


UNAVAILABLE = "__debezium_unavailable_value"


def changes(broker, store, topic):
    """Gives a function that sends events, each after its partition and its place in the log, and reads the source."""
    broker.create(topic, 3)
    producer = broker.producer()
    uri = broker.uri(topic)
    store.sql(f"CREATE SOURCE s (id INT, v TEXT) FROM '{uri}' WITH (format = 'debezium', key = 'id')")

    def send(*events, reads=True):
        for partition, lsn, op, *row in events:
            part = {"before" if op == "d" else "after": dict(zip(("id", "v"), row, strict=False))} if row else {}
            value = json.dumps({"op": op, "source": {"ts_ms": 1, "lsn": lsn}, **part})
            producer.produce(topic, value, partition=partition, timestamp=1000)
        assert producer.flush(120) == 0
        return reads and dict(store.sql("REFRESH; FROM s").fetchall())

    return send


def test_a_truncate_takes_the_earlier_rows_of_every_partition_and_no_later_one(broker, store):
    send = changes(broker, store, "emptied")
    assert send((0, 1, "c", 1, "a"), (2, 2, "c", 2, "a"), (1, 3, "t"), (0, 4, "c", 3, "b")) == {3: "b"}
    assert send((2, 5, "c", 4, "b"), (0, 9, "c", 5, "c")) == {3: "b", 4: "b", 5: "c"}
    assert send((1, 8, "t")) == {5: "c"}
    assert send((2, 6, "c", 6, "b"), (2, 7, "u", 4, UNAVAILABLE), (2, 10, "c", 7, "c")) == {5: "c", 7: "c"}


def test_a_change_of_key_keeps_an_unchanged_value_however_its_halves_come(broker, store):
    send = changes(broker, store, "renamed")
    assert send((2, 1, "c", 1, "a")) == {1: "a"}
    assert send((2, 2, "u", 1, "b"), (2, 3, "d", 1), (0, 3, "c", 2, UNAVAILABLE)) == {2: "b"}
    assert send((0, 4, "d", 2), (0, 5, "c", 2, "other")) == {2: "other"}
    assert send((1, 4, "c", 3, UNAVAILABLE)) == {2: "other", 3: "b"}
    send((0, 6, "c", 4, UNAVAILABLE), reads=False)
    with pytest.raises(deltaic.InputError, match="it leaves out v as unchanged"):
        store.refresh()
    assert send((1, 6, "d", 3)) == {2: "other", 4: "b"}


def test_a_default_is_not_taken_for_the_key_of_a_delete(broker, store):
    users = [created(id=1, email="a", state="old"), created(id=2, email="none", state="new")]
    deleted = ({"id": 1}, {"op": "d", "before": {"id": 1, "email": "none", "state": "new"}})
    with pytest.raises(deltaic.InputError, match="offset 2: it deletes a row without telling its email"):
        follow(broker, store, "defaults", "email", *users, deleted)


def test_a_compacted_topic_needs_the_key_of_the_table(broker, store):
    broker.create("compacted", cleanup_policy="compact")
    producer = broker.producer()
    key, value = created(id=1, email="a")
    producer.produce("compacted", json.dumps(value), key=json.dumps(key))
    assert producer.flush(120) == 0
    source = f"CREATE OR REPLACE SOURCE s FROM '{broker.uri('compacted')}' WITH (format = 'debezium', key = '{{}}')"
    with pytest.raises(deltaic.InputError, match=r"compacted by id.*set key = 'id'"):
        store.sql(source.format("email") + "; REFRESH")
    assert store.sql(source.format("id") + "; REFRESH; FROM s").fetchall() == [(1, "a")]
