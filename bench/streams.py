"""A look-up join and a tumbling aggregate over NDJSON, with checkpoints on, beside DuckDB's batch run on the same file.

Also the same job on a Kafka topic, and the time from an appended line to its printed row. The broker is that of the
tests, so tests/python must be on PYTHONPATH.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kafka_broker import Broker
from measure import connect_duckdb, header, row

QUERY = """SELECT time_bucket(INTERVAL 1 minute, ts) AS minute, region, count(*) AS n, sum(amount) AS total
           FROM events JOIN shops USING (shop) GROUP BY ALL"""
BATCH = f"COPY (WITH events AS (FROM 'events.ndjson'), shops AS (FROM 'shops.ndjson') {QUERY}) TO 'want.json'"
PARTITIONS = 4


def write_input(events: int) -> None:
    connect_duckdb().execute(f"""
        COPY (SELECT i AS id, (hash(i) % 10000)::INT AS shop, (hash(i, 1) % 1000)::INT AS amount,
                     TIMESTAMP '2026-01-01' + to_seconds(i // 100) AS ts
              FROM range({events}) t(i)) TO 'events.ndjson';
        COPY (SELECT i AS shop, 'region ' || i % 20 AS region FROM range(10000) t(i)) TO 'shops.ndjson'""")


def measure_process(*command: str) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def run_duckdb() -> tuple[float, float]:
    """Its time is that of the query alone, without starting Python."""
    program = f"""if True:
        import duckdb, pathlib, time
        duckdb.sql("SET enable_progress_bar = false")
        start = time.perf_counter()
        duckdb.sql({BATCH!r})
        pathlib.Path("seconds").write_text(str(time.perf_counter() - start))"""
    _, memory = measure_process(sys.executable, "-c", program)
    return float(Path("seconds").read_text()), memory


def run_job(source: str) -> tuple[float, float]:
    shutil.rmtree("state", ignore_errors=True)
    Path("out.ndjson").unlink(missing_ok=True)
    job = ["--dimension", "shops=shops.ndjson", "--checkpoint", "state", "--final", "--sink", "out.ndjson", QUERY]
    measured = measure_process("deltaic", "--from", source, *job)
    if sorted(Path("out.ndjson").read_text().splitlines()) != sorted(Path("want.json").read_text().splitlines()):
        raise SystemExit(f"{source}: the rows differ from DuckDB's")
    return measured


def fill_topic(broker: Broker) -> None:
    broker.create("events", PARTITIONS)
    producer = broker.producer(linger_ms=50, queue_buffering_max_messages=500_000)
    with Path("events.ndjson").open("rb") as lines:
        for number, line in enumerate(lines):
            producer.produce("events", line[:-1], partition=number % PARTITIONS)
            if number % 200_000 == 0:
                producer.flush()
    producer.flush()


def latencies(rounds: int = 50) -> list[float]:
    with Path("live.ndjson").open("w", buffering=1) as file:
        command = ["deltaic", "--from", "live.ndjson", "--dimension", "shops=shops.ndjson", "--checkpoint", "live"]
        job = subprocess.Popen([*command, "--follow", "FROM live JOIN shops USING (shop)"], stdout=subprocess.PIPE)
        assert job.stdout
        waits = []
        for number in range(rounds + 1):
            time.sleep(0.05 + number % 7 / 100)
            start = time.perf_counter()
            file.write(f'{{"shop":{number}}}\n')
            job.stdout.readline()
            waits.append(time.perf_counter() - start)
    job.terminate()
    job.wait()
    return waits[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-kafka", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_input(options.events)
        pairs = [(run_duckdb(), run_job("events.ndjson")) for _ in range(options.runs)]
        runs = {"DuckDB, batch": [pair[0] for pair in pairs], "Deltaic, file": [pair[1] for pair in pairs]}
        waits = latencies()
        if not options.no_kafka:
            broker = Broker(folder, quick_compiler=False)
            try:
                fill_topic(broker)
                runs["Deltaic, Kafka"] = [run_job(broker.uri("events")) for _ in range(options.runs)]
            finally:
                broker.stop()

    times = {name: statistics.median(seconds for seconds, _ in measured) for name, measured in runs.items()}
    header(f"{options.events:,} events", "Seconds", "Times DuckDB's", "Million events a second", "Peak MB")
    for name, seconds in times.items():
        row(
            name,
            seconds,
            seconds / times["DuckDB, batch"],
            options.events / seconds / 1e6,
            max(peak for _, peak in runs[name]),
        )
    print(
        f"\nFrom a line to its row: median {statistics.median(waits) * 1000:.0f} ms, longest {max(waits) * 1000:.0f} ms"
    )


if __name__ == "__main__":
    main()
