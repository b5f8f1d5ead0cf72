"""Writes epoch after epoch to a store with shards. Run as a program, it stops at each stage until it is told to go on.

usage: shard_writer.py RAY_ADDRESS
"""

import json
import os
import sys

import deltaic
from deltaic import _shards

ROWS_OF_AN_EPOCH = 40
OBJECTS = """
CREATE TABLE entry (account INT, epoch INT) WITH (shard_key = 'account');
CREATE TABLE balance WITH (shard_key = 'account') AS SELECT i AS account, 0 AS epochs FROM range(20) r(i);
CREATE TABLE log (epoch INT);
CREATE MATERIALIZED VIEW by_epoch WITH (p = 1, refresh = 'on_commit') AS
  SELECT epoch, count(*) AS n FROM entry JOIN log USING (epoch) GROUP BY epoch;
CREATE MATERIALIZED VIEW total WITH (p = 1, refresh = 'on_commit') AS SELECT sum(epochs) AS n FROM balance"""


def write_epoch(store, epoch):
    """Nothing here has a key, so nothing would stop a second copy."""
    with store.transaction():
        store.sql(f"""INSERT INTO entry SELECT i, {epoch} FROM range({ROWS_OF_AN_EPOCH}) r(i);
                      UPDATE balance SET epochs = epochs + 1; INSERT INTO log VALUES ({epoch})""")


def whole_epochs(store):
    """How many the store has. It fails if one is torn, doubled or missing."""
    with store.transaction():
        (count,) = store.sql("SELECT count(*) FROM log").fetchall()[0]
        expected = [(epoch, ROWS_OF_AN_EPOCH) for epoch in range(1, count + 1)]
        assert store.sql("SELECT epoch, count(*) FROM entry GROUP BY 1 ORDER BY 1").fetchall() == expected
        assert store.sql("FROM by_epoch ORDER BY epoch").fetchall() == expected
        assert store.sql("SELECT epochs, count(*) FROM balance GROUP BY 1").fetchall() == [(count, 20)]
        assert store.sql("FROM total").fetchall() == [(20 * count,)]
    return count


def tell(**event):
    print(json.dumps(event), file=sys.__stdout__, flush=True)
    if not sys.stdin.readline():
        os._exit(0)


class Staged(_shards.Actors):
    def start(self, common, calls):
        self._stage()
        pending = super().start(common, calls)
        self._stage()
        return pending

    def wait(self, pending):
        if (replies := super().wait(pending)) is not None:
            self._stage()
        return replies

    def _stage(self):
        tell(actors=[(actor._actor_id.hex(), node) for actor, node in self._running.values()])


if __name__ == "__main__":
    import ray

    sys.stdout = sys.stderr
    ray.init(address=sys.argv[1], log_to_driver=False, logging_level="ERROR")
    _shards.Actors = Staged
    with deltaic.open("store") as opened:
        (last,) = opened.sql("SELECT count(*) FROM log").fetchall()[0]
        while True:
            try:
                write_epoch(opened, last + 1)
            except deltaic.StoreError as error:
                tell(error=str(error))
            else:
                tell(acknowledged=(last := last + 1))
