"""A job from and to PostgreSQL under pgbench, through kills, restarts and DDL. `make torture` has more kills."""

import os
import random
import subprocess
import time
from pathlib import Path

import deltaic
import postgres_tables as tables
from jobs import Job
from postgres import program
from postgres_tables import assert_equal

KILLS = int(os.environ.get("DELTAIC_KILLS", "10"))
TABLES = [f"pgbench_{name}" for name in ("accounts", "tellers", "branches", "history")]
TOTALS = """SELECT (SELECT sum(abalance) FROM pgbench_accounts) AS accounts,
  (SELECT sum(tbalance) FROM pgbench_tellers) AS tellers, (SELECT sum(bbalance) FROM pgbench_branches) AS branches"""
BUSY = """SELECT aid % 1000 AS bucket, count(*) AS accounts, sum(abalance)::bigint AS balance
  FROM pgbench_accounts WHERE abalance <> 0 GROUP BY 1"""
EVENTS = [
    "ALTER TABLE pgbench_tellers ADD COLUMN note text DEFAULT 'new'",
    "restart",
    "ALTER TABLE pgbench_accounts ALTER abalance TYPE bigint",
    "TRUNCATE pgbench_history",
    "crash",
    """LOCK pgbench_accounts, pgbench_tellers, pgbench_branches;
      ALTER TABLE pgbench_tellers ALTER tbalance TYPE integer USING tbalance + 1;
      UPDATE pgbench_branches SET bbalance = bbalance + 10;
      UPDATE pgbench_accounts SET abalance = abalance + 10 WHERE aid = 1""",
]


def test_no_version_has_half_a_transaction_and_all_ends_equal(cli):
    seed = int(os.environ.get("DELTAIC_SEED", "21"))
    print("seed", seed)
    generator = random.Random(seed)
    with tables.start_server() as server:
        pg = tables.Database(server)
        subprocess.run([program("pgbench"), "-i", "-q", pg.uri], check=True, capture_output=True)
        pg("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
        # The first view has a version for each commit of the sources, and the second is as views usually are.
        Path("p.sql").write_text(
            "".join(pg.source(table) for table in TABLES)
            + f"""CREATE MATERIALIZED VIEW eager WITH (refresh = 'on_commit', retain_t = '1 day') AS {TOTALS};
              CREATE MATERIALIZED VIEW usual WITH (p = 1, retain_t = '1 day') AS {TOTALS};
              CREATE MATERIALIZED VIEW busy WITH (p = 1) AS {BUSY};"""
            + pg.sink("busy")
            + pg.sink("pgbench_history", "history")
        )
        run = ["run", "p.sql", "--store", "store"]
        load = [program("pgbench"), "-n", "-c", "3", "-R", "200", "-T", "3600", pg.uri]
        events = {(i + 1) * KILLS // (len(EVENTS) + 1): event for i, event in enumerate(EVENTS)}
        bench = None
        try:
            for kill in range(KILLS):
                if not bench:
                    bench = subprocess.Popen(load, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                with Job(*run, "--follow") as job:
                    if kill % 2 or kill in events:
                        wait_for_delivery(pg, job)
                    if events.get(kill) in ("restart", "crash"):
                        pg.restart("fast" if events[kill] == "restart" else "immediate")
                        bench.wait()
                        bench = subprocess.Popen(load, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                        wait_for_delivery(pg, job)
                    elif kill in events:
                        pg(events[kill])
                    time.sleep(generator.uniform(0, 0.6))
                    assert job.process.poll() is None, job.errors
        finally:
            bench.kill()
            bench.wait()
        # A commit may still be on its way.
        pg("BEGIN; LOCK pgbench_history; COMMIT")
        cli(*run)
        with deltaic.open("store") as store:
            for view in ["eager", "usual"]:
                versions = store.sql(
                    f"SELECT accounts, tellers, branches FROM changes('{view}') WHERE _weight > 0"
                ).fetchall()
                print(view, "had", len(versions), "versions")
                assert len(versions) > KILLS // 2
                assert all(accounts == tellers == branches for accounts, tellers, branches in versions)
                assert store.sql(f"FROM {view}").fetchall() == pg(TOTALS)
            for table in TABLES:
                assert_equal(pg, store, table)
            store.sql("CALL verify()")
        assert sorted(pg("SELECT * FROM copy")) == sorted(pg(BUSY))
        assert tables.bag(pg("SELECT * FROM history")) == tables.bag(pg("SELECT * FROM pgbench_history"))
        print(pg("SELECT count(*) FROM history")[0][0], "transactions since the history was truncated")
        assert len(pg.slots()) == 1


def wait_for_delivery(pg, job):
    def deliveries():
        is_there = pg("SELECT to_regclass('deltaic_progress')")[0][0]
        return pg("SELECT coalesce(sum(number), 0) FROM deltaic_progress")[0][0] if is_there else 0

    before = deliveries()
    job.wait_for(lambda: deliveries() > before + 1)
