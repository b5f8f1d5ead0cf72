"""The SQL port beside PostgreSQL: reads of a view by key, inserts under it, and the time to 100 subscribers.

PostgreSQL keeps the totals in a table, by a trigger. Both sync each commit, and pgbench drives both.
"""

import argparse
import os
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import psycopg

from measure import header, row

sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))
from postgres import Postgres, program

TOKEN = "the-token-of-the-benchmark"
ORDERS = """CREATE TABLE orders (customer INT, amount INT);
    INSERT INTO orders SELECT i % {customers}, i % 97 FROM generate_series(1, {rows}) AS numbers(i)"""
TOTALS = "SELECT customer, sum(amount) AS total, count(*) AS n FROM orders GROUP BY customer"
OURS = f"CREATE MATERIALIZED VIEW totals WITH (refresh = 'on_commit') AS {TOTALS}"
TRIGGER = """CREATE OR REPLACE FUNCTION add_order() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE changed totals; BEGIN
      INSERT INTO totals VALUES (NEW.customer, NEW.amount, 1) ON CONFLICT (customer)
        DO UPDATE SET total = totals.total + NEW.amount, n = totals.n + 1 RETURNING * INTO changed;
      {} RETURN NULL; END $$"""
THEIRS = f"""CREATE TABLE totals AS {TOTALS}; ALTER TABLE totals ADD PRIMARY KEY (customer); {TRIGGER.format("")};
    CREATE TRIGGER added AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION add_order(); ANALYZE"""
SCRIPTS = {
    "reads by key": "SELECT total, n FROM totals WHERE customer = :customer",
    "inserts": "INSERT INTO orders VALUES (:customer, 5)",
}


def rate(uri: str, statement: str, clients: int, options: argparse.Namespace) -> float:
    script = f"\\set customer random(0, {options.customers - 1})\n{statement};"
    command = [program("pgbench"), "-n", "-f", "-", "-M", options.mode, "-c", str(clients), "-T", str(options.seconds)]
    done = subprocess.run([*command, uri], input=script, capture_output=True, text=True, check=True)
    return float(re.findall(r"tps = ([\d.]+)", done.stdout)[0])


def delays(uri: str, subscribe: Callable[[], str], options: argparse.Namespace) -> tuple[float, float]:
    """In ms from the sending of an insert: the medians of the mean and of the last arrival among the subscribers."""
    means, lasts = [], []
    with ExitStack() as stack, select.epoll() as arrivals:
        writer = psycopg.connect(uri, autocommit=True)
        stack.callback(writer.close)
        for _ in range(options.subscribers):
            listener = psycopg.connect(uri)
            stack.callback(listener.close)
            listener.pgconn.send_query(subscribe().encode())
            arrivals.register(listener.fileno(), select.EPOLLIN)
        # Only bytes are read, so that no driver's work is in the figure.
        while ready := arrivals.poll(0.5):
            for descriptor, _ in ready:
                os.read(descriptor, 1 << 16)
        for number in range(options.commits):
            heard: dict[int, float] = {}
            start = time.perf_counter()
            writer.pgconn.send_query_params(b"INSERT INTO orders VALUES ($1, 5)", [b"%d" % (number + 100)])
            while len(heard) < options.subscribers:
                for descriptor, _ in arrivals.poll():
                    if b"%d" % (number + 100) not in os.read(descriptor, 1 << 16):
                        raise SystemExit("a subscriber got something else than the change")
                    heard[descriptor] = time.perf_counter() - start
            while writer.pgconn.get_result():
                pass
            means.append(statistics.mean(heard.values()))
            lasts.append(max(heard.values()))
            time.sleep(0.005)
    return 1000 * statistics.median(means), 1000 * statistics.median(lasts)


def execute(uri: str, script: str) -> list[tuple[int, ...]]:
    with psycopg.connect(uri, autocommit=True) as connection:
        cursor = connection.execute(script.encode())
        return cursor.fetchall() if cursor.description else []


def compare(ours: str, theirs: str, options: argparse.Namespace) -> None:
    for uri, totals in [(ours, OURS), (theirs, THEIRS)]:
        execute(uri, ORDERS.format(rows=options.rows, customers=options.customers))
        execute(uri, totals)
    header("Measure", "Deltaic", "PostgreSQL", "Ratio")
    for name, statement in SCRIPTS.items():
        for clients in (1, 8):
            runs = [[rate(uri, statement, clients, options) for uri in (ours, theirs)] for _ in range(options.runs)]
            mine, other = (statistics.median(rates) for rates in zip(*runs, strict=True))
            row(f"{name} a second, {clients} client{'s' * (clients > 1)}", mine, other, f"{mine / other:.2f}")

    execute(theirs, TRIGGER.format("PERFORM pg_notify('totals', changed::text);"))
    [(version,)] = execute(ours, "SELECT max(version) FROM deltaic_objects()")
    subscribed = delays(ours, lambda: f"COPY (SUBSCRIBE totals SINCE {version}) TO STDOUT", options)
    notified = delays(theirs, lambda: "LISTEN totals", options)
    for name, mine, other in zip(("the mean", "the last"), subscribed, notified, strict=True):
        row(f"ms to {name} of {options.subscribers} subscribers", mine, other, f"{mine / other:.2f}")
    for uri in (ours, theirs):
        if execute(uri, f"SELECT count(*) FROM ({TOTALS} EXCEPT SELECT * FROM totals) AS wrong") != [(0,)]:
            raise SystemExit("the totals differ from their query")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--customers", type=int, default=200_000)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--mode", choices=["simple", "extended", "prepared"], default="prepared")
    parser.add_argument("--subscribers", type=int, default=100)
    parser.add_argument("--commits", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Postgres(max_connections=200) as theirs:
        serve = ["deltaic", "serve", "--store", f"{folder}/store", "--port", "0", "--sql-port", "0", "--write"]
        with subprocess.Popen([*serve, "--token", TOKEN], stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                address = [server.stdout.readline() for _ in range(2)][1].split()[-1]
                compare(f"{address}?password={TOKEN}", theirs.uri(), options)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
