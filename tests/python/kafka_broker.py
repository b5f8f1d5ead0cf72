"""A real Apache Kafka broker on loopback, for tests and benchmarks. Its jars are fetched once, with Maven."""

import ctypes
import fcntl
import os
import socket
import subprocess
import time
from pathlib import Path

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

VERSION = "4.4.0"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>deltaic</groupId><artifactId>tests</artifactId><version>1</version><dependencies>{}</dependencies></project>"""
DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def class_path(name, group, artifacts, version):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deltaic" / name
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "jars").exists():
            (cache / "pom.xml").write_text(
                POM.format("".join(DEPENDENCY.format(group, each, version) for each in artifacts))
            )
            fetch = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DincludeScope=runtime"]
            subprocess.run([*fetch, "-DoutputDirectory=fetched"], cwd=cache, check=True)
            (cache / "fetched").rename(cache / "jars")
    return str(cache / "jars" / "*")


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [bound.getsockname()[1] for bound in sockets]
    for bound in sockets:
        bound.close()
    return ports


class Broker:
    """It has a plain listener, and one with TLS and SASL for the user `reader`. It goes on with any `data`."""

    PASSWORD = "a-password-for-tests"

    def __init__(self, folder, quick_compiler=True):
        self.folder = Path(folder)
        plain, secure, controller = free_ports(3)
        self.address, self.secure_address = f"127.0.0.1:{plain}", f"127.0.0.1:{secure}"
        self.certificate = self.folder / "certificate.pem"
        self._make_certificate()
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="{self.PASSWORD}";'
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address},CONTROLLER://127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "log.dirs": "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "log.cleaner.backoff.ms": 200,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "identity.pem",
        }
        (self.folder / "server.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        jars = class_path(f"kafka-{VERSION}", "org.apache.kafka", ["kafka_2.13"], VERSION)
        self._java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-cp", jars]
        self._java += ["-XX:TieredStopAtLevel=1"] if quick_compiler else []
        formatter = ["kafka.tools.StorageTool", "format", "-t", "ZGVsdGFpYy10ZXN0cy0wMQ", "-c", "server.properties"]
        if not (self.folder / "data").exists():
            subprocess.run([*self._java, *formatter], cwd=self.folder, check=True, capture_output=True)
        self.settings = {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200}
        self.admin = AdminClient(self.settings)
        self.start()

    def _make_certificate(self):
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
        request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", self.certificate]
        subprocess.run(request, cwd=self.folder, check=True, capture_output=True)
        (self.folder / "identity.pem").write_text((self.folder / "key.pem").read_text() + self.certificate.read_text())

    def start(self):
        with (self.folder / "log").open("a") as log:
            command = [*self._java, "kafka.Kafka", "server.properties"]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 180
        while True:
            assert self._process.poll() is None, (self.folder / "log").read_text()
            assert time.monotonic() < deadline, "the broker did not start"
            try:
                if self.admin.list_topics(timeout=1).brokers:
                    return
            except KafkaException:
                time.sleep(0.1)

    def stop(self, kill=True):
        """A broker that is killed may lose what it had acknowledged but not yet written, since it has no replica."""
        self._process.kill() if kill else self._process.terminate()
        self._process.wait()

    def uri(self, topic):
        return f"kafka://{self.address}/{topic}"

    def create(self, topic, partitions=1, **config):
        config = {name.replace("_", "."): str(value) for name, value in config.items()}
        self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        self.wait_for(topic, partitions)

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        self.wait_for(topic, 0)

    def wait_for(self, topic, partitions):
        while len(self.admin.list_topics(topic, timeout=30).topics[topic].partitions) != partitions:
            time.sleep(0.02)

    def producer(self, **settings):
        settings = {name.replace("_", "."): value for name, value in settings.items()}
        return Producer({**self.settings, "enable.idempotence": True, **settings})

    def configure(self, topic, **config):
        entries = [
            ConfigEntry(name.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in config.items()
        ]
        [changed] = self.admin.incremental_alter_configs(
            [ConfigResource("topic", topic, incremental_configs=entries)]
        ).values()
        changed.result()

    def setting(self, topic, name):
        [described] = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return described.result()[name].value

    def add_partitions(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        self.wait_for(topic, partitions)

    def log_file(self, topic):
        """The first segment of the first partition."""
        return self.folder / "data" / f"{topic}-0" / f"{0:020}.log"

    def end_offset(self, topic):
        """Of the first partition, in a tuple. None while the broker cannot tell."""
        [answer] = self.admin.list_offsets({TopicPartition(topic, 0): OffsetSpec.latest()}, request_timeout=5).values()
        return None if answer.exception() else (answer.result().offset,)

    def consumer(self):
        reading = {"isolation.level": "read_committed", "enable.partition.eof": True, "enable.auto.commit": False}
        return Consumer(
            {**self.settings, **reading, "group.id": "tests", "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 5}
        )

    def messages(self, topic):
        """What a `read_committed` consumer sees, a partition after another."""
        consumer = self.consumer()
        left = set(self.admin.list_topics(topic, timeout=30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, -2) for partition in left])
        found = []
        while left:
            for message in consumer.consume(10_000, 0.02):
                if not message.error():
                    found.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    left.discard(message.partition())
        consumer.close()
        return sorted(found, key=lambda message: message.partition())


class OldCluster:
    """librdkafka's mock cluster, held to the requests of Kafka 2.7, whose topics have no ids."""

    METADATA = 3

    def __init__(self, topic):
        package = Path(confluent_kafka.__file__).parent
        [path] = [*package.with_suffix(".libs").glob("librdkafka*"), *package.glob(".dylibs/librdkafka*")]
        self._library = ctypes.CDLL(str(path))
        self._client = self._call("new", 0, None, None, ctypes.c_size_t(0))
        self._cluster = self._call("mock_cluster_new", self._client, 1)
        self._call("mock_set_apiversion", self._cluster, self.METADATA, 0, 9)
        self._call("mock_set_controller_id", self._cluster, 1)
        self.create(topic)
        self.address = ctypes.string_at(self._call("mock_cluster_bootstraps", self._cluster)).decode()
        self.uri = f"kafka://{self.address}/{topic}"

    def _call(self, name, *arguments):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def create(self, topic):
        self._call("mock_topic_create", self._cluster, topic.encode(), 1, 1)

    def delete(self, topic):
        self._call("mock_topic_delete", self._cluster, topic.encode())

    def producer(self):
        return Producer({"bootstrap.servers": self.address, "log_level": 0})

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._call("mock_cluster_destroy", self._cluster)
        self._call("destroy", self._client)
