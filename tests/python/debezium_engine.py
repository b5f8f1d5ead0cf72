"""Real Debezium, embedded and without Kafka. Its jars are fetched once, with Maven."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from kafka_broker import class_path

VERSION = "3.7.1.Final"
PROGRAM = """
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;

public class Engine {
  public static void main(String[] arguments) throws Exception {
    var settings = new java.util.Properties();
    settings.load(new java.io.FileReader("debezium.properties"));
    var events = new java.io.PrintStream(new java.io.FileOutputStream("events.ndjson"), true, "UTF-8");
    DebeziumEngine.create(Json.class).using(settings).notifying(event -> events.println(event.value())).build().run();
  }
}"""


@contextmanager
def debezium(database):
    """It has its default settings, and writes the value of each event as a line of `events.ndjson`."""
    settings = {
        "name": "tests",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "topic.prefix": "tests",
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname": "127.0.0.1",
        "database.port": database.server.port,
        "database.user": "postgres",
        "database.dbname": database.name,
    }
    Path("debezium.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    Path("Engine.java").write_text(PROGRAM)
    Path("events.ndjson").touch()
    jars = class_path(
        f"debezium-{VERSION}", "io.debezium", ["debezium-embedded", "debezium-connector-postgres"], VERSION
    )
    with Path("debezium.log").open("w") as log:
        engine = subprocess.Popen(
            ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", jars, "Engine.java"], stdout=log, stderr=log
        )
    try:
        yield engine
    finally:
        engine.kill()
        engine.wait()
