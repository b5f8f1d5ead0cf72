"""Avro and framed JSON on a real broker. Confluent's serializers are the oracle, and the registry is a stand-in."""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

import deltaic
from avro_samples import CHANGES, ENVELOPE, KEY, ROWS_AFTER_CHANGES, record
from jobs import Job
from kafka_broker import Broker

pytestmark = [pytest.mark.xdist_group("kafka"), pytest.mark.filterwarnings("ignore::UserWarning")]


class Registry(ThreadingHTTPServer):
    """The calls of Confluent's registry that its serializers and Deltaic make."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            status, reply = self.server.reply(
                self.command, self.path.split("?")[0], body, self.headers["Authorization"]
            )
            self.send_response(status)
            self.send_header("Content-Length", str(len(json.dumps(reply))))
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = answer  # noqa: N815

        def log_message(self, *arguments):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.schemas, self.subjects = f"http://127.0.0.1:{self.server_port}", [], {}
        self.login, self.refusal = None, None
        self.client = SchemaRegistryClient({"url": self.url})
        self.option = f"schema_registry = '{self.url}'"

    def reply(self, method, path, body, login):
        if self.refusal or login != self.login:
            return self.refusal or (401, {"error_code": 401, "message": "Unauthorized"})
        if (found := re.fullmatch(r"/schemas/ids/(\d+)", path)) and 0 < int(found[1]) <= len(self.schemas):
            return 200, self.schemas[int(found[1]) - 1]
        if not (found := re.fullmatch(r"/subjects/([^/]+)/versions(?:/(\d+))?", path)):
            return 404, {"error_code": 40403 if path.startswith("/schemas") else 404, "message": "not found"}
        versions = self.subjects.setdefault(found[1], [])
        if method == "POST":
            self.schemas += [] if body in self.schemas else [body]
            versions += [] if body in versions else [body]
        version = versions.index(body) + 1 if method == "POST" else int(found[2])
        schema = versions[version - 1]
        return 200, {**schema, "id": self.schemas.index(schema) + 1, "subject": found[1], "version": version}

    def encode(self, topic, schema, value, field=MessageField.VALUE, serializer=AvroSerializer):
        schema = schema if isinstance(schema, Schema) else json.dumps(schema)
        serialize = serializer(schema_registry_client=self.client, schema_str=schema, conf=BY_TOPIC)
        return serialize(value, SerializationContext(topic, field))

    def decode(self, message):
        deserialize = AvroDeserializer(self.client, conf=BY_TOPIC)
        parts = [(message.key(), MessageField.KEY), (message.value(), MessageField.VALUE)]
        return tuple(deserialize(data, SerializationContext(message.topic(), field)) for data, field in parts)


BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    started = Broker(tmp_path_factory.mktemp("broker"))
    yield started
    started.stop()


@pytest.fixture
def registry():
    with Registry() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def send(broker, topic, *messages):
    """Pairs of a key and a value."""
    if topic not in broker.admin.list_topics(timeout=30).topics:
        broker.create(topic)
    producer = broker.producer()
    for key, value in messages:
        producer.produce(topic, value, key)
    assert producer.flush(60) == 0


def test_schemas_evolve_refer_to_others_and_have_tombstones(broker, registry, store):
    def message(schema, value, key):
        return registry.encode("a", "long", key, MessageField.KEY), value and registry.encode("a", schema, value)

    send(broker, "a", *(message(record(id="long", n="int"), {"id": key, "n": 1}, key) for key in (1, 2)))
    options = f"format = 'avro', {registry.option}, key = 'id', metadata = true"
    store.sql(f"""CREATE SOURCE s FROM '{broker.uri("a")}' WITH ({options});
      CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT sum(n) FROM s; REFRESH""")
    registry.client.register_schema("point", Schema(json.dumps(record("Point", x="int")), "AVRO"))
    later = record(id="long", n="long", place={"type": "Point", "default": {"x": 7}})
    referring = Schema(json.dumps(later), "AVRO", [SchemaReference("Point", "point", 1)])
    send(broker, "a", message(referring, {"id": 3, "n": 1 << 40, "place": {"x": 1}}, 3), message(None, None, 1))
    store.refresh()
    assert store.sql("SELECT id, n, place.x, _key FROM s ORDER BY id").fetchall() == [
        (2, 1, 7, "2"),
        (3, 1 << 40, 1, "3"),
    ]
    assert store.sql("FROM v").fetchall() == [((1 << 40) + 1,)]


def test_change_events(broker, registry, store):
    encoded = [
        (registry.encode("b", KEY, key, MessageField.KEY), registry.encode("b", ENVELOPE, value))
        for key, value in CHANGES
    ]
    send(broker, "b", *encoded)
    store.sql(
        f"CREATE SOURCE s FROM '{broker.uri('b')}' WITH (format = 'debezium', {registry.option}, key = 'id'); REFRESH"
    )
    assert store.sql("FROM s ORDER BY id").fetchall() == ROWS_AFTER_CHANGES
    assert store.sql("SELECT typeof(id), typeof(price) FROM s LIMIT 1").fetchall() == [("SMALLINT", "DECIMAL(10,2)")]
    send(broker, "b", (registry.encode("b", KEY, {"id": 2}, MessageField.KEY), None))
    store.refresh()
    assert store.sql("SELECT id FROM s").fetchall() == [(3,)]


def test_framed_json_is_read_with_and_without_the_registry(broker, registry, store):
    def framed(value, field):
        return registry.encode("c", {"title": "Row", "type": "object"}, value, field, JSONSerializer)

    messages = [(framed({"id": n}, MessageField.KEY), framed({"id": n, "s": "x"}, MessageField.VALUE)) for n in (1, 2)]
    send(broker, "c", *messages, (messages[0][0], None), (None, b'{"id": 3}'))
    for name, option in [("known", f", {registry.option}"), ("bare", "")]:
        store.sql(f"CREATE SOURCE {name} FROM '{broker.uri('c')}' WITH (key = 'id'{option}); REFRESH")
        assert store.sql(f"FROM {name} ORDER BY id").fetchall() == [(2, "x"), (3, None)]


def test_bad_messages_and_a_registry_that_refuses(broker, registry, store, monkeypatch):
    good = registry.encode("d", record(n="int"), {"n": 1})
    registry.client.register_schema("other", Schema('syntax = "proto3";', "PROTOBUF"))
    bad = {
        b"\0\0\0\0\x63\2": "has the id 99",
        b"\0\0\0\0\2\2": "PROTOBUF",
        good[:-1]: "cut off",
        good + b"\0": "is longer",
        b"{}": "is not Avro",
    }
    send(broker, "d", *((None, value) for value in [good, *bad]))
    create = f"CREATE SOURCE s FROM '{broker.uri('d')}' WITH (on_error = 'skip'"
    with pytest.raises(deltaic.InputError, match=r"framing of a schema registry.*set schema_registry"):
        store.sql(create.replace("'skip'", "'fail'").replace(" s ", " bare (n INTEGER) ") + "); REFRESH")
    store.sql("DROP SOURCE bare")
    with pytest.raises(deltaic.InputError, match="answered 404"):
        store.sql(create + f", schema_registry = '{registry.url}/wrong')")
    registry.login = "Basic " + base64.b64encode(b"reader:a-password-for-tests").decode()
    create += f", format = 'avro', {registry.option}"
    with pytest.raises(deltaic.InputError, match="answered 401"):
        store.sql(create + ")")
    monkeypatch.setenv("SECRET", "a-password-for-tests")
    store.sql(create + ", schema_registry.user = 'reader', schema_registry.password = 'env:SECRET'); REFRESH")
    assert store.sql("FROM s").fetchall() == [(1,)]
    reasons = store.sql("SELECT reason FROM rejects('s') ORDER BY position").fetchall()
    assert all(part in reason for part, (reason,) in zip(bad.values(), reasons, strict=True)), reasons


def test_a_follower_waits_for_its_registry(broker, registry):
    send(broker, "e", (None, registry.encode("e", record(n="int"), {"n": 1})))
    Path("p.sql").write_text(
        f"CREATE SOURCE s FROM '{broker.uri('e')}' WITH ({registry.option}); CREATE SINK k FROM s TO '-'"
    )
    with Job("run", "p.sql", "--follow") as job:
        job.wait_for(lambda: '{"n":1}' in job.output)
        later = registry.encode("e", record(n="long"), {"n": 2})
        registry.refusal = 503, {}
        send(broker, "e", (None, later))
        job.wait_for(lambda: "waiting for it" in job.errors)
        registry.refusal = None
        job.wait_for(lambda: '{"n":2}' in job.output)


def test_a_sink_registers_its_schemas_and_its_topic_replays_to_its_input(broker, registry, store):
    def replayed():
        last = {message.key(): registry.decode(message)[1] for message in broker.messages("f")}
        return sorted((row["id"], row["s"], row.get("n")) for row in last.values() if row)

    store.sql(f"""CREATE TABLE t AS FROM (VALUES (1, 'a'), (2, 'b'), (3, 'c')) AS v (id, s);
      CREATE SINK k FROM t TO '{broker.uri("f")}' WITH (format = 'avro', {registry.option}, key = 'id'); REFRESH;
      DELETE FROM t WHERE id = 1; ALTER TABLE t ADD n INTEGER; UPDATE t SET n = 5 WHERE id = 2; REFRESH""")
    assert replayed() == [(2, "b", 5), (3, "c", None)]
    assert {subject: len(versions) for subject, versions in registry.subjects.items()} == {"f-key": 1, "f-value": 2}
    assert ({"id": 1}, None) in map(registry.decode, broker.messages("f"))
    store.sql("ALTER TABLE t ALTER id TYPE BIGINT; DELETE FROM t WHERE id = 3")
    registry.refusal = 409, {"error_code": 409, "message": "incompatible"}
    with pytest.raises(deltaic.InputError, match=r"answered 409.*incompatible"):
        store.refresh()
    registry.refusal = None
    store.sql(f"REFRESH; CREATE SOURCE back FROM '{broker.uri('f')}' WITH ({registry.option}, key = 'id'); REFRESH")
    assert replayed() == store.sql("FROM back").fetchall() == [(2, "b", 5)]
