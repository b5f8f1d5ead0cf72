"""Holds each shard of a store in a Ray actor, and carries the head's requests and the shards' parcels."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from deltaic import _core

#: What a shard sends to the others in one round goes with its answer up to this size, and is otherwise fetched from
#: its node by those who need it.
_BYTES_IN_ANSWER = 64 << 10
_POLL_SECONDS = 0.1

#: Bytes, or a reference to them in Ray's object store.
Parcel = Any


class LostError(Exception):
    """A shard's process or node has gone."""


class _Actor:
    def __init__(self) -> None:
        self._shard = _core.Shard()
        self._round, self._changing_round = 0, threading.Lock()

    def abandon(self, number: int) -> None:
        """Runs on a thread of its own."""
        with self._changing_round:
            if number == self._round:
                self._shard.interrupt()

    def handle(self, number: int, common: bytes, request: bytes, parcels: list[Parcel]) -> tuple[bytes, list[Parcel]]:
        import ray

        with self._changing_round:
            self._round = number
        fetched = iter(ray.get([parcel for parcel in parcels if not isinstance(parcel, bytes)]))
        given = [parcel if isinstance(parcel, bytes) else next(fetched) for parcel in parcels]
        answer, sent = self._answer(common, request, given)
        is_small = sum(map(len, sent)) <= _BYTES_IN_ANSWER
        return answer, [None if not parcel else parcel if is_small else ray.put(parcel) for parcel in sent]

    def _answer(self, common: bytes, request: bytes, parcels: list[bytes]) -> tuple[bytes, list[bytes]]:
        return self._shard.handle(common, request, parcels)


def _stores_among(folders: Sequence[str]) -> list[bool]:
    return [Path(folder, "catalog.db").exists() for folder in folders]


def _join_or_start(ray: Any) -> None:
    """On a thread that never ends, since a local cluster ends with the thread that started it."""
    outcome: Future[object] = Future()

    def keep() -> None:
        try:
            outcome.set_result(ray.init(include_dashboard=False, logging_level="ERROR", log_to_driver=False))
        except Exception as error:
            outcome.set_exception(error)
        else:
            threading.Event().wait()

    threading.Thread(target=keep, name="deltaic-ray", daemon=True).start()
    outcome.result()


class Actors:
    """The actors of one store. They end with this object, or with the process that made it."""

    _actor = _Actor

    def __init__(self, folders: list[str]) -> None:
        try:
            import ray
        except ImportError as error:
            raise ImportError("a store with shards needs Ray; install deltaic[ray]") from error
        if not ray.is_initialized():
            _join_or_start(ray)
        self._ray = ray
        self._folders = folders
        self._running: dict[int, tuple[Any, str]] = {}
        self._round = 0

    def start(self, common: bytes, calls: list[tuple[int, bytes, list[Parcel]]]) -> dict[Any, int]:
        """Sends one round's requests, and returns what `wait` takes."""
        if any(shard not in self._running for shard, _, _ in calls):
            self._start_actors()
        self._round += 1
        shared = self._ray.put(common) if len(common) > _BYTES_IN_ANSWER else common
        return {
            self._running[shard][0].handle.remote(self._round, shared, request, parcels): shard
            for shard, request, parcels in calls
        }

    def wait(self, pending: dict[Any, int]) -> list[tuple[bytes, list[Parcel]]] | None:
        """Their replies, or None if some are still at work."""
        errors = self._ray.exceptions
        try:
            return list(self._ray.get(list(pending), timeout=_POLL_SECONDS))
        except errors.GetTimeoutError:
            return None
        except errors.RayError as first:
            self._ray.wait(list(pending), num_returns=len(pending), timeout=_POLL_SECONDS)
            lost = [shard for reply, shard in pending.items() if self._has_died(reply)]
            for shard in lost:
                self._ray.kill(self._running.pop(shard)[0])
            cause = f"shard {lost[0]} was lost" if lost else "a parcel of rows was lost"
            raise LostError(f"{cause} ({type(first).__name__})") from first

    def abandon(self) -> None:
        """Stops the last round, which would hold up the next."""
        for actor, _ in self._running.values():
            actor.abandon.options(concurrency_group="abandon").remote(self._round)

    def _has_died(self, reply: Any) -> bool:
        errors = self._ray.exceptions
        try:
            self._ray.get(reply, timeout=0)
        except (errors.GetTimeoutError, errors.RayTaskError):
            return False
        except errors.RayError:
            return True
        return False

    def _start_actors(self) -> None:
        """Puts each shard on a node that has its folder, and of those on the one with the fewest."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        ray = self._ray
        alive = [node for node in ray.nodes() if node["Alive"]]
        nodes = [node["NodeID"] for node in [node for node in alive if node["Resources"].get("CPU")] or alive]

        def on(node: str, work: Any, **options: object) -> Any:
            there = NodeAffinitySchedulingStrategy(node, soft=False)
            return ray.remote(num_cpus=0, scheduling_strategy=there, **options)(work)

        found = {}
        looks = {node: on(node, _stores_among).remote(self._folders) for node in nodes if len(nodes) > 1}
        for node in nodes:
            try:
                found[node] = ray.get(looks[node]) if looks else [True] * len(self._folders)
            except ray.exceptions.RayError:
                continue  # it has just died
        if not found:
            raise LostError("no node of the Ray cluster answers")
        load = Counter(node for _, node in self._running.values())
        for shard in range(len(self._folders)):
            if shard not in self._running:
                node = min([node for node in found if found[node][shard]] or found, key=load.__getitem__)
                load[node] += 1
                self._running[shard] = on(node, self._actor, concurrency_groups={"abandon": 1}).remote(), node
