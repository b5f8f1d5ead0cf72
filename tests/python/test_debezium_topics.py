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


def test_a_truncate_has_no_key(broker, store):
    assert follow(broker, store, "cut", "id", created(id=1), (None, {"op": "t"}), created(id=2)) == [(2,)]
