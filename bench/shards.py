"""Measures what decides how TPC-H's 22 views scale over shards: each member's processor time, disk and traffic.

`orders` and `lineitem` are split by order. A round adds one lot of them, takes another away, and refreshes every view.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar
from unittest import mock

import deltaic
from clusters import private_ray
from deltaic import _shards
from measure import check_same, connect_duckdb, header, row, seconds
from warehouse import read_query

FACTS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}
ROUNDS = 3
FILES_OF_A_LOT = 16


class MeteredActor(_shards._Actor):
    """Counts the bytes that it exchanges with the other shards and with the head."""

    exchanged = 0

    def _answer(self, common: bytes, request: bytes, parcels: list[bytes]) -> tuple[bytes, list[bytes]]:
        answer, sent = super()._answer(common, request, parcels)
        self.exchanged += sum(map(len, [common, request, answer, *sent]))
        return answer, sent

    def usage(self) -> tuple[float, int]:
        return time.process_time(), self.exchanged


class MeteredActors(_shards.Actors):
    running: ClassVar[dict[int, tuple[Any, str]]] = {}
    _actor = MeteredActor

    def __init__(self, folders: list[str]) -> None:
        super().__init__(folders)
        MeteredActors.running = self._running


def usage() -> tuple[list[float], int]:
    """The processor time so far of the head and then of each shard, and the bytes."""
    import ray

    shards = ray.get([actor.usage.remote() for actor, _ in MeteredActors.running.values()])
    return [time.process_time(), *(used for used, _ in shards)], sum(count for _, count in shards)


@dataclass
class Costs:
    """Those of one round, but for the disk."""

    head: float
    shards: list[float]
    megabytes: float
    busiest_disk: float


class Data:
    """The tables as files, where each of the first lots of the facts has files of its own."""

    def __init__(self, folder: Path, scale: float, lots: int) -> None:
        self.folder, self.duck = folder, connect_duckdb()
        generate = ["tpcgen-cli", "tpch", "parquet", "-s", str(scale), "--output-dir", str(folder)]
        subprocess.run(generate, check=True, capture_output=True)
        self.tables = [file.stem for file in folder.glob("*.parquet")]
        for table in self.tables:
            lot = f"hash({FACTS[table]}) % {lots}" if table in FACTS else "-1"
            rows = f"FROM '{folder / table}.parquet' WHERE {lot}"
            self.duck.execute(f"CREATE VIEW {table} AS {rows} <> {ROUNDS}")
            for part in range(ROUNDS + 2) if table in FACTS else []:
                self.duck.execute(f"""
                    COPY (SELECT *, {FACTS[table]} * {FILES_OF_A_LOT} // {int(6_000_000 * scale) + 1} AS file
                          {rows} {"=" if part <= ROUNDS else ">="} {part})
                    TO '{folder / table}.{part}' (FORMAT parquet, PARTITION_BY file)""")
        files = sorted(Path(os.environ["DELTAIC_QUERIES"], "tpch").glob("*.sql"))
        self.views = {f"v{file.stem}": read_query(self.duck, file) for file in files}
        for name, query in self.views.items():
            self.duck.execute(f"CREATE TABLE {name} AS {query}")

    def deliver(self, inbox: Path, table: str, lot: int) -> None:
        for number, file in enumerate((self.folder / f"{table}.{lot}").glob("*/*")):
            (inbox / f"{table}.{lot}.{number}.parquet").hardlink_to(file)

    def load(self, store: deltaic.Store, inbox: Path, by_sql: bool) -> None:
        for table in self.tables:
            if table not in FACTS:
                store.sql(f"CREATE TABLE {table} AS FROM '{self.folder / table}.parquet'")
                continue
            for lot in range(1, ROUNDS + 2):
                self.deliver(inbox, table, lot)
            files, key = f"FROM '{inbox / table}.*.parquet'", f"shard_key = '{FACTS[table]}'"
            source = f"SOURCE {table} {files} WITH ({key}, mode = 'mirror'); REFRESH"
            store.sql("CREATE " + (f"TABLE {table} WITH ({key}) AS {files}" if by_sql else source))
        for name, query in self.views.items():
            store.sql(f"CREATE MATERIALIZED VIEW {name} WITH (p = 1) AS {query}")

    def turn_over(self, store: deltaic.Store, inbox: Path, absent: int, by_sql: bool) -> None:
        for table, key in FACTS.items():
            new, old = (inbox / f"{table}.{lot}.*.parquet" for lot in (absent, absent + 1))
            self.deliver(inbox, table, absent)
            if by_sql:
                store.sql(f"INSERT INTO {table} FROM '{new}'")
                store.sql(f"DELETE FROM {table} WHERE {key} IN (SELECT {key} FROM '{old}')")
            for file in inbox.glob(old.name):
                file.unlink()
        store.refresh()

    def measure(self, shards: int | None, by_sql: bool = False) -> Costs:
        MeteredActors.running = {}
        with tempfile.TemporaryDirectory() as name, deltaic.open(Path(name, "store"), shards=shards) as store:
            self.load(store, Path(name), by_sql)
            times, sent = usage()
            for absent in range(ROUNDS):
                self.turn_over(store, Path(name), absent, by_sql)
            later_times, later_sent = usage()
            head, *others = ((later - used) / ROUNDS for later, used in zip(later_times, times, strict=True))
            for view in self.views:
                check_same(store, self.duck, view, view)
            copied = ", ".join(repr(table) for table in self.tables if table not in FACTS)
            disk = (
                "SELECT sum(bytes) FROM deltaic_shards() GROUP BY shard ORDER BY 1 DESC"
                if shards
                else "SELECT sum(row_bytes + index_bytes + history_bytes + state_bytes) FROM deltaic_objects() "
                f"WHERE name NOT IN ({copied})"
            )
            return Costs(head, others, (later_sent - sent) / ROUNDS / 1e6, store.sql(disk).fetchall()[0][0] / 1e6)


def scaling(data: Data, counts: list[int], by_sql: bool) -> None:
    one = data.measure(None, by_sql)
    print(f"\nOne store takes {one.head:.2f} s of processor time a round, and {one.busiest_disk:.0f} MB.")
    header("Shards", "Busiest's time x N", "Its disk x N", "All members' time", "Head's share", "MB exchanged")
    for count in counts:
        costs = data.measure(count, by_sql)
        total = costs.head + sum(costs.shards)
        busiest = max(costs.shards) * count / one.head, costs.busiest_disk * count / one.busiest_disk
        row(count, *busiest, total / one.head, costs.head / total, costs.megabytes)


def traffic(scale: float, lots: int) -> None:
    header("Scale", "Orders that come", "MB exchanged on 4 shards")
    for own_scale, own_lots in ((scale / 10, lots), (scale, lots * 10)):
        with tempfile.TemporaryDirectory() as folder:
            megabytes = Data(Path(folder), own_scale, own_lots).measure(4).megabytes
            row(own_scale, f"{1_500_000 * own_scale / own_lots:,.0f}", megabytes)


def fixed_cost(counts: list[int]) -> None:
    """An insert of one row, and the refresh of a sum over all rows, in one commit."""
    header("Shards", "An epoch, ms", "Head's processor, ms", "Busiest shard's, ms")
    for count in [None, *counts]:
        MeteredActors.running = {}
        with tempfile.TemporaryDirectory() as folder, deltaic.open(Path(folder, "store"), shards=count) as store:
            store.sql("""CREATE TABLE t (n INT) WITH (shard_key = 'n');
                         CREATE MATERIALIZED VIEW v WITH (p = 1, refresh = 'on_commit') AS SELECT sum(n) FROM t""")
            before = usage()[0]
            times = [seconds(store.sql, "INSERT INTO t VALUES (?)", [n]) for n in range(100)]
            head, *others = ((later - used) * 1e3 / len(times) for later, used in zip(usage()[0], before, strict=True))
            row(count or "none", statistics.median(times) * 1e3, head, max(others, default=""))


def main() -> None:
    parts = ["files", "sql", "traffic", "fixed"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--lots", type=int, default=20, help="how many lots the facts have")
    parser.add_argument("--shards", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    import ray

    ray.init(address="local", include_dashboard=False, logging_level="ERROR", log_to_driver=False)
    if ways := [way for way in ("files", "sql") if way in args.only]:
        with tempfile.TemporaryDirectory() as folder:
            data = Data(Path(folder), args.scale, args.lots)
            for way in ways:
                print(f"\nWith the facts from {way}:")
                scaling(data, args.shards, way == "sql")
    if "traffic" in args.only:
        traffic(args.scale, args.lots)
    if "fixed" in args.only:
        fixed_cost(args.shards)


if __name__ == "__main__":
    with private_ray(), mock.patch.object(_shards, "Actors", MeteredActors):
        main()
