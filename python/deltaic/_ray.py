"""`settings(executor="ray")`: the calls run as Ray tasks, and their results come back here to be stored."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from deltaic import _core, _file
from deltaic._backlog import POLL_SECONDS, Backlog
from deltaic._caller import Batch, Caller, Outcome, files_in, report

#: In a cluster a worker often dies through no fault of its record.
_DEATHS_TO_FAIL = 3
_TASKS_FOR_A_CPU = 2


def _options_for(task: list[Batch]) -> dict[str, Mapping[str, Any]]:
    """They may hold secrets, so a task gets only those of its own files."""
    folders = {file["source"] for batch in task for record in batch for file in files_in(record)}
    return {folder: _file.storage_options[folder] for folder in folders & _file.storage_options.keys()}


def _task(caller: Caller, storage_options: Mapping[str, Any], task: list[Batch]) -> tuple[list[Outcome], float]:
    _file.storage_options.update(storage_options)
    start = time.monotonic()
    try:
        return [outcome for batch in task for outcome in caller(batch)], time.monotonic() - start
    finally:
        _file.storage_options.clear()  # the worker goes on to other tasks


def run_on_ray(work: _core.Work, caller: Caller, backlog: Backlog, most_in_flight: int | None) -> None:
    try:
        import ray
        from ray import exceptions
    except ImportError as error:
        raise _core.InputError("executor='ray' needs Ray; install deltaic[ray]") from error
    if not ray.is_initialized():
        ray.init()
    deaths = (exceptions.WorkerCrashedError, exceptions.NodeDiedError, exceptions.OutOfMemoryError)
    losses = (exceptions.ObjectLostError, exceptions.LocalRayletDiedError)
    remote = ray.remote(max_retries=0)(_task)
    shared = ray.put(caller)
    flying: dict[Any, list[Batch]] = {}
    lost: Counter[int] = Counter()
    limit, limit_is_due = most_in_flight or 1, 0.0

    def collect(timeout: float) -> None:
        ray.wait(list(flying), timeout=timeout)
        for reference in ray.wait(list(flying), num_returns=len(flying), timeout=0)[0]:
            task = flying.pop(reference)
            try:
                outcomes, seconds = ray.get(reference)
            except (*deaths, *losses) as error:
                record = task[0][0][0]
                lost[record] += len(task) == len(task[0]) == 1
                if lost[record] < _DEATHS_TO_FAIL:
                    backlog.put_back_singly(task)
                else:
                    work.fail(record, f"its Ray worker died {_DEATHS_TO_FAIL} times: {error}")
                continue
            backlog.note_time(len(task), seconds)
            report(work, outcomes)

    try:
        while True:
            if most_in_flight is None and time.monotonic() >= limit_is_due:  # the cluster may grow
                limit = _TASKS_FOR_A_CPU * max(1, int(ray.cluster_resources().get("CPU", 1)))
                limit_is_due = time.monotonic() + 5
            while len(flying) < limit and (task := backlog.take()):
                flying[remote.remote(shared, _options_for(task), task)] = task
            if not flying:
                return
            collect(POLL_SECONDS)
            work.keep_up()
    except KeyboardInterrupt:
        if flying:
            collect(0)
        raise
    finally:
        for reference in flying:
            ray.cancel(reference)
