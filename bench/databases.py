"""A PostgreSQL source beside PostgreSQL's own tools: a snapshot, catching up with the log, and a view's delay.

The server is that of the tests, so tests/python must be on PYTHONPATH. It shares the machine.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import deltaic
from measure import header, row, seconds
from postgres import Postgres, program

TABLES = ["pgbench_accounts", "pgbench_tellers", "pgbench_branches", "pgbench_history"]
ORDERS = """CREATE TABLE orders AS SELECT n::bigint AS id, md5(n::text)::uuid AS customer,
    (n % 100000 / 100.0)::numeric(10, 2) AS amount, timestamptz '2026-01-01' + n * interval '1.5 s' AS placed,
    'note ' || n % 977 AS note, n % 3 = 0 AS paid FROM generate_series(1, {}) AS n;
  ALTER TABLE orders ADD PRIMARY KEY (id)"""
BY_BRANCH = "SELECT bid, sum(abalance) AS balance FROM pgbench_accounts GROUP BY bid"
DIGESTS = {
    "pgbench_accounts": "SELECT count(*), sum(aid::bigint * abalance) FROM pgbench_accounts",
    "orders": "SELECT count(*), sum(amount), max(placed), count(DISTINCT note) FROM orders",
}


def run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {done.stderr}")


class Bench:
    def __init__(self, server: Any, runs: int) -> None:
        self.uri, self.pg, self.runs = server.uri(), server.connect(), runs

    def sources(self, *tables: str) -> str:
        return "".join(f"CREATE SOURCE {table} FROM '{self.uri}' WITH (table = '{table}');" for table in tables)

    def check(self, table: str) -> None:
        with deltaic.open("store") as store:
            if store.sql(DIGESTS[table]).fetchall() != self.pg.execute(DIGESTS[table]).fetchall():
                raise SystemExit(f"{table}: the rows differ from PostgreSQL's")

    def snapshot(self, table: str) -> tuple[float, float]:
        theirs = seconds(run, program("psql"), "-X", self.uri, "-c", f"\\copy {table} TO copied")
        Path("copied").unlink()
        ours = seconds(run, "deltaic", "sql", "--store", "store", self.sources(table) + "REFRESH")
        self.check(table)
        run("deltaic", "sql", "--store", "store", f"DROP SOURCE {table}")
        shutil.rmtree("store")
        return ours, theirs

    def catch_up(self, *load: str) -> tuple[float, float]:
        """Both read the same publication, from copies of one slot."""
        run("deltaic", "sql", "--store", "store", "REFRESH")
        [(name,)] = self.pg.execute("SELECT slot_name FROM pg_replication_slots").fetchall()
        self.pg.execute("SELECT pg_copy_logical_replication_slot(%s, 'peer')", [name])
        run(*load)
        self.pg.execute("CHECKPOINT")
        [(end,)] = self.pg.execute("SELECT pg_current_wal_flush_lsn()::text").fetchall()
        options = ["-o", "proto_version=1", "-o", f"publication_names={name}", "--endpos", end, "-f", "received"]
        theirs = seconds(run, program("pg_recvlogical"), "-d", self.uri, "--slot", "peer", "--start", *options)
        Path("received").unlink()
        ours = seconds(run, "deltaic", "sql", "--store", "store", "REFRESH")
        self.check("pgbench_accounts")
        self.pg.execute("SELECT pg_drop_replication_slot('peer')")
        return ours, theirs

    def delays(self, accounts: int) -> None:
        """From the return of a commit until a query on the view shows it."""
        self.pg.execute(f"CREATE MATERIALIZED VIEW by_branch AS {BY_BRANCH}")
        total = "SELECT sum(balance) FROM by_branch"

        def commit() -> float:
            account = random.randint(1, accounts)
            time.sleep(random.uniform(0, 0.03))
            self.pg.execute("UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = %s", [account])
            return time.perf_counter()

        def ours(store: deltaic.Store, refreshes: bool) -> float:
            [(before,)] = store.sql(total).fetchall()
            start = commit()
            while store.sql(total).fetchall() != [(before + 1,)]:
                store.refresh() if refreshes else time.sleep(0.0005)
            return time.perf_counter() - start

        def theirs() -> float:
            start = commit()
            self.pg.execute("REFRESH MATERIALIZED VIEW by_branch")
            self.pg.execute(total).fetchall()
            return time.perf_counter() - start

        with deltaic.open("store") as store:
            store.sql(f"CREATE MATERIALIZED VIEW by_branch AS {BY_BRANCH}; REFRESH")
            waits = {"`REFRESH` after the commit": [ours(store, True) for _ in range(20 * self.runs)]}
            stop = threading.Event()
            follower = threading.Thread(target=store.follow, args=[stop])
            follower.start()
            waits["following"] = [ours(store, False) for _ in range(20 * self.runs)]
            stop.set()
            follower.join()
            peer = statistics.median(theirs() for _ in range(self.runs))
            if store.sql("REFRESH; " + total).fetchall() != self.pg.execute(total).fetchall():
                raise SystemExit("the view differs from PostgreSQL's")
        header(
            "From a commit to the view", "Median ms", "Longest ms", "`REFRESH MATERIALIZED VIEW`, ms", "Times faster"
        )
        for name, times in waits.items():
            row(name, 1000 * statistics.median(times), 1000 * max(times), 1000 * peer, peer / statistics.median(times))


def report(work: str, peer: str, pairs: list[tuple[float, float]]) -> None:
    ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    row(work, ours, f"`{peer}`", theirs, f"{ours / theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=20, help="pgbench's: each is 100,000 accounts")
    parser.add_argument("--transactions", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    accounts, runs = 100_000 * options.scale, range(options.runs)
    with tempfile.TemporaryDirectory() as folder, Postgres(wal_level="logical", max_wal_size="8GB") as server:
        os.chdir(folder)
        bench = Bench(server, options.runs)
        run(program("pgbench"), "-i", "-q", "-s", str(options.scale), bench.uri)
        bench.pg.execute(ORDERS.format(accounts // 2) + "; ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
        for statement in ["VACUUM ANALYZE orders", "CHECKPOINT"]:
            bench.pg.execute(statement)

        header("Work", "Deltaic, s", "Peer", "Peer, s", "Times the peer's")
        report(f"a snapshot of {accounts:,} accounts", "psql", [bench.snapshot("pgbench_accounts") for _ in runs])
        report(f"a snapshot of {accounts // 2:,} orders", "psql", [bench.snapshot("orders") for _ in runs])
        run("deltaic", "sql", "--store", "store", bench.sources(*TABLES))
        # Only the load is spared its syncs.
        quick = f"{bench.uri}?options=-c%20synchronous_commit%3Doff"
        small = [program("pgbench"), "-n", "-M", "prepared", "-c", "2", "-t", str(options.transactions // 2), quick]
        report(
            f"{options.transactions:,} transactions of pgbench",
            "pg_recvlogical",
            [bench.catch_up(*small) for _ in runs],
        )
        update = f"UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid <= {accounts // 10}"
        large = [program("psql"), "-X", bench.uri, "-c", update]
        report(f"one update of {accounts // 10:,} accounts", "pg_recvlogical", [bench.catch_up(*large) for _ in runs])
        bench.delays(accounts)


if __name__ == "__main__":
    main()
