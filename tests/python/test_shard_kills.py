"""An epoch is whole or absent, whatever dies and whenever. `DELTAIC_KILLS` sets the number of kills on Ray."""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import clusters
import deltaic
import shard_writer
from deltaic._shards import LostError
from shard_writer import OBJECTS, whole_epochs, write_epoch

KILLS = int(os.environ.get("DELTAIC_KILLS", "3"))
SEED = int(os.environ.get("DELTAIC_SEED", "0"))


@pytest.fixture
def ledger(in_process):
    with deltaic.open("store", shards=4) as store:
        store.sql(OBJECTS)
        write_epoch(store, 1)
    return "store"


def lose_at(number):
    calls = itertools.count()

    def hook(shard):
        if next(calls) == number:
            raise LostError(f"shard {shard} was lost")

    return hook


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("head_dies_too", [False, True])
def test_a_shard_is_lost_at_each_call_of_an_epoch(ledger, in_process, when, head_dies_too):
    store = deltaic.open(ledger)
    write_epoch(store, 2)
    in_process.newest.called.clear()
    write_epoch(store, 3)
    calls, epochs, failures = len(in_process.newest.called), 3, 0
    for call in range(calls):
        setattr(in_process.newest, when, lose_at(call))
        try:
            write_epoch(store, epochs + 1)
            epochs += 1
        except deltaic.StoreError as error:
            assert "run it again" in str(error)
            failures += 1
        if head_dies_too:
            store.close()
            store = deltaic.open(ledger)
        assert whole_epochs(store) == epochs
    write_epoch(store, epochs + 1)
    assert whole_epochs(store) == epochs + 1
    assert failures > calls // 2
    store.sql("CALL compact(); CALL verify()")
    store.close()


def test_an_old_actor_that_comes_back_is_fenced_off(ledger, in_process, monkeypatch):
    rounds, start = [], in_process.start
    monkeypatch.setattr(in_process, "start", lambda *call: rounds.append(call[1:]) or start(*call))
    with deltaic.open(ledger) as store:
        write_epoch(store, 2)
        shards = in_process.newest
        shards.called.clear()
        write_epoch(store, 3)
        # Its call to commit is held up, and it loses its lock as a node does that is cut off from a shared disk.
        old, shards.before = shards.shards[3], lose_at(len(shards.called) - 1)
        with pytest.raises(deltaic.StoreError, match="shard 3 was lost"):
            write_epoch(store, 4)
        common, calls = rounds[-1]
        Path("store/shards/3/lock").unlink()
        write_epoch(store, 4)
        assert b"fenced off" in old.handle(common, *calls[3][1:])[0]
        del old
        write_epoch(store, 5)
    with deltaic.open(ledger) as store:
        assert whole_epochs(store) == 5
        store.sql("CALL verify()")


class Writer:
    """The program of `shard_writer`, which is the driver and the head."""

    def __init__(self, address):
        command = [sys.executable, shard_writer.__file__, address]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.event = json.loads(self.process.stdout.readline())

    def step(self):
        print(file=self.process.stdin, flush=True)
        self.event = json.loads(self.process.stdout.readline())
        assert "error" not in self.event or "run it again" in self.event["error"]
        return self.event

    def finish_epoch(self):
        """Returns its number, and how many stages that took."""
        stages = 0
        while "acknowledged" not in self.step():
            stages += 1
        return self.event["acknowledged"], stages

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.mark.skipif(clusters.ON_RAY, reason="it starts a cluster of its own")
def test_actors_nodes_and_the_driver_are_killed_on_ray(ledger):
    import ray

    print("seed", SEED)
    rng, kills = random.Random(SEED), Counter()
    with clusters.ray_nodes() as nodes, deltaic.open(ledger, read_only=True) as reader:
        nodes.join()
        writer = Writer(nodes.address)
        try:
            writer.finish_epoch()
            assert len({node for _, node in writer.step()["actors"]}) == 3
            writer.finish_epoch()
            acknowledged, stages = writer.finish_epoch()
            # From the commit backwards, so that a short run meets the last stages.
            for number in range(KILLS):
                victim = ("actor", "driver", "node")[(number + number // stages) % 3]
                for _ in range(stages - number % stages):
                    actor, node = rng.choice(writer.step()["actors"])
                kills[victim] += 1
                if victim == "actor":
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(ray._private.state.actors(actor)["Pid"], signal.SIGKILL)
                elif victim == "node":
                    nodes.replace([each.node_id for each in nodes.nodes].index(node))
                else:
                    writer.kill()
                    writer = Writer(nodes.address)
                assert whole_epochs(reader) == acknowledged
                for _ in range(2):
                    acknowledged += 1
                    assert writer.finish_epoch()[0] == acknowledged == whole_epochs(reader)
        finally:
            writer.kill()
    print(f"{dict(kills)} at {min(KILLS, stages)} of {stages} stages; {acknowledged} epochs")
    with deltaic.open(ledger) as store:
        store.sql("CALL verify()")
